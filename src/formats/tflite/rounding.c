#include "formats/tflite/rounding.h"

#include "formats/tflite/codes.h"
#include "ops/quantized/rescale.h"

#include <math.h>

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

static bool has_power_of_two_scale(const struct type *type) {
    int exponent;
    return type->dtype == ASSAY_INT16 && check_activation(type, "it", NULL) == ASSAY_OK &&
           frexpf(scale_of(type, 0), &exponent) == 0.5F;
}

void tflite_round_addends(struct builder *builder, struct value *addends[2], const struct type *result) {
    if (!result || !has_power_of_two_scale(result))
        return;
    for (size_t i = 0; i < 2; i++)
        if (!addends[i] || !has_power_of_two_scale(&addends[i]->type) ||
            scale_of(&addends[i]->type, 0) > scale_of(result, 0))
            return;
    for (size_t i = 0; i < 2; i++) {
        if (quantization_equal(addends[i]->type.quantization, result->quantization))
            continue;
        struct node_spec spec = {
            .op = &op_quantize, .inputs = &addends[i], .input_count = 1, .rounding = ROUNDING_REAL, .result = result};
        const struct node *rounded = builder_node(builder, &spec);
        if (!rounded)
            return;
        addends[i] = rounded->outputs[0];
    }
}
