/* The parameters of the 8-bit kernels. They work on signed bytes: a uint8 input has its top bit flipped, which
 * lowers its values and its zero point by 128. */
#ifndef BACKENDS_CPU_KERNELS_INTEGER_PARAMS_H
#define BACKENDS_CPU_KERNELS_INTEGER_PARAMS_H

#include "backends/cpu/kernels/params.h"

enum {
    SIGN_FLIP = 0x80,
    DOT_DEPTH = 4,       /* the bytes of a lane, whose products one instruction adds up */
    STAGING_SLACK = 128, /* bytes that whole vectors may overrun staged rows by */
    MAX_BLOCK_TILES = 9
};

enum scaling {
    SCALE_FIXED,      /* ties go up */
    SCALE_FIXED_AWAY, /* ties of the final shift go away from zero */
    SCALE_FLOAT,
    SCALE_REAL
};

/* Takes an accumulator x to the result's scale. In fixed point, every rule comes down to
 *     t = ((x << left) * multiplier + nudge) >> 32,    y = (t - (t < threshold)) >> right,
 * where the nudge holds the bias and the halves for rounding. The other rules are y = round((x + bias) * real). */
struct scaler {
    int64_t nudge;
    double real;
    int32_t left, multiplier, threshold, right, bias;
    int32_t weight_zero_point; /* of the channel, in a product */
};

/* What all channels of a result share. */
struct byte_result {
    enum scaling scaling;
    int32_t zero_point, low, high; /* as the result stores them */
};

/* The form in which an instruction set takes weights and activations. Packing is told it, so that any machine can pack
 * for any other. */
struct integer_layout {
    size_t lanes, panel_width;
    size_t dot_saturates; /* as wide as the others, since parameters are compared by their bytes */
    int32_t stage_offset; /* what staging adds to an activation */
    uint32_t nudge_groups;
};

enum { PACKED_SCALER_BYTES = 48 }; /* for each lane */

/* Packs weights, and their scalers with all that is constant in the sum folded in. For a product the result is
 * [groups][panels]{scalers, weights}; for a depthwise convolution, [vectors of channels]{scalers, weights}.
 * Operands: packed, weights, [bias], [scalers without the bias], [the weights' zero points, if there are no scalers].
 * A task is a panel, or a vector. */
enum { PACKING_WEIGHTS = 1, PACKING_BIAS, PACKING_SCALERS, PACKING_ZERO_POINTS };

struct integer_pack_params {
    struct integer_layout layout;
    size_t columns, taps, depth; /* depthwise: channels, kernel rows, kernel columns */
    size_t group_stride, column_stride, tap_stride, depth_stride;
    size_t panel_bytes;
    size_t period; /* the last three operands start again after so many columns, counted through groups */
    int32_t x_zero_point, weight_flip;
    enum scaling scaling; /* for a microcontroller's scalers, which serve only one */
};

/* Sums become bytes by the packed scalers. Otherwise they stay int32, or with scales become float32(sum) * scale +
 * bias. Operands: y, x, packed weights, and for all but bytes [the zero points of x], [scales], [bias]. */
enum { PRODUCT_ZERO_POINTS = GEMM_WEIGHTS + 1, PRODUCT_SCALES, PRODUCT_BIAS };

struct product_form {
    int32_t x_zero_point, x_flip; /* the first unless an operand gives it */
    bool weights_have_zero_points, gives_bytes;
    struct byte_result result;
    size_t zero_point_count, scale_count, bias_count; /* each is taken round and round */
};

struct integer_gemm_params {
    bool is_dense; /* a row of x is a row of the product */
    struct slide axes[WINDOW_AXES];
    struct loop_nest group_nest;         /* through y and x in elements, and through the weights in whole groups */
    size_t groups, rows, columns, depth; /* the depth of one tap */
    size_t padded_sum;                   /* all taps' depths, rounded up to whole dot products */
    size_t x_bytes, x_row_stride, y_row_stride, panel_bytes;
    struct tiling tiling;
    size_t task_tiles, task_panels;
    size_t block_tiles; /* that are staged together */
    size_t
        block_bytes; /* of those, with the slack; the scratch memory has twice as many if the dot product saturates */
    struct product_form form;
};

enum { INTEGER_WINOGRAD_TILE = 4, INTEGER_WINOGRAD_SIDE = 6, INTEGER_WINOGRAD_POINTS = 36 };

/* A 3 x 3 convolution from bytes to bytes, whose inputs are a multiple of twice the lanes. Operands as for a product.
 * A task is a block of tiles, for some panels. */
struct integer_winograd_params {
    struct slide down, across;
    size_t inputs, outputs, panel_bytes;
    size_t tiles_down, tiles_across, tiles, task_tiles, task_panels;
    size_t transformed_point, product_point; /* from one point to the next in scratch memory, in bytes */
    struct product_form form;
};

/* Operands as for a product. Two spatial axes only. */
struct integer_depthwise_params {
    struct slide axes[WINDOW_AXES];
    size_t channels, x_bytes, vector_bytes;
    /* A task is a patch of the result, for some vectors of channels. The part of x that it meets is staged as pairs of
     * taps, at every `spacing`-th position. */
    size_t patch_height, patch_width, task_vectors;
    size_t spacing, staged_height, staged_width; /* the width in pixels, and a multiple of the spacing */
    struct product_form form;
};

enum byte_pooling { BYTES_MAX, BYTES_AVERAGE, BYTES_SCALED_AVERAGE, BYTES_SCALED_SUM };

/* Operands: y, x. A task is some output pixels. */
struct integer_pool_params {
    struct slide axes[WINDOW_AXES];
    enum byte_pooling pooling;
    size_t channels, x_bytes, pixels, task_pixels;
    int32_t x_flip, x_zero_point; /* the latter as x stores it, for a scaled average */
    bool counts_padding;
    struct scaler scaler;
    struct byte_result result;
};

/* A cheap way to a sum: a * factors[0] + b * factors[1] + offset has `fraction_bits`, and its integer part is the
 * scaled sum unless its fraction is below `doubt`. No fraction bits: there is no such way. */
struct sum_estimate {
    int32_t factors[2], offset, fraction_bits, doubt;
};

/* y = scale(scale(a) + scale(b)), or y = scale(a * b), less the inputs' zero points. With SCALE_FLOAT a sum is
 * rounded only at the end. Operands: y, a, b. */
struct integer_binary_params {
    struct row_division rows;
    bool multiplies, subtracts;
    int32_t zero_points[2], flip;
    struct scaler inputs[2], scaler;
    struct sum_estimate estimate;
    struct byte_result result;
};

/* Operands: y, x, and the exponential in Q0 of each distance below a row's largest element. */
struct integer_softmax_params {
    size_t rows, per_task, length, stride;
    int32_t flip;
};

/* The magnitudes of the greatest positive and negative elements of a task, as bits, whose order is theirs. */
struct extent {
    int32_t above, below;
};

/* Operands: y, x, and a table of 256 results for the look-up. Measuring gives an extent for each task. Dynamic
 * quantisation takes those, and then where to put the scale and the zero point. */
struct integer_map_params {
    size_t count, per_task;
    float scale;
    int32_t zero_point, flip; /* the sign bit, for an unsigned type */
    bool ties_away;
    bool has_16_bits; /* in place of bytes, for a conversion from or to floats */
};

#endif
