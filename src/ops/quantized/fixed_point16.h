/* gemmlowp's logistic and tanh in 16 bits, which round at other places than those of fixed_point.h. The argument has
 * `integer_bits`, from 0 to 6, and the result has none. */
#ifndef OPS_QUANTIZED_FIXED_POINT16_H
#define OPS_QUANTIZED_FIXED_POINT16_H

#include "base/arithmetic.h"

static inline int32_t saturate16(int64_t x) {
    return (int32_t)clamp_int(x, INT16_MIN, INT16_MAX);
}

int32_t logistic16(int32_t x, int integer_bits);
int32_t tanh16(int32_t x, int integer_bits);

#endif
