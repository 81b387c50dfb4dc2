/* Nodes on quantised tensors. They take the same ways as float ones, and each operator on the way is checked here. */
#include "formats/tflite/export/draft.h"
#include "formats/tflite/traits.h"
#include "ops/quantized/rescale.h"

/* The first, or NULL if none is quantised. */
static const struct operand *quantized_operand(struct draft *draft, const struct tflite_operator *op,
                                               const struct operand *inputs) {
    const struct operand *first = NULL;
    bool has_plain = false;
    for (size_t i = 0; i < op->inputs.count; i++) {
        if (!tflite_is_operand(op, i))
            continue;
        first = first || !inputs[i].quantization ? first : &inputs[i];
        has_plain |= !inputs[i].quantization || assay_dtype_size(inputs[i].dtype) > 2;
        if (inputs[i].quantization && inputs[i].quantization->count > 1)
            draft_refuse(draft, "%s of a tensor with several scales", tflite_operator_name(op));
    }
    if (first && has_plain)
        draft_refuse(draft, "a quantised node that needs a %s with plain numbers", tflite_operator_name(op));
    return first;
}

struct operand draft_quantized_result(struct draft *draft, const struct tflite_operator *op, struct operand result,
                                      const struct operand *inputs) {
    const struct operand *x = quantized_operand(draft, op, inputs);
    for (size_t i = 0; op->code == TFLITE_CONCATENATION && result.dtype != ASSAY_UINT8 && i < op->inputs.count; i++)
        if (!quantization_equal(inputs[i].quantization, result.quantization))
            return draft_refuse(draft, "joining signed integers of different scales");
    enum integer_form form = tflite_traits(op->code)->form;
    if (!x || op->code == TFLITE_DEQUANTIZE || form == FORM_INSPECTS)
        return result;
    bool is_fused_clip = draft->recipe_is_written && (tflite_as_activation(op) || op->code == TFLITE_RELU_0_TO_1);
    bool is_extreme = op->code == TFLITE_MAXIMUM || op->code == TFLITE_MINIMUM; /* which may have a clip after it */
    if ((form == FORM_SELECTS && !is_extreme) || form == FORM_AVERAGES || is_fused_clip) {
        result.dtype = x->dtype;
        result.quantization = result.quantization ? result.quantization : x->quantization;
        return result;
    }
    if (!draft->recipe || draft->recipe_is_written)
        return draft_refuse(draft, "a quantised node that needs a %s of its own", tflite_operator_name(op));
    draft->recipe_is_written = true;
    result.dtype = draft->recipe->dtype;
    result.quantization = draft->recipe->quantization;
    return result;
}

struct operand draft_quantized_bias(struct draft *draft, const struct node *node, int64_t channels) {
    const struct type *x = &node->inputs[LINEAR_X]->type, *weights = &node->inputs[LINEAR_WEIGHTS]->type;
    size_t count = weights->quantization->count;
    struct quantization *quantization = draft_allocate(draft, 1, sizeof *quantization);
    float *scales = draft_allocate(draft, count, sizeof *scales);
    const int64_t *zeros = draft_allocate(draft, (size_t)channels + count, sizeof *zeros);
    if (!zeros)
        return (struct operand){0};
    for (size_t i = 0; i < count; i++)
        scales[i] = scale_of(x, 0) * scale_of(weights, i);
    *quantization = (struct quantization){.count = count, .scales = scales, .zero_points = zeros};
    return (struct operand){.dtype = x->dtype == ASSAY_INT16 ? ASSAY_INT64 : ASSAY_INT32,
                            .shape = {1, {channels}},
                            .data = zeros,
                            .quantization = quantization};
}

struct operand draft_change_of_scale(struct draft *draft, const struct node *node) {
    bool quantizes = node->op == &op_quantize;
    if (quantizes && !node->rounding && !((const struct quantize_attrs *)node->attrs)->ties_away)
        return draft_refuse(draft, "quantising with ties to even, as ONNX does");
    if (node->rounding == ROUNDING_REAL && node->outputs[0]->type.dtype == ASSAY_INT16)
        return draft_refuse(draft, "the rounding of int16 addends whose scales are powers of two, on its own");
    return DRAFT(draft, quantizes ? TFLITE_QUANTIZE : TFLITE_DEQUANTIZE, NULL, operand_of_type(&node->outputs[0]->type),
                 draft_value(draft, node->inputs[0]));
}

struct operand draft_l2_normalize(struct draft *draft, const struct node *node) {
    return draft_unary(draft, TFLITE_L2_NORMALIZATION, draft_value(draft, node->inputs[0]));
}
