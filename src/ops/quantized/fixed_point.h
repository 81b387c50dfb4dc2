/* The fixed-point functions of TFLite's recipes, which take every rounding step as gemmlowp does. A number in Qn has n
 * integer bits and 31 - n fractional ones; a product's integer bits are the sum of its factors'. */
#ifndef OPS_QUANTIZED_FIXED_POINT_H
#define OPS_QUANTIZED_FIXED_POINT_H

#include "ops/quantized/rescale.h"

/* a * b / 2^31, with ties towards infinity; saturates. */
int32_t fixed_multiply(int32_t a, int32_t b);
/* x / 2^bits, with ties away from zero, for any bits >= 0. */
int32_t fixed_shift_right(int32_t x, int bits);
/* x * 2^bits, for any bits >= 0; saturates. */
int32_t fixed_shift_left(int32_t x, int bits);

/* From Q5, at most 0, to Q0. */
int32_t fixed_exp(int32_t x);
/* From Q12, at least 1, to Q5. */
int32_t fixed_log(int32_t x);
/* 2^floor(log2(x)) / x in Q0, for a positive integer. */
int32_t fixed_reciprocal(int64_t x);
/* 1 / sqrt(x) for an integer; 1 if x is below 2. */
struct rescale inverse_sqrt(int32_t x, enum rounding rounding);

/* Of a positive integer. */
static inline int floor_log2(int64_t x) {
    int log = 0;
    for (int step = 32; step > 0; step /= 2)
        log += (uint64_t)x >> (log + step) ? step : 0;
    return log;
}

#endif
