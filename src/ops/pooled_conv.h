/* The average pool of a pointwise convolution, which can average first and so multiply less. Only pass_pool_first makes
 * it, for settled shapes, so no writer or gradient meets it. */
#ifndef OPS_POOLED_CONV_H
#define OPS_POOLED_CONV_H

#include "ops/ops.h"

/* x [images, height, width, inputs], filter [outputs, inputs] with any axes of size 1, [bias]; pool_attrs, of windows
 * that lie within x. */
extern const struct op op_pooled_conv;

#endif
