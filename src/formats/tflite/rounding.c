#include "formats/tflite/rounding.h"

#include "formats/tflite/codes.h"

enum rounding tflite_rounding(assay_rounding choice, int32_t code) {
    bool uses_gemm = code == TFLITE_CONV_2D || code == TFLITE_TRANSPOSE_CONV || code == TFLITE_FULLY_CONNECTED;
    bool multiplies =
        uses_gemm || code == TFLITE_DEPTHWISE_CONV_2D || code == TFLITE_BATCH_MATMUL || code == TFLITE_MUL;
    if (choice == ASSAY_ROUNDING_LITERT)
        return code == TFLITE_FULLY_CONNECTED ? ROUNDING_REAL : ROUNDING_DOUBLE_PRECISE;
    if (choice == ASSAY_ROUNDING_SINGLE)
        return ROUNDING_SINGLE;
    if (choice == ASSAY_ROUNDING_FLOAT && multiplies)
        return ROUNDING_FLOAT;
    if (choice == ASSAY_ROUNDING_DOUBLE_UP && uses_gemm)
        return ROUNDING_DOUBLE_UP;
    return ROUNDING_DOUBLE;
}
