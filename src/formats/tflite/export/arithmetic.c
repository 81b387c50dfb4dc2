/* Element-wise operators, reductions and normalisation. */
#include "formats/tflite/export/draft.h"
#include "ops/indexing.h"
#include "ops/special.h"

#include <float.h>
#include <math.h>

struct operand draft_unary(struct draft *draft, enum tflite_code code, struct operand x) {
    return DRAFT(draft, code, NULL, x, x);
}

struct operand draft_binary(struct draft *draft, enum tflite_code code, struct operand a, struct operand b) {
    struct operand result = a;
    if (!shape_broadcast(&a.shape, &b.shape, &result.shape))
        return draft_refuse(draft, "operands that do not broadcast");
    if (code == TFLITE_EQUAL || code == TFLITE_NOT_EQUAL || code == TFLITE_LESS || code == TFLITE_LESS_EQUAL)
        result.dtype = ASSAY_BOOL;
    return DRAFT(draft, code, NULL, result, a, b);
}

static struct operand with_number(struct draft *draft, enum tflite_code code, struct operand x, float number) {
    bool changes_nothing = (code == TFLITE_MUL && number == 1) || (code == TFLITE_ADD && number == 0);
    return changes_nothing ? x : draft_binary(draft, code, x, draft_float(draft, number));
}

static struct operand clip(struct draft *draft, struct operand x, float low, float high) {
    if (low == 0 && high == 6)
        return draft_unary(draft, TFLITE_RELU6, x);
    if (low == -1 && high == 1)
        return draft_unary(draft, TFLITE_RELU_N1_TO_1, x);
    if (low == 0 && high == 1 && x.quantization)
        return draft_unary(draft, TFLITE_RELU_0_TO_1, x);
    if (low == 0)
        x = draft_unary(draft, TFLITE_RELU, x);
    else if (low > -FLT_MAX)
        x = with_number(draft, TFLITE_MAXIMUM, x, low);
    return high < FLT_MAX ? with_number(draft, TFLITE_MINIMUM, x, high) : x;
}

typedef struct operand composition(struct draft *draft, const struct unary_attrs *attrs, struct operand x);

static struct operand write_clip(struct draft *draft, const struct unary_attrs *attrs, struct operand x) {
    return clip(draft, x, attrs->alpha, attrs->beta);
}

static struct operand write_leaky_relu(struct draft *draft, const struct unary_attrs *attrs, struct operand x) {
    return DRAFT(draft, TFLITE_LEAKY_RELU, OPTIONS(attrs->alpha), x, x);
}

static struct operand write_hard_sigmoid(struct draft *draft, const struct unary_attrs *attrs, struct operand x) {
    struct operand scaled = with_number(draft, TFLITE_MUL, x, attrs->alpha);
    return clip(draft, with_number(draft, TFLITE_ADD, scaled, attrs->beta), 0, 1);
}

static struct operand write_hard_swish(struct draft *draft, const struct unary_attrs *attrs, struct operand x) {
    if (attrs->alpha == 1.0F / 6 && attrs->beta == 0.5F)
        return draft_unary(draft, TFLITE_HARD_SWISH, x);
    return draft_binary(draft, TFLITE_MUL, x, write_hard_sigmoid(draft, attrs, x));
}

static struct operand write_silu(struct draft *draft, const struct unary_attrs *attrs, struct operand x) {
    (void)attrs;
    return draft_binary(draft, TFLITE_MUL, x, draft_unary(draft, TFLITE_LOGISTIC, x));
}

static struct operand write_gelu(struct draft *draft, const struct unary_attrs *attrs, struct operand x) {
    return DRAFT(draft, TFLITE_GELU, OPTIONS(attrs->kind == UNARY_GELU_TANH), x, x);
}

static struct operand write_elu(struct draft *draft, const struct unary_attrs *attrs, struct operand x) {
    x = draft_unary(draft, TFLITE_ELU, x);
    return with_number(draft, TFLITE_MUL, attrs->alpha == 1 ? x : write_leaky_relu(draft, attrs, x), attrs->beta);
}

/* As max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. */
static struct operand write_softplus(struct draft *draft, const struct unary_attrs *attrs, struct operand x) {
    (void)attrs;
    struct operand tail = draft_unary(draft, TFLITE_NEG, draft_unary(draft, TFLITE_ABS, x));
    tail = draft_unary(draft, TFLITE_LOG, with_number(draft, TFLITE_ADD, draft_unary(draft, TFLITE_EXP, tail), 1));
    return draft_binary(draft, TFLITE_ADD, draft_unary(draft, TFLITE_RELU, x), tail);
}

static struct operand write_mish(struct draft *draft, const struct unary_attrs *attrs, struct operand x) {
    return draft_binary(draft, TFLITE_MUL, x, draft_unary(draft, TFLITE_TANH, write_softplus(draft, attrs, x)));
}

static struct operand write_reciprocal(struct draft *draft, const struct unary_attrs *attrs, struct operand x) {
    (void)attrs;
    return draft_binary(draft, TFLITE_DIV, draft_float(draft, 1), x);
}

/* Where a column of codes holds 0, which would be ADD, there is none. */
static const struct {
    enum tflite_code code;
    composition *compose;
} UNARIES[UNARY_KIND_COUNT] = {
    [UNARY_CLIP] = {.compose = write_clip},
    [UNARY_LEAKY_RELU] = {.compose = write_leaky_relu},
    [UNARY_HARD_SIGMOID] = {.compose = write_hard_sigmoid},
    [UNARY_HARD_SWISH] = {.compose = write_hard_swish},
    [UNARY_SILU] = {.compose = write_silu},
    [UNARY_GELU] = {.compose = write_gelu},
    [UNARY_GELU_TANH] = {.compose = write_gelu},
    [UNARY_ELU] = {.compose = write_elu},
    [UNARY_SOFTPLUS] = {.compose = write_softplus},
    [UNARY_MISH] = {.compose = write_mish},
    [UNARY_RECIPROCAL] = {.compose = write_reciprocal},
    [UNARY_SIGMOID] = {.code = TFLITE_LOGISTIC},
    [UNARY_TANH] = {.code = TFLITE_TANH},
    [UNARY_EXP] = {.code = TFLITE_EXP},
    [UNARY_LOG] = {.code = TFLITE_LOG},
    [UNARY_SQRT] = {.code = TFLITE_SQRT},
    [UNARY_RSQRT] = {.code = TFLITE_RSQRT},
    [UNARY_NEG] = {.code = TFLITE_NEG},
    [UNARY_ABS] = {.code = TFLITE_ABS},
    [UNARY_SIGN] = {.code = TFLITE_SIGN},
    [UNARY_FLOOR] = {.code = TFLITE_FLOOR},
    [UNARY_CEIL] = {.code = TFLITE_CEIL},
    [UNARY_ROUND] = {.code = TFLITE_ROUND},
    [UNARY_SIN] = {.code = TFLITE_SIN},
    [UNARY_COS] = {.code = TFLITE_COS},
};

struct operand draft_activation(struct draft *draft, const struct unary_attrs *attrs, struct operand x) {
    if (attrs->kind == UNARY_IDENTITY)
        return x;
    if (attrs->kind == UNARY_NOT && x.dtype == ASSAY_BOOL)
        return draft_unary(draft, TFLITE_LOGICAL_NOT, x);
    bool is_real = x.dtype == ASSAY_FLOAT32 || x.quantization;
    if (is_real && UNARIES[attrs->kind].compose)
        return UNARIES[attrs->kind].compose(draft, attrs, x);
    if (is_real && UNARIES[attrs->kind].code)
        return draft_unary(draft, UNARIES[attrs->kind].code, x);
    return draft_refuse(draft, "%s of %s", unary_name(attrs->kind), assay_dtype_name(x.dtype));
}

static struct operand write_unary(struct draft *draft, const struct node *node) {
    return draft_activation(draft, node->attrs, draft_value(draft, node->inputs[0]));
}

enum {
    FLOATS = 1 << ASSAY_FLOAT32,
    NARROW_NUMBERS = FLOATS | 1 << ASSAY_INT32,
    NUMBERS = NARROW_NUMBERS | 1 << ASSAY_INT64,
    BOOLS = 1 << ASSAY_BOOL,
};

static const struct {
    enum tflite_code code;
    uint32_t dtypes;
} BINARIES[BINARY_KIND_COUNT] = {
    [BINARY_ADD] = {TFLITE_ADD, NUMBERS},
    [BINARY_SUB] = {TFLITE_SUB, NUMBERS},
    [BINARY_MUL] = {TFLITE_MUL, NUMBERS},
    [BINARY_DIV] = {TFLITE_DIV, NARROW_NUMBERS},
    [BINARY_MAX] = {TFLITE_MAXIMUM, NUMBERS},
    [BINARY_MIN] = {TFLITE_MINIMUM, NUMBERS},
    [BINARY_PRELU] = {TFLITE_PRELU, FLOATS},
    [BINARY_POW] = {TFLITE_POW, FLOATS},
    [BINARY_FLOOR_MOD] = {TFLITE_FLOOR_MOD, NUMBERS},
    [BINARY_SQUARED_DIFFERENCE] = {TFLITE_SQUARED_DIFFERENCE, NARROW_NUMBERS},
    [BINARY_AND] = {TFLITE_LOGICAL_AND, BOOLS},
    [BINARY_OR] = {TFLITE_LOGICAL_OR, BOOLS},
    [BINARY_XOR] = {TFLITE_NOT_EQUAL, BOOLS},
    [BINARY_EQUAL] = {TFLITE_EQUAL, NUMBERS | BOOLS},
    [BINARY_LESS] = {TFLITE_LESS, NUMBERS},
    [BINARY_LESS_EQUAL] = {TFLITE_LESS_EQUAL, NUMBERS},
};

static struct operand write_binary(struct draft *draft, const struct node *node) {
    const struct binary_attrs *attrs = node->attrs;
    struct operand a = draft_value(draft, node->inputs[0]), b = draft_value(draft, node->inputs[1]);
    if (!node->rounding && !(BINARIES[attrs->kind].dtypes >> a.dtype & 1))
        return draft_refuse(draft, "%s of %s", binary_name(attrs->kind), assay_dtype_name(a.dtype));
    if (attrs->kind == BINARY_POW && b.dtype != a.dtype) /* an exponent */
        b = DRAFT(draft, TFLITE_CAST, NULL, ((struct operand){.dtype = a.dtype, .shape = b.shape}), b);
    return draft_activation(draft, &attrs->activation, draft_binary(draft, BINARIES[attrs->kind].code, a, b));
}

static struct operand reduce(struct draft *draft, enum tflite_code code, struct operand x, uint32_t mask, bool keep) {
    if (mask == 0)
        return x;
    struct operand result = {.dtype = x.dtype};
    int64_t axes[ASSAY_MAX_RANK] = {0};
    size_t count = 0;
    for (int i = 0; i < x.shape.rank; i++) {
        bool is_reduced = mask >> i & 1;
        if (is_reduced)
            axes[count++] = i;
        if (keep || !is_reduced)
            result.shape.dims[result.shape.rank++] = is_reduced ? 1 : x.shape.dims[i];
    }
    return DRAFT(draft, code, OPTIONS(keep), result, x, draft_ints(draft, axes, count));
}

static const struct {
    enum tflite_code code, before, after;
    uint32_t dtypes;
} REDUCTIONS[REDUCE_KIND_COUNT] = {
    [REDUCE_SUM] = {TFLITE_SUM, .dtypes = NUMBERS},
    [REDUCE_MEAN] = {TFLITE_MEAN, .dtypes = FLOATS},
    [REDUCE_MAX] = {TFLITE_REDUCE_MAX, .dtypes = NUMBERS},
    [REDUCE_MIN] = {TFLITE_REDUCE_MIN, .dtypes = NUMBERS},
    [REDUCE_PRODUCT] = {TFLITE_REDUCE_PROD, .dtypes = NUMBERS},
    [REDUCE_L1] = {TFLITE_SUM, TFLITE_ABS, .dtypes = FLOATS},
    [REDUCE_L2] = {TFLITE_SUM, TFLITE_SQUARE, TFLITE_SQRT, FLOATS},
    [REDUCE_SUM_SQUARE] = {TFLITE_SUM, TFLITE_SQUARE, .dtypes = FLOATS},
    [REDUCE_LOG_SUM] = {TFLITE_SUM, .after = TFLITE_LOG, .dtypes = FLOATS},
};

static struct operand write_reduce(struct draft *draft, const struct node *node) {
    const struct reduce_attrs *attrs = node->attrs;
    struct operand x = draft_value(draft, node->inputs[0]);
    if (!node->rounding && !(REDUCTIONS[attrs->kind].dtypes >> x.dtype & 1))
        return draft_refuse(draft, "%s of %s", reduce_name(attrs->kind), assay_dtype_name(x.dtype));
    if (REDUCTIONS[attrs->kind].before)
        x = draft_unary(draft, REDUCTIONS[attrs->kind].before, x);
    x = reduce(draft, REDUCTIONS[attrs->kind].code, x, reduce_axes(node), attrs->keep_dims);
    return REDUCTIONS[attrs->kind].after ? draft_unary(draft, REDUCTIONS[attrs->kind].after, x) : x;
}

static struct operand write_arg_reduce(struct draft *draft, const struct node *node) {
    const struct arg_reduce_attrs *attrs = node->attrs;
    struct operand x = draft_value(draft, node->inputs[0]), result = {.dtype = ASSAY_INT64};
    if (attrs->last_of_ties || x.dtype == ASSAY_INT64)
        return draft_refuse(draft, attrs->last_of_ties ? "the last index among ties" : "an extreme's index in int64");
    int64_t axis = resolve_axis(attrs->axis, x.shape.rank);
    for (int i = 0; i < x.shape.rank; i++)
        if (i != axis)
            result.shape.dims[result.shape.rank++] = x.shape.dims[i];
    result = DRAFT(draft, attrs->find_min ? TFLITE_ARG_MIN : TFLITE_ARG_MAX, OPTIONS(tflite_type_code(ASSAY_INT64)),
                   result, x, draft_ints(draft, &axis, 1));
    return draft_reshape(draft, result, output_shape(node, 0));
}

static struct operand write_cumulate(struct draft *draft, const struct node *node) {
    const struct cumulate_attrs *attrs = node->attrs;
    struct operand x = draft_value(draft, node->inputs[0]);
    if (attrs->kind != CUMULATE_SUM || !(NUMBERS >> x.dtype & 1) || !node->inputs[1]->data)
        return draft_refuse(draft, "a running total other than a sum of numbers along a constant axis");
    int64_t axis = constant_integer(node->inputs[1], 0);
    return DRAFT(draft, TFLITE_CUMSUM, OPTIONS(attrs->exclusive, attrs->reverse), x, x,
                 draft_reshape(draft, draft_ints(draft, &axis, 1), &(assay_shape){0}));
}

/* For operators that TFLite has along the last axis alone. Doing it twice restores x. */
static struct operand swap_with_last(struct draft *draft, struct operand x, int32_t axis) {
    struct permutation swap = {.rank = x.shape.rank};
    int chosen = resolve_axis(axis, swap.rank), last = swap.rank - 1;
    for (int i = 0; i <= last; i++)
        swap.axes[i] = i == chosen ? last : i;
    if (last >= 0)
        swap.axes[last] = chosen;
    return draft_transpose(draft, x, &swap);
}

static struct operand write_softmax(struct draft *draft, const struct node *node) {
    const struct softmax_attrs *attrs = node->attrs;
    struct operand x = swap_with_last(draft, draft_value(draft, node->inputs[0]), attrs->axis);
    x = attrs->log ? draft_unary(draft, TFLITE_LOG_SOFTMAX, x)
                   : DRAFT(draft, TFLITE_SOFTMAX, OPTIONS(attrs->beta != 0 ? attrs->beta : 1), x, x);
    return swap_with_last(draft, x, attrs->axis);
}

static struct operand write_lrn(struct draft *draft, const struct node *node) {
    const struct lrn_attrs *attrs = node->attrs;
    if (attrs->size % 2 == 0 || input_shape(node, 0)->rank != 4)
        return draft_refuse(draft, "local response normalisation of an even size, or of a rank other than 4");
    int radius = attrs->size / 2;
    struct operand x = swap_with_last(draft, draft_value(draft, node->inputs[0]), attrs->axis);
    x = DRAFT(draft, TFLITE_LOCAL_RESPONSE_NORMALIZATION,
              OPTIONS(radius, attrs->bias, (double)attrs->alpha / attrs->size, attrs->beta), x, x);
    return swap_with_last(draft, x, attrs->axis);
}

static struct operand write_batch_norm(struct draft *draft, const struct node *node) {
    enum { X, SCALE, BIAS, MEAN, VARIANCE };
    const struct batch_norm_attrs *attrs = node->attrs;
    struct value *const *inputs = node->inputs;
    if (!inputs[SCALE]->data || !inputs[BIAS]->data || !inputs[MEAN]->data || !inputs[VARIANCE]->data)
        return draft_refuse(draft, "batch normalisation with parameters that are not constant");
    struct operand x = draft_value(draft, inputs[X]);
    size_t channels = shape_count(input_shape(node, SCALE));
    float *factors = draft_allocate(draft, channels, sizeof(float));
    float *shifts = draft_allocate(draft, channels, sizeof(float));
    for (size_t i = 0; factors && shifts && i < channels; i++) {
        double factor = constant_real(inputs[SCALE], i) / sqrt(constant_real(inputs[VARIANCE], i) + attrs->epsilon);
        factors[i] = (float)factor;
        shifts[i] = (float)(constant_real(inputs[BIAS], i) - constant_real(inputs[MEAN], i) * factor);
    }
    assay_shape shape = {x.shape.rank - resolve_axis(attrs->axis, x.shape.rank), {(int64_t)channels}};
    for (int i = 1; i < shape.rank; i++)
        shape.dims[i] = 1;
    x = draft_binary(draft, TFLITE_MUL, x, (struct operand){.dtype = ASSAY_FLOAT32, .shape = shape, .data = factors});
    x = draft_binary(draft, TFLITE_ADD, x, (struct operand){.dtype = ASSAY_FLOAT32, .shape = shape, .data = shifts});
    return draft_activation(draft, &attrs->activation, x);
}

static struct operand normalize(struct draft *draft, struct operand x, uint32_t axes, float epsilon, bool centre) {
    if (centre)
        x = draft_binary(draft, TFLITE_SUB, x, reduce(draft, TFLITE_MEAN, x, axes, true));
    struct operand variance = reduce(draft, TFLITE_MEAN, draft_unary(draft, TFLITE_SQUARE, x), axes, true);
    struct operand factor = draft_unary(draft, TFLITE_RSQRT, with_number(draft, TFLITE_ADD, variance, epsilon));
    return draft_binary(draft, TFLITE_MUL, x, factor);
}

static struct operand write_layer_norm(struct draft *draft, const struct node *node) {
    const struct layer_norm_attrs *attrs = node->attrs;
    if (node->output_count > 1)
        return draft_refuse(draft, "the statistics of a layer normalisation");
    struct operand x = draft_value(draft, node->inputs[0]);
    uint32_t axes = (1U << x.shape.rank) - (1U << resolve_axis(attrs->first_axis, x.shape.rank));
    x = normalize(draft, x, axes, attrs->epsilon, !attrs->uncentred);
    if (node_input(node, 1))
        x = draft_binary(draft, TFLITE_MUL, x, draft_value(draft, node->inputs[1]));
    return node_input(node, 2) ? draft_binary(draft, TFLITE_ADD, x, draft_value(draft, node->inputs[2])) : x;
}

static struct operand write_group_norm(struct draft *draft, const struct node *node) {
    const struct group_norm_attrs *attrs = node->attrs;
    struct operand x = draft_to_channels_last(draft, draft_value(draft, node->inputs[0]), attrs->layout);
    assay_shape shape = x.shape;
    if (draft->status != ASSAY_OK || shape_count(&shape) == 0)
        return draft_value(draft, node->inputs[0]);
    int64_t channels = shape.dims[shape.rank - 1], groups = attrs->groups ? attrs->groups : channels;
    assay_shape grouped = {4,
                           {shape.dims[0], (int64_t)shape_span(&shape, 1, shape.rank - 1), groups, channels / groups}};
    x = normalize(draft, draft_reshape(draft, x, &grouped), 1U << 1 | 1U << 3, attrs->epsilon, true);
    for (size_t i = 1; i <= 2; i++) {
        struct operand parameter = draft_value(draft, node->inputs[i]);
        assay_shape by_group = {2, {groups, (int64_t)shape_count(&parameter.shape) / groups}};
        x = draft_binary(draft, i == 1 ? TFLITE_MUL : TFLITE_ADD, x, draft_reshape(draft, parameter, &by_group));
    }
    return draft_from_channels_last(draft, draft_reshape(draft, x, &shape), attrs->layout);
}

const struct tflite_exporter EXPORTED_ARITHMETIC[] = {
    {&op_unary, write_unary},
    {&op_binary, write_binary},
    {&op_reduce, write_reduce},
    {&op_arg_reduce, write_arg_reduce},
    {&op_cumulate, write_cumulate},
    {&op_softmax, write_softmax},
    {&op_lrn, write_lrn},
    {&op_batch_norm, write_batch_norm},
    {&op_layer_norm, write_layer_norm},
    {&op_group_norm, write_group_norm},
    {&op_l2_normalize, draft_l2_normalize},
    {&op_quantize, draft_change_of_scale},
    {&op_dequantize, draft_change_of_scale},
    {NULL, NULL},
};
