#include "backends/cpu/kernels/common.h"

#include "backends/cpu/kernels/integer/one_lane.inc"

INLINE vi vi_dot_pairs(vi sum, vi a, vi b) {
    return sum + (int16_t)a * (int16_t)b + (a >> 16) * (b >> 16);
}

INLINE vi vi_dot(vi sum, vi operands, vi weights) {
    UNROLLED_FOR (int shift = 0; shift < 32; shift += 8)
        sum += (int8_t)(operands >> shift) * (int8_t)(weights >> shift);
    return sum;
}

#define KERNEL_TABLE scalar_integer_kernels
#define KERNEL_SOURCE "backends/cpu/kernels/integer/isa_scalar.c"
#include "backends/cpu/kernels/integer/all.inc"
