/* Operators that only move elements, of any type. Most are one or a few strided copies. */
#include "backends/cpu/lower.h"

/* The side of a square that a transposition does within the cache, and the shortest loop worth having innermost. */
enum { TRANSPOSE_BLOCK = 32, SHORT_LOOP = 8 };

static void swap_loops(struct loop_nest *nest, size_t a, size_t b) {
    struct loop_nest old = *nest;
    nest->extents[a] = old.extents[b];
    nest->extents[b] = old.extents[a];
    for (size_t i = 0; i < COUNT_OF(nest->strides); i++) {
        nest->strides[i][a] = old.strides[i][b];
        nest->strides[i][b] = old.strides[i][a];
    }
}

/* Makes the last two loops those along which the two tensors are dense. Returns whether they differ. */
static bool order_loops(struct loop_nest *nest) {
    size_t last = nest->depth - 1;
    for (size_t i = 0; i < last && nest->strides[1][last] != 1 && nest->strides[1][last] != 0; i++)
        if (nest->strides[1][i] == 1) {
            swap_loops(nest, i, last - 1);
            if (nest->extents[last] < SHORT_LOOP)
                swap_loops(nest, last, last - 1);
            return true;
        }
    return false;
}

/* Whether the plan has put the elements where they are wanted. */
static bool is_in_place(const struct copy *copy) {
    bool is_same = copy->to.space == SPACE_VALUE && copy->from.space == SPACE_VALUE &&
                   copy->to.index == copy->from.index && copy->to.offset == copy->from.offset;
    for (int i = 0; i < copy->shape.rank; i++)
        is_same &= copy->to_strides[i] == copy->from_strides[i];
    return is_same;
}

static void launch_copy(struct lowering *lowering, const struct copy *copy) {
    size_t count = shape_count(&copy->shape);
    if (count == 0 || is_in_place(copy))
        return;
    struct copy_params params = {.element_size = element_size(lowering)};
    struct loop_nest *nest = &params.nest;
    for (int i = 0; i < copy->shape.rank; i++)
        nest_add(nest, (size_t)copy->shape.dims[i], copy->to_strides[i], copy->from_strides[i], 0);
    nest_deepen(nest);
    bool transposes = order_loops(nest);
    size_t rows = nest->extents[nest->depth - 2], columns = nest->extents[nest->depth - 1];
    size_t per_instruction = transposes ? 1 : kernels_of(lowering)->lanes;
    size_t per_task = items_per_task(lowering, divide_up(count, per_instruction), 1) * per_instruction;
    size_t per_block = transposes ? (size_t)TRANSPOSE_BLOCK * TRANSPOSE_BLOCK : per_task;
    params.block_columns = min_size(columns, transposes ? per_block / min_size(rows, TRANSPOSE_BLOCK) : per_block);
    params.block_rows = min_size(rows, per_block / params.block_columns);
    params.blocks = nest_iterations(nest, nest->depth - 2) * divide_up(rows, params.block_rows) *
                    divide_up(columns, params.block_columns);
    params.blocks_per_task = max_size(per_task / (params.block_rows * params.block_columns), 1);
    lowering_launch(lowering, LAUNCH(kernels_of(lowering)->copy, params,
                                     divide_up(params.blocks, params.blocks_per_task), copy->to, copy->from));
}

void launch_transposition(struct lowering *lowering, struct place to, struct place from, size_t rows, size_t columns) {
    int64_t height = (int64_t)rows, width = (int64_t)columns;
    launch_copy(lowering, &(struct copy){{2, {width, height}}, {height, 1}, {1, width}, to, from});
}

bool lower_copies(struct lowering *lowering) {
    return lower_as_copies(lowering, launch_copy);
}

/* Fills `amount` cells along an axis, from position `start` of the result on, around the box that is filled so far. */
static void fill_margin(struct lowering *lowering, struct copy box, int axis, int64_t start, int64_t amount,
                        struct place value) {
    enum pad_mode mode = ((const struct pad_attrs *)lowering->node->attrs)->mode;
    int64_t extent = box.shape.dims[axis], stride = box.to_strides[axis];
    bool is_before = start < 0;
    box.from = mode == PAD_CONSTANT ? value : box.to;
    for (int i = 0; i < box.shape.rank; i++)
        box.from_strides[i] = mode == PAD_CONSTANT ? 0 : box.to_strides[i];
    if (mode == PAD_EDGE) {
        advance_place(lowering, &box.from, is_before ? 0 : (extent - 1) * stride);
        box.from_strides[axis] = 0;
    } else if (mode == PAD_REFLECT) {
        advance_place(lowering, &box.from, (is_before ? amount : extent - 2) * stride);
        box.from_strides[axis] = -stride;
    } else if (mode == PAD_WRAP) {
        advance_place(lowering, &box.from, is_before ? (extent - amount) * stride : 0);
    }
    advance_place(lowering, &box.to, start * stride);
    box.shape.dims[axis] = amount;
    launch_copy(lowering, &box);
}

bool lower_pad(struct lowering *lowering) {
    const struct node *node = lowering->node;
    enum pad_mode mode = ((const struct pad_attrs *)node->attrs)->mode;
    const struct value *value = node_input(node, PAD_VALUE);
    int64_t begin[ASSAY_MAX_RANK], end[ASSAY_MAX_RANK];
    pad_amounts(node, begin, end);
    struct copy box = plain_copy(lowering, PAD_X, 0);
    box.shape = *input_shape(node, PAD_X);
    for (int i = 0; i < box.shape.rank; i++) {
        int64_t limit = mode == PAD_REFLECT ? box.shape.dims[i] - 1 : mode == PAD_WRAP ? box.shape.dims[i] : INT64_MAX;
        if (min_int(begin[i], end[i]) < 0 || max_int(begin[i], end[i]) > limit)
            return false;
    }
    if (value ? shape_count(&value->type.shape) != 1 : node->outputs[0]->type.quantization != NULL)
        return false;
    static const union cell zero;
    struct place filler = value ? lowering_input(lowering, PAD_VALUE) : place_of_table(&zero, sizeof zero);

    advance_place(lowering, &box.to, index_offset(box.shape.rank, begin, box.to_strides));
    launch_copy(lowering, &box);
    for (int axis = box.shape.rank - 1; axis >= 0; axis--) {
        fill_margin(lowering, box, axis, -begin[axis], begin[axis], filler);
        fill_margin(lowering, box, axis, box.shape.dims[axis], end[axis], filler);
        advance_place(lowering, &box.to, -begin[axis] * box.to_strides[axis]);
        box.shape.dims[axis] += begin[axis] + end[axis];
    }
    lowering->step->kernel = "pad";
    return true;
}

bool lower_gather(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct type *indices = &node->inputs[1]->type;
    const assay_shape *x = input_shape(node, 0);
    if (indices->dtype != ASSAY_INT32 && indices->dtype != ASSAY_INT64)
        return false;
    int axis = resolve_axis(((const struct axis_attrs *)node->attrs)->axis, x->rank);
    struct gather_params params = {.extent = (size_t)x->dims[axis],
                                   .count = shape_count(&indices->shape),
                                   .bytes = shape_span(x, axis + 1, x->rank) * element_size(lowering),
                                   .has_short_indices = indices->dtype == ASSAY_INT32};
    params.slices = shape_span(x, 0, axis) * params.count;
    params.slices_per_task = items_per_task(lowering, params.slices, 16 + params.bytes / 32);
    lowering->step->kernel = "gather";
    lowering->step->indices = (struct index_guard){.input = 1, .extent = x->dims[axis]};
    lowering_launch(lowering, LAUNCH(kernels_of(lowering)->gather, params,
                                     divide_up(params.slices, params.slices_per_task), lowering_output(lowering, 0),
                                     place_as_bytes(lowering_input(lowering, 0)), lowering_input(lowering, 1)));
    return true;
}
