/* ONNX Runtime's quantised operators without weights. Each is a recipe where there is one and the scales are constants,
 * and otherwise the float operator between a dequantize and a quantize. */
#include "formats/compose.h"
#include "formats/onnx/layers.h"
#include "formats/onnx/qlinear.h"
#include "formats/onnx/quantizers.h"
#include "ops/quantized/integer_ops.h"

static struct value *dequantized(struct node_import *node, size_t first) {
    return qlinear_dequantize(node, qlinear_input(node, first), qlinear_at(first));
}

static struct value *quantized_like(struct node_import *node, struct value *y, size_t scale, const struct value *like) {
    return onnx_quantize(node, y, like->type.dtype, (struct linear_quantizer){.scale = scale, .zero_point = scale + 1});
}

/* The node's inputs are `count` quantised tensors, whose values these stand in for, and then the result's scale and
 * zero point. Any further input of the operator is passed on as it is. */
static struct value *apply(struct node_import *node, const struct op *op, const void *attrs, struct value **inputs,
                           size_t count, size_t input_count) {
    struct builder *builder = node->builder;
    if (builder->status != ASSAY_OK)
        return NULL;
    assay_dtype dtype = node->inputs[0]->type.dtype;
    struct type result = qlinear_type(node, qlinear_result_at(3 * count), dtype, PER_TENSOR), types[2];
    bool is_recipe = result.quantization != NULL;
    for (size_t i = 0; i < count; i++) {
        types[i] = qlinear_type(node, qlinear_at(3 * i), inputs[i]->type.dtype, PER_TENSOR);
        is_recipe &= types[i].quantization && types[i].dtype == dtype;
    }
    for (size_t i = 0; i < count; i++)
        inputs[i] = is_recipe ? qlinear_reinterpret(builder, inputs[i], types[i].quantization)
                              : qlinear_dequantize(node, inputs[i], qlinear_at(3 * i));
    if (is_recipe)
        return qlinear_reinterpret(builder, build_float_recipe(builder, op, attrs, inputs, input_count, &result), NULL);
    return quantized_like(node, builder_apply(builder, op, attrs, inputs, input_count), 3 * count, node->inputs[0]);
}

static struct value *import_binary(struct node_import *node) {
    struct binary_attrs attrs = {.kind = (enum binary_kind)node->variant};
    return apply(node, &op_binary, &attrs, (struct value *[]){node->inputs[0], qlinear_input(node, 3)}, 2, 2);
}

static struct value *import_average_pool(struct node_import *node) {
    onnx_required(node, "kernel_shape", ATTRIBUTE_INTS);
    struct pool_attrs attrs = {.kind = POOL_AVERAGE,
                               .window = onnx_window(node, false, true),
                               .layout = onnx_flag(node, "channels_last", false) ? CHANNELS_LAST : CHANNELS_FIRST,
                               .count_padding = onnx_flag(node, "count_include_pad", false)};
    return apply(node, &op_pool, &attrs, (struct value *[]){node->inputs[0]}, 1, 1);
}

static struct value *import_global_average_pool(struct node_import *node) {
    struct reduce_attrs attrs = {.kind = REDUCE_MEAN, .keep_dims = true, .default_axes = AXES_FROM_2};
    bool is_last = onnx_flag(node, "channels_last", false);
    struct value *x = is_last ? compose_move_axis(node->builder, node->inputs[0], -1, 1) : node->inputs[0];
    struct value *y = apply(node, &op_reduce, &attrs, &x, 1, 1);
    return y && is_last ? compose_move_axis(node->builder, y, 1, -1) : y;
}

static struct value *import_reduce_mean(struct node_import *node) {
    struct reduce_attrs attrs = {.kind = REDUCE_MEAN, .keep_dims = onnx_flag(node, "keepdims", true)};
    return apply(node, &op_reduce, &attrs, (struct value *[]){node->inputs[0], onnx_ints_constant(node, "axes")}, 1, 2);
}

static struct value *import_activation(struct node_import *node) {
    struct unary_attrs attrs = {.kind = (enum unary_kind)node->variant};
    if (attrs.kind == UNARY_LEAKY_RELU)
        attrs.alpha = onnx_float(node, "alpha", 0.01F);
    return quantized_like(node, BUILD(node->builder, &op_unary, &attrs, dequantized(node, 0)), 3, node->inputs[0]);
}

/* Before opset 13 a softmax takes all axes from its own on as one. */
static struct value *import_softmax(struct node_import *node) {
    struct builder *builder = node->builder;
    int32_t axis = onnx_int(node, "axis", -1);
    bool flattens = onnx_required_int(node, "opset") < 13 && axis != -1;
    struct value *x = dequantized(node, 0);
    struct value *rows = flattens ? BUILD(builder, &op_flatten, &(struct axis_attrs){axis}, x) : x;
    struct value *y = BUILD(builder, &op_softmax, &(struct softmax_attrs){.axis = flattens ? 1 : axis}, rows);
    return quantized_like(node, flattens ? compose_reshape(builder, y, compose_shape(builder, x, 0)) : y, 3,
                          node->inputs[0]);
}

static struct value *import_concat(struct node_import *node) {
    size_t count = (node->input_count - 2) / 3;
    if (node->input_count != 2 + 3 * count)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "each part must come with a scale and a zero point");
    struct value **parts = builder_allocate(node->builder, count, sizeof(struct value *));
    for (size_t i = 0; parts && i < count; i++)
        parts[i] = dequantized(node, 2 + 3 * i);
    struct value *y =
        builder_apply(node->builder, &op_concat, &(struct axis_attrs){onnx_required_int(node, "axis")}, parts, count);
    return quantized_like(node, y, 0, node->inputs[2]);
}

static struct value *import_where(struct node_import *node) {
    struct value *chosen = dequantized(node, 1), *other = dequantized(node, 4);
    struct value *y = BUILD(node->builder, &op_select, NULL, node->inputs[0], chosen, other);
    return quantized_like(node, y, 7, node->inputs[1]);
}

const struct onnx_operator ONNX_QLINEAR_LAYERS[] = {
    {"com.microsoft.QLinearAdd", import_binary, 1, 2, 8, BINARY_ADD},
    {"com.microsoft.QLinearAveragePool", import_average_pool, 1, 2, 5, 0},
    {"com.microsoft.QLinearConcat", import_concat, 1, 5, ONNX_VARIADIC, 0},
    {"com.microsoft.QLinearGlobalAveragePool", import_global_average_pool, 1, 2, 5, 0},
    {"com.microsoft.QLinearLeakyRelu", import_activation, 1, 2, 5, UNARY_LEAKY_RELU},
    {"com.microsoft.QLinearMul", import_binary, 1, 2, 8, BINARY_MUL},
    {"com.microsoft.QLinearReduceMean", import_reduce_mean, 1, 2, 5, 0},
    {"com.microsoft.QLinearSigmoid", import_activation, 1, 2, 5, UNARY_SIGMOID},
    {"com.microsoft.QLinearSoftmax", import_softmax, 1, 2, 5, 0},
    {"com.microsoft.QLinearWhere", import_where, 1, 9, 9, 0},
    {0},
};
