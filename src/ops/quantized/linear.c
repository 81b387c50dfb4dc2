#include "ops/quantized/linear.h"

#include "base/arithmetic.h"

struct rescale accumulator_rescale(const struct node *node, size_t channel) {
    const struct type *x = &node->inputs[LINEAR_X]->type, *weights = &node->inputs[LINEAR_WEIGHTS]->type;
    double x_scale = scale_of(x, 0), weight_scale = scale_of(weights, channel), product = x_scale * weight_scale;
    double result_scale = scale_of(&node->outputs[0]->type, 0);
    if (node->rounding == ROUNDING_FLOAT)
        return rescale_of_ratio(x_scale, weight_scale, result_scale, node->rounding);
    /* The kernels that take a scale for each channel have always multiplied in double. */
    if (weights->quantization->count == 1 && (node->op == &op_matmul || x->dtype == ASSAY_UINT8))
        product = combined_scale(product, node->rounding);
    return rescale_of(product / result_scale, node->rounding);
}

struct linear_channel linear_channel(const struct node *node, size_t channel) {
    const struct type *x = &node->inputs[LINEAR_X]->type, *result = &node->outputs[0]->type;
    const struct value *bias = node_input(node, LINEAR_BIAS);
    return (struct linear_channel){
        .x_zero_point = zero_point_of(x, 0),
        .weight_zero_point = zero_point_of(&node->inputs[LINEAR_WEIGHTS]->type, channel),
        .result_zero_point = zero_point_of(result, 0),
        .rescale = accumulator_rescale(node, channel),
        .is_wide = bias ? bias->type.dtype == ASSAY_INT64 : x->dtype == ASSAY_INT16,
        .range = activation_range(node_attr(node, ATTR_UNARY), result),
    };
}

int64_t quantized_dot(const struct linear_channel *channel, const union cell *x, const union cell *weights,
                      size_t depth, int64_t bias) {
    uint64_t sum = (uint64_t)bias;
    for (size_t k = 0; k < depth; k++)
        sum += (uint64_t)((x[k].integer - channel->x_zero_point) * (weights[k].integer - channel->weight_zero_point));
    int64_t scaled = (channel->is_wide ? rescale_apply_wide : rescale_apply)(&channel->rescale, (int64_t)sum);
    return clamp_int(scaled + channel->result_zero_point, channel->range.low, channel->range.high);
}

assay_status check_quantized_linear(const struct node *node, assay_error *error) {
    const struct type *x = &node->inputs[LINEAR_X]->type, *weights = &node->inputs[LINEAR_WEIGHTS]->type;
    const struct type *result = &node->outputs[0]->type;
    const struct value *bias = node_input(node, LINEAR_BIAS);
    TRY(check_scales(x, "the input", false, error));
    TRY(check_scales(weights, "the weight tensor", true, error));
    TRY(check_scales(result, "the result", false, error));
    if (assay_dtype_size(x->dtype) > 2 || assay_dtype_size(weights->dtype) > 2 || assay_dtype_size(result->dtype) > 4)
        return FAIL(error, ASSAY_UNSUPPORTED, "there is no recipe from %s and %s to %s", assay_dtype_name(x->dtype),
                    assay_dtype_name(weights->dtype), assay_dtype_name(result->dtype));
    if (bias && bias->type.dtype != ASSAY_INT32 && bias->type.dtype != ASSAY_INT64)
        return FAIL(error, ASSAY_BAD_MODEL, "the bias is %s, not int32 or int64", assay_dtype_name(bias->type.dtype));
    return check_fused_clip(node_attr(node, ATTR_UNARY), error);
}
