/* Quantisation by the range that a tensor turns out to have. Each step is defined in float32, so none has a bound. */
#include "ops/quantized/integer_ops.h"
#include "ops/rules.h"

#include <math.h>

static assay_status infer_types(const struct node *node, assay_error *error) {
    assay_dtype dtype = node->inputs[0]->type.dtype;
    if (dtype != ASSAY_FLOAT32)
        return FAIL(error, ASSAY_BAD_MODEL, "it works on float32, not on %s", assay_dtype_name(dtype));
    if (node->output_count != DYNAMIC_OUTPUT_COUNT)
        return FAIL(error, ASSAY_BAD_MODEL, "it gives codes, a scale and a zero point");
    for (size_t i = 0; i < DYNAMIC_OUTPUT_COUNT; i++)
        set_output_dtype(node, i, i == DYNAMIC_SCALE ? ASSAY_FLOAT32 : ASSAY_UINT8);
    return ASSAY_OK;
}

static assay_status infer_shapes(const struct node *node, assay_error *error) {
    (void)error;
    *output_shape(node, DYNAMIC_CODES) = *input_shape(node, 0);
    *output_shape(node, DYNAMIC_SCALE) = *output_shape(node, DYNAMIC_ZERO_POINT) = (assay_shape){0};
    return ASSAY_OK;
}

static assay_status reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0], *outputs = evaluation->outputs;
    float low = 0, high = 0;
    for (size_t i = 0; i < x->count; i++) {
        float element = (float)x->cells[i].real;
        low = element < low ? element : low;
        high = element > high || isnan(element) ? element : high;
    }
    float scale = high == low ? 1 : (high - low) / UINT8_MAX;
    union cell zero_point = cell_from_real(ASSAY_UINT8, nearbyintf(-low / scale));
    for (size_t i = 0; i < x->count; i++)
        outputs[DYNAMIC_CODES].cells[i] =
            cell_from_real(ASSAY_UINT8, nearbyintf((float)x->cells[i].real / scale) + (double)zero_point.integer);
    outputs[DYNAMIC_SCALE].cells[0].real = scale;
    outputs[DYNAMIC_ZERO_POINT].cells[0] = zero_point;
    return ASSAY_OK;
}

const struct op op_dynamic_quantize = {
    .name = "dynamic_quantize",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = DYNAMIC_OUTPUT_COUNT,
    .aligned_inputs = INPUT(0),
    .infer_types = infer_types,
    .infer_shapes = infer_shapes,
    .reference = reference,
    .flops = count_input_elements,
};
