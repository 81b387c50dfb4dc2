/* The gradients of resizing, padding and slicing. Along each axis, a cell of their results is a weighted sum of a few
 * cells of x. Those sums are turned round, so that a cell of x gathers from the cells that it went to. */
#include "base/arithmetic.h"
#include "train/gradients/rules.h"

/* As resize_tap_limit and resize_taps. */
struct resampling {
    size_t (*tap_limit)(const struct node *node, int axis);
    size_t (*taps)(const struct node *node, int axis, int64_t position, struct resize_tap *taps);
};

/* For each cell of x along an axis, a row of `width` positions in the result and their weights, filled up with zeros.
 */
struct reversed_taps {
    size_t width;
    int64_t *positions; /* NULL while they are only being counted */
    double *weights;
};

/* Returns the length of the longest row. */
static size_t reverse_taps(const struct backward *back, const struct resampling *resampling, int axis,
                           const struct reversed_taps *reversed) {
    size_t *counts = builder_allocate(back->builder, (size_t)back->x->type.shape.dims[axis], sizeof *counts),
           longest = 1;
    struct resize_tap *taps = builder_allocate(back->builder, resampling->tap_limit(back->node, axis), sizeof *taps);
    for (int64_t position = 0; counts && taps && position < back->y->type.shape.dims[axis]; position++)
        for (size_t i = 0, count = resampling->taps(back->node, axis, position, taps); i < count; i++) {
            if (taps[i].weight == 0)
                continue;
            size_t row = (size_t)taps[i].index, at = row * reversed->width + counts[row]++;
            longest = max_size(longest, counts[row]);
            if (reversed->positions) {
                reversed->positions[at] = position;
                reversed->weights[at] = taps[i].weight;
            }
        }
    return longest;
}

/* `place` is where that axis of the node lies in `gradient`. */
static struct value *gather_back(const struct backward *back, const struct resampling *resampling, int axis,
                                 struct value *gradient, int place) {
    struct builder *builder = back->builder;
    struct reversed_taps reversed = {.width = reverse_taps(back, resampling, axis, &(struct reversed_taps){0})};
    struct type table = {.dtype = ASSAY_INT64, .shape = {2, {back->x->type.shape.dims[axis], (int64_t)reversed.width}}};
    struct type column = {.dtype = ASSAY_FLOAT64, .shape = {3, {table.shape.dims[0], table.shape.dims[1], 1}}};
    void *position_data, *weight_data;
    struct value *positions = builder_new_constant(builder, &table, &position_data);
    struct value *weights = builder_new_constant(builder, &column, &weight_data);
    if (!gradient || !positions || !weights)
        return NULL;
    reversed.positions = position_data;
    reversed.weights = weight_data;
    reverse_taps(back, resampling, axis, &reversed);

    assay_shape shape = gradient->type.shape;
    struct axis_split split = split_at_axis(&shape, place);
    assay_shape rows = {3, {(int64_t)split.outer, (int64_t)split.length, (int64_t)split.inner}};
    struct value *terms =
        BUILD(builder, &op_gather, &(struct axis_attrs){1}, reshape_to(builder, gradient, &rows), positions);
    terms = times(builder, terms, compose_cast(builder, weights, gradient->type.dtype));
    shape.dims[place] = table.shape.dims[0];
    return reshape_to(builder, reduce_over(builder, REDUCE_SUM, terms, 1 << 2), &shape);
}

static struct value *resample_back(const struct backward *back, const struct resampling *resampling,
                                   struct value *gradient) {
    /* Gathering along the last axis would copy single numbers, so channels that stay as they are go there. A back end
     * that keeps them there anyway drops both transposes. */
    int rank = back->x->type.shape.rank;
    bool moves_channels =
        rank > 2 && resampling->tap_limit(back->node, rank - 1) && !resampling->tap_limit(back->node, 1);
    struct permutation order = moves_channels ? permutation_to_channels_last(rank) : (struct permutation){0};
    if (moves_channels)
        gradient = compose_transpose(back->builder, gradient, order);
    for (int place = 0; place < rank; place++) {
        int axis = moves_channels ? order.axes[place] : place;
        if (resampling->tap_limit(back->node, axis))
            gradient = gather_back(back, resampling, axis, gradient, place);
    }
    return moves_channels ? compose_transpose(back->builder, gradient, permutation_inverse(&order)) : gradient;
}

static void resize_gradient(const struct backward *back) {
    if (wants(back, RESIZE_X))
        give(back, RESIZE_X, resample_back(back, &(struct resampling){resize_tap_limit, resize_taps}, back->incoming));
}

/* ---- Padding ---- */

static size_t pad_tap_limit(const struct node *node, int axis) {
    int64_t begin[ASSAY_MAX_RANK], end[ASSAY_MAX_RANK];
    pad_amounts(node, begin, end);
    return begin[axis] || end[axis];
}

static size_t pad_taps(const struct node *node, int axis, int64_t position, struct resize_tap *taps) {
    taps[0] = (struct resize_tap){pad_source(node, axis, position), 1};
    return taps[0].index >= 0;
}

static void give_pad_value(const struct backward *back) {
    struct builder *builder = back->builder;
    struct value *margin = BUILD(builder, &op_pad, NULL, zeros_of(builder, back->x->type.dtype, &back->x->type.shape),
                                 back->node->inputs[PAD_AMOUNTS], compose_scalar_like(builder, back->x, 1),
                                 node_input(back->node, PAD_AXES));
    give_reshaped(back, PAD_VALUE,
                  reduce_over(builder, REDUCE_SUM, times(builder, back->incoming, margin), UINT32_MAX));
}

static void pad_gradient(const struct backward *back) {
    if (((const struct pad_attrs *)back->node->attrs)->mode != PAD_CONSTANT) {
        if (wants(back, PAD_X))
            give(back, PAD_X, resample_back(back, &(struct resampling){pad_tap_limit, pad_taps}, back->incoming));
        return;
    }
    int64_t before[ASSAY_MAX_RANK], after[ASSAY_MAX_RANK];
    pad_amounts(back->node, before, after);
    bool keeps_cells = true;
    for (int i = 0; i < back->x->type.shape.rank; i++) {
        keeps_cells &= back->x->type.shape.dims[i] + min_int(before[i], 0) + min_int(after[i], 0) > 0;
        before[i] = -before[i];
        after[i] = -after[i];
    }
    if (wants(back, PAD_X) && keeps_cells)
        give(back, PAD_X, pad_or_crop(back->builder, back->incoming, before, after));
    if (wants(back, PAD_VALUE))
        give_pad_value(back);
}

/* ---- Slicing ---- */

/* An axis that is taken in steps of one is only padded. */
static size_t slice_tap_limit(const struct node *node, int axis) {
    int64_t starts[ASSAY_MAX_RANK], steps[ASSAY_MAX_RANK];
    slice_geometry(node, starts, steps);
    return steps[axis] != 1 && output_shape(node, 0)->dims[axis] > 1;
}

static size_t slice_taps(const struct node *node, int axis, int64_t position, struct resize_tap *taps) {
    int64_t starts[ASSAY_MAX_RANK], steps[ASSAY_MAX_RANK];
    slice_geometry(node, starts, steps);
    taps[0] = (struct resize_tap){starts[axis] + position * steps[axis], 1};
    return 1;
}

static void slice_gradient(const struct backward *back) {
    int64_t before[ASSAY_MAX_RANK], after[ASSAY_MAX_RANK], steps[ASSAY_MAX_RANK];
    slice_geometry(back->node, before, steps);
    for (int i = 0; i < back->x->type.shape.rank; i++) {
        after[i] = back->x->type.shape.dims[i] - before[i] - back->y->type.shape.dims[i];
        if (slice_tap_limit(back->node, i))
            before[i] = after[i] = 0;
    }
    struct value *spread = resample_back(back, &(struct resampling){slice_tap_limit, slice_taps}, back->incoming);
    give(back, SLICE_X, pad_or_crop(back->builder, spread, before, after));
}

const struct gradient_rule RESAMPLING_GRADIENTS[] = {
    {&op_resize, resize_gradient},
    {&op_pad, pad_gradient},
    {&op_slice, slice_gradient},
    {0},
};
