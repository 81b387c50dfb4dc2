#ifndef BACKENDS_GPU_KERNELS_WINDOWS_POOL_PARAMS_H
#define BACKENDS_GPU_KERNELS_WINDOWS_POOL_PARAMS_H

enum { POOL_AXES = 3 };

/* Padding included, every coordinate fits. */
struct pool_axis {
    int32_t input, output, size, stride, dilation, pad_begin, pad_end;
};

/* Operands: y and x, as [planes][depth][height][width][inner], and [indices] like y. With channels first, a plane is a
 * channel and `inner` is 1. */
struct pool_params {
    struct pool_axis axes[POOL_AXES];
    int32_t inner, items;
    int32_t counts_padding, power, has_column_major_indices;
};

#endif
