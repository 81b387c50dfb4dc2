/* Caffe2's element-wise operators, and those that do nothing to a result. */
#include "base/arithmetic.h"
#include "formats/caffe2/node.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* ---- One operand ---- */

static struct value *activate(struct caffe2_node *node, enum unary_kind kind, float alpha, float beta) {
    return BUILD(node->builder, &op_unary, (&(struct unary_attrs){kind, alpha, beta}), node->inputs[0]);
}

static struct value *import_unary(struct caffe2_node *node) {
    return activate(node, (enum unary_kind)node->variant, 0, 0);
}

static struct value *import_relu(struct caffe2_node *node) {
    return activate(node, UNARY_CLIP, 0, INFINITY);
}

static struct value *import_leaky_relu(struct caffe2_node *node) {
    return activate(node, UNARY_LEAKY_RELU, caffe2_float(node, "alpha", 0.01F), 0);
}

static struct value *import_elu(struct caffe2_node *node) {
    return activate(node, UNARY_ELU, caffe2_float(node, "alpha", 1), 1);
}

static struct value *import_clip(struct caffe2_node *node) {
    return activate(node, UNARY_CLIP, caffe2_float(node, "min", -FLT_MAX), caffe2_float(node, "max", FLT_MAX));
}

static struct value *import_gelu(struct caffe2_node *node) {
    return activate(node, caffe2_flag(node, "fast_gelu", false) ? UNARY_GELU_TANH : UNARY_GELU, 0, 0);
}

static struct value *import_logit(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    float margin = caffe2_float(node, "eps", 1e-6F);
    struct value *p = activate(node, UNARY_CLIP, margin, 1 - margin);
    struct value *rest = compose_binary(builder, BINARY_SUB, compose_scalar_like(builder, p, 1), p);
    return compose_unary(builder, UNARY_LOG, compose_binary(builder, BINARY_DIV, p, rest));
}

static struct value *import_square(struct caffe2_node *node) {
    return compose_binary(node->builder, BINARY_MUL, node->inputs[0], node->inputs[0]);
}

static struct value *import_scale(struct caffe2_node *node) {
    return compose_with_scalar(node->builder, BINARY_MUL, node->inputs[0], caffe2_float(node, "scale", 1));
}

static struct value *import_mod(struct caffe2_node *node) {
    int32_t divisor = caffe2_int(node, "divisor", 0);
    if (divisor == 0)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "argument \"divisor\" is missing or 0");
    enum binary_kind kind = caffe2_flag(node, "sign_follow_divisor", false) ? BINARY_FLOOR_MOD : BINARY_TRUNC_MOD;
    return compose_with_scalar(node->builder, kind, node->inputs[0], divisor);
}

static struct value *import_replace_nan(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0], *is_number = compose_binary(builder, BINARY_EQUAL, x, x);
    return compose_select(builder, is_number, x, compose_scalar_like(builder, x, caffe2_float(node, "value", 0)));
}

static struct value *import_cast(struct caffe2_node *node) {
    caffe2_dismiss(node, "from_type");
    return compose_cast(node->builder, node->inputs[0], caffe2_dtype(node, "to", (assay_dtype)node->variant));
}

static struct value *import_identity(struct caffe2_node *node) {
    return node->inputs[0];
}

static struct value *import_scale_gradient(struct caffe2_node *node) {
    caffe2_dismiss(node, "scale");
    return node->inputs[0];
}

static struct value *import_dropout(struct caffe2_node *node) {
    float ratio = caffe2_float(node, "ratio", 0.5F);
    struct identity_attrs attrs = {ratio > 0 && ratio < 1 ? ratio : 0};
    return BUILD(node->builder, &op_identity, &attrs, node->inputs[0]);
}

/* ---- Several operands ---- */

/* The second input, with as many axes of size 1 after its own as make it start at `axis` of the first. An axis of -1
 * lines up their ends. A single number fits anywhere. */
static struct value *align(struct caffe2_node *node, int32_t axis) {
    struct builder *builder = node->builder;
    struct value *a = node->inputs[0], *b = node->inputs[1];
    int32_t a_rank = node->input_ranks[0], b_rank = node->input_ranks[1];
    if (shape_is_known(&b->type.shape) && shape_count(&b->type.shape) == 1)
        return b_rank == 0 ? b : compose_to_scalar(builder, b);
    if (axis == -1)
        return b;
    if (axis < 0 || (a_rank != ASSAY_OPEN && b_rank != ASSAY_OPEN && axis > a_rank - b_rank)) {
        builder_fail(builder, ASSAY_BAD_MODEL, "the second input does not fit the first from axis %d on", axis);
        return NULL;
    }
    if (a_rank == ASSAY_OPEN || b_rank == ASSAY_OPEN) {
        struct value *shape = compose_shape(builder, b, 0), *room = compose_shape(builder, a, axis);
        struct value *missing =
            compose_binary(builder, BINARY_SUB, compose_shape(builder, room, 0), compose_shape(builder, shape, 0));
        struct value *ones = BUILD(builder, &op_expand, NULL, INTEGERS(builder, 1),
                                   compose_with_scalar(builder, BINARY_MAX, missing, 0));
        return compose_reshape(builder, b, JOIN(builder, shape, ones));
    }
    int64_t added[ASSAY_MAX_RANK];
    size_t count = 0;
    for (int32_t i = b_rank; i < a_rank - axis; i++)
        added[count++] = i;
    return count ? BUILD(builder, &op_unsqueeze, NULL, b, builder_integers(builder, added, count)) : b;
}

/* By number, or by its letter in the order. */
static int32_t broadcast_axis(struct caffe2_node *node) {
    const struct caffe2_argument *letter = caffe2_argument(node, "axis_str", ARGUMENT_STRING);
    int32_t axis = caffe2_int(node, "axis", -1);
    if (axis != -1 || !letter || letter->string.length == 0)
        return axis;
    const char *order = caffe2_layout(node) == CHANNELS_FIRST ? "NCHW" : "NHWC";
    const char *place = letter->string.length == 1 ? memchr(order, *letter->string.data, strlen(order)) : NULL;
    if (!place)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "argument \"axis_str\" must be a letter of %s", order);
    return place ? (int32_t)(place - order) : -1;
}

static void take_highest_rank(struct caffe2_node *node) {
    for (size_t i = 1; i < node->input_count && node->rank != ASSAY_OPEN; i++)
        node->rank =
            node->input_ranks[i] == ASSAY_OPEN ? ASSAY_OPEN : (int32_t)max_int(node->rank, node->input_ranks[i]);
}

/* Without "broadcast", NumPy's rule holds and the axis has no effect. */
static struct value *second_operand(struct caffe2_node *node) {
    int32_t axis = broadcast_axis(node);
    if (caffe2_flag(node, "broadcast", false))
        return align(node, axis);
    take_highest_rank(node);
    return node->inputs[1];
}

static struct value *import_binary(struct caffe2_node *node) {
    return compose_binary(node->builder, (enum binary_kind)node->variant, node->inputs[0], second_operand(node));
}

static struct value *import_swapped(struct caffe2_node *node) {
    return compose_binary(node->builder, (enum binary_kind)node->variant, second_operand(node), node->inputs[0]);
}

static struct value *import_negated(struct caffe2_node *node) {
    return compose_unary(node->builder, UNARY_NOT, import_binary(node));
}

static struct value *import_pow(struct caffe2_node *node) {
    if (node->input_count == 2)
        return import_binary(node);
    if (!caffe2_has(node, "exponent"))
        builder_fail(node->builder, ASSAY_BAD_MODEL, "argument \"exponent\" is missing");
    return compose_with_scalar(node->builder, BINARY_POW, node->inputs[0], caffe2_float(node, "exponent", 1));
}

static struct value *import_variadic(struct caffe2_node *node) {
    struct value *y = node->inputs[0];
    for (size_t i = 1; i < node->input_count; i++)
        y = compose_binary(node->builder, (enum binary_kind)node->variant, y, node->inputs[i]);
    take_highest_rank(node);
    return y;
}

static struct value *import_mean(struct caffe2_node *node) {
    return compose_with_scalar(node->builder, BINARY_DIV, import_variadic(node), (double)node->input_count);
}

static struct value *import_prelu(struct caffe2_node *node) {
    struct value *slopes = align(node, caffe2_layout(node) == CHANNELS_FIRST ? 1 : -1);
    return compose_binary(node->builder, BINARY_PRELU, node->inputs[0], slopes);
}

static struct value *import_elementwise_linear(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0], *row = compose_shape(builder, x, caffe2_int(node, "axis", 1));
    struct value *scaled = compose_binary(builder, BINARY_MUL, x, compose_reshape(builder, node->inputs[1], row));
    return compose_binary(builder, BINARY_ADD, scaled, compose_reshape(builder, node->inputs[2], row));
}

const struct caffe2_operator CAFFE2_ELEMENTWISE[] = {
    {"Abs", import_unary, 1, 1, UNARY_ABS, KEEPS_SHAPE},
    {"Add", import_binary, 2, 2, BINARY_ADD, KEEPS_SHAPE},
    {"Alias", import_identity, 1, 1, 0, KEEPS_SHAPE},
    {"And", import_binary, 2, 2, BINARY_AND, KEEPS_SHAPE},
    {"Cast", import_cast, 1, 1, ASSAY_FLOAT32, KEEPS_SHAPE},
    {"Ceil", import_unary, 1, 1, UNARY_CEIL, KEEPS_SHAPE},
    {"Clip", import_clip, 1, 1, 0, KEEPS_SHAPE},
    {"Copy", import_identity, 1, 1, 0, KEEPS_SHAPE},
    {"CopyCPUToMKL", import_identity, 1, 1, 0, KEEPS_SHAPE},
    {"CopyMKLToCPU", import_identity, 1, 1, 0, KEEPS_SHAPE},
    {"Cos", import_unary, 1, 1, UNARY_COS, KEEPS_SHAPE},
    {"Div", import_binary, 2, 2, BINARY_DIV, KEEPS_SHAPE},
    {"Dropout", import_dropout, 1, 1, 0, KEEPS_SHAPE},
    {"EQ", import_binary, 2, 2, BINARY_EQUAL, KEEPS_SHAPE},
    {"ElementwiseLinear", import_elementwise_linear, 3, 3, 0, KEEPS_SHAPE},
    {"Elu", import_elu, 1, 1, 0, KEEPS_SHAPE},
    {"EnsureCPUOutput", import_identity, 1, 1, 0, KEEPS_SHAPE},
    {"EnsureDense", import_identity, 1, 1, 0, KEEPS_SHAPE},
    {"Erf", import_unary, 1, 1, UNARY_ERF, KEEPS_SHAPE},
    {"Exp", import_unary, 1, 1, UNARY_EXP, KEEPS_SHAPE},
    {"FloatToHalf", import_cast, 1, 1, ASSAY_FLOAT16, KEEPS_SHAPE},
    {"Floor", import_unary, 1, 1, UNARY_FLOOR, KEEPS_SHAPE},
    {"Free", import_identity, 1, 1, 0, KEEPS_SHAPE},
    {"GE", import_swapped, 2, 2, BINARY_LESS_EQUAL, KEEPS_SHAPE},
    {"GT", import_swapped, 2, 2, BINARY_LESS, KEEPS_SHAPE},
    {"Gelu", import_gelu, 1, 1, 0, KEEPS_SHAPE},
    {"HalfToFloat", import_cast, 1, 1, ASSAY_FLOAT32, KEEPS_SHAPE},
    {"Identity", import_identity, 1, 1, 0, KEEPS_SHAPE},
    {"LE", import_binary, 2, 2, BINARY_LESS_EQUAL, KEEPS_SHAPE},
    {"LT", import_binary, 2, 2, BINARY_LESS, KEEPS_SHAPE},
    {"LeakyRelu", import_leaky_relu, 1, 1, 0, KEEPS_SHAPE},
    {"Less", import_binary, 2, 2, BINARY_LESS, KEEPS_SHAPE},
    {"Log", import_unary, 1, 1, UNARY_LOG, KEEPS_SHAPE},
    {"Log1p", import_unary, 1, 1, UNARY_LOG1P, KEEPS_SHAPE},
    {"Logit", import_logit, 1, 1, 0, KEEPS_SHAPE},
    {"Max", import_variadic, 1, ANY_COUNT, BINARY_MAX, KEEPS_SHAPE},
    {"Mean", import_mean, 1, ANY_COUNT, BINARY_ADD, KEEPS_SHAPE},
    {"Min", import_variadic, 1, ANY_COUNT, BINARY_MIN, KEEPS_SHAPE},
    {"Mod", import_mod, 1, 1, 0, KEEPS_SHAPE},
    {"Mul", import_binary, 2, 2, BINARY_MUL, KEEPS_SHAPE},
    {"NE", import_negated, 2, 2, BINARY_EQUAL, KEEPS_SHAPE},
    {"Neg", import_unary, 1, 1, UNARY_NEG, KEEPS_SHAPE},
    {"Negative", import_unary, 1, 1, UNARY_NEG, KEEPS_SHAPE},
    {"Not", import_unary, 1, 1, UNARY_NOT, KEEPS_SHAPE},
    {"Or", import_binary, 2, 2, BINARY_OR, KEEPS_SHAPE},
    {"PRelu", import_prelu, 2, 2, 0, KEEPS_SHAPE},
    {"Pow", import_pow, 1, 2, BINARY_POW, KEEPS_SHAPE},
    {"Reciprocal", import_unary, 1, 1, UNARY_RECIPROCAL, KEEPS_SHAPE},
    {"Relu", import_relu, 1, 1, 0, KEEPS_SHAPE},
    {"ReplaceNaN", import_replace_nan, 1, 1, 0, KEEPS_SHAPE},
    {"Rsqrt", import_unary, 1, 1, UNARY_RSQRT, KEEPS_SHAPE},
    {"Scale", import_scale, 1, 1, 0, KEEPS_SHAPE},
    {"ScaleGradient", import_scale_gradient, 1, 1, 0, KEEPS_SHAPE},
    {"Sigmoid", import_unary, 1, 1, UNARY_SIGMOID, KEEPS_SHAPE},
    {"Sign", import_unary, 1, 1, UNARY_SIGN, KEEPS_SHAPE},
    {"Sin", import_unary, 1, 1, UNARY_SIN, KEEPS_SHAPE},
    {"Softplus", import_unary, 1, 1, UNARY_SOFTPLUS, KEEPS_SHAPE},
    {"Softsign", import_unary, 1, 1, UNARY_SOFTSIGN, KEEPS_SHAPE},
    {"Sqr", import_square, 1, 1, 0, KEEPS_SHAPE},
    {"Sqrt", import_unary, 1, 1, UNARY_SQRT, KEEPS_SHAPE},
    {"StopGradient", import_identity, 1, 1, 0, KEEPS_SHAPE},
    {"Sub", import_binary, 2, 2, BINARY_SUB, KEEPS_SHAPE},
    {"Sum", import_variadic, 1, ANY_COUNT, BINARY_ADD, KEEPS_SHAPE},
    {"Swish", import_unary, 1, 1, UNARY_SILU, KEEPS_SHAPE},
    {"Tanh", import_unary, 1, 1, UNARY_TANH, KEEPS_SHAPE},
    {"Xor", import_binary, 2, 2, BINARY_XOR, KEEPS_SHAPE},
    {0},
};
