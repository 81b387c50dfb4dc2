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
MUST_USE assay_status check_rank(size_t rank, assay_error *error);
MUST_USE assay_status check_no_lists(const struct node *node, assay_error *error);
/* For arithmetic that would take a quantised tensor's stored integers, or a list's words, for its values. */
MUST_USE assay_status check_not_quantized(const struct node *node, assay_error *error);
/* Those of the given inputs that are present hold int32 or int64. */
MUST_USE assay_status check_index_types(const struct node *node, input_set inputs, assay_error *error);
/* For an index that comes from data, and may count from the end. */
MUST_USE assay_status check_index(int64_t index, int64_t extent, assay_error *error);

/* Those of the given inputs that are present have one element. */
MUST_USE assay_status check_single_numbers(const struct node *node, input_set inputs, assay_error *error);

/* The values of a shape operand: at most a start and an end for each axis. */
struct integer_list {
    int count;
    int64_t items[2 * ASSAY_MAX_RANK];
};

/* Reads a constant vector or scalar; `what` names it in messages. One that is left out gives an empty list. */
MUST_USE assay_status read_integers(const struct value *operand, const char *what, struct integer_list *list,
                                    assay_error *error);
/* Likewise, with an entry for each axis. The entries are not checked. */
MUST_USE assay_status read_shape(const struct value *operand, const char *what, assay_shape *shape, assay_error *error);
/* Reads distinct axes of a tensor of rank `rank`, and resolves them. If left out, they are the first few. */
MUST_USE assay_status read_axes(const struct value *operand, int rank, int default_count, struct integer_list *axes,
                                assay_error *error);
/* Bit i is set if resolved axes include i. */
uint32_t axes_mask(const struct integer_list *axes);

/* A tensor seen as [outer, length, inner] around one axis. */
struct axis_split {
    size_t outer, length, inner;
};
struct axis_split split_at_axis(const assay_shape *shape, int64_t axis);

/* Sets output `index` to plain numbers of that type. */
void set_output_dtype(const struct node *node, size_t index, assay_dtype dtype);
/* As `flops`: one for each element of the first output, or of the first input. */
double count_output_elements(const struct node *node);
double count_input_elements(const struct node *node);

/* Type rules: all inputs that are present share one dtype, which the outputs take; for the second, a float type. */
MUST_USE assay_status infer_common_type(const struct node *node, assay_error *error);
MUST_USE assay_status infer_common_float_type(const struct node *node, assay_error *error);
/* Type rule: the outputs are like input 0, and all other inputs hold indices. */
MUST_USE assay_status infer_indexed_type(const struct node *node, assay_error *error);
/* Type rules: the given inputs hold indices, and the others one float type, which the output takes; for the second, all
 * inputs but the first hold indices. */
MUST_USE assay_status infer_floats_and_indices(const struct node *node, input_set indices, assay_error *error);
MUST_USE assay_status infer_indexed_float_type(const struct node *node, assay_error *error);
/* Shape rule: all inputs broadcast together. */
MUST_USE assay_status infer_broadcast_shape(const struct node *node, assay_error *error);
/* Shape rule: that of input 0. */
MUST_USE assay_status infer_same_shape(const struct node *node, assay_error *error);

/* The reference of a view. */
assay_status copy_reference(const struct evaluation *evaluation);

/* Applies a unary function to a float tensor in place, and carries its bounds along. For fused activations. */
void unary_apply(const struct unary_attrs *attrs, struct wide_tensor *tensor);

#endif
