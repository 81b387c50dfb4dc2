/* ONNX's element-wise operators. */
#include "formats/compose.h"
#include "formats/onnx/node.h"

#include <float.h>
#include <math.h>

static struct value *apply(struct node_import *node, enum unary_kind kind, float alpha, float beta) {
    struct unary_attrs attrs = {kind, alpha, beta};
    return BUILD(node->builder, &op_unary, &attrs, node->inputs[0]);
}

static struct value *import_unary(struct node_import *node) {
    return apply(node, (enum unary_kind)node->variant, 0, 0);
}

/* Its first version takes integers too. */
static struct value *import_erf(struct node_import *node) {
    assay_dtype dtype = node->inputs[0]->type.dtype;
    struct value *x = compose_cast(node->builder, node->inputs[0], dtype_is_integer(dtype) ? ASSAY_FLOAT64 : dtype);
    return compose_cast(node->builder, compose_unary(node->builder, UNARY_ERF, x), dtype);
}

static struct value *import_with_alpha(struct node_import *node) {
    float alpha = onnx_float(node, "alpha", node->variant == UNARY_LEAKY_RELU ? 0.01f : 1);
    return apply(node, (enum unary_kind)node->variant, alpha, node->variant == UNARY_ELU ? 1.0f : 0.0f);
}

static struct value *import_relu(struct node_import *node) {
    return apply(node, UNARY_CLIP, 0, INFINITY);
}

static struct value *import_selu(struct node_import *node) {
    float alpha = onnx_float(node, "alpha", node->opset < 6 ? 1.6732f : 1.6732632f);
    return apply(node, UNARY_ELU, alpha, onnx_float(node, "gamma", node->opset < 6 ? 1.0507f : 1.050701f));
}

static struct value *import_hard_sigmoid(struct node_import *node) {
    return apply(node, UNARY_HARD_SIGMOID, onnx_float(node, "alpha", 0.2f), onnx_float(node, "beta", 0.5f));
}

static struct value *import_hard_swish(struct node_import *node) {
    return apply(node, UNARY_HARD_SWISH, 1.0f / 6, 0.5f);
}

static struct value *import_gelu(struct node_import *node) {
    static const char *const APPROXIMATIONS[] = {"none", "tanh", NULL};
    return apply(node, onnx_choice(node, "approximate", APPROXIMATIONS) ? UNARY_GELU_TANH : UNARY_GELU, 0, 0);
}

static struct value *import_swish(struct node_import *node) {
    return compose_swish(node->builder, node->inputs[0], onnx_float(node, "alpha", 1));
}

/* Whether the input is left out, or is a constant that a float holds exactly. */
static bool read_clip_limit(struct node_import *node, size_t index, float *limit) {
    const struct value *constant = onnx_constant_input(node, index);
    if (!constant)
        return !onnx_input(node, index);
    if (constant->type.dtype != node->inputs[0]->type.dtype || shape_count(&constant->type.shape) != 1)
        return false;
    double value = constant_real(constant, 0);
    *limit = (float)value;
    return *limit == value && (dtype_is_float(constant->type.dtype) || fabs(value) < 0x1p53);
}

static struct value *import_clip(struct node_import *node) {
    if (node->opset < 11 && node->input_count > 1)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "the limits are attributes, not inputs, before opset 11");
    if (node->opset < 11)
        return apply(node, UNARY_CLIP, onnx_float(node, "min", -FLT_MAX), onnx_float(node, "max", FLT_MAX));
    float low = -INFINITY, high = INFINITY;
    if (read_clip_limit(node, 1, &low) && read_clip_limit(node, 2, &high))
        return apply(node, UNARY_CLIP, low, high);
    struct value *y = node->inputs[0];
    if (onnx_input(node, 1))
        y = compose_binary(node->builder, BINARY_MAX, y, node->inputs[1]);
    return onnx_input(node, 2) ? compose_binary(node->builder, BINARY_MIN, y, node->inputs[2]) : y;
}

static struct value *import_shrink(struct node_import *node) {
    struct builder *builder = node->builder;
    float bias = onnx_float(node, "bias", 0), threshold = onnx_float(node, "lambd", 0.5f);
    assay_dtype dtype = node->inputs[0]->type.dtype;
    struct value *x = compose_cast(builder, node->inputs[0], dtype_is_float(dtype) ? dtype : ASSAY_FLOAT64);
    struct value *is_low = compose_with_scalar(builder, BINARY_LESS, x, -threshold);
    struct value *is_high = compose_binary(builder, BINARY_LESS, compose_scalar_like(builder, x, threshold), x);
    struct value *raised = compose_with_scalar(builder, BINARY_ADD, x, bias);
    struct value *lowered = compose_with_scalar(builder, BINARY_SUB, x, bias);
    struct value *rest = BUILD(builder, &op_select, NULL, is_high, lowered, compose_scalar_like(builder, x, 0));
    return compose_cast(builder, BUILD(builder, &op_select, NULL, is_low, raised, rest), dtype);
}

static struct value *import_is_nan(struct node_import *node) {
    struct value *is_number = compose_binary(node->builder, BINARY_EQUAL, node->inputs[0], node->inputs[0]);
    return compose_unary(node->builder, UNARY_NOT, is_number);
}

static struct value *import_is_inf(struct node_import *node) {
    bool negative = onnx_flag(node, "detect_negative", true), positive = onnx_flag(node, "detect_positive", true);
    struct value *x = negative && positive ? apply(node, UNARY_ABS, 0, 0) : node->inputs[0];
    double sought = negative ? -INFINITY : NAN; /* nothing equals NaN */
    return compose_with_scalar(node->builder, BINARY_EQUAL, x, positive ? INFINITY : sought);
}

/* Before opset 7 broadcasting had to be asked for. Without an axis, which is left unread, it is NumPy's. */
static void dismiss_old_broadcast(struct node_import *node) {
    if (node->opset < 7)
        onnx_dismiss(node, "broadcast");
}

static struct value *import_binary(struct node_import *node) {
    dismiss_old_broadcast(node);
    return compose_binary(node->builder, (enum binary_kind)node->variant, node->inputs[0], node->inputs[1]);
}

static struct value *import_swapped(struct node_import *node) {
    dismiss_old_broadcast(node);
    return compose_binary(node->builder, (enum binary_kind)node->variant, node->inputs[1], node->inputs[0]);
}

static struct value *import_mod(struct node_import *node) {
    enum binary_kind kind = onnx_flag(node, "fmod", false) ? BINARY_TRUNC_MOD : BINARY_FLOOR_MOD;
    return compose_binary(node->builder, kind, node->inputs[0], node->inputs[1]);
}

static struct value *import_bit_shift(struct node_import *node) {
    static const char *const DIRECTIONS[] = {"LEFT", "RIGHT", NULL};
    onnx_required(node, "direction", ATTRIBUTE_STRING);
    enum binary_kind kind = onnx_choice(node, "direction", DIRECTIONS) ? BINARY_SHIFT_RIGHT : BINARY_SHIFT_LEFT;
    return compose_binary(node->builder, kind, node->inputs[0], node->inputs[1]);
}

static struct value *import_variadic(struct node_import *node) {
    struct value *y = node->inputs[0];
    for (size_t i = 1; i < node->input_count; i++)
        y = compose_binary(node->builder, (enum binary_kind)node->variant, y, node->inputs[i]);
    return y;
}

static struct value *import_mean(struct node_import *node) {
    return compose_with_scalar(node->builder, BINARY_DIV, import_variadic(node), (double)node->input_count);
}

static struct value *import_where(struct node_import *node) {
    return builder_apply(node->builder, &op_select, NULL, node->inputs, 3);
}

const struct onnx_operator ONNX_ELEMENTWISE[] = {
    {"Abs", import_unary, 1, 1, 1, UNARY_ABS},
    {"Acos", import_unary, 7, 1, 1, UNARY_ACOS},
    {"Acosh", import_unary, 9, 1, 1, UNARY_ACOSH},
    {"Add", import_binary, 1, 2, 2, BINARY_ADD},
    {"And", import_binary, 1, 2, 2, BINARY_AND},
    {"Asin", import_unary, 7, 1, 1, UNARY_ASIN},
    {"Asinh", import_unary, 9, 1, 1, UNARY_ASINH},
    {"Atan", import_unary, 7, 1, 1, UNARY_ATAN},
    {"Atanh", import_unary, 9, 1, 1, UNARY_ATANH},
    {"BitShift", import_bit_shift, 11, 2, 2, 0},
    {"BitwiseAnd", import_binary, 18, 2, 2, BINARY_AND},
    {"BitwiseNot", import_unary, 18, 1, 1, UNARY_NOT},
    {"BitwiseOr", import_binary, 18, 2, 2, BINARY_OR},
    {"BitwiseXor", import_binary, 18, 2, 2, BINARY_XOR},
    {"Ceil", import_unary, 1, 1, 1, UNARY_CEIL},
    {"Celu", import_with_alpha, 12, 1, 1, UNARY_CELU},
    {"Clip", import_clip, 1, 1, 3, 0},
    {"Cos", import_unary, 7, 1, 1, UNARY_COS},
    {"Cosh", import_unary, 9, 1, 1, UNARY_COSH},
    {"Div", import_binary, 1, 2, 2, BINARY_DIV},
    {"Elu", import_with_alpha, 1, 1, 1, UNARY_ELU},
    {"Equal", import_binary, 1, 2, 2, BINARY_EQUAL},
    {"Erf", import_erf, 9, 1, 1, 0},
    {"Exp", import_unary, 1, 1, 1, UNARY_EXP},
    {"Expm1", import_unary, 29, 1, 1, UNARY_EXPM1},
    {"Floor", import_unary, 1, 1, 1, UNARY_FLOOR},
    {"Gelu", import_gelu, 20, 1, 1, 0},
    {"Greater", import_swapped, 1, 2, 2, BINARY_LESS},
    {"GreaterOrEqual", import_swapped, 12, 2, 2, BINARY_LESS_EQUAL},
    {"HardSigmoid", import_hard_sigmoid, 1, 1, 1, 0},
    {"HardSwish", import_hard_swish, 14, 1, 1, 0},
    {"IsInf", import_is_inf, 10, 1, 1, 0},
    {"IsNaN", import_is_nan, 9, 1, 1, 0},
    {"LeakyRelu", import_with_alpha, 1, 1, 1, UNARY_LEAKY_RELU},
    {"Less", import_binary, 1, 2, 2, BINARY_LESS},
    {"LessOrEqual", import_binary, 12, 2, 2, BINARY_LESS_EQUAL},
    {"Log", import_unary, 1, 1, 1, UNARY_LOG},
    {"Log1p", import_unary, 29, 1, 1, UNARY_LOG1P},
    {"Max", import_variadic, 1, 1, ONNX_VARIADIC, BINARY_MAX},
    {"Mean", import_mean, 1, 1, ONNX_VARIADIC, BINARY_ADD},
    {"Min", import_variadic, 1, 1, ONNX_VARIADIC, BINARY_MIN},
    {"Mish", import_unary, 18, 1, 1, UNARY_MISH},
    {"Mod", import_mod, 10, 2, 2, 0},
    {"Mul", import_binary, 1, 2, 2, BINARY_MUL},
    {"Neg", import_unary, 1, 1, 1, UNARY_NEG},
    {"Not", import_unary, 1, 1, 1, UNARY_NOT},
    {"Or", import_binary, 1, 2, 2, BINARY_OR},
    {"PRelu", import_binary, 7, 2, 2, BINARY_PRELU},
    {"Pow", import_binary, 1, 2, 2, BINARY_POW},
    {"Reciprocal", import_unary, 1, 1, 1, UNARY_RECIPROCAL},
    {"Relu", import_relu, 1, 1, 1, 0},
    {"Round", import_unary, 11, 1, 1, UNARY_ROUND},
    {"Selu", import_selu, 1, 1, 1, 0},
    {"Shrink", import_shrink, 9, 1, 1, 0},
    {"Sigmoid", import_unary, 1, 1, 1, UNARY_SIGMOID},
    {"Sign", import_unary, 9, 1, 1, UNARY_SIGN},
    {"Sin", import_unary, 7, 1, 1, UNARY_SIN},
    {"Sinh", import_unary, 9, 1, 1, UNARY_SINH},
    {"Softplus", import_unary, 1, 1, 1, UNARY_SOFTPLUS},
    {"Softsign", import_unary, 1, 1, 1, UNARY_SOFTSIGN},
    {"Sqrt", import_unary, 1, 1, 1, UNARY_SQRT},
    {"Sub", import_binary, 1, 2, 2, BINARY_SUB},
    {"Sum", import_variadic, 1, 1, ONNX_VARIADIC, BINARY_ADD},
    {"Swish", import_swish, 24, 1, 1, 0},
    {"Tan", import_unary, 7, 1, 1, UNARY_TAN},
    {"Tanh", import_unary, 1, 1, 1, UNARY_TANH},
    {"ThresholdedRelu", import_with_alpha, 10, 1, 1, UNARY_THRESHOLDED_RELU},
    {"Where", import_where, 9, 3, 3, 0},
    {"Xor", import_binary, 1, 2, 2, BINARY_XOR},
    {0},
};
