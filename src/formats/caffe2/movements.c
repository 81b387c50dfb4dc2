/* Caffe2's operators that change shapes and move data. */
#include "formats/caffe2/node.h"
#include "ops/indexing.h"

static void change_rank(struct caffe2_node *node, int64_t change) {
    int64_t rank = node->input_ranks[0] + change;
    bool is_known = node->input_ranks[0] != ASSAY_OPEN && rank >= 0 && rank <= ASSAY_MAX_RANK;
    node->rank = is_known ? (int32_t)rank : ASSAY_OPEN;
}

/* By default that of the channels, in four dimensions. */
static struct axis_attrs joining_axis(struct caffe2_node *node) {
    if (caffe2_has(node, "axis"))
        return (struct axis_attrs){caffe2_int(node, "axis", 0)};
    return (struct axis_attrs){caffe2_layout(node) == CHANNELS_FIRST ? 1 : 3};
}

/* Which Caffe2 reads only beside an explicit axis. */
static bool adds_axis(struct caffe2_node *node) {
    return caffe2_flag(node, "add_axis", false) && caffe2_has(node, "axis");
}

static struct value *import_concat(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    struct axis_attrs attrs = joining_axis(node);
    bool stacks = adds_axis(node);
    change_rank(node, stacks);
    struct value **parts = node->inputs;
    for (size_t i = 0; i < node->input_count && stacks; i++)
        parts[i] = compose_unsqueeze(builder, parts[i], attrs.axis);
    struct value *y = builder_apply(builder, &op_concat, &attrs, parts, node->input_count);
    if (caffe2_wants_output(node, 1)) {
        for (size_t i = 0; i < node->input_count; i++)
            parts[i] = compose_dim(builder, parts[i], attrs.axis);
        struct value *sizes = builder_apply(builder, &op_concat, NULL, parts, node->input_count);
        node->outputs[1] = compose_cast(builder, sizes, ASSAY_INT32);
    }
    return y;
}

static struct value *import_split(struct caffe2_node *node) {
    struct axis_attrs attrs = joining_axis(node);
    bool unstacks = adds_axis(node), has_sizes = caffe2_has(node, "split") || node->input_count > 1;
    change_rank(node, unstacks ? -1 : 0);
    struct value *inputs[] = {node->inputs[0], has_sizes ? caffe2_list_operand(node, "split", 1) : NULL};
    struct node_spec spec = {
        .op = &op_split, .attrs = &attrs, .inputs = inputs, .input_count = 2, .output_count = node->output_count};
    node->outputs[0] = caffe2_build_outputs(node, &spec);
    for (size_t i = 0; i < node->output_count && unstacks; i++)
        node->outputs[i] = compose_squeeze(node->builder, node->outputs[i], attrs.axis);
    return node->outputs[0];
}

/* Caffe2 counts back from one past the end, so that -1 is the end itself. */
static struct value *slice_bounds(struct caffe2_node *node, const char *name, size_t index) {
    struct builder *builder = node->builder;
    struct value *bounds = caffe2_list_operand(node, name, index);
    struct value *from_end =
        compose_select(builder, compose_with_scalar(builder, BINARY_EQUAL, bounds, -1), INTEGERS(builder, INT32_MAX),
                       compose_with_scalar(builder, BINARY_ADD, bounds, 1));
    return compose_select(builder, compose_with_scalar(builder, BINARY_LESS, bounds, 0), from_end, bounds);
}

static struct value *import_slice(struct caffe2_node *node) {
    struct value *starts = slice_bounds(node, "starts", 1), *ends = slice_bounds(node, "ends", 2);
    return BUILD(node->builder, &op_slice, NULL, node->inputs[0], starts, ends);
}

static struct value *import_reshape(struct caffe2_node *node) {
    struct value *x = node->inputs[0], *shape = caffe2_list_operand(node, "shape", 1);
    if (shape && shape->data && shape_count(&shape->type.shape) <= ASSAY_MAX_RANK)
        node->rank = (int32_t)shape_count(&shape->type.shape);
    if (caffe2_wants_output(node, 1))
        node->outputs[1] = compose_shape(node->builder, x, 0);
    return BUILD(node->builder, &op_reshape, NULL, x, shape);
}

static struct value *import_flatten(struct caffe2_node *node) {
    node->rank = 2;
    return caffe2_matrix(node, 0, caffe2_int(node, "axis", 1));
}

static struct value *import_flatten_to_vector(struct caffe2_node *node) {
    node->rank = 1;
    return compose_reshape(node->builder, node->inputs[0], INTEGERS(node->builder, -1));
}

/* The variant is what each of the axes adds to the rank. */
static struct value *import_unit_axes(struct caffe2_node *node) {
    struct value *axes = caffe2_list_operand(node, "dims", 1);
    change_rank(node, axes ? node->variant * axes->type.shape.dims[0] : 0);
    return BUILD(node->builder, node->variant > 0 ? &op_unsqueeze : &op_squeeze, NULL, node->inputs[0], axes);
}

static struct value *import_transpose(struct caffe2_node *node) {
    struct permutation by = {0};
    size_t rank = caffe2_int_list(node, "axes", by.axes, ASSAY_MAX_RANK);
    if (rank > ASSAY_MAX_RANK)
        return caffe2_refuse(node, "more than %d axes are not supported", ASSAY_MAX_RANK);
    by.rank = (int32_t)rank;
    node->rank = rank ? by.rank : node->input_ranks[0];
    return compose_transpose(node->builder, node->inputs[0], by);
}

/* The variant is the result's layout. */
static struct value *import_change_order(struct caffe2_node *node) {
    bool to_last = node->variant == CHANNELS_LAST;
    node->rank = node->input_ranks[0];
    if (node->rank < 2)
        return compose_move_axis(node->builder, node->inputs[0], to_last ? 1 : -1, to_last ? -1 : 1);
    struct permutation by = permutation_to_channels_last(node->rank);
    return compose_transpose(node->builder, node->inputs[0], to_last ? by : permutation_inverse(&by));
}

static struct value *import_channel_shuffle(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0];
    int32_t axis = caffe2_layout(node) == CHANNELS_FIRST ? 1 : -1, groups = caffe2_int(node, "group", 1);
    caffe2_dismiss(node, "kernel"); /* which it once had to have, as it shared code with the convolution */
    if (groups < 1)
        builder_fail(builder, ASSAY_BAD_MODEL, "argument \"group\" must be at least 1");
    struct value *outer = compose_dims(builder, x, 0, axis), *split = INTEGERS(builder, groups, -1);
    struct value *shape =
        axis == 1 ? JOIN(builder, outer, split, compose_shape(builder, x, 2)) : JOIN(builder, outer, split);
    struct value *grouped = compose_reshape(builder, x, shape);
    struct value *shuffled = compose_move_axis(builder, grouped, axis, axis == 1 ? 2 : -2);
    return compose_reshape(builder, shuffled, compose_shape(builder, x, 0));
}

/* Input `index`, or else the argument, as a vector of one int64. */
static struct value *integer_operand(struct caffe2_node *node, const char *name, int32_t fallback, size_t index) {
    int32_t given = caffe2_int(node, name, fallback);
    struct value *input = caffe2_input(node, index);
    return input ? compose_cast(node->builder, input, ASSAY_INT64) : INTEGERS(node->builder, given);
}

static struct value *import_tile(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0], *axes = compose_iota(builder, compose_rank(builder, x));
    struct value *tiles = integer_operand(node, "tiles", 1, 1);
    struct value *axis = BUILD(builder, &op_gather, NULL, axes, integer_operand(node, "axis", 0, 2));
    struct value *is_tiled = compose_binary(builder, BINARY_EQUAL, axes, axis);
    return BUILD(builder, &op_tile, NULL, x, compose_select(builder, is_tiled, tiles, INTEGERS(builder, 1)));
}

static struct value *import_shape(struct caffe2_node *node) {
    struct value *shape = compose_shape(node->builder, node->inputs[0], 0), *axes = caffe2_ints_constant(node, "axes");
    node->rank = 1;
    return axes && axes->type.shape.dims[0] ? BUILD(node->builder, &op_gather, NULL, shape, axes) : shape;
}

enum { GATHER, BATCH_GATHER };

static struct value *import_gather(struct caffe2_node *node) {
    struct axis_attrs attrs = {node->variant == GATHER ? caffe2_int(node, "axis", 0) : 1};
    bool wraps = node->variant == GATHER && caffe2_flag(node, "wrap_indices", attrs.axis == 0);
    caffe2_dismiss(node, "axis"); /* BatchGather overlooks both */
    caffe2_dismiss(node, "wrap_indices");
    caffe2_dismiss(node, "dense_gradient");
    if (caffe2_flag(node, "match_outer", false))
        return caffe2_refuse(node, "match_outer is not supported");
    if (node->input_ranks[1] != ASSAY_OPEN)
        change_rank(node, node->input_ranks[1] - 1);
    struct value *indices = wraps ? node->inputs[1] : compose_forbid_negative(node->builder, node->inputs[1]);
    return BUILD(node->builder, &op_gather, &attrs, node->inputs[0], indices);
}

static struct value *import_gather_nd(struct caffe2_node *node) {
    struct gather_nd_attrs attrs = {caffe2_int(node, "batch_dims", 0)};
    return builder_apply(node->builder, &op_gather_nd, &attrs, node->inputs, 2);
}

static struct value *import_scatter_assign(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[SCATTER_X];
    struct value *rows = compose_reshape(builder, node->inputs[SCATTER_INDICES], INTEGERS(builder, -1, 1));
    struct value *shape = JOIN(builder, compose_dim(builder, rows, 0), compose_shape(builder, x, 1));
    struct value *updates = compose_reshape(builder, node->inputs[SCATTER_UPDATES], shape);
    return BUILD(builder, &op_scatter, &(struct scatter_attrs){.by_tuples = true}, x,
                 compose_forbid_negative(builder, rows), updates);
}

const struct caffe2_operator CAFFE2_MOVEMENTS[] = {
    {"BatchGather", import_gather, 2, 2, BATCH_GATHER, 0},
    {"ChannelShuffle", import_channel_shuffle, 1, 1, 0, KEEPS_SHAPE},
    {"Concat", import_concat, 1, ANY_COUNT, 0, 0},
    {"DepthConcat", import_concat, 1, ANY_COUNT, 0, 0},
    {"ExpandDims", import_unit_axes, 1, 1, 1, 0},
    {"Flatten", import_flatten, 1, 1, 0, 0},
    {"FlattenToVec", import_flatten_to_vector, 1, 1, 0, 0},
    {"Gather", import_gather, 2, 2, GATHER, 0},
    {"GatherND", import_gather_nd, 2, 2, 0, 0},
    {"NCHW2NHWC", import_change_order, 1, 1, CHANNELS_LAST, 0},
    {"NHWC2NCHW", import_change_order, 1, 1, CHANNELS_FIRST, 0},
    {"Reshape", import_reshape, 1, 2, 0, 0},
    {"ScatterAssign", import_scatter_assign, 3, 3, 0, KEEPS_SHAPE},
    {"Shape", import_shape, 1, 1, 0, 0},
    {"Slice", import_slice, 1, 3, 0, KEEPS_RANK},
    {"Split", import_split, 1, 2, 0, 0},
    {"Squeeze", import_unit_axes, 1, 1, -1, 0},
    {"Tile", import_tile, 1, 3, 0, KEEPS_RANK},
    {"Transpose", import_transpose, 1, 1, 0, 0},
    {0},
};
