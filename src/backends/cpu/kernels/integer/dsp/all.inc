#include "backends/cpu/kernels/integer/general.inc"

#include "backends/cpu/kernels/integer/dsp/params.h"

#include "backends/cpu/kernels/integer/dsp/results.inc"

#include "backends/cpu/kernels/integer/dsp/depthwise.inc"
#include "backends/cpu/kernels/integer/dsp/gemm.inc"
#include "backends/cpu/kernels/integer/dsp/weightless.inc"

const struct integer_kernels KERNEL_TABLE = {
    INTEGER_KERNEL_GEOMETRY,
    GENERAL_KERNELS,
    .dsp_pack = dsp_pack_kernel,
    .dsp_gemm = dsp_gemm_kernel,
    .dsp_depthwise_pack = dsp_depthwise_pack_kernel,
    .dsp_depthwise = dsp_depthwise_kernel,
    .dsp_float_gemm = dsp_float_gemm_kernel,
    .dsp_float_depthwise = dsp_float_depthwise_kernel,
    .dsp_pool = dsp_pool_kernel,
    .dsp_binary = dsp_binary_kernel,
};
