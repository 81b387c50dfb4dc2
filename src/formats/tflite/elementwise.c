/* Functions of one, two or three elements, and changes of type. */
#include "formats/tflite/node.h"
#include "formats/tflite/operands.h"
#include "formats/tflite/rounding.h"

#include <math.h>

/* ---- One input ---- */

static struct value *apply_unary(struct tflite_node *node, enum unary_kind kind, float alpha, float beta) {
    struct unary_attrs attrs = {kind, alpha, beta};
    return TFLITE_COMPUTE(node, &op_unary, &attrs, node->inputs[0]);
}

static struct value *import_unary(struct tflite_node *node) {
    return apply_unary(node, node->variant, 0, 0);
}

enum clip_range { FROM_0, FROM_0_TO_6, FROM_MINUS_1_TO_1, FROM_0_TO_1 };

static struct value *import_clip(struct tflite_node *node) {
    static const float RANGES[][2] = {
        [FROM_0] = {0, INFINITY}, [FROM_0_TO_6] = {0, 6}, [FROM_MINUS_1_TO_1] = {-1, 1}, [FROM_0_TO_1] = {0, 1}};
    return apply_unary(node, UNARY_CLIP, RANGES[node->variant][0], RANGES[node->variant][1]);
}

static struct value *import_leaky_relu(struct tflite_node *node) {
    return apply_unary(node, UNARY_LEAKY_RELU, tflite_option(node, 0)->real, 0);
}

/* Among quantised tensors a float's last bit can decide an integer, so there it follows TFLite's order of operations.
 */
static struct value *import_hard_swish(struct tflite_node *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0];
    if (!value_made_by(x, &op_dequantize))
        return apply_unary(node, UNARY_HARD_SWISH, 1.0F / 6, 0.5F);
    struct unary_attrs relu6 = {UNARY_CLIP, 0, 6};
    struct value *gate = BUILD(builder, &op_unary, &relu6, compose_with_scalar(builder, BINARY_ADD, x, 3));
    return compose_with_scalar(builder, BINARY_DIV, compose_binary(builder, BINARY_MUL, x, gate), 6);
}

static struct value *import_elu(struct tflite_node *node) {
    return apply_unary(node, UNARY_ELU, 1, 1);
}

static struct value *import_gelu(struct tflite_node *node) {
    return apply_unary(node, tflite_integer_option(node, 0) ? UNARY_GELU_TANH : UNARY_GELU, 0, 0);
}

static struct value *import_square(struct tflite_node *node) {
    return TFLITE_COMPUTE(node, &op_binary, &(struct binary_attrs){.kind = BINARY_MUL}, node->inputs[0],
                          node->inputs[0]);
}

/* ---- Two inputs ---- */

static struct value *apply_binary(struct tflite_node *node, struct binary_attrs attrs, size_t first, size_t second) {
    struct value *a = node->inputs[first], *b = node->inputs[second];
    if (!tflite_is_quantized(a)) { /* an int32 may have a scale that means nothing here */
        a = operand_reinterpret(node->builder, a, NULL);
        b = operand_reinterpret(node->builder, b, NULL);
    }
    return TFLITE_COMPUTE(node, &op_binary, &attrs, a, b);
}

static struct value *import_binary(struct tflite_node *node) {
    return apply_binary(node, (struct binary_attrs){.kind = node->variant}, 0, 1);
}

static struct value *import_swapped(struct tflite_node *node) {
    return apply_binary(node, (struct binary_attrs){.kind = node->variant}, 1, 0);
}

static struct value *import_not_equal(struct tflite_node *node) {
    return compose_unary(node->builder, UNARY_NOT, import_binary(node));
}

static struct value *import_arithmetic(struct tflite_node *node) {
    enum { ACTIVATION, POWER_OF_TWO_SCALES };
    if (tflite_integer_option(node, POWER_OF_TWO_SCALES) && node->parsed->has_options)
        tflite_round_addends(node->builder, node->inputs, tflite_output_type(node, 0));
    struct binary_attrs attrs = {node->variant, tflite_activation(node, ACTIVATION)};
    if (dtype_is_float(node->inputs[0]->type.dtype) || tflite_is_quantized(node->inputs[0]))
        return apply_binary(node, attrs, 0, 1);
    return tflite_activate(node, import_binary(node), attrs.activation);
}

static struct value *import_floor_div(struct tflite_node *node) {
    struct builder *builder = node->builder;
    struct value *a = node->inputs[0], *b = node->inputs[1];
    if (dtype_is_float(a->type.dtype))
        return compose_unary(builder, UNARY_FLOOR, compose_binary(builder, BINARY_DIV, a, b));
    /* Truncation is one too high exactly where the two kinds of remainder differ. */
    struct value *quotient = compose_binary(builder, BINARY_DIV, a, b);
    struct value *remainder = compose_binary(builder, BINARY_TRUNC_MOD, a, b);
    struct value *agree =
        compose_binary(builder, BINARY_EQUAL, remainder, compose_binary(builder, BINARY_FLOOR_MOD, a, b));
    return BUILD(builder, &op_select, NULL, agree, quotient, compose_with_scalar(builder, BINARY_SUB, quotient, 1));
}

static struct value *import_add_n(struct tflite_node *node) {
    struct value *sum = node->inputs[0];
    for (size_t i = 1; i < node->input_count; i++)
        sum = compose_binary(node->builder, BINARY_ADD, sum, node->inputs[i]);
    return sum;
}

/* In the first version of the operator, a vector of conditions chooses along the first axis. */
static struct value *import_select(struct tflite_node *node) {
    struct builder *builder = node->builder;
    struct value *condition = node->inputs[0];
    int32_t rank = tflite_input_shape(node, 1)->rank;
    if (node->parsed->code == TFLITE_SELECT && tflite_input_shape(node, 0)->rank == 1 && rank > 1) {
        int64_t dims[ASSAY_MAX_RANK] = {-1};
        for (int32_t i = 1; i < rank; i++)
            dims[i] = 1;
        condition = compose_reshape(builder, condition, builder_integers(builder, dims, rank));
    }
    struct value *if_false = operand_reinterpret(builder, node->inputs[2], node->inputs[1]->type.quantization);
    return BUILD(builder, &op_select, NULL, condition, node->inputs[1], if_false);
}

/* ---- Types ---- */

static struct value *import_cast(struct tflite_node *node) {
    tflite_option(node, 0); /* these repeat the tensors' types */
    tflite_option(node, 1);
    return compose_cast(node->builder, node->inputs[0], tflite_output_type(node, 0)->dtype);
}

static struct value *import_quantize(struct tflite_node *node) {
    bool from_floats = dtype_is_float(node->inputs[0]->type.dtype);
    struct quantize_attrs attrs = {.ties_away = from_floats};
    return tflite_build_outputs(node, (struct node_spec){.op = &op_quantize,
                                                         .attrs = &attrs,
                                                         .inputs = node->inputs,
                                                         .input_count = 1,
                                                         .rounding = from_floats ? ROUNDING_NONE : node->rounding,
                                                         .result = tflite_output_type(node, 0)});
}

static struct value *import_dequantize(struct tflite_node *node) {
    return operand_dequantize(node->builder, node->inputs[0]);
}

const struct tflite_importer TFLITE_ELEMENTWISE[] = {
    {TFLITE_ABS, import_unary, 1, 1, UNARY_ABS, NULL},
    {TFLITE_CEIL, import_unary, 1, 1, UNARY_CEIL, NULL},
    {TFLITE_COS, import_unary, 1, 1, UNARY_COS, NULL},
    {TFLITE_EXP, import_unary, 1, 1, UNARY_EXP, NULL},
    {TFLITE_FLOOR, import_unary, 1, 1, UNARY_FLOOR, NULL},
    {TFLITE_LOG, import_unary, 1, 1, UNARY_LOG, NULL},
    {TFLITE_LOGICAL_NOT, import_unary, 1, 1, UNARY_NOT, NULL},
    {TFLITE_LOGISTIC, import_unary, 1, 1, UNARY_SIGMOID, NULL},
    {TFLITE_NEG, import_unary, 1, 1, UNARY_NEG, NULL},
    {TFLITE_ROUND, import_unary, 1, 1, UNARY_ROUND, NULL},
    {TFLITE_RSQRT, import_unary, 1, 1, UNARY_RSQRT, NULL},
    {TFLITE_SIGN, import_unary, 1, 1, UNARY_SIGN, NULL},
    {TFLITE_SIN, import_unary, 1, 1, UNARY_SIN, NULL},
    {TFLITE_SQRT, import_unary, 1, 1, UNARY_SQRT, NULL},
    {TFLITE_TANH, import_unary, 1, 1, UNARY_TANH, NULL},
    {TFLITE_RELU, import_clip, 1, 1, FROM_0, NULL},
    {TFLITE_RELU6, import_clip, 1, 1, FROM_0_TO_6, NULL},
    {TFLITE_RELU_N1_TO_1, import_clip, 1, 1, FROM_MINUS_1_TO_1, NULL},
    {TFLITE_RELU_0_TO_1, import_clip, 1, 1, FROM_0_TO_1, NULL},
    {TFLITE_LEAKY_RELU, import_leaky_relu, 1, 1, 0, NULL},
    {TFLITE_HARD_SWISH, import_hard_swish, 1, 1, 0, NULL},
    {TFLITE_ELU, import_elu, 1, 1, 0, NULL},
    {TFLITE_GELU, import_gelu, 1, 1, 0, NULL},
    {TFLITE_SQUARE, import_square, 1, 1, 0, NULL},
    {TFLITE_ADD, import_arithmetic, 2, 2, BINARY_ADD, NULL},
    {TFLITE_SUB, import_arithmetic, 2, 2, BINARY_SUB, NULL},
    {TFLITE_MUL, import_arithmetic, 2, 2, BINARY_MUL, NULL},
    {TFLITE_DIV, import_arithmetic, 2, 2, BINARY_DIV, NULL},
    {TFLITE_MAXIMUM, import_binary, 2, 2, BINARY_MAX, NULL},
    {TFLITE_MINIMUM, import_binary, 2, 2, BINARY_MIN, NULL},
    {TFLITE_POW, import_binary, 2, 2, BINARY_POW, NULL},
    {TFLITE_PRELU, import_binary, 2, 2, BINARY_PRELU, NULL},
    {TFLITE_FLOOR_MOD, import_binary, 2, 2, BINARY_FLOOR_MOD, NULL},
    {TFLITE_SQUARED_DIFFERENCE, import_binary, 2, 2, BINARY_SQUARED_DIFFERENCE, NULL},
    {TFLITE_LOGICAL_AND, import_binary, 2, 2, BINARY_AND, NULL},
    {TFLITE_LOGICAL_OR, import_binary, 2, 2, BINARY_OR, NULL},
    {TFLITE_BITWISE_XOR, import_binary, 2, 2, BINARY_XOR, NULL},
    {TFLITE_EQUAL, import_binary, 2, 2, BINARY_EQUAL, NULL},
    {TFLITE_NOT_EQUAL, import_not_equal, 2, 2, BINARY_EQUAL, NULL},
    {TFLITE_LESS, import_binary, 2, 2, BINARY_LESS, NULL},
    {TFLITE_LESS_EQUAL, import_binary, 2, 2, BINARY_LESS_EQUAL, NULL},
    {TFLITE_GREATER, import_swapped, 2, 2, BINARY_LESS, NULL},
    {TFLITE_GREATER_EQUAL, import_swapped, 2, 2, BINARY_LESS_EQUAL, NULL},
    {TFLITE_FLOOR_DIV, import_floor_div, 2, 2, 0, NULL},
    {TFLITE_ADD_N, import_add_n, 1, ANY_COUNT, 0, NULL},
    {TFLITE_SELECT, import_select, 3, 3, 0, NULL},
    {TFLITE_SELECT_V2, import_select, 3, 3, 0, NULL},
    {TFLITE_CAST, import_cast, 1, 1, 0, NULL},
    {TFLITE_QUANTIZE, import_quantize, 1, 1, 0, NULL},
    {TFLITE_DEQUANTIZE, import_dequantize, 1, 1, 0, NULL},
    {0},
};
