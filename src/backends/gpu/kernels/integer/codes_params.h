/* How quantised tensors are stored, and taken from one scale to another. */
#ifndef BACKENDS_GPU_KERNELS_INTEGER_CODES_PARAMS_H
#define BACKENDS_GPU_KERNELS_INTEGER_CODES_PARAMS_H

/* The stored integer is (bits ^ sign) - sign. A result is clamped to [low, high], after its zero point is added. */
struct code_format {
    int32_t is_wide; /* 16 bits, rather than 8 */
    int32_t sign;    /* the top bit of a signed type, or 0 */
    int32_t zero_point, low, high;
};

enum scaling_rule { RULE_DOUBLE, RULE_DOUBLE_UP, RULE_SINGLE, RULE_FLOAT, RULE_REAL };

/* In fixed point it is multiplier * 2^(exponent - 31). For RULE_FLOAT the multiplier holds the bits of a float. For
 * RULE_REAL it is (multiplier + fraction / 2^32) * 2^exponent, which spells out the 53 bits of a double. */
struct scaling_factor {
    int32_t multiplier, exponent;
    uint32_t fraction;
};

/* Along one axis, tap k of output o reads input o * stride + k * dilation - pad. */
struct code_slide {
    int32_t input, output, size, stride, dilation, pad;
};

enum { DEEP, DOWN, ACROSS, SLIDE_AXES };

/* Loops that walk two operands, from the innermost outwards. */
enum { MOST_CODE_LOOPS = 6 };

struct code_loops {
    int32_t depth, extents[MOST_CODE_LOOPS], strides[2][MOST_CODE_LOOPS];
};

#endif
