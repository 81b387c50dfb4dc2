#include "ops/rules.h"

#include <inttypes.h>

assay_status check_axis(int64_t axis, int rank, assay_error *error) {
    if (axis < -rank || axis >= rank)
        return FAIL(error, ASSAY_BAD_MODEL, "axis %" PRId64 " does not exist in a tensor of rank %d", axis, rank);
    return ASSAY_OK;
}

assay_status infer_common_type(const struct node *node, assay_error *error) {
    assay_dtype dtype = node->inputs[0]->type.dtype;
    for (size_t i = 1; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->type.dtype != dtype)
            return FAIL(error, ASSAY_BAD_MODEL, "input 0 is %s but input %zu is %s", assay_dtype_name(dtype), i,
                        assay_dtype_name(node->inputs[i]->type.dtype));
    return ASSAY_OK;
}

assay_status infer_common_float_type(const struct node *node, assay_error *error) {
    assay_dtype dtype = node->inputs[0]->type.dtype;
    if (!dtype_is_float(dtype))
        return FAIL(error, ASSAY_UNSUPPORTED, "it works on floats, not on %s", assay_dtype_name(dtype));
    return infer_common_type(node, error);
}

assay_status infer_same_shape(const struct node *node, assay_error *error) {
    (void)error;
    *output_shape(node, 0) = *input_shape(node, 0);
    return ASSAY_OK;
}
