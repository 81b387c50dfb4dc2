/* The operators' integer recipes, other than that of linear.h. */
#ifndef OPS_QUANTIZED_RECORDS_H
#define OPS_QUANTIZED_RECORDS_H

#include "ops/quantized/rescale.h"
#include "ops/terms.h"

extern const struct quantized_op QUANTIZED_UNARY, QUANTIZED_BINARY, QUANTIZED_SOFTMAX, QUANTIZED_RESIZE,
    QUANTIZED_QUANTIZE, QUANTIZED_CONCAT;

/* Pooling and reductions gather their terms as they do for any type. */
MUST_USE assay_status check_quantized_pool(const struct node *node, assay_error *error);
/* Of the stored integers, with ties away from zero. */
int64_t quantized_average(const struct node *node, const struct terms *terms, double divisor);

struct quantized_reduction {
    enum reduce_kind kind;
    int64_t x_zero_point, result_zero_point;
    struct rescale rescale;
    struct integer_range range;
    bool stands_for_floats;
};
MUST_USE assay_status check_quantized_reduce(const struct node *node, assay_error *error);
struct quantized_reduction quantized_reduction_of(const struct node *node);
int64_t quantized_reduce(const struct quantized_reduction *reduction, const struct terms *terms);

#endif
