/* Caffe2's convolutions, pools, matrix products and normalisations. */
#include "base/arithmetic.h"
#include "formats/caffe2/node.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* ---- Windows ---- */

enum legacy_pad { LEGACY_NONE, LEGACY_VALID, LEGACY_SAME, LEGACY_CAFFE_POOLING };

/* A setting is spelt "strides", or for two axes "stride", or "stride_h" and "stride_w". `sides` has the letters of that
 * last form. Holds the setting to the window's rank, and returns false if it is absent or unusable. */
static bool read_spatial(struct caffe2_node *node, const char *stem, const char *sides, int32_t *items,
                         struct window *window) {
    size_t planar = strlen(sides), per_axis = planar / 2, given = 0;
    char name[sizeof "dilation_h"];
    snprintf(name, sizeof name, "%ss", stem);
    size_t count = caffe2_int_list(node, name, items, per_axis * MAX_SPATIAL);
    int32_t by_side[4];
    for (size_t i = 0; i < planar; i++) {
        snprintf(name, sizeof name, "%s_%c", stem, sides[i]);
        given += caffe2_has(node, name);
        by_side[i] = caffe2_int(node, stem, caffe2_int(node, name, 0));
    }
    /* Caffe2 overlooks the sides unless all are there. */
    if (count == 0 && (caffe2_has(node, stem) || given == planar)) {
        memcpy(items, by_side, planar * sizeof *items);
        count = planar;
    }
    size_t rank = count / per_axis;
    if (rank > MAX_SPATIAL)
        caffe2_refuse(node, "more than %d spatial axes are not supported", MAX_SPATIAL);
    else if (count % per_axis != 0 || (count && window->rank && rank != (size_t)window->rank))
        builder_fail(node->builder, ASSAY_BAD_MODEL, "argument \"%ss\" has the wrong number of entries, %zu", stem,
                     count);
    else if (count)
        window->rank = (int32_t)rank;
    return count && rank == (size_t)window->rank;
}

static struct window read_window(struct caffe2_node *node) {
    struct window window = UNIT_WINDOW;
    read_spatial(node, "kernel", "hw", window.size, &window);
    read_spatial(node, "stride", "hw", window.stride, &window);
    int32_t pads[2 * MAX_SPATIAL] = {0};
    if (read_spatial(node, "pad", "tlbr", pads, &window)) {
        memcpy(window.pad_begin, pads, (size_t)window.rank * sizeof *pads);
        memcpy(window.pad_end, pads + window.rank, (size_t)window.rank * sizeof *pads);
    }
    return window;
}

static enum legacy_pad read_legacy_pad(struct caffe2_node *node, const struct window *window) {
    int32_t mode = caffe2_int(node, "legacy_pad", LEGACY_NONE);
    if (mode < LEGACY_NONE || mode > LEGACY_CAFFE_POOLING) {
        builder_fail(node->builder, ASSAY_BAD_MODEL, "there is no legacy_pad %d", mode);
        return LEGACY_NONE;
    }
    for (int i = 0; i < MAX_SPATIAL; i++)
        if ((mode == LEGACY_VALID || mode == LEGACY_SAME) && (window->pad_begin[i] || window->pad_end[i]))
            builder_fail(node->builder, ASSAY_BAD_MODEL, "it has both padding and legacy_pad %d", mode);
    return (enum legacy_pad)mode;
}

/* Caffe rounds the count of windows up, but starts none past the input. That much more padding at the end does both. */
static void pad_like_caffe(struct caffe2_node *node, struct window *window, int axis) {
    int64_t size = window->size[axis], pad = window->pad_begin[axis], stride = window->stride[axis];
    if (window->dilation[axis] != 1 || pad >= size || (pad == 0 && stride > size))
        caffe2_refuse(node, "legacy_pad 3 is not supported where a window may hold only padding");
    else if (pad >= 0 && stride > 0)
        window->pad_end[axis] = (int32_t)min_int(pad + stride - 1, size - 1);
}

static struct window read_sliding_window(struct caffe2_node *node) {
    struct window window = read_window(node);
    read_spatial(node, "dilation", "hw", window.dilation, &window);
    enum legacy_pad mode = read_legacy_pad(node, &window);
    window.padding = mode == LEGACY_SAME ? PADDING_SAME_UPPER : PADDING_EXPLICIT;
    for (int i = 0; i < window.rank; i++) {
        if (mode == LEGACY_CAFFE_POOLING && window.size[i] > 0)
            pad_like_caffe(node, &window, i);
        /* Caffe2's padding then turns negative, and shifts the windows. */
        if (mode == LEGACY_SAME && window.size[i] > 0 && window.stride[i] - 1LL > window.size[i])
            caffe2_refuse(node, "legacy_pad 2 is not supported with a stride so much longer than the kernel");
    }
    return window;
}

static struct value *build_conv(struct caffe2_node *node, const struct op *op, struct conv_attrs *attrs) {
    attrs->groups = caffe2_int(node, "group", 1);
    attrs->layout = attrs->filter_layout = caffe2_layout(node);
    caffe2_dismiss(node, "no_bias"); /* which the count of inputs tells */
    node->rank = node->input_ranks[LINEAR_WEIGHTS];
    return builder_apply(node->builder, op, attrs, node->inputs, node->input_count);
}

static struct value *import_conv(struct caffe2_node *node) {
    return build_conv(node, &op_conv, &(struct conv_attrs){.window = read_sliding_window(node)});
}

static struct value *import_conv_relu(struct caffe2_node *node) {
    return BUILD(node->builder, &op_unary, (&(struct unary_attrs){UNARY_CLIP, 0, INFINITY}), import_conv(node));
}

static struct value *import_conv_transpose(struct caffe2_node *node) {
    struct conv_attrs attrs = {.window = read_window(node)};
    read_spatial(node, "adj", "hw", attrs.output_padding, &attrs.window);
    /* Here SAME, like VALID, means no padding. */
    if (read_legacy_pad(node, &attrs.window) == LEGACY_CAFFE_POOLING)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "legacy_pad 3 is not for a transposed convolution");
    return build_conv(node, &op_conv_transpose, &attrs);
}

static struct value *pool_globally(struct caffe2_node *node, const struct pool_attrs *pool) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0];
    struct reduce_attrs attrs = {pool->kind == POOL_MAX ? REDUCE_MAX : REDUCE_MEAN, true, AXES_FROM_2};
    if (pool->layout == CHANNELS_FIRST)
        return BUILD(builder, &op_reduce, &attrs, x);
    if (node->rank == 4)
        return BUILD(builder, &op_reduce, &attrs, x, INTEGERS(builder, 1, 2));
    return compose_move_axis(builder, BUILD(builder, &op_reduce, &attrs, compose_move_axis(builder, x, -1, 1)), 1, -1);
}

static struct value *import_pool(struct caffe2_node *node) {
    struct pool_attrs attrs = {
        .kind = (enum pool_kind)node->variant, .window = read_sliding_window(node), .layout = caffe2_layout(node)};
    attrs.count_padding = caffe2_flag(node, "count_include_pad", false) && attrs.kind == POOL_AVERAGE;
    if (caffe2_flag(node, "global_pooling", false))
        return pool_globally(node, &attrs);
    if (attrs.window.size[0] == 0)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "argument \"kernel\" is missing");
    node->rank = attrs.window.rank + 2;
    return BUILD(node->builder, &op_pool, &attrs, node->inputs[0]);
}

static struct value *import_resize_nearest(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    float given[] = {caffe2_float(node, "height_scale", 1), caffe2_float(node, "width_scale", 1)};
    struct value *scales = caffe2_input(node, 1);
    void *data = NULL;
    if (!scales)
        scales = builder_new_constant(builder, &(struct type){.dtype = ASSAY_FLOAT32, .shape = {1, {2}}}, &data);
    if (data)
        memcpy(data, given, sizeof given);
    int64_t first = caffe2_layout(node) == CHANNELS_FIRST ? 2 : 1;
    struct resize_attrs attrs = {.coordinates = COORDINATES_ASYMMETRIC, .rounding = NEAREST_FLOOR};
    node->rank = 4;
    return BUILD(builder, &op_resize, &attrs, node->inputs[0], NULL, scales, NULL, INTEGERS(builder, first, first + 1));
}

/* ---- Products ---- */

static struct value *import_fully_connected(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    int32_t axis = caffe2_int(node, "axis", 1);
    struct value *x = node->inputs[LINEAR_X], *bias = node->inputs[LINEAR_BIAS];
    struct value *rows = caffe2_matrix(node, LINEAR_X, axis);
    struct value *weights = caffe2_matrix(node, LINEAR_WEIGHTS, caffe2_int(node, "axis_w", 1));
    if (node->input_ranks[LINEAR_BIAS] != 1)
        bias = compose_reshape(builder, bias, INTEGERS(builder, -1));
    struct matmul_attrs attrs = {.transpose_weights = node->variant};
    struct value *y = BUILD(builder, &op_matmul, &attrs, rows, compose_cast(builder, weights, x->type.dtype), bias);
    node->rank = axis >= 0 && axis < ASSAY_MAX_RANK ? axis + 1 : ASSAY_OPEN;
    if (axis == 1)
        return y;
    return compose_reshape(builder, y, JOIN(builder, compose_dims(builder, x, 0, axis), compose_dim(builder, y, 1)));
}

static struct value *import_matmul(struct caffe2_node *node) {
    struct value *a = caffe2_matrix(node, 0, caffe2_int(node, "axis_a", 1));
    struct value *b = caffe2_matrix(node, 1, caffe2_int(node, "axis_b", 1));
    if (caffe2_flag(node, "trans_a", false))
        a = compose_transpose(node->builder, a, (struct permutation){2, {1, 0}});
    node->rank = 2;
    return BUILD(node->builder, &op_matmul,
                 &(struct matmul_attrs){.transpose_weights = caffe2_flag(node, "trans_b", false)}, a, b);
}

static struct value *import_batch_matmul(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    const int32_t *ranks = node->input_ranks;
    caffe2_dismiss(node, "broadcast"); /* which only allows what is otherwise an error */
    struct value *a = node->inputs[0];
    if (caffe2_flag(node, "trans_a", false) && ranks[0] != 1)
        a = compose_move_axis(builder, a, -1, -2);
    struct matmul_attrs attrs = {.transpose_weights = caffe2_flag(node, "trans_b", false) && ranks[1] != 1};
    struct value *y = BUILD(builder, &op_matmul, &attrs, a, node->inputs[1]);
    if (ranks[0] >= 2 && ranks[1] >= 2)
        node->rank = (int32_t)max_int(ranks[0], ranks[1]);
    return ranks[0] == 1 && ranks[1] == 1 ? compose_unsqueeze(builder, y, 0) : y;
}

/* ---- Normalisation ---- */

static int32_t channels_of(struct caffe2_node *node) {
    return caffe2_layout(node) == CHANNELS_FIRST ? 1 : -1;
}

static struct value *import_batch_norm(struct caffe2_node *node) {
    struct batch_norm_attrs attrs = {.epsilon = caffe2_float(node, "epsilon", 1e-5F), .axis = channels_of(node)};
    caffe2_dismiss(node, "momentum");
    caffe2_dismiss(node, "spatial"); /* left over from ONNX */
    if (!caffe2_flag(node, "is_test", node->output_count == 1))
        return caffe2_refuse(node, "training mode is not supported: export the net with is_test");
    return builder_apply(node->builder, &op_batch_norm, &attrs, node->inputs, node->input_count);
}

static struct value *import_lrn(struct caffe2_node *node) {
    struct lrn_attrs attrs = {caffe2_int(node, "size", 0), caffe2_float(node, "alpha", 0),
                              caffe2_float(node, "beta", 0), caffe2_float(node, "bias", 1), channels_of(node)};
    if (attrs.size % 2 != 1)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "argument \"size\" must be positive and odd");
    node->rank = 4;
    return BUILD(node->builder, &op_lrn, &attrs, node->inputs[0]);
}

/* The scale and the bias may have any shape with the right number of elements. */
static const struct node *normalize(struct caffe2_node *node, const struct layer_norm_attrs *attrs, bool is_affine) {
    struct builder *builder = node->builder;
    struct value *inputs[3] = {node->inputs[0]};
    if (is_affine && node->input_count != COUNT_OF(inputs))
        builder_fail(builder, ASSAY_BAD_MODEL, "it needs a scale and a bias");
    for (size_t i = 1; i < node->input_count && is_affine; i++)
        inputs[i] = compose_reshape(builder, node->inputs[i], compose_shape(builder, inputs[0], attrs->first_axis));
    bool wants_statistics = caffe2_wants_output(node, 1) || caffe2_wants_output(node, 2);
    return builder_node(builder, &(struct node_spec){.op = &op_layer_norm,
                                                     .attrs = attrs,
                                                     .inputs = inputs,
                                                     .input_count = is_affine ? 3 : 1,
                                                     .output_count = wants_statistics ? 3 : 1});
}

static struct value *import_layer_norm(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    struct layer_norm_attrs attrs = {caffe2_int(node, "axis", 1), caffe2_float(node, "epsilon", 1e-5F), false};
    /* Caffe2 insists on three outputs. A node with one was written for Glow, which needs no flag. */
    bool is_affine = caffe2_flag(node, "elementwise_affine", node->input_count > 1 && node->output_count == 1);
    const struct node *norm = normalize(node, &attrs, is_affine);
    for (size_t i = 1; norm && i < 3; i++) {
        if (!caffe2_wants_output(node, i))
            continue;
        struct value *statistic =
            i == 1 ? norm->outputs[1] : compose_unary(builder, UNARY_RECIPROCAL, norm->outputs[2]);
        struct value *outer = compose_dims(builder, node->inputs[0], 0, attrs.first_axis);
        node->outputs[i] = compose_reshape(builder, statistic, JOIN(builder, outer, INTEGERS(builder, 1)));
    }
    return norm ? norm->outputs[0] : NULL;
}

static struct value *import_rms_norm(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    struct layer_norm_attrs attrs = {caffe2_int(node, "axis", 1), caffe2_float(node, "eps", 0), true};
    const struct node *norm = normalize(node, &attrs, true);
    if (norm && caffe2_wants_output(node, 1))
        node->outputs[1] =
            compose_reshape(builder, norm->outputs[2], compose_dims(builder, node->inputs[0], 0, attrs.first_axis));
    return norm ? norm->outputs[0] : NULL;
}

static struct value *import_instance_norm(struct caffe2_node *node) {
    struct group_norm_attrs attrs = {0, caffe2_float(node, "epsilon", 1e-5F), caffe2_layout(node)};
    return builder_apply(node->builder, &op_group_norm, &attrs, node->inputs, node->input_count);
}

/* Over all axes from "axis" on, taken as one. */
static struct value *import_softmax(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0];
    int32_t axis = caffe2_int(node, "axis", 1);
    if (axis == -1 || (axis >= 0 && axis == node->rank - 1))
        return BUILD(builder, &op_softmax, &(struct softmax_attrs){.axis = axis}, x);
    struct value *rows = BUILD(builder, &op_softmax, &(struct softmax_attrs){.axis = 1}, caffe2_matrix(node, 0, axis));
    return compose_reshape(builder, rows, compose_shape(builder, x, 0));
}

const struct caffe2_operator CAFFE2_LAYERS[] = {
    {"AveragePool", import_pool, 1, 1, POOL_AVERAGE, KEEPS_RANK},
    {"AveragePool1D", import_pool, 1, 1, POOL_AVERAGE, KEEPS_RANK},
    {"AveragePool2D", import_pool, 1, 1, POOL_AVERAGE, KEEPS_RANK},
    {"AveragePool3D", import_pool, 1, 1, POOL_AVERAGE, KEEPS_RANK},
    {"BatchMatMul", import_batch_matmul, 2, 2, 0, 0},
    {"Conv", import_conv, 2, 3, 0, HAS_WEIGHTS},
    {"Conv1D", import_conv, 2, 3, 0, HAS_WEIGHTS},
    {"Conv2D", import_conv, 2, 3, 0, HAS_WEIGHTS},
    {"Conv3D", import_conv, 2, 3, 0, HAS_WEIGHTS},
    {"ConvRelu", import_conv_relu, 2, 3, 0, HAS_WEIGHTS},
    {"ConvTranspose", import_conv_transpose, 2, 3, 0, HAS_WEIGHTS},
    {"FC", import_fully_connected, 3, 3, true, HAS_WEIGHTS},
    {"FCTransposed", import_fully_connected, 3, 3, false, HAS_WEIGHTS},
    {"FbFCPacked", import_fully_connected, 3, 3, true, HAS_WEIGHTS},
    {"InstanceNorm", import_instance_norm, 3, 3, 0, KEEPS_SHAPE | HAS_WEIGHTS},
    {"LRN", import_lrn, 1, 1, 0, KEEPS_SHAPE},
    {"LayerNorm", import_layer_norm, 1, 3, 0, KEEPS_SHAPE},
    {"MatMul", import_matmul, 2, 2, 0, 0},
    {"MaxPool", import_pool, 1, 1, POOL_MAX, KEEPS_RANK},
    {"MaxPool1D", import_pool, 1, 1, POOL_MAX, KEEPS_RANK},
    {"MaxPool2D", import_pool, 1, 1, POOL_MAX, KEEPS_RANK},
    {"MaxPool3D", import_pool, 1, 1, POOL_MAX, KEEPS_RANK},
    {"RMSNorm", import_rms_norm, 3, 3, 0, KEEPS_SHAPE},
    {"ResizeNearest", import_resize_nearest, 1, 2, 0, KEEPS_RANK},
    {"Softmax", import_softmax, 1, 1, 0, KEEPS_SHAPE},
    {"SpatialBN", import_batch_norm, 5, 5, 0, KEEPS_SHAPE | HAS_WEIGHTS},
    {0},
};
