/* Movements that read their input at a fixed stride along each axis of the result. */
#include "base/arithmetic.h"
#include "ops/rules.h"
#include "ops/walk.h"
#include "ops/window.h"

#include <inttypes.h>

/* ---- Transposition ---- */

struct permutation transpose_permutation(const struct node *node) {
    const struct transpose_attrs *attrs = node->attrs;
    const struct value *axes = node_input(node, 1);
    if (attrs->permutation.rank && !axes)
        return attrs->permutation;
    struct permutation permutation = {.rank = input_shape(node, 0)->rank};
    for (int32_t i = 0; i < permutation.rank; i++) {
        int64_t axis = axes ? constant_integer(axes, (size_t)i) : permutation.rank - 1 - i;
        axis += axis < 0 ? permutation.rank : 0;
        permutation.axes[i] = axis >= 0 && axis < permutation.rank ? (int32_t)axis : -1;
    }
    return permutation;
}

static assay_status check_permutation(const struct permutation *permutation, assay_error *error) {
    TRY(check_rank((size_t)permutation->rank, error));
    bool seen[ASSAY_MAX_RANK] = {false};
    for (int32_t i = 0; i < permutation->rank; i++) {
        int32_t axis = permutation->axes[i];
        if (axis < 0 || axis >= permutation->rank || seen[axis])
            return FAIL(error, ASSAY_BAD_MODEL, "the permutation must list each axis from 0 to %" PRId32 " once",
                        permutation->rank - 1);
        seen[axis] = true;
    }
    return ASSAY_OK;
}

static assay_status transpose_types(const struct node *node, assay_error *error) {
    return check_permutation(&((const struct transpose_attrs *)node->attrs)->permutation, error);
}

static assay_status transpose_shapes(const struct node *node, assay_error *error) {
    if (node_input(node, 1) && shape_count(input_shape(node, 1)) != (size_t)input_shape(node, 0)->rank)
        return FAIL(error, ASSAY_BAD_MODEL, "a permutation of %zu axes does not fit shape %s",
                    shape_count(input_shape(node, 1)), shape_text(input_shape(node, 0)).text);
    struct permutation permutation = transpose_permutation(node);
    TRY(check_permutation(&permutation, error));
    if (permutation.rank != input_shape(node, 0)->rank)
        return FAIL(error, ASSAY_BAD_MODEL, "a permutation of %" PRId32 " axes does not fit shape %s", permutation.rank,
                    shape_text(input_shape(node, 0)).text);
    *output_shape(node, 0) = shape_permute(input_shape(node, 0), &permutation);
    return ASSAY_OK;
}

static void copy_permuted(const assay_shape *shape, const struct permutation *permutation, const union cell *from,
                          union cell *to) {
    assay_shape strides = {.rank = shape->rank}, permuted = shape_permute(shape, permutation);
    shape_strides(shape, strides.dims);
    strides = shape_permute(&strides, permutation);
    copy_strided(&permuted, strides.dims, from, to);
}

static assay_status transpose_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct permutation permutation = transpose_permutation(evaluation->node);
    copy_permuted(&x->type.shape, &permutation, x->cells, evaluation->outputs[0].cells);
    return ASSAY_OK;
}

static const struct attr_field TRANSPOSE_FIELDS[] = {ATTR_FIELD(struct transpose_attrs, permutation, ATTR_PERMUTATION),
                                                     {0}};

const struct op op_transpose = {
    .name = "transpose",
    .min_inputs = 1,
    .max_inputs = 2,
    .attrs_size = sizeof(struct transpose_attrs),
    .fields = TRANSPOSE_FIELDS,
    .shape_operands = INPUT(1),
    .moved_inputs = INPUT(0),
    .infer_types = transpose_types,
    .infer_shapes = transpose_shapes,
    .reference = transpose_reference,
};

/* ---- Between depth and space: a transposition of six axes ---- */

enum block_axis { BATCH, CHANNEL, HEIGHT, WIDTH, BLOCK_ROW, BLOCK_COLUMN, BLOCK_AXES };

static const struct permutation WIDE_ORDER[] = {
    [CHANNELS_FIRST] = {BLOCK_AXES, {BATCH, CHANNEL, HEIGHT, BLOCK_ROW, WIDTH, BLOCK_COLUMN}},
    [CHANNELS_LAST] = {BLOCK_AXES, {BATCH, HEIGHT, BLOCK_ROW, WIDTH, BLOCK_COLUMN, CHANNEL}},
};

/* By layout, then by channel_major. */
static const struct permutation DEEP_ORDER[][2] = {
    [CHANNELS_FIRST] = {{BLOCK_AXES, {BATCH, BLOCK_ROW, BLOCK_COLUMN, CHANNEL, HEIGHT, WIDTH}},
                        {BLOCK_AXES, {BATCH, CHANNEL, BLOCK_ROW, BLOCK_COLUMN, HEIGHT, WIDTH}}},
    [CHANNELS_LAST] = {{BLOCK_AXES, {BATCH, HEIGHT, WIDTH, BLOCK_ROW, BLOCK_COLUMN, CHANNEL}},
                       {BLOCK_AXES, {BATCH, HEIGHT, WIDTH, CHANNEL, BLOCK_ROW, BLOCK_COLUMN}}},
};

static int height_axis(enum layout layout) {
    return layout == CHANNELS_FIRST ? 2 : 1;
}

static assay_status block_shapes(const struct node *node, assay_error *error) {
    const struct block_attrs *attrs = node->attrs;
    assay_shape shape = *input_shape(node, 0);
    int64_t block = attrs->block_size;
    if (shape.rank != 4)
        return FAIL(error, ASSAY_BAD_MODEL, "the input must have rank 4, not shape %s", shape_text(&shape).text);
    if (block < 1 || block * block > MAX_ELEMENTS)
        return FAIL(error, ASSAY_BAD_MODEL, "the block size cannot be %" PRId64, block);
    bool to_space = node->op == &op_depth_to_space;
    for (int axis = 1; axis < shape.rank; axis++) {
        bool is_channels = axis == channel_axis(attrs->layout, shape.rank);
        int64_t factor = is_channels ? block * block : block, *dim = &shape.dims[axis];
        bool shrinks = is_channels == to_space;
        if (shrinks ? *dim % factor != 0 : *dim > MAX_ELEMENTS / factor)
            return FAIL(error, ASSAY_BAD_MODEL, "blocks of size %" PRId64 " do not fit shape %s", block,
                        shape_text(input_shape(node, 0)).text);
        *dim = shrinks ? *dim / factor : *dim * factor;
    }
    *output_shape(node, 0) = shape;
    return ASSAY_OK;
}

static assay_status block_reference(const struct evaluation *evaluation) {
    const struct block_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct wide_tensor *y = &evaluation->outputs[0];
    bool to_space = evaluation->node->op == &op_depth_to_space;
    const int64_t *wide = to_space ? y->type.shape.dims : x->type.shape.dims, block = attrs->block_size;
    int height = height_axis(attrs->layout);
    assay_shape sizes = {
        BLOCK_AXES,
        {wide[0], wide[channel_axis(attrs->layout, 4)], wide[height] / block, wide[height + 1] / block, block, block}};

    const struct permutation *wide_order = &WIDE_ORDER[attrs->layout];
    const struct permutation *deep_order = &DEEP_ORDER[attrs->layout][attrs->channel_major != 0];
    const struct permutation *from = to_space ? deep_order : wide_order, *to = to_space ? wide_order : deep_order;
    struct permutation undo = permutation_inverse(from), permutation = permutation_chain(&undo, to);
    assay_shape shape = shape_permute(&sizes, from);
    copy_permuted(&shape, &permutation, x->cells, y->cells);
    return ASSAY_OK;
}

static const struct attr_field BLOCK_FIELDS[] = {
    ATTR_FIELD(struct block_attrs, block_size, ATTR_INT),
    ATTR_FIELD(struct block_attrs, channel_major, ATTR_BOOL),
    ATTR_FIELD(struct block_attrs, layout, ATTR_LAYOUT),
    {0},
};

const struct op op_depth_to_space = {
    .name = "depth_to_space",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct block_attrs),
    .fields = BLOCK_FIELDS,
    .moved_inputs = INPUT(0),
    .infer_shapes = block_shapes,
    .reference = block_reference,
};

const struct op op_space_to_depth = {
    .name = "space_to_depth",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct block_attrs),
    .fields = BLOCK_FIELDS,
    .moved_inputs = INPUT(0),
    .infer_shapes = block_shapes,
    .reference = block_reference,
};

/* ---- Broadcasting ---- */

static assay_status expand_shapes(const struct node *node, assay_error *error) {
    assay_shape wanted;
    TRY(read_shape(node->inputs[1], "shape", &wanted, error));
    TRY(shape_check(&wanted, ASSAY_BAD_MODEL, error));
    if (!shape_broadcast(input_shape(node, 0), &wanted, output_shape(node, 0)))
        return FAIL(error, ASSAY_BAD_MODEL, "shapes %s and %s do not broadcast", shape_text(input_shape(node, 0)).text,
                    shape_text(&wanted).text);
    return ASSAY_OK;
}

static assay_status expand_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct wide_tensor *y = &evaluation->outputs[0];
    int64_t strides[ASSAY_MAX_RANK];
    shape_broadcast_strides(&x->type.shape, &y->type.shape, strides);
    copy_strided(&y->type.shape, strides, x->cells, y->cells);
    return ASSAY_OK;
}

const struct op op_expand = {
    .name = "expand",
    .min_inputs = 2,
    .max_inputs = 2,
    .shape_operands = INPUT(1),
    .moved_inputs = INPUT(0),
    .infer_types = infer_indexed_type,
    .infer_shapes = expand_shapes,
    .reference = expand_reference,
};

/* ---- Slicing ---- */

struct slice {
    assay_shape shape;
    int64_t starts[ASSAY_MAX_RANK], steps[ASSAY_MAX_RANK];
};

static void slice_axis(struct slice *slice, int64_t axis, int64_t start, int64_t end, int64_t step) {
    int64_t size = slice->shape.dims[axis];
    step = clamp_int(step, -MAX_ELEMENTS, MAX_ELEMENTS);
    start += start < 0 ? size : 0;
    end += end < 0 ? size : 0;
    start = clamp_int(start, 0, step > 0 ? size : size - 1);
    int64_t span = step > 0 ? clamp_int(end, 0, size) - start : start - clamp_int(end, -1, size - 1);
    int64_t count = span > 0 ? (span - 1) / (step > 0 ? step : -step) + 1 : 0;
    slice->shape.dims[axis] = count;
    slice->starts[axis] = count > 0 ? start : 0;
    slice->steps[axis] = count > 1 ? step : 1; /* a step that is never taken may be too large to multiply */
}

static assay_status read_slice(const struct node *node, struct slice *slice, assay_error *error) {
    *slice = (struct slice){.shape = *input_shape(node, SLICE_X)};
    for (int i = 0; i < ASSAY_MAX_RANK; i++)
        slice->steps[i] = 1;
    struct integer_list starts, ends, axes, steps;
    TRY(read_integers(node->inputs[SLICE_STARTS], "starts", &starts, error));
    TRY(read_integers(node->inputs[SLICE_ENDS], "ends", &ends, error));
    TRY(read_integers(node_input(node, SLICE_STEPS), "steps", &steps, error));
    TRY(read_axes(node_input(node, SLICE_AXES), slice->shape.rank, starts.count, &axes, error));
    bool has_steps = node_input(node, SLICE_STEPS) != NULL;
    if (ends.count != starts.count || axes.count != starts.count || (has_steps && steps.count != starts.count))
        return FAIL(error, ASSAY_BAD_MODEL, "the starts, ends, axes and steps differ in number");
    for (int i = 0; i < axes.count; i++) {
        if (has_steps && steps.items[i] == 0)
            return FAIL(error, ASSAY_BAD_MODEL, "a step cannot be 0");
        slice_axis(slice, axes.items[i], starts.items[i], ends.items[i], has_steps ? steps.items[i] : 1);
    }
    return ASSAY_OK;
}

void slice_geometry(const struct node *node, int64_t starts[ASSAY_MAX_RANK], int64_t steps[ASSAY_MAX_RANK]) {
    struct slice slice;
    bool is_valid = read_slice(node, &slice, NULL) == ASSAY_OK;
    for (int i = 0; i < ASSAY_MAX_RANK; i++) {
        starts[i] = is_valid ? slice.starts[i] : 0;
        steps[i] = is_valid ? slice.steps[i] : 1;
    }
}

static assay_status slice_shapes(const struct node *node, assay_error *error) {
    struct slice slice;
    TRY(read_slice(node, &slice, error));
    *output_shape(node, 0) = slice.shape;
    return ASSAY_OK;
}

static assay_status slice_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[SLICE_X];
    struct slice slice;
    TRY(read_slice(evaluation->node, &slice, evaluation->error));
    int64_t strides[ASSAY_MAX_RANK];
    shape_strides(&x->type.shape, strides);
    int64_t first = index_offset(slice.shape.rank, slice.starts, strides);
    for (int i = 0; i < slice.shape.rank; i++)
        strides[i] *= slice.steps[i];
    copy_strided(&slice.shape, strides, x->cells + first, evaluation->outputs[0].cells);
    return ASSAY_OK;
}

const struct op op_slice = {
    .name = "slice",
    .min_inputs = 3,
    .max_inputs = 5,
    .shape_operands = ALL_INPUTS & ~INPUT(SLICE_X),
    .moved_inputs = INPUT(SLICE_X),
    .aligned_inputs = INPUT(SLICE_X),
    .axes_input = SLICE_AXES,
    .infer_types = infer_indexed_type,
    .infer_shapes = slice_shapes,
    .reference = slice_reference,
};
