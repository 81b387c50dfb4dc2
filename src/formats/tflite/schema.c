#include "formats/tflite/schema.h"

#include <string.h>

struct builtin {
    const char *name;
    uint8_t options_tag;
    const char *options; /* an enum option_kind for each slot */
};

enum { LOWEST_CODE = CIRCLE_ATTENTION };

#define TFLITE(name, tag, options) [TFLITE_##name - LOWEST_CODE] = {#name, tag, options}
#define CIRCLE(name, tag, options) [CIRCLE_##name - LOWEST_CODE] = {#name, tag, options}

static const struct builtin BUILTINS[] = {
    CIRCLE(ATTENTION, 247, ""),
    CIRCLE(RUN_MODEL, 248, "ss"),
    CIRCLE(ROPE, 249, "i"),
    CIRCLE(RMS_NORM, 250, "f"),
    CIRCLE(GRU, 251, "bbb"),
    CIRCLE(BCQ_GATHER, 252, "ii"),
    CIRCLE(BCQ_FULLY_CONNECTED, 253, "ib"),
    CIRCLE(INSTANCE_NORM, 254, "fb"),
    TFLITE(ADD, 11, "bB"),
    TFLITE(AVERAGE_POOL_2D, 5, "biiiib"),
    TFLITE(CONCATENATION, 10, "ib"),
    TFLITE(CONV_2D, 1, "biibIIb"),
    TFLITE(DEPTHWISE_CONV_2D, 2, "biiibII"),
    TFLITE(DEPTH_TO_SPACE, 94, "i"),
    TFLITE(DEQUANTIZE, 38, ""),
    TFLITE(EMBEDDING_LOOKUP, 0, ""),
    TFLITE(FLOOR, 0, ""),
    TFLITE(FULLY_CONNECTED, 8, "bbbbb"),
    TFLITE(HASHTABLE_LOOKUP, 0, ""),
    TFLITE(L2_NORMALIZATION, 12, "b"),
    TFLITE(L2_POOL_2D, 5, "biiiib"),
    TFLITE(LOCAL_RESPONSE_NORMALIZATION, 13, "ifff"),
    TFLITE(LOGISTIC, 0, ""),
    TFLITE(LSH_PROJECTION, 4, "b"),
    TFLITE(LSTM, 14, "bffbb"),
    TFLITE(MAX_POOL_2D, 5, "biiiib"),
    TFLITE(MUL, 21, "b"),
    TFLITE(RELU, 0, ""),
    TFLITE(RELU_N1_TO_1, 0, ""),
    TFLITE(RELU6, 0, ""),
    TFLITE(RESHAPE, 17, "v"),
    TFLITE(RESIZE_BILINEAR, 15, "--bb"),
    TFLITE(RNN, 7, "bb"),
    TFLITE(SOFTMAX, 9, "f"),
    TFLITE(SPACE_TO_DEPTH, 19, "i"),
    TFLITE(SVDF, 6, "ibb"),
    TFLITE(TANH, 0, ""),
    TFLITE(CONCAT_EMBEDDINGS, 3, "ivv"),
    TFLITE(SKIP_GRAM, 18, "iib"),
    TFLITE(CALL, 16, "i"),
    TFLITE(CUSTOM, 0, ""),
    TFLITE(EMBEDDING_LOOKUP_SPARSE, 20, "b"),
    TFLITE(PAD, 22, ""),
    TFLITE(UNIDIRECTIONAL_SEQUENCE_RNN, 31, "bbb"),
    TFLITE(GATHER, 23, "ii"),
    TFLITE(BATCH_TO_SPACE_ND, 24, ""),
    TFLITE(SPACE_TO_BATCH_ND, 25, ""),
    TFLITE(TRANSPOSE, 26, ""),
    TFLITE(MEAN, 27, "b"),
    TFLITE(SUB, 28, "bB"),
    TFLITE(DIV, 29, "b"),
    TFLITE(SQUEEZE, 30, "v"),
    TFLITE(UNIDIRECTIONAL_SEQUENCE_LSTM, 71, "bffbbb"),
    TFLITE(STRIDED_SLICE, 32, "iiiiib"),
    TFLITE(BIDIRECTIONAL_SEQUENCE_RNN, 70, "bbbb"),
    TFLITE(EXP, 33, ""),
    TFLITE(TOPK_V2, 34, ""),
    TFLITE(SPLIT, 35, "i"),
    TFLITE(LOG_SOFTMAX, 36, ""),
    TFLITE(DELEGATE, 0, ""),
    TFLITE(BIDIRECTIONAL_SEQUENCE_LSTM, 69, "bffbBb"),
    TFLITE(CAST, 37, "bb"),
    TFLITE(PRELU, 0, ""),
    TFLITE(MAXIMUM, 39, ""),
    TFLITE(ARG_MAX, 40, "b"),
    TFLITE(MINIMUM, 39, ""),
    TFLITE(LESS, 41, ""),
    TFLITE(NEG, 42, ""),
    TFLITE(PADV2, 43, ""),
    TFLITE(GREATER, 44, ""),
    TFLITE(GREATER_EQUAL, 45, ""),
    TFLITE(LESS_EQUAL, 46, ""),
    TFLITE(SELECT, 47, ""),
    TFLITE(SLICE, 48, ""),
    TFLITE(SIN, 0, ""),
    TFLITE(TRANSPOSE_CONV, 49, "biibb"),
    TFLITE(SPARSE_TO_DENSE, 50, "b"),
    TFLITE(TILE, 51, ""),
    TFLITE(EXPAND_DIMS, 52, ""),
    TFLITE(EQUAL, 53, ""),
    TFLITE(NOT_EQUAL, 54, ""),
    TFLITE(LOG, 0, ""),
    TFLITE(SUM, 27, "b"),
    TFLITE(SQRT, 0, ""),
    TFLITE(RSQRT, 0, ""),
    TFLITE(SHAPE, 55, "b"),
    TFLITE(POW, 56, ""),
    TFLITE(ARG_MIN, 57, "b"),
    TFLITE(FAKE_QUANT, 58, "ffib"),
    TFLITE(REDUCE_PROD, 27, "b"),
    TFLITE(REDUCE_MAX, 27, "b"),
    TFLITE(PACK, 59, "ii"),
    TFLITE(LOGICAL_OR, 60, ""),
    TFLITE(ONE_HOT, 61, "i"),
    TFLITE(LOGICAL_AND, 62, ""),
    TFLITE(LOGICAL_NOT, 63, ""),
    TFLITE(UNPACK, 64, "ii"),
    TFLITE(REDUCE_MIN, 27, "b"),
    TFLITE(FLOOR_DIV, 65, ""),
    TFLITE(REDUCE_ANY, 27, "b"),
    TFLITE(SQUARE, 66, ""),
    TFLITE(ZEROS_LIKE, 67, ""),
    TFLITE(FILL, 68, ""),
    TFLITE(FLOOR_MOD, 72, ""),
    TFLITE(RANGE, 73, ""),
    TFLITE(RESIZE_NEAREST_NEIGHBOR, 74, "bb"),
    TFLITE(LEAKY_RELU, 75, "f"),
    TFLITE(SQUARED_DIFFERENCE, 76, ""),
    TFLITE(MIRROR_PAD, 77, "b"),
    TFLITE(ABS, 78, ""),
    TFLITE(SPLIT_V, 79, "i"),
    TFLITE(UNIQUE, 80, "T"),
    TFLITE(CEIL, 0, ""),
    TFLITE(REVERSE_V2, 81, ""),
    TFLITE(ADD_N, 82, ""),
    TFLITE(GATHER_ND, 83, ""),
    TFLITE(COS, 84, ""),
    TFLITE(WHERE, 85, ""),
    TFLITE(RANK, 86, ""),
    TFLITE(ELU, 0, ""),
    TFLITE(REVERSE_SEQUENCE, 87, "ii"),
    TFLITE(MATRIX_DIAG, 88, ""),
    TFLITE(QUANTIZE, 89, ""),
    TFLITE(MATRIX_SET_DIAG, 90, ""),
    TFLITE(ROUND, 0, ""),
    TFLITE(HARD_SWISH, 91, ""),
    TFLITE(IF, 92, "ii"),
    TFLITE(WHILE, 93, "ii"),
    TFLITE(NON_MAX_SUPPRESSION_V4, 95, ""),
    TFLITE(NON_MAX_SUPPRESSION_V5, 96, ""),
    TFLITE(SCATTER_ND, 97, ""),
    TFLITE(SELECT_V2, 98, ""),
    TFLITE(DENSIFY, 99, ""),
    TFLITE(SEGMENT_SUM, 100, ""),
    TFLITE(BATCH_MATMUL, 101, "bbb"),
    TFLITE(CUMSUM, 102, "bb"),
    TFLITE(CALL_ONCE, 103, "i"),
    TFLITE(BROADCAST_TO, 104, ""),
    TFLITE(RFFT2D, 105, ""),
    TFLITE(CONV_3D, 106, "biiibIII"),
    TFLITE(IMAG, 0, ""),
    TFLITE(REAL, 0, ""),
    TFLITE(COMPLEX_ABS, 0, ""),
    TFLITE(HASHTABLE, 107, "ibb"),
    TFLITE(HASHTABLE_FIND, 108, ""),
    TFLITE(HASHTABLE_IMPORT, 109, ""),
    TFLITE(HASHTABLE_SIZE, 110, ""),
    TFLITE(REDUCE_ALL, 27, "b"),
    TFLITE(CONV_3D_TRANSPOSE, 106, "biiibIII"),
    TFLITE(VAR_HANDLE, 111, "ss"),
    TFLITE(READ_VARIABLE, 112, ""),
    TFLITE(ASSIGN_VARIABLE, 113, ""),
    TFLITE(BROADCAST_ARGS, 0, ""),
    TFLITE(RANDOM_STANDARD_NORMAL, 114, "ll"),
    TFLITE(BUCKETIZE, 115, ""),
    TFLITE(RANDOM_UNIFORM, 114, "ll"),
    TFLITE(MULTINOMIAL, 114, "ll"),
    TFLITE(GELU, 116, "b"),
    TFLITE(DYNAMIC_UPDATE_SLICE, 117, ""),
    TFLITE(RELU_0_TO_1, 0, ""),
    TFLITE(UNSORTED_SEGMENT_PROD, 118, ""),
    TFLITE(UNSORTED_SEGMENT_MAX, 119, ""),
    TFLITE(UNSORTED_SEGMENT_SUM, 121, ""),
    TFLITE(ATAN2, 122, ""),
    TFLITE(UNSORTED_SEGMENT_MIN, 120, ""),
    TFLITE(SIGN, 123, ""),
    TFLITE(BITCAST, 124, ""),
    TFLITE(BITWISE_XOR, 125, ""),
    TFLITE(RIGHT_SHIFT, 126, ""),
};

static const struct builtin *find_builtin(int32_t code) {
    static const struct builtin unknown = {"an unknown operator", 0, ""};
    if (code < LOWEST_CODE || code >= LOWEST_CODE + (int32_t)COUNT_OF(BUILTINS) || !BUILTINS[code - LOWEST_CODE].name)
        return &unknown;
    return &BUILTINS[code - LOWEST_CODE];
}

const char *tflite_operator_name(const struct tflite_operator *op) {
    enum { FIRST_STABLEHLO = 162, LAST_STABLEHLO = 202 };
    if (op->code == TFLITE_CUSTOM && op->custom_name)
        return op->custom_name;
    return op->code >= FIRST_STABLEHLO && op->code <= LAST_STABLEHLO ? "STABLEHLO" : find_builtin(op->code)->name;
}

uint8_t tflite_options_tag(int32_t code) {
    return find_builtin(code)->options_tag;
}

enum option_kind tflite_option_kind(int32_t code, size_t slot) {
    const char *options = find_builtin(code)->options;
    return slot < strlen(options) ? (enum option_kind)options[slot] : OPTION_UNKNOWN;
}

size_t tflite_option_width(enum option_kind kind) {
    if (kind == OPTION_BYTE || kind == OPTION_TRUE || kind == OPTION_TYPE)
        return 1;
    if (kind == OPTION_INT || kind == OPTION_FACTOR)
        return 4;
    return kind == OPTION_LONG ? 8 : 0;
}

int64_t tflite_option_default(enum option_kind kind) {
    return kind == OPTION_TYPE ? tflite_type_code(ASSAY_INT32) : kind == OPTION_TRUE || kind == OPTION_FACTOR;
}

bool tflite_option_is_default(const struct tflite_operator *op, size_t slot) {
    const struct tflite_option *option = &op->options[slot];
    return !option->present || (option->integer == tflite_option_default(tflite_option_kind(op->code, slot)) &&
                                option->real == 0 && option->integers.count == 0 && !(option->text && *option->text));
}

const char *tflite_identifier(enum tflite_dialect dialect) {
    return dialect == DIALECT_CIRCLE ? "CIR0" : "TFL3";
}

const char *tflite_dialect_name(enum tflite_dialect dialect) {
    return dialect == DIALECT_CIRCLE ? "Circle" : "TFLite";
}

/* Circle's own types count down from -1, and TFLite has gone on since the last that they share. */
enum { LOWEST_TYPE = -7, LAST_SHARED_TYPE = 18 };

static const struct {
    const char *name;
    assay_dtype dtype;
} TYPES[] = {
    {"mxint8", ASSAY_NO_DTYPE},
    {"mxfp4", ASSAY_NO_DTYPE},
    {"ggml_q8_1", ASSAY_NO_DTYPE},
    {"ggml_q8_0", ASSAY_NO_DTYPE},
    {"ggml_q4_1", ASSAY_NO_DTYPE},
    {"ggml_q4_0", ASSAY_NO_DTYPE},
    {"uint4", ASSAY_NO_DTYPE},
    {"float32", ASSAY_FLOAT32},
    {"float16", ASSAY_FLOAT16},
    {"int32", ASSAY_INT32},
    {"uint8", ASSAY_UINT8},
    {"int64", ASSAY_INT64},
    {"string", ASSAY_NO_DTYPE},
    {"bool", ASSAY_BOOL},
    {"int16", ASSAY_INT16},
    {"complex64", ASSAY_NO_DTYPE},
    {"int8", ASSAY_INT8},
    {"float64", ASSAY_FLOAT64},
    {"complex128", ASSAY_NO_DTYPE},
    {"uint64", ASSAY_UINT64},
    {"resource", ASSAY_NO_DTYPE},
    {"variant", ASSAY_NO_DTYPE},
    {"uint32", ASSAY_UINT32},
    {"uint16", ASSAY_UINT16},
    {"int4", ASSAY_NO_DTYPE},
    {"bfloat16", ASSAY_BFLOAT16},
    {"int2", ASSAY_NO_DTYPE},
    {"uint4", ASSAY_NO_DTYPE},
    {"float8_e4m3fn", ASSAY_NO_DTYPE},
    {"float8_e5m2", ASSAY_NO_DTYPE},
};

static bool is_known_type(int32_t type) {
    return type >= LOWEST_TYPE && type < LOWEST_TYPE + (int32_t)COUNT_OF(TYPES);
}

assay_dtype tflite_dtype(int32_t type) {
    return is_known_type(type) ? TYPES[type - LOWEST_TYPE].dtype : ASSAY_NO_DTYPE;
}

const char *tflite_type_name(int32_t type) {
    return is_known_type(type) ? TYPES[type - LOWEST_TYPE].name : "an unknown type";
}

int32_t tflite_type_code(assay_dtype dtype) {
    for (int32_t type = 0; dtype != ASSAY_NO_DTYPE && is_known_type(type); type++)
        if (tflite_dtype(type) == dtype)
            return type;
    return -1;
}

bool tflite_dialect_has_type(enum tflite_dialect dialect, int32_t type) {
    return dialect == DIALECT_CIRCLE ? type <= LAST_SHARED_TYPE : type >= 0;
}
