#ifndef BACKENDS_GPU_KERNELS_REDUCTIONS_NORMALIZE_PARAMS_H
#define BACKENDS_GPU_KERNELS_REDUCTIONS_NORMALIZE_PARAMS_H

#include "backends/gpu/kernels/reductions/lines_params.h"

/* Position i takes element i / repeat % count of an operand that is broadcast. */
struct repetition {
    int32_t repeat, count;
};

/* A scale or a bias, as [rows.count][columns.count]. Both counts are 0 if it is left out. */
struct row_operand {
    struct repetition rows, columns;
};

/* Operands: y, x, [scale], [bias], and the first `statistics` of: each row's mean, and its inverse deviation. */
struct layer_norm_params {
    struct lines lines;
    struct row_operand scale, bias;
    float epsilon;
    int32_t is_centred, statistics;
};

struct moments {
    float mean, variance;
};

/* y = (x - mean) * factor + bias */
struct affine {
    float mean, factor, bias;
};

/* Operands: affines [images][channels], moments [images][channels][pieces], scale, bias. A line is the moments of one
 * group of channels. */
struct group_affines_params {
    struct lines lines;
    int32_t channels, pixels, pieces, piece_length;
    int32_t channels_per_scale, channels_per_bias;
    float epsilon;
};

/* Operands: affines [channels], scale, bias, mean, variance. */
struct batch_affines_params {
    int32_t channels;
    float epsilon;
};

/* Operands: y and x [count], affines [images][channels]. */
struct scale_shift_params {
    int32_t count, image_size;
    struct repetition channels;
    int32_t activation;
    float alpha, beta;
};

/* Operands: y and x [count], as [outer][channels][inner]. */
struct lrn_params {
    int32_t count, channels, inner, before, after;
    float scale, bias, exponent;
};

#endif
