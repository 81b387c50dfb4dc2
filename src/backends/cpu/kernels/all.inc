#include "backends/cpu/kernels/geometry.h"

#include "backends/cpu/kernels/functions.inc"
#include "backends/cpu/kernels/transpose.inc"

#include "backends/cpu/kernels/casts.inc"
#include "backends/cpu/kernels/channelwise.inc"
#include "backends/cpu/kernels/elementwise.inc"
#include "backends/cpu/kernels/masks.inc"
#include "backends/cpu/kernels/movement.inc"
#include "backends/cpu/kernels/phases.inc"
#include "backends/cpu/kernels/pooling.inc"
#include "backends/cpu/kernels/reductions.inc"
#include "backends/cpu/kernels/resample.inc"
#include "backends/cpu/kernels/short_rows.inc"
#include "backends/cpu/kernels/tile.inc"

#include "backends/cpu/kernels/normalize.inc"

#include "backends/cpu/kernels/attention.inc"
#include "backends/cpu/kernels/banded.inc"
#include "backends/cpu/kernels/depthwise.inc"
#include "backends/cpu/kernels/gemm.inc"
#include "backends/cpu/kernels/recurrent.inc"
#include "backends/cpu/kernels/thin_product.inc"
#include "backends/cpu/kernels/winograd.inc"

#include "backends/cpu/kernels/depthwise_transposed.inc"
#include "backends/cpu/kernels/filter_gradient.inc"
#include "backends/cpu/kernels/gradients.inc"
#include "backends/cpu/kernels/sparse.inc"

const struct cpu_kernels KERNEL_TABLE = {
    KERNEL_GEOMETRY,
    .unary = unary_kernel,
    .binary = binary_kernel,
    .cast = cast_kernel,
    .mask = mask_kernel,
    .copy = copy_kernel,
    .gather = gather_kernel,
    .resample = resample_kernel,
    .resample_plane = resample_plane_kernel,
    .arg_reduce = arg_reduce_kernel,
    .short_softmax = short_softmax_kernel,
    .phase_filter = phase_filter_kernel,
    .spread_phases = spread_phases_kernel,
    .reduce = reduce_kernel,
    .softmax = softmax_kernel,
    .log_softmax = log_softmax_kernel,
    .layer_norm = layer_norm_kernel,
    .lrn = lrn_kernel,
    .normalizer = normalizer_kernel,
    .depthwise = depthwise_kernel,
    .depthwise_ring = depthwise_ring_kernel,
    .depthwise_transposed = depthwise_transposed_kernel,
    .max_pool = max_pool_kernel,
    .average_pool = average_pool_kernel,
    .pack = pack_kernel,
    .gemm = gemm_kernel,
    .banded = banded_kernel,
    .thin_product = thin_product_kernel,
    .attention = attention_kernel,
    .pack_gates = pack_gates_kernel,
    .recurrence = recurrence_kernel,
    .winograd_pack = winograd_pack_kernel,
    .winograd_input = winograd_input_kernel,
    .winograd = winograd_kernel,
    .clip_gradient = clip_gradient_kernel,
    .pool_gradient = pool_gradient_kernel,
    .sgd = sgd_kernel,
    .adamw = adamw_kernel,
    .filter_gradient = filter_gradient_kernel,
    .depthwise_filter_gradient = depthwise_filter_gradient_kernel,
    .sparse_filter_gradient = sparse_filter_gradient_kernel,
    .sparse_input_gradient = sparse_input_gradient_kernel,
    .saturate = saturate,
};
