/* The kernels of one instruction set. */
#ifndef BACKENDS_CPU_KERNELS_TABLE_H
#define BACKENDS_CPU_KERNELS_TABLE_H

#include "backends/cpu/kernels/attention_params.h"
#include "backends/cpu/kernels/depthwise_params.h"
#include "backends/cpu/kernels/gradient_params.h"
#include "backends/cpu/kernels/matmul_params.h"
#include "backends/cpu/kernels/movement_params.h"

/* The compiler finds member X as X_kernel in the source, and its parameters as the first struct that it reads them as.
 */
struct cpu_kernels {
    const char *source;
    size_t lanes;       /* floats in a vector */
    size_t panel_width; /* columns of a register tile */
    kernel_fn *unary, *binary, *cast, *mask, *copy, *gather, *resample;
    kernel_fn *reduce, *softmax, *log_softmax, *layer_norm, *lrn, *normalizer;
    kernel_fn *depthwise, *depthwise_ring, *depthwise_transposed, *max_pool, *average_pool;
    kernel_fn *pack, *gemm, *banded;
    kernel_fn *thin_product, *attention;
    kernel_fn *arg_reduce, *short_softmax, *resample_plane, *phase_filter, *spread_phases;
    kernel_fn *pack_gates, *recurrence;
    kernel_fn *winograd_pack, *winograd_input, *winograd;
    kernel_fn *clip_gradient, *pool_gradient, *sgd, *adamw;
    kernel_fn *filter_gradient, *depthwise_filter_gradient, *sparse_filter_gradient, *sparse_input_gradient;
    /* Does nothing but multiply and add, and returns how many operations that was. */
    double (*saturate)(size_t rounds);
};

/* How an isa_*.c starts its table. */
#define KERNEL_GEOMETRY .source = KERNEL_SOURCE, .lanes = LANES, .panel_width = (size_t)TILE_VECTORS * LANES

extern const struct cpu_kernels scalar_kernels, avx2_kernels, avx512_kernels, neon_kernels;

#endif
