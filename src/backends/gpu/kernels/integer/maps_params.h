/* The parameters of the element-wise kernels on quantised tensors. */
#ifndef BACKENDS_GPU_KERNELS_INTEGER_MAPS_PARAMS_H
#define BACKENDS_GPU_KERNELS_INTEGER_MAPS_PARAMS_H

#include "backends/gpu/kernels/integer/codes_params.h"

/* Operands: y, x, a table that the bits of x index. Each run of x goes to the start of a row of y. */
struct code_look_up_params {
    int32_t count, run, y_stride;
    int32_t x_is_wide, y_is_wide;
};

struct code_scale {
    float scale;
    int32_t zero_point;
};

/* Operands: y, x, a code_scale for each channel. `run` consecutive elements share one. */
struct code_conversion_params {
    int32_t count, run, channels;
    struct code_format format;
    int32_t ties_away;
};

/* The magnitudes of the greatest positive and negative elements, as bits, whose order is theirs. A NaN is positive. */
struct float_extent {
    uint32_t above, below;
};

/* Measuring takes the extents of its groups, and x. Quantising takes y, x, those extents, the scale and the zero
 * point. */
struct dynamic_range_params {
    int32_t count, extents;
};

enum code_pairing { PAIR_ADD, PAIR_SUBTRACT, PAIR_MULTIPLY, PAIR_LOOK_UP };

/* Operands: y, a, b, [a table of bytes, with a row for each a]. An item takes a vector of a row of y. */
struct code_pair_params {
    struct code_loops rows;
    int32_t length, items, moves[2]; /* whether an operand moves along a row, or is broadcast */
    int32_t pairing, rule, headroom;
    struct code_format formats[2], y;
    struct scaling_factor factors[2], result;
};

#endif
