/* What the operators' type rules, shape rules and references have in common. */
#ifndef OPS_RULES_H
#define OPS_RULES_H

#include "ops/ops.h"

static inline const assay_shape *input_shape(const struct node *node, size_t index) {
    return &node->inputs[index]->type.shape;
}

static inline assay_shape *output_shape(const struct node *node, size_t index) {
    return &node->outputs[index]->type.shape;
}

/* For an axis that check_axis has accepted. */
static inline int resolve_axis(int64_t axis, int rank) {
    return (int)(axis < 0 ? axis + rank : axis);
}

MUST_USE assay_status check_axis(int64_t axis, int rank, assay_error *error);

/* Type rules: all inputs that are present share one dtype, which the outputs take; for the second, a float type. */
MUST_USE assay_status infer_common_type(const struct node *node, assay_error *error);
MUST_USE assay_status infer_common_float_type(const struct node *node, assay_error *error);
/* Shape rule: that of input 0. */
MUST_USE assay_status infer_same_shape(const struct node *node, assay_error *error);

/* Applies a unary function to a float tensor in place, and carries its bounds along. For fused activations. */
void unary_apply(const struct unary_attrs *attrs, struct wide_tensor *tensor);

#endif
