/* The 8-bit kernels of one instruction set. All give the same bits. */
#ifndef BACKENDS_CPU_KERNELS_INTEGER_TABLE_H
#define BACKENDS_CPU_KERNELS_INTEGER_TABLE_H

#include "backends/cpu/kernels/integer/params.h"

struct integer_kernels {
    const char *source;
    size_t lanes, panel_width;
    size_t dot_depth;     /* products that one instruction adds into a lane */
    size_t operand_bytes; /* of a staged activation */
    size_t scalers_bytes; /* for a vector of channels */
    kernel_fn *pack, *gemm, *depthwise_pack, *depthwise;
    kernel_fn *pool, *binary, *look_up, *quantize, *dequantize, *measure, *dynamic_quantize;
};

extern const struct integer_kernels scalar_integer_kernels, avx2_integer_kernels, vnni_integer_kernels,
    neon_integer_kernels, neon_dot_integer_kernels;

#endif
