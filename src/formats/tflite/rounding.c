#include "formats/tflite/rounding.h"

#include "formats/tflite/codes.h"

enum rounding tflite_rounding(assay_rounding choice, int32_t code) {
    bool is_matrix_product = code == TFLITE_CONV_2D || code == TFLITE_FULLY_CONNECTED;
    bool is_linear = is_matrix_product || code == TFLITE_DEPTHWISE_CONV_2D || code == TFLITE_TRANSPOSE_CONV;
    if (choice == ASSAY_ROUNDING_SINGLE)
        return ROUNDING_SINGLE;
    if (choice == ASSAY_ROUNDING_LITERT && code == TFLITE_FULLY_CONNECTED)
        return ROUNDING_REAL;
    if (choice == ASSAY_ROUNDING_FLOAT && (is_linear || code == TFLITE_MUL))
        return ROUNDING_FLOAT;
    if (choice == ASSAY_ROUNDING_DOUBLE_UP && is_matrix_product)
        return ROUNDING_DOUBLE_UP;
    return ROUNDING_DOUBLE;
}
