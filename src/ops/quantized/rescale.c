#include "ops/quantized/rescale.h"

#include "base/arithmetic.h"

#include <inttypes.h>
#include <math.h>

struct rescale rescale_of(double real, enum rounding rounding) {
    struct rescale rescale = {.rounding = product_rounding(rounding), .real = real};
    int exponent;
    int64_t multiplier = (int64_t)round(frexp(isfinite(real) ? real : 0, &exponent) * 0x1p31);
    if (multiplier == (int64_t)1 << 31) {
        multiplier /= 2;
        exponent++;
    }
    if (exponent > 30) {
        multiplier = real < 0 ? -INT32_MAX : INT32_MAX;
        exponent = 30;
    }
    if (exponent >= -31) {
        rescale.multiplier = (int32_t)multiplier;
        rescale.exponent = exponent;
    }
    return rescale;
}

struct rescale rescale_of_ratio(double a, double b, double divisor, enum rounding rounding) {
    return rescale_of(combined_scale(combined_scale(a * b, rounding) / divisor, rounding), rounding);
}

struct rescale rescale_shifted(struct rescale rescale, int bits) {
    rescale.real = ldexp(rescale.real, bits);
    /* Any further down, every product rounds to zero. */
    rescale.multiplier = rescale.exponent + bits < -31 ? 0 : rescale.multiplier;
    rescale.exponent = (int32_t)clamp_int(rescale.exponent + bits, -31, 30);
    return rescale;
}

static int32_t wrap32(uint64_t x) {
    return (int32_t)(uint32_t)x;
}

/* x / 2^bits to nearest, with ties towards infinity. */
static int64_t shift_rounding_up(int64_t x, int bits) {
    return bits > 0 ? ((x >> (bits - 1)) + 1) >> 1 : x;
}

int32_t rescale_short_multiplier(const struct rescale *rescale) {
    return (int32_t)min_int(shift_rounding_up(rescale->multiplier, 16), INT16_MAX);
}

int32_t rescale_apply(const struct rescale *rescale, int64_t x) {
    x = wrap32((uint64_t)x);
    if (rescale->rounding == ROUNDING_FLOAT)
        return (int32_t)cell_from_real(ASSAY_INT32, nearbyintf((float)x * (float)rescale->real)).integer;
    if (rescale->rounding == ROUNDING_REAL)
        return (int32_t)cell_from_real(ASSAY_INT32, round((double)x * rescale->real)).integer;
    if (rescale->rounding == ROUNDING_SINGLE)
        return wrap32((uint64_t)shift_rounding_up(x * rescale->multiplier, 31 - rescale->exponent));

    int left = (int)max_int(rescale->exponent, 0), right = (int)max_int(-rescale->exponent, 0);
    int64_t high = shift_rounding_up((int64_t)wrap32((uint64_t)x << left) * rescale->multiplier, 31);
    bool mirrors = rescale->rounding == ROUNDING_DOUBLE && high < 0;
    return wrap32((uint64_t)(mirrors ? -shift_rounding_up(-high, right) : shift_rounding_up(high, right)));
}

int32_t rescale_apply_wide(const struct rescale *rescale, int64_t x) {
    if (rescale->rounding == ROUNDING_REAL)
        return (int32_t)cell_from_real(ASSAY_INT32, round((double)x * rescale->real)).integer;
    int64_t product = (int64_t)((uint64_t)x * (uint64_t)rescale_short_multiplier(rescale));
    return wrap32((uint64_t)shift_rounding_up(product, 15 - rescale->exponent));
}

struct integer_range stored_range(const struct type *type) {
    return activation_range(&(struct unary_attrs){.kind = UNARY_IDENTITY}, type);
}

static int64_t quantize_limit(float limit, const struct type *type) {
    double steps = roundf(limit / scale_of(type, 0));
    return cell_from_real(type->dtype, steps + (double)zero_point_of(type, 0)).integer;
}

struct integer_range activation_range(const struct unary_attrs *activation, const struct type *result) {
    bool clips = activation->kind == UNARY_CLIP;
    return (struct integer_range){quantize_limit(clips ? activation->alpha : -INFINITY, result),
                                  quantize_limit(clips ? activation->beta : INFINITY, result)};
}

assay_status check_zero_points(const struct type *type, const char *role, assay_error *error) {
    const struct dtype_traits *traits = dtype_traits(type->dtype);
    for (size_t i = 0; i < type->quantization->count; i++) {
        int64_t zero_point = type->quantization->zero_points[i];
        if ((double)zero_point < traits->lowest || (double)zero_point > traits->highest)
            return FAIL(error, ASSAY_BAD_MODEL, "%s has the zero point %" PRId64 ", which %s cannot hold", role,
                        zero_point, traits->name);
    }
    return ASSAY_OK;
}

assay_status check_scales(const struct type *type, const char *role, bool per_channel, assay_error *error) {
    const struct quantization *quantization = type->quantization;
    const struct dtype_traits *traits = dtype_traits(type->dtype);
    if (!quantization || quantization->count == 0 || (traits->kind != KIND_SIGNED && traits->kind != KIND_UNSIGNED))
        return FAIL(error, ASSAY_UNSUPPORTED, "%s is plain %s, among quantised tensors", role, traits->name);
    if (quantization->count > 1 && !per_channel)
        return FAIL(error, ASSAY_UNSUPPORTED, "%s has a scale for each channel", role);
    for (size_t i = 0; i < quantization->count; i++) {
        double scale = quantization->scales[i];
        /* Converters give a channel of zero weights the scale 0. */
        if (!isfinite(scale) || scale < 0 || (scale == 0 && !per_channel))
            return FAIL(error, ASSAY_BAD_MODEL, "%s has the scale %g", role, scale);
    }
    return check_zero_points(type, role, error);
}

assay_status check_activation(const struct type *type, const char *role, assay_error *error) {
    TRY(check_scales(type, role, false, error));
    if (type->dtype != ASSAY_INT8 && type->dtype != ASSAY_UINT8 && type->dtype != ASSAY_INT16)
        return FAIL(error, ASSAY_UNSUPPORTED, "%s is %s, not int8, uint8 or int16", role,
                    assay_dtype_name(type->dtype));
    return ASSAY_OK;
}

assay_status check_activations(const struct node *node, size_t count, assay_error *error) {
    const struct type *result = &node->outputs[0]->type;
    for (size_t i = 0; i < count; i++) {
        const struct type *x = &node->inputs[i]->type;
        TRY(check_activation(x, count > 1 ? "an input" : "the input", error));
        if (x->dtype != result->dtype)
            return FAIL(error, ASSAY_UNSUPPORTED, "there is no recipe from %s to %s", assay_dtype_name(x->dtype),
                        assay_dtype_name(result->dtype));
    }
    return check_activation(result, "the result", error);
}

assay_status check_fused_clip(const struct unary_attrs *activation, assay_error *error) {
    if (activation->kind > UNARY_CLIP)
        return FAIL(error, ASSAY_UNSUPPORTED, "a quantised result cannot have the fused activation %s",
                    unary_name(activation->kind));
    return ASSAY_OK;
}
