/* Choosing the kernels of training. */
#ifndef BACKENDS_CPU_LOWER_GRADIENTS_H
#define BACKENDS_CPU_LOWER_GRADIENTS_H

#include "backends/cpu/lower.h"

bool lower_filter_gradient(struct lowering *lowering);
bool lower_pool_gradient(struct lowering *lowering);
bool lower_clip_gradient(struct lowering *lowering);
bool lower_descent(struct lowering *lowering);

/* For a filter_gradient and a conv_transpose node with channels last. False, having done nothing, unless the incoming
 * gradient is a max pool's, and passing over its zeros pays. */
bool lower_sparse_filter_gradient(struct lowering *lowering, const struct window_geometry *geometry);
bool lower_sparse_input_gradient(struct lowering *lowering, const struct window_geometry *geometry);

/* Gives its operands to a launch that sums a filter's gradient in blocks, and adds those up. */
void launch_in_blocks(struct lowering *lowering, struct launch launch, size_t blocks);

#endif
