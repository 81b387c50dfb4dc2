#include "formats/tflite/traits.h"

#include "base/arithmetic.h"

enum { FIRST = 1, SECOND = 2, THIRD = 4, BOTH = FIRST | SECOND };

/* Left without an integer form, although LiteRT has kernels: DIV and SQRT, which the specification lacks, and the
 * comparisons, which round to units of 1/256. Recurrent cells need the ranges of values inside them. */
static const struct tflite_traits TRAITS[] = {
    {TFLITE_CONV_2D, FORM_WEIGHTED, FIRST, .int8 = 3, .int16 = 4},
    {TFLITE_DEPTHWISE_CONV_2D, FORM_WEIGHTED, FIRST, .int8 = 3, .int16 = 5},
    {TFLITE_TRANSPOSE_CONV, FORM_WEIGHTED, THIRD, .int8 = 2},
    {TFLITE_FULLY_CONNECTED, FORM_WEIGHTED, FIRST, .int8 = 4, .int16 = 7},
    {TFLITE_BATCH_MATMUL, FORM_RESCALES, BOTH, .int8 = 2, .int16 = 3, .max_rank = 5},
    {TFLITE_ADD, FORM_RESCALES, BOTH, .int8 = 2, .int16 = 3, .int64 = 4, .max_rank = 6},
    {TFLITE_SUB, FORM_RESCALES, BOTH, .int8 = 2, .int16 = 5, .int64 = 4, .past_rank_4 = 3, .max_rank = 6},
    {TFLITE_MUL, FORM_RESCALES, BOTH, .int8 = 2, .int16 = 4, .int64 = 5, .max_rank = 6},
    {TFLITE_DIV, FORM_NONE, BOTH, .past_rank_4 = 2, .max_rank = 5},
    {TFLITE_SQUARED_DIFFERENCE, FORM_RESCALES, BOTH, .int8 = 2},
    {TFLITE_PRELU, FORM_RESCALES, BOTH, .max_rank = 4},
    {TFLITE_MEAN, FORM_RESCALES, FIRST, .int8 = 2, .int16 = 3},
    {TFLITE_SUM, FORM_RESCALES, FIRST, .int8 = 2, .int16 = 2},
    {TFLITE_RELU, FORM_RESCALES, FIRST, .int8 = 2, .int16 = 3},
    {TFLITE_RELU6, FORM_RESCALES, FIRST, .int8 = 2, .int16 = 3},
    {TFLITE_RELU_N1_TO_1, FORM_RESCALES, .operands = FIRST},
    {TFLITE_RELU_0_TO_1, FORM_RESCALES, .operands = FIRST},
    {TFLITE_LEAKY_RELU, FORM_RESCALES, FIRST, .int16 = 2},
    {TFLITE_HARD_SWISH, FORM_RESCALES, .operands = FIRST},
    {TFLITE_ELU, FORM_RESCALES, .operands = FIRST},
    {TFLITE_GELU, FORM_RESCALES, FIRST, .int8 = 2},
    {TFLITE_ABS, FORM_RESCALES, FIRST, .int8 = 2, .int16 = 3},
    {TFLITE_EXP, FORM_RESCALES, FIRST, .int8 = 2, .int16 = 2},
    {TFLITE_LOG, FORM_RESCALES, FIRST, .int8 = 2, .int16 = 2},
    {TFLITE_RSQRT, FORM_RESCALES, FIRST, .int8 = 2, .int16 = 3},
    {TFLITE_SOFTMAX, FORM_FIXED, FIRST, .int8 = 2, .int16 = 3},
    {TFLITE_LOG_SOFTMAX, FORM_FIXED, FIRST, .int8 = 2},
    {TFLITE_LOGISTIC, FORM_FIXED, FIRST, .int8 = 2, .int16 = 3},
    {TFLITE_TANH, FORM_FIXED, FIRST, .int8 = 2, .int16 = 3},
    {TFLITE_L2_NORMALIZATION, FORM_FIXED, FIRST, .int8 = 2},
    {TFLITE_AVERAGE_POOL_2D, FORM_AVERAGES, FIRST, .int8 = 2, .int16 = 3},
    {TFLITE_RESIZE_BILINEAR, FORM_AVERAGES, FIRST, .int8 = 2, .int16 = 4},
    {TFLITE_RESIZE_NEAREST_NEIGHBOR, FORM_SELECTS, FIRST, .int8 = 2, .int16 = 4},
    {TFLITE_MAX_POOL_2D, FORM_SELECTS, FIRST, .int8 = 2, .int16 = 3},
    {TFLITE_MAXIMUM, FORM_SELECTS, BOTH, .int8 = 2, .int16 = 4, .past_rank_4 = 3, .max_rank = 5},
    {TFLITE_MINIMUM, FORM_SELECTS, BOTH, .int8 = 2, .int16 = 4, .past_rank_4 = 3, .max_rank = 5},
    {TFLITE_REDUCE_MAX, FORM_SELECTS, FIRST, .int8 = 2, .int16 = 3},
    {TFLITE_REDUCE_MIN, FORM_SELECTS, FIRST, .int8 = 2, .int16 = 3},
    {TFLITE_SELECT, FORM_SELECTS, SECOND | THIRD, .int8 = 2},
    {TFLITE_SELECT_V2, FORM_SELECTS, SECOND | THIRD, .max_rank = 5},
    {TFLITE_CONCATENATION, FORM_SELECTS, EVERY_INPUT, .int8 = 2, .int16 = 3},
    {TFLITE_PACK, FORM_SELECTS, EVERY_INPUT, .int8 = 2, .int16 = 3},
    {TFLITE_UNPACK, FORM_SELECTS, FIRST, .int8 = 2, .int16 = 4, .bools = 3},
    {TFLITE_SPLIT, FORM_SELECTS, SECOND, .int8 = 2, .int16 = 4},
    {TFLITE_SPLIT_V, FORM_SELECTS, FIRST, .int8 = 2},
    {TFLITE_RESHAPE, FORM_SELECTS, FIRST, .max_rank = 8},
    {TFLITE_SQUEEZE, FORM_SELECTS, .operands = FIRST},
    {TFLITE_EXPAND_DIMS, FORM_SELECTS, .operands = FIRST},
    {TFLITE_TRANSPOSE, FORM_SELECTS, FIRST, .int8 = 2, .int16 = 5, .bools = 3, .past_rank_4 = 4, .max_rank = 6},
    {TFLITE_SLICE, FORM_SELECTS, FIRST, .int8 = 2, .int16 = 4, .past_rank_4 = 5, .max_rank = 5},
    {TFLITE_STRIDED_SLICE, FORM_SELECTS, FIRST, .int8 = 2, .bools = 3, .past_rank_4 = 4, .max_rank = 5},
    {TFLITE_REVERSE_V2, FORM_SELECTS, FIRST, .int8 = 3, .bools = 2},
    {TFLITE_PAD, FORM_SELECTS, FIRST | THIRD, .int8 = 2, .int16 = 3, .past_rank_4 = 4, .max_rank = 5},
    {TFLITE_PADV2, FORM_SELECTS, FIRST | THIRD, .int8 = 2, .int16 = 3, .past_rank_4 = 4, .max_rank = 5},
    {TFLITE_MIRROR_PAD, FORM_SELECTS, FIRST, .int8 = 2, .int16 = 3},
    {TFLITE_GATHER, FORM_SELECTS, FIRST, .int8 = 2, .int16 = 4, .bools = 3},
    {TFLITE_GATHER_ND, FORM_SELECTS, FIRST, .int16 = 3, .bools = 5},
    {TFLITE_EMBEDDING_LOOKUP, FORM_SELECTS, SECOND, .int8 = 3},
    {TFLITE_TILE, FORM_SELECTS, FIRST, .int8 = 3},
    {TFLITE_BROADCAST_TO, FORM_SELECTS, FIRST, .int8 = 3, .int16 = 3, .max_rank = 8},
    {TFLITE_DEPTH_TO_SPACE, FORM_SELECTS, FIRST, .int8 = 2},
    {TFLITE_SPACE_TO_DEPTH, FORM_SELECTS, FIRST, .int8 = 2},
    {TFLITE_SPACE_TO_BATCH_ND, FORM_SELECTS, FIRST, .int8 = 2, .int16 = 4},
    {TFLITE_BATCH_TO_SPACE_ND, FORM_SELECTS, FIRST, .int8 = 2, .int16 = 4},
    {TFLITE_ARG_MAX, FORM_INSPECTS, FIRST, .int8 = 2},
    {TFLITE_ARG_MIN, FORM_INSPECTS, FIRST, .int8 = 2},
    {TFLITE_SHAPE, FORM_INSPECTS, .operands = FIRST},
    {TFLITE_EQUAL, FORM_NONE, BOTH, .int8 = 2, .int16 = 5},
    {TFLITE_LESS, FORM_NONE, BOTH, .int8 = 2},
    {TFLITE_LESS_EQUAL, FORM_NONE, BOTH, .int8 = 2},
    {TFLITE_NOT_EQUAL, FORM_NONE, BOTH, .int8 = 2, .int16 = 4},
    {TFLITE_DEQUANTIZE, FORM_NONE, FIRST, .int8 = 2, .int16 = 3},
};

const struct tflite_traits *tflite_traits(int32_t code) {
    static const struct tflite_traits UNLISTED = {.form = FORM_NONE, .operands = FIRST};
    for (size_t i = 0; i < COUNT_OF(TRAITS); i++)
        if (TRAITS[i].code == code)
            return &TRAITS[i];
    return &UNLISTED;
}

enum { NO_SLOT = -1 };

static int activation_slot(int32_t code) {
    static const struct {
        int32_t code;
        int slot;
    } SLOTS[] = {
        {TFLITE_ADD, 0},
        {TFLITE_SUB, 0},
        {TFLITE_MUL, 0},
        {TFLITE_DIV, 0},
        {TFLITE_FULLY_CONNECTED, 0},
        {TFLITE_CONV_2D, 3},
        {TFLITE_TRANSPOSE_CONV, 3},
        {TFLITE_DEPTHWISE_CONV_2D, 4},
        {TFLITE_AVERAGE_POOL_2D, 5},
        {TFLITE_MAX_POOL_2D, 5},
    };
    for (size_t i = 0; i < COUNT_OF(SLOTS); i++)
        if (SLOTS[i].code == code)
            return SLOTS[i].slot;
    return NO_SLOT;
}

int64_t tflite_fused_activation(const struct tflite_operator *op) {
    int slot = activation_slot(op->code);
    return slot == NO_SLOT ? FUSED_NONE : op->options[slot].integer;
}

enum tflite_activation tflite_as_activation(const struct tflite_operator *op) {
    if (op->code == TFLITE_RELU || op->code == TFLITE_RELU6)
        return op->code == TFLITE_RELU ? FUSED_RELU : FUSED_RELU6;
    return op->code == TFLITE_RELU_N1_TO_1 ? FUSED_RELU_N1_TO_1 : FUSED_NONE;
}

bool tflite_fuse_activation(struct tflite_operator *op, const struct tflite_operator *reader) {
    int slot = activation_slot(op->code);
    if (slot == NO_SLOT || op->options[slot].integer != FUSED_NONE || tflite_as_activation(reader) == FUSED_NONE)
        return false;
    op->options[slot] = (struct tflite_option){.present = true, .integer = tflite_as_activation(reader)};
    op->has_options = true;
    op->outputs = reader->outputs;
    return true;
}

static bool is_grouped(const struct tflite_tensor *x, const struct tflite_tensor *filter) {
    return x->shape.count == 4 && filter->shape.count == 4 && x->shape.items[3] != filter->shape.items[3];
}

static bool magnifies(const struct tflite_tensor *a, const struct tflite_tensor *b,
                      const struct tflite_tensor *result) {
    return a->scales.count && b->scales.count && result->scales.count &&
           a->scales.items[0] * b->scales.items[0] >= result->scales.items[0];
}

static int32_t version_for_options(const struct tflite_tensor *tensors, const struct tflite_operator *op) {
    const struct tflite_option *options = op->options;
    const int32_t *inputs = op->inputs.items;
    const struct tflite_tensor *result = &tensors[op->outputs.items[0]];
    switch (op->code) {
    case TFLITE_CONV_2D:
        return is_grouped(&tensors[inputs[0]], &tensors[inputs[1]]) ? 6 : 1;
    case TFLITE_DEPTHWISE_CONV_2D: /* dilation */
        return options[5].integer > 1 || options[6].integer > 1 ? 2 : 1;
    case TFLITE_TRANSPOSE_CONV: /* a fused activation, and a bias */
        return options[3].integer ? 4 : 3;
    case TFLITE_FULLY_CONNECTED: /* the input's rank is kept */
        return options[2].integer ? 5 : 1;
    case TFLITE_MUL:
        return magnifies(&tensors[inputs[0]], &tensors[inputs[1]], result) ? 3 : 1;
    case TFLITE_QUANTIZE:
        return tflite_dtype(result->type) == ASSAY_INT16 ? 2 : 1;
    case TFLITE_RESIZE_BILINEAR: /* half-pixel centres */
        return options[3].integer ? 3 : 1;
    case TFLITE_RESIZE_NEAREST_NEIGHBOR: /* aligned corners or half-pixel centres */
        return options[0].integer || options[1].integer ? 3 : 1;
    default:
        return op->code == TFLITE_BROADCAST_TO ? 2 : 1; /* whose first version was withdrawn */
    }
}

int32_t tflite_lowest_version(const struct tflite_subgraph *subgraph, const struct tflite_operator *op) {
    const struct tflite_traits *traits = tflite_traits(op->code);
    const struct tflite_tensor *tensors = subgraph->tensors.items;
    assay_dtype dtype = tflite_dtype(tensors[op->inputs.items[__builtin_ctz(traits->operands)]].type);
    int64_t version = version_for_options(tensors, op);
    version = max_int(version, tensors[op->outputs.items[0]].shape.count > 4 ? traits->past_rank_4 : 0);
    version = max_int(version, dtype == ASSAY_INT8 ? traits->int8 : 0);
    version = max_int(version, dtype == ASSAY_INT16 ? traits->int16 : 0);
    version = max_int(version, dtype == ASSAY_INT64 ? traits->int64 : 0);
    return (int32_t)max_int(version, dtype == ASSAY_BOOL ? traits->bools : 0);
}
