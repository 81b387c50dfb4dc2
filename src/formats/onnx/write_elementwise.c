/* Our element-wise operators, in ONNX's. */
#include "formats/onnx/writer.h"

#include <math.h>

static const struct {
    const char *op_type;
    const char *alpha, *beta; /* the attributes that take them */
} UNARIES[UNARY_KIND_COUNT] = {
    [UNARY_LEAKY_RELU] = {.op_type = "LeakyRelu", .alpha = "alpha"},
    [UNARY_HARD_SIGMOID] = {.op_type = "HardSigmoid", .alpha = "alpha", .beta = "beta"},
    [UNARY_ELU] = {.op_type = "Selu", .alpha = "alpha", .beta = "gamma"},
    [UNARY_CELU] = {.op_type = "Celu", .alpha = "alpha"},
    [UNARY_THRESHOLDED_RELU] = {.op_type = "ThresholdedRelu", .alpha = "alpha"},
    [UNARY_GELU_TANH].op_type = "Gelu",
    [UNARY_SIGMOID].op_type = "Sigmoid",
    [UNARY_TANH].op_type = "Tanh",
    [UNARY_GELU].op_type = "Gelu",
    [UNARY_SOFTPLUS].op_type = "Softplus",
    [UNARY_SOFTSIGN].op_type = "Softsign",
    [UNARY_MISH].op_type = "Mish",
    [UNARY_ERF].op_type = "Erf",
    [UNARY_EXP].op_type = "Exp",
    [UNARY_LOG].op_type = "Log",
    [UNARY_SQRT].op_type = "Sqrt",
    [UNARY_RECIPROCAL].op_type = "Reciprocal",
    [UNARY_NEG].op_type = "Neg",
    [UNARY_ABS].op_type = "Abs",
    [UNARY_SIGN].op_type = "Sign",
    [UNARY_FLOOR].op_type = "Floor",
    [UNARY_CEIL].op_type = "Ceil",
    [UNARY_ROUND].op_type = "Round",
    [UNARY_SIN].op_type = "Sin",
    [UNARY_COS].op_type = "Cos",
    [UNARY_TAN].op_type = "Tan",
    [UNARY_ASIN].op_type = "Asin",
    [UNARY_ACOS].op_type = "Acos",
    [UNARY_ATAN].op_type = "Atan",
    [UNARY_SINH].op_type = "Sinh",
    [UNARY_COSH].op_type = "Cosh",
    [UNARY_ASINH].op_type = "Asinh",
    [UNARY_ACOSH].op_type = "Acosh",
    [UNARY_ATANH].op_type = "Atanh",
    [UNARY_NOT].op_type = "Not",
};

static struct symbol *emit_clip(struct onnx_writer *writer, struct symbol *x, float low, float high) {
    if (low == 0 && high == INFINITY && dtype_is_float(writer->node->inputs[0]->type.dtype))
        return EMIT(writer, "Relu", x);
    struct symbol *lowest = writer_scalar(writer, low);
    return EMIT(writer, "Clip", x, lowest, writer_scalar(writer, high));
}

/* x * gate(x) */
static struct symbol *emit_gated(struct onnx_writer *writer, const struct unary_attrs *attrs, struct symbol *x) {
    if (attrs->kind == UNARY_HARD_SWISH && attrs->alpha == 1.0f / 6 && attrs->beta == 0.5f)
        return EMIT(writer, "HardSwish", x);
    struct unary_attrs gate = {attrs->kind == UNARY_SILU ? UNARY_SIGMOID : UNARY_HARD_SIGMOID, attrs->alpha,
                               attrs->beta};
    return EMIT(writer, "Mul", x, emit_unary(writer, &gate, x));
}

struct symbol *emit_unary(struct onnx_writer *writer, const struct unary_attrs *attrs, struct symbol *x) {
    enum unary_kind kind = attrs->kind;
    if (kind == UNARY_IDENTITY)
        return x;
    if (kind == UNARY_CLIP)
        return emit_clip(writer, x, attrs->alpha, attrs->beta);
    if (kind == UNARY_SILU || kind == UNARY_HARD_SWISH)
        return emit_gated(writer, attrs, x);
    if (kind == UNARY_RSQRT)
        return EMIT(writer, "Reciprocal", EMIT(writer, "Sqrt", x));
    if (kind == UNARY_NOT && writer->node->inputs[0]->type.dtype != ASSAY_BOOL)
        return EMIT(writer, "BitwiseNot", x);
    if (kind == UNARY_CELU && writer->node->inputs[0]->type.dtype != ASSAY_FLOAT32)
        return writer_refuse(writer, "CELU of anything but float32");
    if (!UNARIES[kind].op_type)
        return writer_refuse(writer, "the function %s", unary_name(kind));
    bool is_plain_elu = kind == UNARY_ELU && attrs->beta == 1;
    struct symbol *y = EMIT(writer, is_plain_elu ? "Elu" : UNARIES[kind].op_type, x);
    if (UNARIES[kind].alpha)
        set_float(writer, UNARIES[kind].alpha, attrs->alpha);
    if (UNARIES[kind].beta && !is_plain_elu)
        set_float(writer, UNARIES[kind].beta, attrs->beta);
    if (kind == UNARY_GELU_TANH)
        set_string(writer, "approximate", "tanh");
    return y;
}

static struct symbol *write_unary(struct onnx_writer *writer, const struct node *node) {
    return emit_unary(writer, node->attrs, writer_input(writer, 0));
}

static struct symbol *emit_trunc_mod(struct onnx_writer *writer, struct symbol *a, struct symbol *b) {
    struct symbol *y = EMIT(writer, "Mod", a, b);
    set_int(writer, "fmod", 1);
    return y;
}

static struct symbol *emit_shift(struct onnx_writer *writer, enum binary_kind kind, struct symbol *a,
                                 struct symbol *b) {
    if (dtype_traits(writer->node->inputs[0]->type.dtype)->kind == KIND_SIGNED)
        return writer_refuse(writer, "a shift of signed integers");
    struct symbol *y = EMIT(writer, "BitShift", a, b);
    set_string(writer, "direction", kind == BINARY_SHIFT_LEFT ? "LEFT" : "RIGHT");
    return y;
}

/* For floats ONNX has only the remainder with the dividend's sign. */
static struct symbol *emit_float_floor_mod(struct onnx_writer *writer, struct symbol *a, struct symbol *b) {
    struct symbol *remainder = emit_trunc_mod(writer, a, b);
    struct symbol *signed_by_b = EMIT(writer, "Mul", remainder, EMIT(writer, "Sign", b));
    struct symbol *is_opposed = EMIT(writer, "Less", signed_by_b, writer_scalar(writer, 0));
    return EMIT(writer, "Where", is_opposed, EMIT(writer, "Add", remainder, b), remainder);
}

/* ONNX's PRelu cannot broadcast x. */
static bool slopes_may_widen(const struct node *node) {
    return shape_is_known(output_shape(node, 0)) && !shape_equal(output_shape(node, 0), input_shape(node, 0));
}

static struct symbol *emit_binary(struct onnx_writer *writer, enum binary_kind kind, struct symbol *a,
                                  struct symbol *b) {
    static const char *const NAMES[BINARY_KIND_COUNT] = {
        [BINARY_ADD] = "Add",        [BINARY_SUB] = "Sub",      [BINARY_MUL] = "Mul",
        [BINARY_DIV] = "Div",        [BINARY_MAX] = "Max",      [BINARY_MIN] = "Min",
        [BINARY_PRELU] = "PRelu",    [BINARY_POW] = "Pow",      [BINARY_FLOOR_MOD] = "Mod",
        [BINARY_AND] = "BitwiseAnd", [BINARY_OR] = "BitwiseOr", [BINARY_XOR] = "BitwiseXor",
        [BINARY_EQUAL] = "Equal",    [BINARY_LESS] = "Less",    [BINARY_LESS_EQUAL] = "LessOrEqual",
    };
    static const char *const LOGICAL[BINARY_KIND_COUNT] = {
        [BINARY_AND] = "And", [BINARY_OR] = "Or", [BINARY_XOR] = "Xor"};
    assay_dtype dtype = writer->node->inputs[0]->type.dtype;
    if (kind == BINARY_TRUNC_MOD)
        return emit_trunc_mod(writer, a, b);
    if (kind == BINARY_SHIFT_LEFT || kind == BINARY_SHIFT_RIGHT)
        return emit_shift(writer, kind, a, b);
    if (kind == BINARY_FLOOR_MOD && dtype_is_float(dtype))
        return emit_float_floor_mod(writer, a, b);
    if (kind == BINARY_SQUARED_DIFFERENCE) {
        struct symbol *difference = EMIT(writer, "Sub", a, b);
        return EMIT(writer, "Mul", difference, difference);
    }
    if (kind == BINARY_PRELU && slopes_may_widen(writer->node)) {
        struct symbol *is_negative = EMIT(writer, "Less", a, writer_scalar(writer, 0));
        return EMIT(writer, "Where", is_negative, EMIT(writer, "Mul", a, b), a);
    }
    const char *op_type = dtype == ASSAY_BOOL && LOGICAL[kind] ? LOGICAL[kind] : NAMES[kind];
    return op_type ? EMIT(writer, op_type, a, b) : writer_refuse(writer, "the function %s", binary_name(kind));
}

static struct symbol *write_binary(struct onnx_writer *writer, const struct node *node) {
    const struct binary_attrs *attrs = node->attrs;
    struct symbol *a = writer_input(writer, 0), *b = writer_input(writer, 1);
    return emit_unary(writer, &attrs->activation, emit_binary(writer, attrs->kind, a, b));
}

static struct symbol *write_select(struct onnx_writer *writer, const struct node *node) {
    (void)node;
    return writer_emit_alike(writer, "Where");
}

static struct symbol *write_cast(struct onnx_writer *writer, const struct node *node) {
    return emit_cast(writer, writer_input(writer, 0), node->outputs[0]->type.dtype);
}

/* The scales and the zero points of a stored value. Its quantiser and its dequantisers share them. */
static struct symbol *const *scales_of(struct onnx_writer *writer, const struct value *stored) {
    struct builder *builder = writer->builder;
    struct symbol **pair = map_get(&writer->scales, (const void *)&stored, sizeof(struct value *));
    if (pair)
        return pair;
    const struct quantization *quantization = stored->type.quantization;
    assay_dtype dtype = stored->type.dtype;
    assay_shape shape = {quantization->count > 1, {(int64_t)quantization->count}};
    void *data;
    struct value *scales = builder_constant(builder, &(struct type){ASSAY_FLOAT32, shape, NULL}, quantization->scales);
    struct value *zero_points = builder_new_constant(builder, &(struct type){dtype, shape, NULL}, &data);
    pair = builder_allocate(builder, 2, sizeof(struct symbol *));
    if (!scales || !zero_points || !pair)
        return NULL;
    for (size_t i = 0; i < quantization->count; i++)
        cells_store(dtype, &(union cell){.integer = quantization->zero_points[i]}, 1,
                    (char *)data + i * assay_dtype_size(dtype));
    scales->name = "scale";
    zero_points->name = "zero_point";
    pair[0] = writer_value(writer, scales);
    pair[1] = writer_value(writer, zero_points);
    if (!map_put(&writer->scales, builder->arena, (const void *)&stored, sizeof(struct value *), (void *)pair))
        builder_fail(builder, ASSAY_NO_RESOURCES, "out of memory");
    return pair;
}

/* QuantizeLinear or DequantizeLinear, whichever side is the stored one. */
static struct symbol *write_quantizer(struct onnx_writer *writer, const struct node *node) {
    bool quantizes = node->op == &op_quantize;
    const struct type *x = &node->inputs[0]->type, *y = &node->outputs[0]->type, *stored = quantizes ? y : x;
    const struct quantization *quantization = stored->quantization;
    bool is_bias = !quantizes && stored->dtype == ASSAY_INT32;
    if (node->rounding || (quantizes ? x : y)->dtype != ASSAY_FLOAT32 ||
        (assay_dtype_size(stored->dtype) > 2 && !is_bias) || !dtype_is_integer(stored->dtype) ||
        dtype_is_narrow(stored->dtype) || (quantizes && ((const struct quantize_attrs *)node->attrs)->ties_away))
        return writer_refuse(writer, "an operator on quantised tensors");
    struct symbol *input = writer_input(writer, 0);
    struct symbol *const *scales = scales_of(writer, quantizes ? node->outputs[0] : node->inputs[0]);
    if (!scales)
        return NULL;
    struct symbol *result =
        EMIT(writer, quantizes ? "QuantizeLinear" : "DequantizeLinear", input, scales[0], scales[1]);
    if (quantization->count > 1)
        set_int(writer, "axis", quantization->axis);
    return result;
}

const struct onnx_spelling ONNX_WRITTEN_ELEMENTWISE[] = {
    {&op_unary, write_unary},
    {&op_binary, write_binary},
    {&op_select, write_select},
    {&op_cast, write_cast},
    {&op_quantize, write_quantizer},
    {&op_dequantize, write_quantizer},
    {0},
};
