/* Taking an integer from one scale to another, which every quantised recipe ends with. */
#ifndef OPS_QUANTIZED_RESCALE_H
#define OPS_QUANTIZED_RESCALE_H

#include "ops/ops.h"

/* A factor, both as it is and as multiplier * 2^(exponent - 31), where the multiplier is 0 or at least 2^30. */
struct rescale {
    enum rounding rounding;
    double real;
    int32_t multiplier, exponent;
};

/* The rule by which a product is rounded, which does not depend on how its factor was found. */
static inline enum rounding product_rounding(enum rounding rounding) {
    return rounding == ROUNDING_DOUBLE_PRECISE ? ROUNDING_DOUBLE : rounding;
}

/* A product or quotient of scales that TFLite 2.19 takes in float32, and LiteRT in double. That can move a result. */
static inline double combined_scale(double exact, enum rounding rounding) {
    return rounding == ROUNDING_DOUBLE_PRECISE || rounding == ROUNDING_REAL ? exact : (float)exact;
}

struct rescale rescale_of(double real, enum rounding rounding);
/* For a * b / divisor, with both steps as in combined_scale. */
struct rescale rescale_of_ratio(double a, double b, double divisor, enum rounding rounding);
/* The factor times 2^bits. */
struct rescale rescale_shifted(struct rescale rescale, int bits);
/* The multiplier rounded to 16 bits. */
int32_t rescale_short_multiplier(const struct rescale *rescale);
/* For a 32-bit accumulator; a wider x wraps to that first. */
int32_t rescale_apply(const struct rescale *rescale, int64_t x);
/* For the 64-bit accumulator of 16-bit activations, which takes a multiplier of only 16 bits. */
int32_t rescale_apply_wide(const struct rescale *rescale, int64_t x);

/* For a tensor with one scale, `channel` is ignored. */
static inline float scale_of(const struct type *type, size_t channel) {
    return type->quantization->scales[type->quantization->count > 1 ? channel : 0];
}

static inline int64_t zero_point_of(const struct type *type, size_t channel) {
    return type->quantization->zero_points[type->quantization->count > 1 ? channel : 0];
}

struct integer_range {
    int64_t low, high;
};

struct integer_range stored_range(const struct type *type);
/* The stored values that a fused clip, or no activation, leaves to a quantised result. */
struct integer_range activation_range(const struct unary_attrs *activation, const struct type *result);

/* That the tensor is quantised with positive, finite scales, one of them unless `per_channel`, and zero points that
 * its dtype can hold. `role` names it in the message. */
MUST_USE assay_status check_scales(const struct type *type, const char *role, bool per_channel, assay_error *error);
MUST_USE assay_status check_zero_points(const struct type *type, const char *role, assay_error *error);
/* That it has one scale, and is int8, uint8 or int16. */
MUST_USE assay_status check_activation(const struct type *type, const char *role, assay_error *error);
/* The same of the result and of the first `count` inputs, which must share its dtype. */
MUST_USE assay_status check_activations(const struct node *node, size_t count, assay_error *error);
/* That a fused activation is a clip, if anything. */
MUST_USE assay_status check_fused_clip(const struct unary_attrs *activation, assay_error *error);

#endif
