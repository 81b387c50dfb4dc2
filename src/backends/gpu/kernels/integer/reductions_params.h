/* The parameters of pooling, reductions, softmax and resizing of quantised tensors. Operands: y, x. */
#ifndef BACKENDS_GPU_KERNELS_INTEGER_REDUCTIONS_PARAMS_H
#define BACKENDS_GPU_KERNELS_INTEGER_REDUCTIONS_PARAMS_H

#include "backends/gpu/kernels/integer/codes_params.h"

enum code_summary {
    CODES_GREATEST,
    CODES_LEAST,
    CODES_AVERAGE,        /* with ties away from zero */
    CODES_SCALED_AVERAGE, /* in float32, times the factor */
    CODES_SCALED_SUM
};

struct code_summary_form {
    int32_t summary, rule;
    struct code_format x, y;
    struct scaling_factor factor;
};

/* An item takes a vector of channels of a pixel. */
struct code_pool_params {
    struct code_summary_form form;
    struct code_slide axes[SLIDE_AXES];
    int32_t counts_padding, padded_ends[SLIDE_AXES];
    int32_t channels, items;
};

/* x is [outer][length][channels]. `parts` items of a group, a power of two, share a vector of results. */
struct code_reduce_params {
    struct code_summary_form form;
    int32_t length, channels, vectors, parts;
};

/* Operand 2 has the exponential, in Q0, of each distance below a row's largest byte. `parts` items share a row. */
struct code_softmax_params {
    int32_t rows, length, stride, parts, sign;
};

/* An output lies `fraction` of the way from one cell of the input to the other. */
struct code_neighbours {
    int32_t cells[2];
    float fraction;
};

/* Operand 2 has the neighbours of each row, and then of each column. An item takes a vector of channels of a pixel. */
struct code_resize_params {
    struct code_format format;
    int32_t from[2], to[2], channels, items;
    int32_t is_in_float, ties_away;
};

#endif
