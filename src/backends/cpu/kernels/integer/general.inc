/* The kernels that every instruction set has. */
#include "backends/cpu/kernels/geometry.h"
#include "backends/cpu/kernels/integer/table.h"

#include "backends/cpu/kernels/integer/scaling.inc"

#include "backends/cpu/kernels/integer/products.inc"

#include "backends/cpu/kernels/integer/depthwise.inc"
#include "backends/cpu/kernels/integer/elementwise.inc"
#include "backends/cpu/kernels/integer/gemm.inc"
#include "backends/cpu/kernels/integer/softmax.inc"

#define GENERAL_KERNELS                                                                                                \
    .pack = pack_kernel, .gemm = gemm_kernel, .depthwise_pack = depthwise_pack_kernel, .depthwise = depthwise_kernel,  \
    .pool = pool_kernel, .binary = binary_kernel, .look_up = look_up_kernel, .quantize = quantize_kernel,              \
    .dequantize = dequantize_kernel, .measure = measure_kernel, .dynamic_quantize = dynamic_quantize_kernel,           \
    .softmax = softmax_kernel
