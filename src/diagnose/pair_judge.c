/* Judges two segments on equal inputs. Both are worked out in double, so only the rounding of what the models store can
 * part them honestly. How much that does is measured: a shadow of each segment runs with every operand moved to a
 * neighbouring number of its type, be it a float's last bit or a step of a quantisation. */
#include "diagnose/pair.h"

#include <math.h>

enum { MOST_SHADOWS = 4, SMALLEST_QUIET_SLICE = 4 };

/* Of an element and of the tensor's RMS: what folding a few constants does, and so needs no shadow. */
static const double LAST_BITS = 8 * 0x1p-24;
/* A shadow moves by a whole step, which is 3.5 deviations of a rounding error: so an element is allowed about 10. */
static const double DRIFTS_ALLOWED = 3;
/* Calibration clips outliers on purpose. It is a fault once that takes this share of the tensor's RMS. */
static const double HONEST_CLIPPING = 0.1;
/* Other samples than the calibration's overshoot its range. Up to this factor, that does not count. */
static const double HONEST_OVERSHOOT = 1.25;
/* Of the elements on a grid that both models share, this share may lie on a tie and land a step apart. */
static const double HONEST_FLIPS = 5e-3;
/* A slice with less than this share of the mean square is of another order of magnitude. */
static const double QUIET = 1e-4;

bool find_segment(struct pair_side *side, const struct value *value, struct arena *arena, struct segment *segment) {
    struct trace *trace = &side->trace;
    *segment = (struct segment){0};
    if (is_settled(side, value))
        return LIST_PUSH(arena, &segment->inputs, side->stepper.graph->values.items[value->id]);
    bool succeeded = trace_value(trace, value);
    trace_sort(trace);
    for (size_t n = 0; n < trace->nodes.count && succeeded; n++) {
        struct node *node = trace->nodes.items[n];
        if (trace->needed[node->id] != KNOW_DATA)
            continue;
        succeeded = LIST_PUSH(arena, &segment->nodes, node);
        for (size_t i = 0; i < node->input_count && !node->op->reads_only_type; i++) {
            bool is_new = node->inputs[i] && is_settled(side, node->inputs[i]);
            for (size_t j = 0; j < segment->inputs.count && is_new; j++)
                is_new = segment->inputs.items[j] != node->inputs[i];
            succeeded &= !is_new || LIST_PUSH(arena, &segment->inputs, node->inputs[i]);
        }
    }
    trace_clear(trace);
    return succeeded;
}

static const struct value *value_on(const struct pair *pair, const struct link *link, int side) {
    return &pair->sides[side] == pair->leader ? link->leading : link->following;
}

static const struct tensor *tensor_on(const struct pair *pair, const struct link *link, int side) {
    return stepper_tensor(&pair->sides[side].stepper, value_on(pair, link, side));
}

/* A side's numbers as they are now, in the first model's layout if they fit it. */
static struct wide_tensor *read_side(const struct pair *pair, struct judgement *judgement, int side) {
    const struct link *link = &judgement->link;
    const struct tensor *tensor = tensor_on(pair, link, side);
    const assay_shape *first = &tensor_on(pair, link, 0)->type.shape;
    if (side == 0)
        return numbers_of(&judgement->arena, tensor, NULL);
    struct arrangement arrangement =
        pair->leader == &pair->sides[1] ? link->arrangement : arrangement_inverse(&link->arrangement);
    bool fits = !link->is_misshapen && shape_count(&tensor->type.shape) == shape_count(first);
    if (!fits)
        arrangement.view = tensor->type.shape;
    struct wide_tensor *numbers = numbers_of(&judgement->arena, tensor, &arrangement);
    if (numbers && fits)
        numbers->type.shape = *first;
    return numbers;
}

static assay_status run_segment(struct pair_side *side, const struct segment *segment, struct shaking *shaking) {
    for (size_t i = 0; i < segment->nodes.count; i++)
        TRY(stepper_run(&side->stepper, segment->nodes.items[i], shaking));
    return ASSAY_OK;
}

static bool have_same_grid(const struct type *a, const struct type *b) {
    return a->quantization && b->quantization && step_at(a, 0) == step_at(b, 0) &&
           saturated(a, 0, INFINITY) == saturated(b, 0, INFINITY);
}

/* Where the follower cannot hold the leader's numbers, the leader's segment runs again on what it does hold. */
static assay_status equalize_inputs(struct pair *pair, const struct judgement *judgement) {
    const struct value_list *inputs = &judgement->segments[pair->follower - pair->sides].inputs;
    bool any_fed = false;
    for (size_t i = 0; i < inputs->count; i++) {
        const struct link *link = &pair->values[inputs->items[i]->id].link;
        if (!link->leading)
            continue;
        const struct type *held = &link->following->type, *given = &link->leading->type;
        if (assay_dtype_size(held->dtype) >= sizeof(float) || have_same_grid(held, given) ||
            (held->dtype == given->dtype && !held->quantization))
            continue;
        TRY(feed_leader(pair, link));
        any_fed = true;
    }
    return any_fed ? run_segment(pair->leader, &judgement->segments[pair->leader - pair->sides], NULL) : ASSAY_OK;
}

/* Equal for two segments whose weights are quantised alike. */
static double sum_of_weight_steps(const struct pair_side *side, const struct segment *segment) {
    double sum = 0;
    for (size_t n = 0; n < segment->nodes.count; n++)
        for (size_t i = 0; i < segment->nodes.items[n]->input_count; i++) {
            const struct value *input = segment->nodes.items[n]->inputs[i];
            if (input && input->type.quantization && assay_dtype_size(input->type.dtype) == 1 && is_fixed(side, input))
                sum += step_at(&input->type, 0);
        }
    return sum;
}

static bool are_quantized_alike(const struct pair *pair, const struct judgement *judgement) {
    return have_same_grid(&judgement->link.leading->type, &judgement->link.following->type) &&
           sum_of_weight_steps(&pair->sides[0], &judgement->segments[0]) ==
               sum_of_weight_steps(&pair->sides[1], &judgement->segments[1]);
}

static double widest_step(const struct type *type) {
    double widest = 0;
    for (size_t i = 0; type->quantization && i < type->quantization->count; i++)
        widest = fmax(widest, type->quantization->scales[i]);
    return widest;
}

/* The quantised type that a side's segment has last put its numbers in, if all that follows only conveys them. */
static const struct type *stored_type(const struct pair *pair, const struct link *link, int side) {
    const struct value *result = value_on(pair, link, side), *value = result;
    while (!value->type.quantization && value->producer && only_conveys(value->producer) &&
           !is_settled(&pair->sides[side], value))
        value = value->producer->inputs[0];
    return value->type.quantization && !is_settled(&pair->sides[side], value) ? &value->type : &result->type;
}

static double slice_sum(const double *squares, size_t count, size_t length, size_t inner, size_t slice) {
    double sum = 0;
    for (size_t start = slice * inner; start < count; start += length * inner)
        for (size_t i = start; i < start + inner; i++)
            sum += squares[i];
    return sum;
}

/* The mean of `squares`, scaled up for each slice through an element that is louder than the rest: a channel, a pixel.
 * Where all is fine-grained it is also scaled down, so that small scores beside large boxes are not lost. */
static void spread_over_slices(const struct pair *pair, const assay_shape *shape, const double *squares,
                               double *levels) {
    size_t count = shape_count(shape);
    double mean = 0, largest = 0;
    for (size_t i = 0; i < count; i++) {
        mean += squares[i] / (double)count;
        largest = fmax(largest, squares[i]);
    }
    for (size_t i = 0; i < count; i++)
        levels[i] = mean;
    for (int axis = 0; axis < shape->rank && mean > 0; axis++) {
        size_t length = (size_t)shape->dims[axis], inner = shape_span(shape, axis + 1, shape->rank);
        for (size_t slice = 0; slice < length && length > 1; slice++) {
            double loudness = slice_sum(squares, count, length, inner, slice) * (double)length / (double)count / mean;
            bool is_quiet = loudness < QUIET && !pair->is_coarse && count / length >= SMALLEST_QUIET_SLICE;
            for (size_t start = slice * inner; start < count && (loudness > 1 || is_quiet); start += length * inner)
                for (size_t i = start; i < start + inner; i++)
                    levels[i] *= is_quiet ? QUIET : loudness;
        }
    }
    for (size_t i = 0; i < count; i++)
        levels[i] = fmin(fmax(levels[i], QUIET * mean), largest);
}

/* What the result's own type explains. `scratch` has room for a number for each element. */
static void allow_resolution(const struct pair *pair, struct judgement *judgement, bool alike, double *scratch) {
    const struct type *types[] = {stored_type(pair, &judgement->link, 0), stored_type(pair, &judgement->link, 1)};
    const struct wide_tensor *actual = judgement->actual, *expected = judgement->expected;
    double share = 0, step = fmax(widest_step(types[0]), widest_step(types[1])), flips = 0;
    for (size_t i = 0; i < 2; i++)
        if (dtype_is_float(types[i]->dtype) || types[i]->quantization)
            share = fmax(share, fmax(LAST_BITS, 2 * dtype_traits(types[i]->dtype)->roundoff));
    for (size_t i = 0; i < expected->count && alike; i++)
        flips += actual->cells[i].real != expected->cells[i].real;
    double typical = typical_magnitude(expected);
    double floor = alike && flips > 1 + HONEST_FLIPS * (double)expected->count ? 0 : step;
    /* The follower may have been linked a node early, to a tensor that this one hardly differs from. */
    const struct value_list *inputs = &judgement->segments[pair->follower - pair->sides].inputs;
    for (size_t i = 0; i < inputs->count; i++)
        if (pair->values[inputs->items[i]->id].link.leading == judgement->link.leading)
            floor += pair->values[inputs->items[i]->id].error;
    for (size_t i = 0; i < expected->count; i++)
        scratch[i] = isfinite(expected->cells[i].real) ? expected->cells[i].real * expected->cells[i].real : 0;
    spread_over_slices(pair, &expected->type.shape, scratch, expected->bounds);
    for (size_t i = 0; i < expected->count; i++)
        expected->bounds[i] = floor + share * (fmin(typical, sqrt(expected->bounds[i])) + sqrt(scratch[i]));
}

static double distance_outside(double number, double low, double high) {
    return fmax(0, fmax(low - number, number - high));
}

static void allow_clipping(const struct pair *pair, struct judgement *judgement, int side) {
    const struct type *type = stored_type(pair, &judgement->link, side);
    const struct wide_tensor *whole = side == 0 ? judgement->expected : judgement->actual;
    if (!type->quantization || type->quantization->count > 1)
        return;
    double low = saturated(type, 0, -INFINITY), high = saturated(type, 0, INFINITY), squares = 0;
    double typical = typical_magnitude(whole), room = pow(HONEST_CLIPPING * typical, 2) * (double)whole->count;
    for (size_t i = 0; i < whole->count; i++)
        squares += pow(distance_outside(whole->cells[i].real, HONEST_OVERSHOOT * low, HONEST_OVERSHOOT * high), 2);
    for (size_t i = 0; i < whole->count && (squares <= room || pair->may_clip); i++)
        judgement->expected->bounds[i] += distance_outside(whole->cells[i].real, low, high);
}

/* Adds the squares of how far a shadow of one side lands from the side itself. One that cannot run says nothing. */
static assay_status add_drift(struct pair *pair, struct judgement *judgement, int side, struct shaking *shaking,
                              double *squares) {
    const struct wide_tensor *own = side == 0 ? judgement->actual : judgement->expected, *shadow = NULL;
    struct detour detour;
    detour_start(&pair->sides[side].stepper, &detour);
    assay_status status = run_segment(&pair->sides[side], &judgement->segments[side], shaking);
    if (status == ASSAY_OK && !(shadow = read_side(pair, judgement, side)))
        status = fail_no_memory(pair->error);
    detour_end(&pair->sides[side].stepper);
    for (size_t i = 0; shadow && shadow->count == own->count && i < own->count; i++) {
        double drift = shadow->cells[i].real - own->cells[i].real;
        squares[i] += isfinite(drift) ? drift * drift : 0;
    }
    return ends_all_work(status) ? status : ASSAY_OK;
}

static assay_status compare_sides(struct pair *pair, struct judgement *judgement) {
    struct tolerance tolerance = {0};
    if (pair->options.fixed_rule)
        tolerance = end_result_tolerance(&pair->options, judgement->expected);
    return compare_tensors(judgement->actual, judgement->expected, tolerance, judgement->channel_axis,
                           &judgement->arena, &judgement->difference)
               ? ASSAY_OK
               : fail_no_memory(pair->error);
}

/* Noise leaves single elements far out, but never the whole tensor as far as a shadow. */
static bool exceeds_drift(const struct judgement *judgement, const double *resolution, const double *squares,
                          double factor) {
    double errors = 0, drifts = 0;
    for (size_t i = 0; i < judgement->expected->count; i++) {
        double excess = fabs(judgement->actual->cells[i].real - judgement->expected->cells[i].real) - resolution[i];
        errors += excess > 0 ? excess * excess : 0;
        drifts += squares[i];
    }
    return errors > factor * factor * drifts;
}

static assay_status allow_noise(struct pair *pair, struct judgement *judgement, bool alike) {
    struct wide_tensor *expected = judgement->expected;
    const double *resolution = expected->bounds;
    double *squares = ARENA_ARRAY(&judgement->arena, double, expected->count);
    if (!squares || !(expected->bounds = ARENA_ARRAY(&judgement->arena, double, expected->count)))
        return fail_no_memory(pair->error);
    struct shaking shaking = {.moves_codes = pair->is_coarse && !alike};
    judgement->needed_noise = true;
    for (int shadows = 1; shadows <= MOST_SHADOWS && !judgement->difference.agrees; shadows++) {
        for (int side = 0; side < 2; side++)
            if (&pair->sides[side] == pair->follower || shadows > 1)
                TRY(add_drift(pair, judgement, side, &shaking, squares));
        /* One element's drift is a single draw, so it is allowed that of the slices around it too. */
        spread_over_slices(pair, &expected->type.shape, squares, expected->bounds);
        double drifts = exceeds_drift(judgement, resolution, squares, 1) ? 1 : DRIFTS_ALLOWED;
        for (size_t i = 0; i < expected->count; i++)
            expected->bounds[i] = resolution[i] + drifts * sqrt(fmax(squares[i], expected->bounds[i]));
        TRY(compare_sides(pair, judgement));
        if (shadows > 1 && exceeds_drift(judgement, resolution, squares, 2 * DRIFTS_ALLOWED))
            break;
    }
    return ASSAY_OK;
}

static assay_status judge_on_equal_inputs(struct pair *pair, struct judgement *judgement) {
    TRY(equalize_inputs(pair, judgement));
    judgement->actual = read_side(pair, judgement, 0);
    struct wide_tensor *expected = judgement->expected = read_side(pair, judgement, 1);
    if (!judgement->actual || !expected)
        return fail_no_memory(pair->error);
    if (pair->options.fixed_rule || judgement->link.must_be_exact ||
        !shape_equal(&judgement->actual->type.shape, &expected->type.shape))
        return compare_sides(pair, judgement);
    if (!(expected->bounds = ARENA_ARRAY(&judgement->arena, double, 2 * expected->count)))
        return fail_no_memory(pair->error);
    bool alike = are_quantized_alike(pair, judgement);
    allow_resolution(pair, judgement, alike, expected->bounds + expected->count);
    for (int side = 0; side < 2; side++)
        allow_clipping(pair, judgement, side);
    TRY(compare_sides(pair, judgement));
    return judgement->difference.agrees ? ASSAY_OK : allow_noise(pair, judgement, alike);
}

static bool are_identical(const struct pair *pair, const struct link *link) {
    const struct tensor *a = tensor_on(pair, link, 0), *b = tensor_on(pair, link, 1);
    return permutation_is_identity(&link->arrangement.order) && type_equal(&a->type, &b->type) &&
           memcmp(a->data, b->data, type_bytes(&a->type)) == 0;
}

assay_status judge_link(struct pair *pair, const struct link *link, struct judgement *judgement) {
    *judgement = (struct judgement){
        .link = *link,
        .arena = {.allocator = pair->arena->allocator},
        .channel_axis = pair->sides[0].stepper.known[value_on(pair, link, 0)->id].channel_axis,
    };
    for (int side = 0; side < 2; side++)
        if (!find_segment(&pair->sides[side], value_on(pair, link, side), &judgement->arena,
                          &judgement->segments[side]))
            return fail_no_memory(pair->error);
    if (are_identical(pair, link)) {
        const assay_shape *shape = &tensor_on(pair, link, 0)->type.shape;
        judgement->difference =
            (assay_difference){.agrees = true, .comparable = true, .shape = *shape, .count = shape_count(shape)};
        return ASSAY_OK;
    }
    struct detour detour;
    detour_start(&pair->leader->stepper, &detour);
    assay_status status = judge_on_equal_inputs(pair, judgement);
    detour_end(&pair->leader->stepper);
    return status;
}
