#include "formats/tflite/rounding.h"

#include "formats/tflite/codes.h"

/* The builtins on which runtimes differ, with their rule under ASSAY_ROUNDING_LITERT, _FLOAT and _DOUBLE_UP. */
static const struct {
    int32_t code;
    enum rounding litert, xnnpack, optimised;
} RULES[] = {
    {TFLITE_CONV_2D, ROUNDING_DOUBLE_PRECISE, ROUNDING_FLOAT, ROUNDING_DOUBLE_UP},
    {TFLITE_DEPTHWISE_CONV_2D, ROUNDING_DOUBLE_PRECISE, ROUNDING_FLOAT, ROUNDING_DOUBLE},
    {TFLITE_TRANSPOSE_CONV, ROUNDING_DOUBLE_PRECISE, ROUNDING_FLOAT, ROUNDING_DOUBLE_UP},
    {TFLITE_FULLY_CONNECTED, ROUNDING_REAL, ROUNDING_FLOAT, ROUNDING_DOUBLE_UP},
    {TFLITE_BATCH_MATMUL, ROUNDING_DOUBLE_PRECISE, ROUNDING_FLOAT, ROUNDING_DOUBLE},
    {TFLITE_MUL, ROUNDING_DOUBLE, ROUNDING_FLOAT, ROUNDING_DOUBLE},
};

enum rounding tflite_rounding(assay_rounding choice, int32_t code) {
    for (size_t i = 0; i < COUNT_OF(RULES); i++) {
        if (RULES[i].code != code)
            continue;
        if (choice == ASSAY_ROUNDING_LITERT)
            return RULES[i].litert;
        if (choice == ASSAY_ROUNDING_FLOAT)
            return RULES[i].xnnpack;
        if (choice == ASSAY_ROUNDING_DOUBLE_UP)
            return RULES[i].optimised;
    }
    return choice == ASSAY_ROUNDING_SINGLE ? ROUNDING_SINGLE : ROUNDING_DOUBLE;
}
