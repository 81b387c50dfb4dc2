/* The integer recipe of convolutions and matmul. Weights with several scales have one for each output channel, whatever
 * axis their quantization names. The bias is int32 or int64, in units of the accumulator. */
#ifndef OPS_QUANTIZED_LINEAR_H
#define OPS_QUANTIZED_LINEAR_H

#include "ops/quantized/rescale.h"

/* How one output channel is made. */
struct linear_channel {
    int64_t x_zero_point, weight_zero_point, result_zero_point;
    struct rescale rescale;
    bool is_wide; /* the accumulator has 64 bits */
    struct integer_range range;
};

struct linear_channel linear_channel(const struct node *node, size_t channel);
/* Its rescale alone. */
struct rescale accumulator_rescale(const struct node *node, size_t channel);
int64_t quantized_dot(const struct linear_channel *channel, const union cell *x, const union cell *weights,
                      size_t depth, int64_t bias);

MUST_USE assay_status check_quantized_linear(const struct node *node, assay_error *error);

#endif
