#include "ops/quantized/fixed_point16.h"

#include "ops/quantized/fixed_point.h"

#include <stdlib.h>

/* Here a number in Qn has 15 - n fractional bits. */
enum { ONE = INT16_MAX, HALF = 1 << 14, ONE_IN_Q2 = 1 << 13 };

static int32_t multiply(int32_t a, int32_t b) {
    return saturate16((a * b + HALF) >> 15);
}

static int32_t shift_left(int64_t x, int bits) {
    return saturate16(x * (1 << bits));
}

/* On [-1/4, 0) in Q0: Taylor's series around -1/8, to the fourth power. */
static int32_t exp_near_zero(int32_t x) {
    enum { EIGHTH = 1 << 12, THIRD = 10923, EXP_OF_CENTRE = 28918 };
    int32_t d = x + EIGHTH, d2 = multiply(d, d), d3 = multiply(d2, d), d4 = multiply(d2, d2);
    int32_t higher_terms = fixed_shift_right(multiply(fixed_shift_right(d4, 2) + d3, THIRD) + d2, 1);
    return saturate16(EXP_OF_CENTRE + multiply(EXP_OF_CENTRE, d + higher_terms));
}

/* exp(-|x|) in Q0, for x other than 0. */
static int32_t decay(int32_t x, int integer_bits) {
    /* exp(-1/4), exp(-1/2) ... exp(-8); the next is 0 in 16 bits. */
    static const int32_t FACTORS[] = {25520, 19875, 12055, 4435, 600, 11};
    int32_t quarter = ONE_IN_Q2 >> integer_bits, quarters = (abs(x) - 1) / quarter;
    int32_t result = exp_near_zero(shift_left(quarters * quarter - abs(x), integer_bits));
    for (size_t bit = 0; bit < COUNT_OF(FACTORS); bit++)
        if (quarters >> bit & 1)
            result = multiply(result, FACTORS[bit]);
    return quarters >> COUNT_OF(FACTORS) ? 0 : result;
}

/* 2 / (1 + x) from Q0 to Q2: three of Newton's steps, from the line 48/17 - 32/17 * half. */
static int32_t two_over_one_plus(int32_t x) {
    int32_t half = (x + ONE + 1) / 2, estimate = 23130 + multiply(half, -15420);
    for (int step = 0; step < 3; step++)
        estimate += shift_left(multiply(estimate, ONE_IN_Q2 - multiply(half, estimate)), 2);
    return estimate;
}

int32_t logistic16(int32_t x, int integer_bits) {
    if (x == 0)
        return HALF;
    int32_t upper = shift_left(two_over_one_plus(decay(x, integer_bits)), 1);
    return x > 0 ? upper : ONE - upper;
}

int32_t tanh16(int32_t x, int integer_bits) {
    if (x == 0)
        return 0;
    int32_t upper = shift_left(two_over_one_plus(decay(x, integer_bits + 1)) - ONE_IN_Q2, 2);
    return x > 0 ? upper : -upper;
}
