/* Pairing two models' inputs, and their outputs. */
#include "diagnose/pair.h"
#include "ops/ops.h"

#include <math.h>

enum { UNFIT = -1, CLIPPED_STEPS = 8 };

/* How well item `first` of one list goes with item `second` of another. */
typedef int merit_fn(const struct pair *pair, size_t first, size_t second);

/* Sets partners[i] to the partner of the first list's item i, or to counts[1]. The best pairs are made first. */
static bool pair_up(struct pair *pair, const size_t counts[2], merit_fn *merit, size_t **partners) {
    struct arena *arena = &pair->follower->stepper.arena;
    int *merits = ARENA_ARRAY(arena, int, counts[0] * counts[1]), best = UNFIT;
    bool *is_taken = ARENA_ARRAY(arena, bool, counts[1]);
    if (!merits || !is_taken || !(*partners = ARENA_ARRAY(arena, size_t, counts[0])))
        return false;
    for (size_t i = 0; i < counts[0]; i++) {
        (*partners)[i] = counts[1];
        for (size_t j = 0; j < counts[1]; j++) {
            int found = merits[i * counts[1] + j] = merit(pair, i, j);
            best = found > best ? found : best;
        }
    }
    for (; best > UNFIT; best--)
        for (size_t i = 0; i < counts[0]; i++)
            for (size_t j = 0; j < counts[1] && (*partners)[i] == counts[1]; j++)
                if (!is_taken[j] && merits[i * counts[1] + j] == best) {
                    (*partners)[i] = j;
                    is_taken[j] = true;
                }
    return true;
}

/* Converters decorate names: "serving_default_ids:0". */
static int name_merit(const char *a, const char *b) {
    return strcmp(a, b) == 0 ? 2 : strlen(a) > 2 && strlen(b) > 2 && (strstr(a, b) || strstr(b, a));
}

/* As it is, with its channels at the other end, or reshaped. */
static bool fit_input(const assay_shape *given, const assay_shape *declared, struct arrangement *arrangement) {
    *arrangement = (struct arrangement){*given, layout_between(given, declared)};
    assay_shape moved = shape_permute(given, &arrangement->order);
    if (shape_settles(&moved, declared))
        return true;
    *arrangement = (struct arrangement){.view = *declared};
    return shape_is_known(declared) && shape_count(declared) == shape_count(given);
}

/* ONNX's quantised inputs and outputs are bare codes. The value next to them, which has the scale, stands in. */
static const struct value *input_of(const struct pair *pair, int side, size_t index) {
    const struct value *input = pair->sides[side].stepper.graph->inputs.items[index];
    const struct node *reader = input->type.quantization ? NULL : first_reader(&pair->sides[side], input);
    return reader && reader->op == &op_reinterpret && reader->outputs[0]->type.quantization ? reader->outputs[0]
                                                                                            : input;
}

const struct value *output_of(const struct pair_side *side, size_t index) {
    const struct value *output = side->stepper.graph->outputs.items[index];
    const struct node *maker = output->type.quantization ? NULL : value_made_by(output, &op_reinterpret);
    return maker ? maker->inputs[0] : output;
}

static assay_status copy_into(struct stepper *stepper, const struct value *value, const struct tensor *source) {
    const struct tensor *tensor = stepper_replace(stepper, value, &source->type.shape);
    if (!tensor)
        return fail_no_memory(stepper->error);
    memcpy(tensor->data, source->data, type_bytes(&tensor->type));
    return ASSAY_OK;
}

static int input_merit(const struct pair *pair, size_t first, size_t second) {
    const struct pair_side *sides = pair->sides;
    const struct value *given = input_of(pair, 0, first), *taker = input_of(pair, 1, second);
    struct arrangement arrangement;
    if (!are_of_one_kind(given, taker) || !fit_input(&stepper_tensor(&sides[0].stepper, given)->type.shape,
                                                     &sides[1].model->inputs.items[second]->shape, &arrangement))
        return UNFIT;
    bool same_use = sides[0].input_ranges && sides[1].input_ranges &&
                    sides[0].input_ranges[first].width == sides[1].input_ranges[second].width;
    return 4 * name_merit(sides[0].model->inputs.items[first]->name, sides[1].model->inputs.items[second]->name) +
           2 * same_use + (first == second);
}

/* Whether the follower quantises an input to a range that leaves some of it out. */
static bool clips_input(const struct pair *pair, const struct value *input) {
    const struct node_list *nodes = &pair->follower->stepper.graph->nodes;
    const struct tensor *tensor = following_tensor(pair, input);
    for (size_t n = 0; n < nodes->count; n++) {
        const struct node *node = nodes->items[n];
        const struct value *source = node->op == &op_quantize ? node->inputs[0] : NULL;
        while (source && source->producer && only_conveys(source->producer))
            source = source->producer->inputs[0];
        const struct type *type = source == input ? &node->outputs[0]->type : NULL;
        for (size_t i = 0; type && type->quantization->count == 1 && i < shape_count(&tensor->type.shape); i++)
            if (fabs(saturated(type, 0, number_at(tensor, i)) - number_at(tensor, i)) >
                CLIPPED_STEPS * step_at(type, 0))
                return true;
    }
    return false;
}

static assay_status link_input(struct pair *pair, size_t first, size_t second) {
    const struct value *given = input_of(pair, 0, first), *taker = input_of(pair, 1, second);
    struct arrangement arrangement;
    fit_input(&stepper_tensor(&pair->sides[0].stepper, given)->type.shape,
              &pair->sides[1].model->inputs.items[second]->shape, &arrangement);
    pair->sides[1].stepper.tensors[taker->id].type.shape = shape_permute(&arrangement.view, &arrangement.order);
    struct link link = {given, taker, .arrangement = arrangement};
    if (pair->leader == &pair->sides[0])
        TRY(feed_follower(pair, &link));
    else
        link = (struct link){taker, given, .arrangement = arrangement_inverse(&arrangement)};
    /* Both get the numbers that the coarser one can hold. */
    TRY(feed_leader(pair, &link));
    pair->leader->trace.held[link.leading->id] = KNOW_DATA;
    TRY(make_link(pair, &link, 0));
    /* Random codes fill the whole of their range, as real ones never do. */
    pair->may_clip |= pair->options.random_inputs && (given->type.quantization || clips_input(pair, link.following));
    for (int side = 0; side < 2; side++) {
        struct stepper *stepper = &pair->sides[side].stepper;
        const struct value *stand_in = side ? taker : given;
        if (stand_in->producer)
            TRY(copy_into(stepper, stand_in->producer->inputs[0], stepper_tensor(stepper, stand_in)));
    }
    struct tensor *copy = &pair->second_inputs[second];
    *copy = *stepper_tensor(&pair->sides[1].stepper, taker);
    copy->data = arena_data(pair->arena, type_bytes(&copy->type));
    if (!copy->data)
        return fail_no_memory(pair->error);
    memcpy(copy->data, stepper_tensor(&pair->sides[1].stepper, taker)->data, type_bytes(&copy->type));
    return ASSAY_OK;
}

assay_status link_inputs(struct pair *pair, const struct tensor *inputs) {
    const size_t counts[] = {pair->sides[0].model->inputs.count, pair->sides[1].model->inputs.count};
    for (size_t i = 0; i < counts[0]; i++)
        TRY(copy_into(&pair->sides[0].stepper, input_of(pair, 0, i), &inputs[i]));
    if (counts[0] != counts[1])
        return FAIL(pair->error, ASSAY_BAD_INPUT, "the two models take different numbers of inputs: %zu and %zu",
                    counts[0], counts[1]);
    size_t *partners;
    pair->second_inputs = ARENA_ARRAY(pair->arena, struct tensor, counts[1]);
    if (!pair->second_inputs || !pair_up(pair, counts, input_merit, &partners))
        return fail_no_memory(pair->error);
    for (size_t i = 0; i < counts[0]; i++) {
        if (partners[i] == counts[1])
            return FAIL(pair->error, ASSAY_BAD_INPUT, "the second model has no input that can take \"%s\" (%s %s)",
                        pair->sides[0].model->inputs.items[i]->name, assay_dtype_name(inputs[i].type.dtype),
                        shape_text(&inputs[i].type.shape).text);
        TRY(link_input(pair, i, partners[i]));
    }
    return ASSAY_OK;
}

/* An output may have its channels at the other end. Any other change of order or shape, but for axes of 1, is a
 * difference. */
static struct link output_link(const struct pair *pair, size_t leading, size_t following) {
    const struct value *theirs = output_of(pair->leader, leading), *ours = output_of(pair->follower, following);
    struct link guessed = guess_link(pair, theirs, ours),
                plain = {theirs, ours, .arrangement.view = guessed.arrangement.view};
    struct link link = link_distance(pair, &plain) < link_distance(pair, &guessed) ? plain : guessed;
    assay_shape arranged = shape_permute(&link.arrangement.view, &link.arrangement.order);
    assay_shape shapes[] = {without_unit_axes(&arranged), without_unit_axes(&following_tensor(pair, ours)->type.shape)};
    link.is_misshapen = !shape_equal(&shapes[0], &shapes[1]);
    return link;
}

/* A caller asks for an output by name, so here the very same name counts for more than values do. */
static int output_merit(const struct pair *pair, size_t leading, size_t following) {
    struct link link = output_link(pair, leading, following);
    double distance = link_distance(pair, &link);
    bool is_close =
        distance == 0 || (isfinite(distance) && distance < tensor_spread(leading_tensor(pair, link.leading)) / 8);
    int names = name_merit(pair->leader->model->outputs.items[leading]->name,
                           pair->follower->model->outputs.items[following]->name);
    return 32 * (names == 2 && isfinite(distance)) + 16 * is_close + 4 * names + 2 * (bool)isfinite(distance) +
           (leading == following);
}

static bool has_fault(const struct pair *pair, const struct link *link) {
    for (size_t i = pair->steps.count; i-- > 0;) {
        const struct pair_step *step = pair->steps.items[i];
        if (step->link.leading == link->leading && step->link.following == link->following)
            return !step->difference.agrees;
    }
    return false;
}

static assay_status link_output(struct pair *pair, const struct link *link, bool *went_back) {
    struct value *ours = pair->follower->stepper.graph->values.items[link->following->id];
    struct judgement judgement;
    assay_status status = judge_link(pair, link, &judgement);
    if (status == ASSAY_OK && !judgement.difference.agrees)
        status = search_fault(pair, &(struct fault_search){&ours, 1, INT32_MAX, NULL, NULL}, went_back);
    bool is_news =
        !judgement.difference.agrees || !is_settled(pair->follower, ours) || !is_settled(pair->leader, link->leading);
    if (status == ASSAY_OK && !*went_back && is_news) {
        status = record_step(pair, &judgement);
        if (status == ASSAY_OK && !ours->data)
            status = make_link(pair, link, 0);
    }
    arena_release(&judgement.arena);
    return status;
}

assay_status link_outputs(struct pair *pair) {
    const size_t counts[] = {pair->leader->model->outputs.count, pair->follower->model->outputs.count};
    size_t *partners;
    if (!pair_up(pair, counts, output_merit, &partners))
        return fail_no_memory(pair->error);
    pair->outputs.count = 0;
    bool went_back = false;
    for (size_t i = 0; i < counts[0] && !went_back; i++) {
        if (partners[i] == counts[1])
            continue;
        struct link link = output_link(pair, i, partners[i]);
        if (!LIST_PUSH(pair->arena, &pair->outputs, link))
            return fail_no_memory(pair->error);
        if (!has_fault(pair, &link))
            TRY(link_output(pair, &link, &went_back));
    }
    return ASSAY_OK;
}
