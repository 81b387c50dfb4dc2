/* The 8-bit kernels of one instruction set. All give the same bits. */
#ifndef BACKENDS_CPU_KERNELS_INTEGER_TABLE_H
#define BACKENDS_CPU_KERNELS_INTEGER_TABLE_H

#include "backends/cpu/kernels/integer/params.h"

struct integer_kernels {
    const char *source;
    struct integer_layout layout;
    kernel_fn *pack, *gemm, *winograd_pack, *winograd, *depthwise_pack, *depthwise;
    kernel_fn *pool, *binary, *look_up, *quantize, *dequantize, *measure, *dynamic_quantize, *softmax;
    /* Only a microcontroller has these, and prefers them. */
    kernel_fn *dsp_pack, *dsp_gemm, *dsp_depthwise_pack, *dsp_depthwise, *dsp_pool, *dsp_binary;
    kernel_fn *dsp_float_gemm, *dsp_float_depthwise;
};

/* How an isa_*.c starts its table. */
#define INTEGER_KERNEL_GEOMETRY                                                                                        \
    .source = KERNEL_SOURCE, .layout = {LANES, (size_t)TILE_VECTORS * LANES, DOT_SATURATES, STAGE_OFFSET, NUDGE_GROUPS}

extern const struct integer_kernels scalar_integer_kernels, avx2_integer_kernels, vnni_integer_kernels,
    neon_integer_kernels, neon_dot_integer_kernels, cortex_m_integer_kernels;

#endif
