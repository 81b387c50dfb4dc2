/* Cortex-M has kernels of its own for the common cases, and the general ones on one lane for the rest. All of it
 * builds on any machine, which can therefore pack for it and test it. */
#include "backends/cpu/kernels/common.h"

#include "backends/cpu/kernels/integer/dsp/instructions.inc"
#include "backends/cpu/kernels/integer/one_lane.inc"

INLINE vi vi_dot_pairs(vi sum, vi a, vi b) {
    return add_both_products(sum, a, b);
}

INLINE vi vi_dot(vi sum, vi operands, vi weights) {
    sum = add_both_products(sum, even_bytes(operands), even_bytes(weights));
    return add_both_products(sum, odd_bytes(operands), odd_bytes(weights));
}

#define KERNEL_TABLE cortex_m_integer_kernels
#define KERNEL_SOURCE "backends/cpu/kernels/integer/isa_cortex_m.c"
#include "backends/cpu/kernels/integer/dsp/all.inc"
