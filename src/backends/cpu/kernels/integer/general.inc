/* The kernels that every instruction set has. */
#include "backends/cpu/kernels/geometry.h"
#include "backends/cpu/kernels/integer/table.h"

#include "backends/cpu/kernels/integer/scaling.inc"

#include "backends/cpu/kernels/integer/products.inc"

#include "backends/cpu/kernels/integer/staging.inc"
#include "backends/cpu/kernels/integer/tile.inc"

#include "backends/cpu/kernels/integer/saturation.inc"

#include "backends/cpu/kernels/integer/depthwise.inc"
#include "backends/cpu/kernels/integer/elementwise.inc"
#include "backends/cpu/kernels/integer/gemm.inc"
#include "backends/cpu/kernels/integer/pool.inc"
#include "backends/cpu/kernels/integer/softmax.inc"
#include "backends/cpu/kernels/integer/winograd.inc"

#define GENERAL_KERNELS                                                                                                \
    .pack = pack_kernel, .gemm = gemm_kernel, .winograd_pack = winograd_pack_kernel, .winograd = winograd_kernel,      \
    .depthwise_pack = depthwise_pack_kernel, .depthwise = depthwise_kernel, .pool = pool_kernel,                       \
    .binary = binary_kernel, .look_up = look_up_kernel, .quantize = quantize_kernel, .dequantize = dequantize_kernel,  \
    .measure = measure_kernel, .dynamic_quantize = dynamic_quantize_kernel, .softmax = softmax_kernel
