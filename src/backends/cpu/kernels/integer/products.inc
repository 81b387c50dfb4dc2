/* What all kinds of product share. */

/* From the operands of a packing. */
static inline struct scaler channel_scaler(const struct integer_pack_params *p, void *const *operands, size_t channel) {
    const struct scaler *scalers = operands[PACKING_SCALERS];
    const uint8_t *zero_points = operands[PACKING_ZERO_POINTS];
    if (scalers)
        return scalers[channel];
    return (struct scaler){.weight_zero_point = signed_byte(zero_points ? zero_points[channel] : 0, p->weight_flip)};
}

INLINE int32_t zero_point_of_row(const struct product_form *form, const uint8_t *given, size_t row) {
    return given ? signed_byte(given[row % form->zero_point_count], form->x_flip) : form->x_zero_point;
}

/* A vector of channels of some pixels. Their sums wait in memory: scaling them needs more registers than a product
 * leaves. */
struct strip {
    const struct byte_result *result;
    const struct scalers *scalers;
    const vi *sums;
    size_t sum_stride;
    uint8_t *y;
    const size_t *offsets; /* of each pixel in y */
    size_t pixels, lanes;
};

INLINE void scale_four(const enum scaling scaling, const vi *sums, size_t stride, const struct scalers *scalers,
                       vi scaled[4]) {
    UNROLLED_FOR (size_t j = 0; j < 4; j++)
        scaled[j] = scale(scaling, sums[j * stride], scalers);
}

INLINE void store_four(uint8_t *y, const size_t *offsets, vi bytes) {
    UNROLLED_FOR (size_t j = 0; j < 4; j++)
        __builtin_memcpy(y + offsets[j], (const uint8_t *)&bytes + j * LANES, LANES);
}

INLINE void finish_strip_scaling(const enum scaling scaling, const struct strip *strip) {
    const struct scalers *restrict scalers = strip->scalers;
    const size_t *offsets = strip->offsets, stride = strip->sum_stride, pixels = strip->pixels, lanes = strip->lanes;
    const vi *sums = strip->sums;
    uint8_t *restrict y = strip->y;
    size_t i = 0;
    if (lanes == LANES && pixels >= 4) {
        const struct byte_range range = byte_range_of(strip->result);
        vi scaled[4];
        scale_four(scaling, sums, stride, scalers, scaled);
        /* Each round stores what the one before has scaled, which halves the chain that the processor must wait out. */
        for (i = 4; i + 4 <= pixels; i += 4) {
            vi bytes = narrow_results(scaled, range);
            scale_four(scaling, sums + i * stride, stride, scalers, scaled);
            store_four(y, offsets + i - 4, bytes);
        }
        store_four(y, offsets + i - 4, narrow_results(scaled, range));
    }
    for (const struct result_range range = range_of(strip->result); i < pixels; i++)
        store_result(y + offsets[i], scale(scaling, sums[i * stride], scalers), range, lanes);
}

OUTLINE void finish_strip(const struct strip *strip) {
    enum scaling used = strip->result->scaling;
    UNROLLED_FOR (int scaling = 0; scaling <= SCALE_REAL; scaling++) {
        if (IS_USED(USED_SCALINGS, scaling) && scaling == (int)used)
            finish_strip_scaling((enum scaling)scaling, strip);
    }
}

/* Of `count` floats, which are one for all channels or one for each. */
INLINE vf load_channels(const float *from, size_t count, size_t channel, size_t lanes) {
    float some[LANES] = {0};
    if (count > 1 && lanes == LANES)
        return vf_of_bits(vi_load(from + channel % count));
    for (size_t lane = 0; from && lane < lanes; lane++)
        some[lane] = from[count > 1 ? channel % count + lane : 0];
    return vf_of_bits(vi_load(some));
}

/* How a vector of channels ends, where the result is not of bytes. */
struct wide_ending {
    vi weight_sums;
    vf scales, bias;
    bool has_scales, has_bias;
};

INLINE struct wide_ending wide_ending_of(const struct product_form *form, void *const *operands,
                                         const struct scalers *scalers, size_t channel, size_t lanes) {
    return (struct wide_ending){vi_load(scalers->weight_sum),
                                load_channels(operands[PRODUCT_SCALES], form->scale_count, channel, lanes),
                                load_channels(operands[PRODUCT_BIAS], form->bias_count, channel, lanes),
                                form->scale_count > 0, form->bias_count > 0};
}

/* `zero_point` is that of x, in the form in which x was multiplied. */
INLINE void store_wide(uint8_t *to, vi sums, int32_t zero_point, const struct wide_ending *ending, size_t lanes) {
    vi y = sums - ending->weight_sums * zero_point;
    if (ending->has_scales)
        y = vi_bits(ending->has_bias ? vi_to_float(y) * ending->scales + ending->bias
                                     : vi_to_float(y) * ending->scales);
    if (lanes == LANES)
        vi_store(to, y);
    else
        __builtin_memcpy(to, &y, lanes * sizeof(int32_t));
}
