#include "backends/common/copies.h"

#include "ops/rules.h"
#include "ops/window.h"

void spread_rows(int rank, int64_t *strides, size_t length, size_t row_stride) {
    for (int i = 0; i + 1 < rank && length > 0; i++)
        strides[i] = strides[i] / (int64_t)length * (int64_t)row_stride;
}

struct copy plain_copy(struct lowering *lowering, size_t input, size_t output) {
    const struct node *node = lowering->node;
    struct copy copy = {.shape = *output_shape(node, output),
                        .to = lowering_output(lowering, output),
                        .from = lowering_input(lowering, input)};
    shape_strides(&copy.shape, copy.to_strides);
    shape_strides(input_shape(node, input), copy.from_strides);
    spread_rows(copy.shape.rank, copy.to_strides, row_length(node->outputs[output]),
                lowering_output_stride(lowering, output));
    spread_rows(copy.shape.rank, copy.from_strides, row_length(node->inputs[input]),
                lowering_input_stride(lowering, input));
    return copy;
}

void advance_place(const struct lowering *lowering, struct place *place, int64_t elements) {
    place->offset += (size_t)elements * element_size(lowering);
}

static void permute_strides(int64_t *strides, const struct permutation *permutation) {
    int64_t permuted[ASSAY_MAX_RANK];
    for (int i = 0; i < permutation->rank; i++)
        permuted[i] = strides[permutation->axes[i]];
    for (int i = 0; i < permutation->rank; i++)
        strides[i] = permuted[i];
}

static bool copy_transpose(struct lowering *lowering, copy_fn *launch_copy) {
    struct copy copy = plain_copy(lowering, 0, 0);
    struct permutation permutation = transpose_permutation(lowering->node);
    permute_strides(copy.from_strides, &permutation);
    bool moves = false;
    for (int i = 0; i < copy.shape.rank; i++)
        moves |= copy.shape.dims[i] > 1 && copy.from_strides[i] != copy.to_strides[i];
    lowering->step->kernel = moves ? "transpose" : "view";
    if (moves)
        launch_copy(lowering, &copy);
    else
        lowering->step->kind = STEP_VIEW;
    return true;
}

static bool copy_slice(struct lowering *lowering, copy_fn *launch_copy) {
    struct copy copy = plain_copy(lowering, SLICE_X, 0);
    int64_t starts[ASSAY_MAX_RANK], steps[ASSAY_MAX_RANK];
    slice_geometry(lowering->node, starts, steps);
    advance_place(lowering, &copy.from, index_offset(copy.shape.rank, starts, copy.from_strides));
    for (int i = 0; i < copy.shape.rank; i++)
        copy.from_strides[i] *= copy.shape.dims[i] > 1 ? steps[i] : 1;
    lowering->step->kernel = "copy";
    launch_copy(lowering, &copy);
    return true;
}

/* Expand and tile: each axis of the result is some repeats of the input's. */
static bool copy_expand(struct lowering *lowering, copy_fn *launch_copy) {
    const assay_shape *x = input_shape(lowering->node, 0), *y = output_shape(lowering->node, 0);
    struct copy copy = {.to = lowering_output(lowering, 0), .from = lowering_input(lowering, 0)};
    for (int i = 0; i < y->rank; i++) {
        int axis = i - (y->rank - x->rank);
        int64_t extent = axis >= 0 ? x->dims[axis] : 1, extents[] = {y->dims[i] / extent, extent};
        for (int part = 0; part < 2; part++) {
            if (extents[part] == 1)
                continue;
            if (copy.shape.rank == ASSAY_MAX_RANK)
                return false;
            copy.from_strides[copy.shape.rank] = part ? (int64_t)shape_span(x, axis + 1, x->rank) : 0;
            copy.shape.dims[copy.shape.rank++] = extents[part];
        }
    }
    shape_strides(&copy.shape, copy.to_strides);
    lowering->step->kernel = "copy";
    launch_copy(lowering, &copy);
    return true;
}

static int axis_of(const struct node *node, const assay_shape *shape) {
    return resolve_axis(((const struct axis_attrs *)node->attrs)->axis, shape->rank);
}

static bool copy_concat(struct lowering *lowering, copy_fn *launch_copy) {
    const struct node *node = lowering->node;
    int axis = axis_of(node, output_shape(node, 0));
    int64_t start = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        if (!node->inputs[i] || shape_count(input_shape(node, i)) == 0)
            continue;
        struct copy copy = plain_copy(lowering, i, 0);
        copy.shape = *input_shape(node, i);
        advance_place(lowering, &copy.to, start * copy.to_strides[axis]);
        launch_copy(lowering, &copy);
        start += copy.shape.dims[axis];
    }
    lowering->step->kernel = "concat";
    return true;
}

static bool copy_split(struct lowering *lowering, copy_fn *launch_copy) {
    const struct node *node = lowering->node;
    int axis = axis_of(node, input_shape(node, 0));
    int64_t start = 0;
    for (size_t i = 0; i < node->output_count; i++) {
        struct copy copy = plain_copy(lowering, 0, i);
        advance_place(lowering, &copy.from, start * copy.from_strides[axis]);
        launch_copy(lowering, &copy);
        start += copy.shape.dims[axis];
    }
    lowering->step->kernel = "split";
    return true;
}

/* Depth to space and back, as a copy over (image, channel, row, row in block, column, column in block). */
static bool copy_blocks(struct lowering *lowering, copy_fn *launch_copy) {
    const struct node *node = lowering->node;
    const struct block_attrs *attrs = node->attrs;
    bool to_space = node->op == &op_depth_to_space, channels_first = attrs->layout == CHANNELS_FIRST;
    const assay_shape *deep_shape = to_space ? input_shape(node, 0) : output_shape(node, 0);
    struct spatial_strides deep = spatial_strides(deep_shape, attrs->layout);
    struct spatial_strides wide =
        spatial_strides(to_space ? output_shape(node, 0) : input_shape(node, 0), attrs->layout);
    int64_t size = attrs->block_size, channels = deep_shape->dims[channel_axis(attrs->layout, 4)] / (size * size);
    int64_t cell = deep.channel * (attrs->channel_major ? 1 : channels);
    const int64_t loops[][3] = {
        {deep_shape->dims[0], wide.batch, deep.batch},
        {channels, wide.channel, deep.channel * (attrs->channel_major ? size * size : 1)},
        {deep_shape->dims[channels_first ? 2 : 1], wide.spatial[1] * size, deep.spatial[1]},
        {size, wide.spatial[1], cell * size},
        {deep_shape->dims[channels_first ? 3 : 2], wide.spatial[2] * size, deep.spatial[2]},
        {size, wide.spatial[2], cell},
    };
    struct copy copy = {
        .shape = {.rank = COUNT_OF(loops)}, .to = lowering_output(lowering, 0), .from = lowering_input(lowering, 0)};
    struct permutation order = channels_first ? (struct permutation){0} : permutation_to_channels_last(copy.shape.rank);
    for (int i = 0; i < copy.shape.rank; i++) {
        const int64_t *loop = loops[order.rank ? order.axes[i] : i];
        copy.shape.dims[i] = loop[0];
        copy.to_strides[i] = loop[to_space ? 1 : 2];
        copy.from_strides[i] = loop[to_space ? 2 : 1];
    }
    lowering->step->kernel = "copy";
    launch_copy(lowering, &copy);
    return true;
}

bool lower_as_copies(struct lowering *lowering, copy_fn *launch_copy) {
    static const struct {
        const struct op *op;
        bool (*lower)(struct lowering *lowering, copy_fn *launch_copy);
    } LOWERINGS[] = {
        {&op_transpose, copy_transpose},   {&op_slice, copy_slice},           {&op_expand, copy_expand},
        {&op_tile, copy_expand},           {&op_concat, copy_concat},         {&op_split, copy_split},
        {&op_depth_to_space, copy_blocks}, {&op_space_to_depth, copy_blocks},
    };
    for (size_t i = 0; i < COUNT_OF(LOWERINGS); i++)
        if (LOWERINGS[i].op == lowering->node->op)
            return LOWERINGS[i].lower(lowering, launch_copy);
    return false;
}
