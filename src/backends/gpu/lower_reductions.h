/* The lowerings that GPU_REDUCTIONS lists, and what they share. */
#ifndef BACKENDS_GPU_LOWER_REDUCTIONS_H
#define BACKENDS_GPU_LOWER_REDUCTIONS_H

#include "backends/gpu/lines.h"

bool gpu_lower_softmax(struct lowering *lowering);
bool gpu_lower_layer_norm(struct lowering *lowering);
bool gpu_lower_group_norm(struct lowering *lowering);
bool gpu_lower_batch_norm(struct lowering *lowering);
bool gpu_lower_lrn(struct lowering *lowering);
bool gpu_lower_pool(struct lowering *lowering);
bool gpu_lower_resize(struct lowering *lowering);
bool gpu_lower_grid_sample(struct lowering *lowering);
bool gpu_lower_arg_reduce(struct lowering *lowering);
bool gpu_lower_top_k(struct lowering *lowering);
bool gpu_lower_cumulate(struct lowering *lowering);

/* Whether the node has no integer recipe, and its first input is not empty. */
bool has_plain_elements(const struct node *node);
/* Whether, besides, all its inputs are float32. */
bool has_float32_elements(const struct node *node);
/* False unless it is float32, or all its values are int64's too and fill their bytes. */
bool find_stored_type(assay_dtype dtype, struct stored_type *type);

/* Reduces those axes of the node's first input, seen as having `shape`, into its first output. */
void launch_reduction(struct lowering *lowering, enum reduce_kind kind, assay_shape shape, uint32_t axes,
                      size_t divisor);

/* The neighbouring elements that one item takes, in the kernels that have a RUN. On a CPU they fill a vector. */
static inline size_t run_length(const struct lowering *lowering) {
    return limits_of(lowering)->is_cpu ? 16 : 4;
}

struct run_prelude {
    char text[160];
};
/* Defines RUN, and goes on with `more`. */
struct run_prelude run_prelude(const struct lowering *lowering, const char *more);

#endif
