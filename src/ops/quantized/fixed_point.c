#include "ops/quantized/fixed_point.h"

#include "base/arithmetic.h"

#include <math.h>

/* In Q0. */
enum { ONE = INT32_MAX, SQRT_HALF = 1518500250, FOURTH_ROOT_OF_HALF = 1805811301, LOG_2 = 1488522236 };

static int32_t saturate(int64_t x) {
    return (int32_t)clamp_int(x, INT32_MIN, INT32_MAX);
}

int32_t fixed_multiply(int32_t a, int32_t b) {
    return saturate(((int64_t)a * b + (1 << 30)) >> 31);
}

int32_t fixed_shift_right(int32_t x, int bits) {
    int64_t divisor = (int64_t)1 << min_int(bits, 33);
    return (int32_t)((x + (x < 0 ? -divisor : divisor) / 2) / divisor);
}

int32_t fixed_shift_left(int32_t x, int bits) {
    return saturate(x * ((int64_t)1 << min_int(bits, 31)));
}

static int32_t midpoint(int32_t a, int32_t b) {
    int64_t sum = (int64_t)a + b;
    return (int32_t)((sum + (sum < 0 ? -1 : 1)) / 2);
}

/* On [-1/4, 0) in Q0: Taylor's series around -1/8, to the fourth power. */
static int32_t exp_near_zero(int32_t x) {
    enum { EIGHTH = 1 << 28, THIRD = 715827883, EXP_OF_CENTRE = 1895147668 };
    int32_t d = x + EIGHTH, d2 = fixed_multiply(d, d), d3 = fixed_multiply(d2, d), d4 = fixed_multiply(d2, d2);
    int32_t higher_terms = fixed_shift_right(fixed_multiply(fixed_shift_right(d4, 2) + d3, THIRD) + d2, 1);
    return EXP_OF_CENTRE + fixed_multiply(EXP_OF_CENTRE, d + higher_terms);
}

int32_t fixed_exp(int32_t x) {
    enum { QUARTER = 1 << 24 };
    /* exp(-1/4), exp(-1/2) ... exp(-16) */
    static const int32_t FACTORS[] = {1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242};
    if (x >= 0)
        return ONE;
    int32_t fraction = (x & (QUARTER - 1)) - QUARTER, quarters = (fraction - x) / QUARTER;
    int32_t result = exp_near_zero(fixed_shift_left(fraction, 5));
    for (size_t bit = 0; bit < COUNT_OF(FACTORS); bit++)
        if (quarters >> bit & 1)
            result = fixed_multiply(result, FACTORS[bit]);
    return result;
}

/* 1 / (1 + x) on [0, 1) in Q0: three of Newton's steps in Q2, from the line 48/17 - 32/17 * half. */
static int32_t reciprocal_of_one_plus(int32_t x) {
    int32_t half = midpoint(x, ONE), estimate = 1515870810 + fixed_multiply(half, -1010580540);
    for (int step = 0; step < 3; step++)
        estimate += fixed_shift_left(fixed_multiply(estimate, (1 << 29) - fixed_multiply(half, estimate)), 2);
    return fixed_shift_left(estimate, 1);
}

int32_t fixed_reciprocal(int64_t x) {
    uint64_t normalised = (uint64_t)x << (63 - floor_log2(x));
    return reciprocal_of_one_plus((int32_t)(normalised >> 32 & INT32_MAX));
}

/* log(r / centre) in Q6, for r in Q0 near the centre 2^(-1/4), as a quotient of polynomials. */
static int32_t log_near_centre(int32_t r) {
    int32_t mean = midpoint(r, FOURTH_ROOT_OF_HALF), d = 2 * (r - FOURTH_ROOT_OF_HALF), d2 = fixed_multiply(d, d);
    int32_t numerator = fixed_multiply(d, r) + fixed_multiply(fixed_multiply(d, d2), 117049297);
    int32_t excess =
        fixed_multiply(mean, 1057819769 + d + fixed_multiply(127690142, d2)) + fixed_multiply(638450708, d);
    return fixed_multiply(fixed_shift_right(numerator, 6), reciprocal_of_one_plus(excess));
}

int32_t fixed_log(int32_t x) {
    enum { QUARTER = 1 << 23 }; /* in Q6 */
    /* x = 2^power * r / centre, where the power is an odd number of quarters. One of these two splits has r in range.
     */
    int spare = 30 - floor_log2(x), spare_below = 30 - floor_log2(fixed_multiply(x, SQRT_HALF));
    int64_t r = min_int(fixed_shift_left(fixed_multiply(fixed_shift_left(x, spare), SQRT_HALF), 1),
                        fixed_shift_left(x, spare_below));
    int64_t power = max_int(4 * (11 - spare) + 1, 4 * (12 - spare_below) - 1) * QUARTER;
    return fixed_shift_left(fixed_multiply((int32_t)power, LOG_2) + log_near_centre((int32_t)r), 1);
}

struct rescale inverse_sqrt(int32_t x, enum rounding rounding) {
    if (x <= 1)
        return (struct rescale){product_rounding(rounding), 1, ONE, 0};
    /* Powers of four bring x into [2^27, 2^29), which in Q3, halved, is [1/4, 1). */
    int fours = (floor_log2(x) - 27) >> 1;
    int32_t reduced = (fours < 0 ? x << -2 * fours : x >> 2 * fours) / 2;
    int32_t half = fixed_shift_right(reduced, 1), estimate = 1 << 28;
    for (int step = 0; step < 5; step++) {
        int32_t cube = fixed_shift_left(fixed_multiply(fixed_multiply(estimate, estimate), estimate), 6);
        estimate = fixed_shift_left(fixed_multiply(3 << 27, estimate) - fixed_multiply(half, cube), 3);
    }
    int exponent = -11 - fours;
    int32_t multiplier = fixed_shift_left(fixed_multiply(estimate, SQRT_HALF), (int)max_int(exponent, 0));
    return (struct rescale){product_rounding(rounding), 1 / sqrt(x), multiplier, (int32_t)min_int(exponent, 0)};
}
