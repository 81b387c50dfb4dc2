/* Lowering quantised nodes to the 8-bit kernels. What those cannot do bit for bit is left to the reference. */
#ifndef BACKENDS_CPU_LOWER_INTEGER_H
#define BACKENDS_CPU_LOWER_INTEGER_H

#include "backends/cpu/lower.h"
#include "ops/quantized/integer_ops.h"
#include "ops/quantized/rescale.h"

bool lower_integer_conv(struct lowering *lowering);
bool lower_integer_matmul(struct lowering *lowering);

bool lower_integer_pool(struct lowering *lowering);
bool lower_integer_mean(struct lowering *lowering);
bool lower_integer_binary(struct lowering *lowering);
bool lower_integer_softmax(struct lowering *lowering);
bool lower_look_up(struct lowering *lowering);
bool lower_given_table(struct lowering *lowering);
bool lower_quantize(struct lowering *lowering);
bool lower_dynamic_quantize(struct lowering *lowering);
bool lower_dequantize(struct lowering *lowering);

/* ---- Shared among them ---- */

static inline const struct integer_kernels *integer_kernels_of(const struct lowering *lowering) {
    return ((const struct kernel_set *)lowering->backend->kernels)->integers;
}

static inline bool is_quantized_byte(const struct type *type) {
    return dtype_is_byte(type->dtype) && type->quantization;
}

static inline int32_t flip_of(const struct type *type) {
    return type->dtype == ASSAY_UINT8 ? SIGN_FLIP : 0;
}

static inline int32_t signed_zero_point(const struct type *type, size_t channel) {
    return (int32_t)zero_point_of(type, channel) - flip_of(type);
}

struct byte_result byte_result_of(const struct node *node, const struct unary_attrs *activation);

/* For an accumulator that is at most `largest` in magnitude, gets shifted left by `headroom`, and then a bias of at
 * most `largest_bias`. False if something could overflow. */
bool find_scaler(const struct rescale *rescale, double largest, int headroom, double largest_bias,
                 struct scaler *scaler);

/* `packing` holds all but what concerns scales and zero points. */
struct packing_job {
    kernel_fn *kernel;
    struct integer_pack_params packing;
    size_t panels, channels;
};

/* Packs the weights, and completes the form and the operands of a launch. False if a sum could overflow. */
bool prepare_product(struct lowering *lowering, struct packing_job job, struct product_form *form,
                     struct place *operands);

/* Whether Winograd's algorithm is exact for the convolution, and pays. */
bool suits_integer_winograd(const struct lowering *lowering, const struct window_geometry *geometry);
bool launch_integer_winograd(struct lowering *lowering, const struct window_geometry *geometry,
                             struct integer_pack_params packing);

/* Each takes the place of the general kernel with these parameters. False, having done nothing, unless the target is a
 * microcontroller and its own kernel can. */
bool launch_dsp_product(struct lowering *lowering, const struct integer_gemm_params *general,
                        struct integer_pack_params packing);
bool launch_dsp_depthwise(struct lowering *lowering, const struct integer_depthwise_params *general,
                          struct integer_pack_params packing);
bool launch_dsp_pool(struct lowering *lowering, const struct integer_pool_params *general);
bool launch_dsp_binary(struct lowering *lowering, const struct integer_binary_params *general);

#endif
