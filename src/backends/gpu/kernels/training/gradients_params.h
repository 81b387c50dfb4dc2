/* The parameters of the kernels that only training needs. */
#ifndef BACKENDS_GPU_KERNELS_TRAINING_GRADIENTS_PARAMS_H
#define BACKENDS_GPU_KERNELS_TRAINING_GRADIENTS_PARAMS_H

#include "backends/gpu/kernels/windows/pool_params.h"

struct gradient_window {
    struct pool_axis z, y, x;
};

/* For each group the gradient is a matrix, with a row for each of its output channels and a column for each tap and
 * input channel. Every element is a sum over all pixels of the batch's result, which is cut into blocks. */
struct filter_sum_params {
    struct gradient_window window;
    int32_t groups, rows, columns;
    int32_t inputs; /* the channels of one group */
    int32_t pixels, block_pixels, blocks;
};

/* The pixels that a group of the tiled kernel stages at a time. */
enum { FILTER_STRETCH = 32 };

struct block_sum_params {
    int32_t count, blocks;
};

struct pool_spread_params {
    struct gradient_window window;
    int32_t count; /* of the elements that the kernel writes */
    int32_t channels;
    int32_t is_max, counts_padding;
    int32_t clips; /* a maximum passes nothing unless it lies between these two */
    float low, high;
};

struct clip_mask_params {
    int32_t count;
    float low, high;
};

struct optimizer_params {
    int32_t count; /* of weights */
};

/* `enum descent_setting` of ops/gradients.h. */
struct optimizer_settings {
    float rate, momentum, l1, l2, beta2, epsilon, first_correction, second_correction;
};

struct uniform_params {
    int32_t count;
    uint32_t seed, stream;
    int32_t step_bytes; /* 0 if there is no step */
};

#endif
