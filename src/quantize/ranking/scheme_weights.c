/* Finds the float weights behind quantised ones by their values, since names and the order of axes need not survive. */
#include "ops/quantized/rescale.h"
#include "ops/rules.h"
#include "quantize/ranking/scheme.h"

#include <math.h>

/* A glance at so many elements rules out most candidates. A quantiser may clip a few, or round them the other way. */
enum { GLANCED_ELEMENTS = 64, MOST_STRAYS = 8, MOST_PERMUTED_AXES = 5 };

/* The quantised constant, as read in the order of a float one's elements. */
struct stored_view {
    const struct value *stored;
    assay_shape shape;
    int64_t strides[ASSAY_MAX_RANK];
    size_t channel_run; /* stored elements under one scale */
};

struct match {
    struct value *floats;
    struct stored_view view;
    double distance;
};

static struct stored_view view_permuted(const struct value *stored, const struct permutation *permutation) {
    const assay_shape *shape = &stored->type.shape;
    const struct quantization *quantization = stored->type.quantization;
    struct stored_view view = {stored, shape_permute(shape, permutation), {0}, shape_count(shape)};
    int64_t strides[ASSAY_MAX_RANK];
    shape_strides(shape, strides);
    for (int i = 0; i < shape->rank; i++)
        view.strides[i] = strides[permutation->rank ? permutation->axes[i] : i];
    if (quantization->count > 1)
        view.channel_run = shape_span(shape, resolve_axis(quantization->axis, shape->rank) + 1, shape->rank);
    return view;
}

static float real_at(const struct stored_view *view, const int64_t *index, float *step) {
    const struct value *stored = view->stored;
    size_t offset = (size_t)index_offset(view->shape.rank, index, view->strides);
    size_t channel = offset / view->channel_run % stored->type.quantization->count;
    int64_t code = stored->type.dtype == ASSAY_INT8 ? ((const int8_t *)stored->data)[offset] // NOLINT(*-char-misuse)
                                                    : constant_integer(stored, offset);
    *step = scale_of(&stored->type, channel);
    return (float)(code - zero_point_of(&stored->type, channel)) * *step;
}

static bool passes_glance(const struct stored_view *view, const struct value *floats) {
    static const uint64_t PRIME = 2654435761U;
    size_t count = shape_count(&view->shape), strays = 0;
    for (size_t i = 0; i < GLANCED_ELEMENTS; i++) {
        size_t place = (size_t)(i * PRIME % count), rest = place;
        int64_t index[ASSAY_MAX_RANK];
        for (int axis = view->shape.rank; axis-- > 0; rest /= (size_t)view->shape.dims[axis])
            index[axis] = (int64_t)(rest % (size_t)view->shape.dims[axis]);
        float step, real = real_at(view, index, &step);
        strays += !(fabsf(real - load_float(floats->data, place)) <= step);
    }
    return strays <= MOST_STRAYS;
}

static void dequantize(const struct stored_view *view, float *reals) {
    int64_t index[ASSAY_MAX_RANK] = {0};
    float step;
    do
        *reals++ = real_at(view, index, &step);
    while (shape_next_index(&view->shape, index));
}

/* `reals` is room for the elements, and holds those of the best match afterwards. */
static void try_view(const struct stored_view *view, struct value *floats, float *reals, struct match *best) {
    if (!passes_glance(view, floats))
        return;
    dequantize(view, reals);
    double distance = 0, energy = 0;
    for (size_t i = 0, count = shape_count(&view->shape); i < count; i++) {
        double difference = (double)reals[i] - load_float(floats->data, i);
        distance += difference * difference;
        energy += (double)reals[i] * reals[i];
    }
    if (distance <= energy / 2 && distance < best->distance)
        *best = (struct match){floats, *view, distance};
    else if (best->floats)
        dequantize(&best->view, reals);
}

/* Tries each way of going on from the first `settled` axes that gives the shape of `floats`. Axes of one element keep
 * their order, which makes no difference. */
static void try_permutations(const struct value *stored, struct value *floats, struct permutation permutation,
                             int settled, float *reals, struct match *best) {
    if (settled == permutation.rank) {
        struct stored_view view = view_permuted(stored, &permutation);
        if (!permutation_is_identity(&permutation))
            try_view(&view, floats, reals, best);
        return;
    }
    for (int i = settled; i < permutation.rank; i++) {
        struct permutation next = permutation;
        next.axes[settled] = permutation.axes[i];
        next.axes[i] = permutation.axes[settled];
        int64_t length = stored->type.shape.dims[next.axes[settled]];
        if (length != floats->type.shape.dims[settled])
            continue;
        try_permutations(stored, floats, next, settled + 1, reals, best);
        if (length == 1)
            return;
    }
}

static struct match find_original(const struct value *stored, const struct graph *graph, const bool *is_taken,
                                  float *reals) {
    const assay_shape *shape = &stored->type.shape;
    struct match best = {.distance = INFINITY};
    struct permutation identity = {shape->rank, {0, 1, 2, 3, 4}};
    struct stored_view as_it_lies = view_permuted(stored, &(struct permutation){0});
    for (size_t i = 0; i < graph->values.count; i++) {
        struct value *floats = graph->values.items[i];
        if (!floats->data || !floats->use_count || is_taken[i] || floats->type.dtype != ASSAY_FLOAT32 ||
            shape_count(&floats->type.shape) != shape_count(shape))
            continue;
        try_view(&as_it_lies, floats, reals, &best);
        if (best.floats != floats && floats->type.shape.rank == shape->rank && shape->rank <= MOST_PERMUTED_AXES)
            try_permutations(stored, floats, identity, 0, reals, &best);
    }
    return best;
}

/* A bias has 32 bits, and goes with its weights. */
static bool is_quantized_weights(const struct value *value) {
    return value->data && value->use_count && value->type.quantization && assay_dtype_size(value->type.dtype) <= 2 &&
           shape_count(&value->type.shape) > 0;
}

static const struct value *undequantized(const struct value *value) {
    return value_made_by(value, &op_dequantize) ? value->producer->inputs[0] : value;
}

/* The constant bias of the one convolution or matmul that has these weights, or NULL. */
static const struct value *bias_beside(const struct graph *graph, const struct value *weights) {
    for (size_t n = 0; n < graph->nodes.count && weights->use_count == 1; n++) {
        const struct node *node = graph->nodes.items[n];
        if ((node->op != &op_conv && node->op != &op_conv_transpose && node->op != &op_matmul) ||
            undequantized(node->inputs[LINEAR_WEIGHTS]) != weights)
            continue;
        const struct value *bias = undequantized(node_input(node, LINEAR_BIAS));
        return bias && bias->data && bias->use_count == 1 ? bias : NULL;
    }
    return NULL;
}

/* A quantiser may move the bias, to make up for the mean error of the weights. */
static bool add_bias(struct integer_grid *grid, const struct value *stored, const struct value *floats, bool *is_taken,
                     struct arena *arena) {
    if (!stored || !floats || !stored->type.quantization || is_quantized_weights(stored) || is_taken[floats->id] ||
        !shape_count(&floats->type.shape) || !shape_equal(&stored->type.shape, &floats->type.shape))
        return true;
    float *reals = arena_data(arena, type_bytes(&floats->type));
    if (!reals)
        return false;
    struct stored_view view = view_permuted(stored, &(struct permutation){0});
    dequantize(&view, reals);
    grid->rounded[1] = reals;
    is_taken[floats->id] = true;
    return LIST_PUSH(arena, &grid->values, (struct value *)floats);
}

bool scheme_find_weights(struct scheme *scheme, const struct graph *quantized, struct arena *arena) {
    bool *is_taken = ARENA_ARRAY(arena, bool, scheme->graph->values.count);
    for (size_t i = 0; is_taken && i < quantized->values.count; i++) {
        const struct value *stored = quantized->values.items[i];
        if (!is_quantized_weights(stored))
            continue;
        float *reals = arena_data(arena, shape_count(&stored->type.shape) * sizeof *reals);
        struct integer_grid *grid = ARENA_NEW(arena, struct integer_grid);
        if (!reals || !grid)
            return false;
        struct match match = find_original(stored, scheme->graph, is_taken, reals);
        if (!match.floats) {
            scheme->unmatched_count += shape_count(&stored->type.shape) > 1;
            continue;
        }
        is_taken[match.floats->id] = true;
        *grid = (struct integer_grid){.stored = stored->type, .rounded = {reals}, .subject = match.floats};
        if (!LIST_PUSH(arena, &grid->values, match.floats) || !LIST_PUSH(arena, &scheme->grids, grid) ||
            !add_bias(grid, bias_beside(quantized, stored), bias_beside(scheme->graph, match.floats), is_taken, arena))
            return false;
    }
    return is_taken != NULL;
}
