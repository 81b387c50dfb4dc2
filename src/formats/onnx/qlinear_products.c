/* Convolutions and matrix products of quantised tensors. With constant scales and zero points each is a recipe.
 * Otherwise it is an integer product, followed by the same float32 steps as the recipe's, so the integers are alike. */
#include "formats/compose.h"
#include "formats/onnx/layers.h"
#include "formats/onnx/qlinear.h"
#include "formats/onnx/quantizers.h"
#include "ops/quantized/integer_ops.h"

struct quantized_product {
    const struct op *op; /* the float one */
    const void *attrs;
    struct qlinear x, weights, result;
    struct value *x_values, *bias;
    int32_t channel_axis; /* of the weights */
    float alpha;
};

static const struct op *integer_form(const struct op *op) {
    return op == &op_conv ? &op_integer_conv : &op_integer_matmul;
}

static bool is_one_number(const struct value *x) {
    return x && shape_is_known(&x->type.shape) && shape_count(&x->type.shape) == 1;
}

/* A vector along the channels of a convolution with this filter. */
static struct value *along_channels(struct builder *builder, struct value *x, struct value *filter) {
    struct value *ones = compose_with_scalar(builder, BINARY_MIN, compose_shape(builder, filter, 2), 1);
    return compose_reshape(builder, x, JOIN(builder, INTEGERS(builder, -1), ones));
}

/* A vector becomes a column; any other rank broadcasts rightly as it is. */
static struct value *along_rows(struct builder *builder, struct value *x) {
    struct value *one_unless_scalar = compose_with_scalar(builder, BINARY_MIN, compose_dims(builder, x, 0, 1), 1);
    struct value *has_two_axes = compose_shape(builder, compose_dims(builder, x, 1, 2), 0);
    struct value *one_if_vector =
        BUILD(builder, &op_slice, NULL, one_unless_scalar, has_two_axes, INTEGERS(builder, 1));
    return compose_reshape(builder, x, JOIN(builder, compose_shape(builder, x, 0), one_if_vector));
}

enum role { OF_ROWS, OF_CHANNELS };

/* A scale or a zero point in float32, ready to broadcast against the sums. */
static struct value *read_factor(struct node_import *node, const struct quantized_product *product, size_t index,
                                 enum role role) {
    struct builder *builder = node->builder;
    struct value *given = qlinear_input(node, index), *scale = compose_cast(builder, given, ASSAY_FLOAT32);
    if (is_one_number(given) || (product->op == &op_conv && role == OF_ROWS))
        return compose_to_scalar(builder, scale);
    if (product->op == &op_conv)
        return along_channels(builder, scale, onnx_input(node, product->weights.values));
    return role == OF_ROWS ? along_rows(builder, scale) : scale;
}

static struct value *scaled_sums(struct node_import *node, const struct quantized_product *product, bool requantizes) {
    struct builder *builder = node->builder;
    struct value *weights = qlinear_input(node, product->weights.values), *bias = product->bias;
    struct value *sums = BUILD(builder, integer_form(product->op), product->attrs, product->x_values, weights,
                               onnx_input(node, product->x.zero_point), onnx_input(node, product->weights.zero_point));
    if (bias)
        sums = compose_binary(builder, BINARY_ADD, sums,
                              product->op == &op_conv ? along_channels(builder, bias, weights) : bias);
    struct value *factor = read_factor(node, product, product->x.scale, OF_ROWS);
    if (product->alpha != 1)
        factor = compose_with_scalar(builder, BINARY_MUL, factor, product->alpha);
    factor =
        compose_binary(builder, BINARY_MUL, factor, read_factor(node, product, product->weights.scale, OF_CHANNELS));
    if (requantizes)
        factor =
            compose_binary(builder, BINARY_DIV, factor, read_factor(node, product, product->result.scale, OF_ROWS));
    struct value *scaled = compose_binary(builder, BINARY_MUL, compose_cast(builder, sums, ASSAY_FLOAT32), factor);
    /* A scale of one element must not give an axis to the product of a vector. */
    bool may_grow =
        product->op == &op_matmul && factor && !is_one_number(factor) && !shape_is_known(&factor->type.shape);
    return may_grow ? compose_reshape(builder, scaled, compose_shape(builder, sums, 0)) : scaled;
}

static bool suits_recipe(const struct quantized_product *product, const struct value *weights) {
    const struct value *bias = product->bias;
    const assay_shape *shape = &weights->type.shape;
    if (!bias)
        return true;
    if (!bias->data || bias->type.dtype != ASSAY_INT32 || shape->rank < 2)
        return false;
    int64_t channels = shape->dims[product->channel_axis < 0 ? shape->rank + product->channel_axis : 0];
    return shape_equal(&bias->type.shape, &(assay_shape){1, {channels}});
}

static struct value *requantized_product(struct node_import *node, const struct quantized_product *product) {
    struct builder *builder = node->builder;
    struct value *weights = qlinear_input(node, product->weights.values);
    struct value *zero_point = qlinear_input(node, product->result.zero_point);
    if (!product->x_values || !weights || !zero_point)
        return NULL;
    struct type x_type = qlinear_type(node, product->x, product->x_values->type.dtype, PER_TENSOR);
    struct type weight_type = qlinear_type(node, product->weights, weights->type.dtype, product->channel_axis);
    struct type result = qlinear_type(node, product->result, zero_point->type.dtype, PER_TENSOR);
    if (!x_type.quantization || !weight_type.quantization || !result.quantization || product->alpha != 1 ||
        !suits_recipe(product, weights))
        return onnx_round_to_codes(builder, scaled_sums(node, product, true),
                                   read_factor(node, product, product->result.zero_point, OF_ROWS), result.dtype);
    struct value *inputs[] = {qlinear_reinterpret(builder, product->x_values, x_type.quantization),
                              qlinear_reinterpret(builder, weights, weight_type.quantization), product->bias};
    return qlinear_reinterpret(
        builder, build_float_recipe(builder, product->op, product->attrs, inputs, COUNT_OF(inputs), &result), NULL);
}

static struct conv_attrs read_conv(struct node_import *node) {
    return (struct conv_attrs){.window = onnx_window(node, true, false), .groups = onnx_int(node, "group", 1)};
}

static struct value *import_conv_integer(struct node_import *node) {
    struct conv_attrs attrs = read_conv(node);
    return builder_apply(node->builder, &op_integer_conv, &attrs, node->inputs, node->input_count);
}

static struct value *import_matmul_integer(struct node_import *node) {
    return builder_apply(node->builder, &op_integer_matmul, NULL, node->inputs, node->input_count);
}

static struct quantized_product matmul_of(struct node_import *node, struct qlinear a, struct qlinear b) {
    return (struct quantized_product){.op = &op_matmul,
                                      .x = a,
                                      .weights = b,
                                      .x_values = qlinear_input(node, a.values),
                                      .channel_axis = -1,
                                      .alpha = 1};
}

static struct value *import_qlinear_matmul(struct node_import *node) {
    struct quantized_product product = matmul_of(node, qlinear_at(0), qlinear_at(3));
    product.result = qlinear_result_at(6);
    return requantized_product(node, &product);
}

enum { STANDARD, MICROSOFT };

static struct value *import_qlinear_conv(struct node_import *node) {
    struct conv_attrs attrs = read_conv(node);
    bool is_last = node->variant == MICROSOFT && onnx_flag(node, "channels_last", false);
    struct quantized_product product = {
        .op = &op_conv,
        .attrs = &attrs,
        .x = qlinear_at(0),
        .weights = qlinear_at(3),
        .result = qlinear_result_at(6),
        .x_values = is_last ? compose_move_axis(node->builder, node->inputs[0], -1, 1) : node->inputs[0],
        .bias = onnx_input(node, 8),
        .alpha = 1,
    };
    struct value *y = requantized_product(node, &product);
    return y && is_last ? compose_move_axis(node->builder, y, 1, -1) : y;
}

static struct value *import_gemm(struct node_import *node) {
    struct matmul_attrs attrs = {.transpose_weights = onnx_flag(node, "transB", false)};
    struct quantized_product product = matmul_of(node, qlinear_at(0), qlinear_at(3));
    product.attrs = &attrs;
    product.bias = onnx_input(node, 6);
    product.result = qlinear_result_at(7);
    product.channel_axis = attrs.transpose_weights ? -2 : -1;
    product.alpha = onnx_float(node, "alpha", 1);
    if (onnx_flag(node, "transA", false))
        product.x_values = compose_transpose(node->builder, product.x_values, (struct permutation){2, {1, 0}});
    return onnx_input(node, product.result.scale) ? requantized_product(node, &product)
                                                  : scaled_sums(node, &product, false);
}

struct value *qlinear_float_product(struct node_import *node, struct qlinear a, struct qlinear b) {
    struct quantized_product product = matmul_of(node, a, b);
    struct value *y = scaled_sums(node, &product, false);
    return y ? compose_cast(node->builder, y, node->inputs[a.scale]->type.dtype) : NULL;
}

static struct value *import_matmul_to_float(struct node_import *node) {
    struct value *y = qlinear_float_product(node, (struct qlinear){0, 2, 4}, (struct qlinear){1, 3, 5});
    return compose_add_optional(node->builder, y, onnx_input(node, 6));
}

static struct value *import_dynamic_matmul(struct node_import *node) {
    struct builder *builder = node->builder;
    struct dynamic_quantization a = onnx_quantize_dynamically(builder, node->inputs[0]);
    struct value *sums =
        BUILD(builder, &op_integer_matmul, NULL, a.codes, node->inputs[1], a.zero_point, onnx_input(node, 3));
    struct value *factor = compose_binary(builder, BINARY_MUL, a.scale, node->inputs[2]);
    struct value *y = compose_binary(builder, BINARY_MUL, compose_cast(builder, sums, ASSAY_FLOAT32), factor);
    return compose_add_optional(builder, y, onnx_input(node, 4));
}

const struct onnx_operator ONNX_QLINEAR_PRODUCTS[] = {
    {"ConvInteger", import_conv_integer, 10, 2, 4, 0},
    {"MatMulInteger", import_matmul_integer, 10, 2, 4, 0},
    {"QLinearConv", import_qlinear_conv, 10, 8, 9, STANDARD},
    {"QLinearMatMul", import_qlinear_matmul, 10, 8, 8, 0},
    {"com.microsoft.DynamicQuantizeMatMul", import_dynamic_matmul, 1, 3, 5, 0},
    {"com.microsoft.MatMulIntegerToFloat", import_matmul_to_float, 1, 4, 7, 0},
    {"com.microsoft.QGemm", import_gemm, 1, 5, 9, 0},
    {"com.microsoft.QLinearConv", import_qlinear_conv, 1, 8, 9, MICROSOFT},
    {0},
};
