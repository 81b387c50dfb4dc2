/* ONNX's convolutions, pools and matrix products. */
#include "formats/onnx/layers.h"

#include "formats/compose.h"
#include "ops/sampling.h"

#include <math.h>
#include <string.h>

/* Reads a list with `per_axis` entries for each spatial axis, and holds it to the window's rank. Returns that rank, or
 * 0 if the list is absent or unusable. */
static size_t read_spatial(struct node_import *node, const char *name, size_t per_axis, int32_t *items,
                           struct window *window) {
    size_t count = onnx_int_list(node, name, items, per_axis * MAX_SPATIAL), rank = count / per_axis;
    if (count == 0)
        return 0;
    if (rank > MAX_SPATIAL) {
        onnx_refuse(node, "more than %d spatial axes are not supported", MAX_SPATIAL);
        return 0;
    }
    if (count % per_axis != 0 || (window->rank && rank != (size_t)window->rank)) {
        builder_fail(node->builder, ASSAY_BAD_MODEL, "attribute \"%s\" has the wrong number of entries, %zu", name,
                     count);
        return 0;
    }
    window->rank = (int32_t)rank;
    return rank;
}

struct window onnx_window(struct node_import *node, bool has_dilations, bool has_ceil_mode) {
    enum { NOTSET, SAME_UPPER, SAME_LOWER, VALID };
    static const char *const AUTO_PADS[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL};
    static const enum padding PADDINGS[] = {[NOTSET] = PADDING_EXPLICIT,
                                            [SAME_UPPER] = PADDING_SAME_UPPER,
                                            [SAME_LOWER] = PADDING_SAME_LOWER,
                                            [VALID] = PADDING_EXPLICIT};
    struct window window = UNIT_WINDOW;
    read_spatial(node, "kernel_shape", 1, window.size, &window);
    read_spatial(node, "strides", 1, window.stride, &window);
    if (has_dilations)
        read_spatial(node, "dilations", 1, window.dilation, &window);
    int auto_pad = onnx_choice(node, "auto_pad", AUTO_PADS);
    window.padding = PADDINGS[auto_pad];
    /* With automatic padding, the specification's sizes come out the same in both modes. */
    window.ceil_mode = has_ceil_mode && onnx_flag(node, "ceil_mode", false) && auto_pad == NOTSET;

    int32_t pads[2 * MAX_SPATIAL] = {0};
    size_t rank = read_spatial(node, "pads", 2, pads, &window);
    for (size_t i = 0; i < rank; i++) {
        window.pad_begin[i] = pads[i];
        window.pad_end[i] = pads[rank + i];
        if (auto_pad != NOTSET && (pads[i] || pads[rank + i]))
            builder_fail(node->builder, ASSAY_BAD_MODEL, "it has both \"pads\" and \"auto_pad\"");
    }
    return window;
}

static struct value *import_conv(struct node_import *node) {
    struct conv_attrs attrs = {.window = onnx_window(node, true, false), .groups = onnx_int(node, "group", 1)};
    return builder_apply(node->builder, &op_conv, &attrs, node->inputs, node->input_count);
}

static void read_output_size(struct node_import *node, struct conv_attrs *attrs) {
    /* Some exporters put the batch and the channels first. */
    int32_t sizes[2 + MAX_SPATIAL];
    int32_t rank = attrs->window.rank ? attrs->window.rank : node->inputs[LINEAR_WEIGHTS]->type.shape.rank - 2;
    size_t count = onnx_int_list(node, "output_shape", sizes, COUNT_OF(sizes));
    if (rank > 0 && rank <= MAX_SPATIAL && count == (size_t)rank + 2)
        memcpy(attrs->output_size, sizes + 2, (size_t)rank * sizeof *sizes);
    else
        rank = (int32_t)read_spatial(node, "output_shape", 1, attrs->output_size, &attrs->window);
    for (int32_t i = 0; i < rank; i++)
        if (attrs->output_size[i] < 1)
            builder_fail(node->builder, ASSAY_BAD_MODEL, "attribute \"output_shape\" must be positive");
}

static struct value *import_conv_transpose(struct node_import *node) {
    struct conv_attrs attrs = {.window = onnx_window(node, true, false), .groups = onnx_int(node, "group", 1)};
    read_spatial(node, "output_padding", 1, attrs.output_padding, &attrs.window);
    read_output_size(node, &attrs);
    return builder_apply(node->builder, &op_conv_transpose, &attrs, node->inputs, node->input_count);
}

static struct value *import_pool(struct node_import *node) {
    static const struct {
        int dilations, ceil_mode;
    } SINCE[] = {[POOL_MAX] = {10, 10}, [POOL_AVERAGE] = {19, 10}, [POOL_LP] = {18, 18}};
    struct pool_attrs attrs = {.kind = (enum pool_kind)node->variant};
    onnx_required(node, "kernel_shape", ATTRIBUTE_INTS);
    attrs.window =
        onnx_window(node, node->opset >= SINCE[attrs.kind].dilations, node->opset >= SINCE[attrs.kind].ceil_mode);
    if (attrs.kind == POOL_AVERAGE && node->opset >= 7)
        attrs.count_padding = onnx_flag(node, "count_include_pad", false);
    if (attrs.kind == POOL_LP)
        attrs.power = onnx_int(node, "p", 2);
    if (attrs.kind == POOL_MAX && node->opset >= 8)
        attrs.column_major_indices = onnx_flag(node, "storage_order", false);
    size_t output_count = attrs.kind == POOL_MAX && onnx_wants_output(node, 1) ? 2 : 1;
    return onnx_build_outputs(
        node,
        &(struct node_spec){
            .op = &op_pool, .attrs = &attrs, .inputs = node->inputs, .input_count = 1, .output_count = output_count});
}

static struct value *reduce_pixels(struct node_import *node, enum reduce_kind kind, struct value *x) {
    struct reduce_attrs attrs = {.kind = kind, .keep_dims = true, .default_axes = AXES_FROM_2};
    return BUILD(node->builder, &op_reduce, &attrs, x);
}

static struct value *import_global_pool(struct node_import *node) {
    return reduce_pixels(node, (enum reduce_kind)node->variant, node->inputs[0]);
}

static struct value *import_global_lp_pool(struct node_import *node) {
    struct builder *builder = node->builder;
    int32_t power = onnx_int(node, "p", 2);
    if (power < 1) {
        builder_fail(builder, ASSAY_BAD_MODEL, "attribute \"p\" must be at least 1");
        return NULL;
    }
    if (power <= 2)
        return reduce_pixels(node, power == 1 ? REDUCE_L1 : REDUCE_L2, node->inputs[0]);
    struct value *powers = compose_with_scalar(builder, BINARY_POW, node->inputs[0], power);
    struct value *sum = reduce_pixels(node, REDUCE_L1, powers);
    return compose_binary(builder, BINARY_POW, sum, builder_scalar(builder, ASSAY_FLOAT64, 1.0 / power));
}

static struct value *import_matmul(struct node_import *node) {
    return builder_apply(node->builder, &op_matmul, NULL, node->inputs, 2);
}

/* Swaps the last two axes. Before opset 29 there are no others. */
static struct value *transpose_matrix(struct node_import *node, struct value *x) {
    struct builder *builder = node->builder;
    if (x->type.shape.rank == ASSAY_OPEN && node->opset >= 29)
        return compose_move_axis(builder, x, -1, -2);
    int32_t rank = x->type.shape.rank == ASSAY_OPEN ? 2 : x->type.shape.rank;
    if (rank < 2)
        return x;
    struct transpose_attrs attrs = {.permutation.rank = rank};
    for (int32_t i = 0; i < rank; i++)
        attrs.permutation.axes[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return BUILD(builder, &op_transpose, &attrs, x);
}

static struct value *scale_by(struct node_import *node, struct value *x, float factor) {
    if (x && !dtype_is_float(x->type.dtype) && factor != floorf(factor))
        return onnx_refuse(node, "a fractional factor of integers is not supported");
    return factor == 1 ? x : compose_with_scalar(node->builder, BINARY_MUL, x, factor);
}

static struct value *import_gemm(struct node_import *node) {
    struct builder *builder = node->builder;
    float alpha = onnx_float(node, "alpha", 1), beta = onnx_float(node, "beta", 1);
    if (node->opset < 7)
        onnx_dismiss(node, "broadcast");
    struct matmul_attrs attrs = {.transpose_weights = onnx_flag(node, "transB", false)};
    struct value *a = onnx_flag(node, "transA", false) ? transpose_matrix(node, node->inputs[0]) : node->inputs[0];
    struct value *y = scale_by(node, BUILD(builder, &op_matmul, &attrs, a, node->inputs[1]), alpha);
    if (!onnx_input(node, 2) || beta == 0)
        return y;
    return compose_binary(builder, BINARY_ADD, y, scale_by(node, node->inputs[2], beta));
}

const struct onnx_operator ONNX_LAYERS[] = {
    {"AveragePool", import_pool, 1, 1, 1, POOL_AVERAGE},
    {"Conv", import_conv, 1, 2, 3, 0},
    {"ConvTranspose", import_conv_transpose, 1, 2, 3, 0},
    {"Gemm", import_gemm, 1, 2, 3, 0},
    {"GlobalAveragePool", import_global_pool, 1, 1, 1, REDUCE_MEAN},
    {"GlobalLpPool", import_global_lp_pool, 2, 1, 1, 0},
    {"GlobalMaxPool", import_global_pool, 1, 1, 1, REDUCE_MAX},
    {"LpPool", import_pool, 2, 1, 1, POOL_LP},
    {"MatMul", import_matmul, 1, 2, 2, 0},
    {"MaxPool", import_pool, 1, 1, 1, POOL_MAX},
    {0},
};
