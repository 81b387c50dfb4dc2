/* What the kernels for microcontrollers share, above all the way from a sum to a byte. */

INLINE int32_t dsp_scale(int32_t x, const struct dsp_scaler *scaler, bool ties_away) {
    int32_t high = vi_multiply_high(vi_shift_left(x, scaler->left), scaler->multiplier, &scaler->nudge);
    if (ties_away && scaler->right)
        high -= high < (int32_t)1 << (scaler->right - 1);
    return high >> scaler->right;
}

/* What a product's inner functions are stamped out for. */
enum dsp_case {
    DSP_PLAIN, /* TFLite's int8 with a ReLU, whose clamp is the type's own */
    DSP_FIXED, /* all else in fixed point */
    DSP_FLOAT
};

INLINE bool is_plain(const struct dsp_conv_params *p) {
    return p->result.scaling == SCALE_FIXED && p->result.low == INT8_MIN && p->result.high == INT8_MAX && !p->x_flip &&
           !p->weight_zero_point && p->y_channels > 1;
}

INLINE uint8_t clamp_result(int32_t scaled, const struct byte_result *result) {
    return (uint8_t)vi_min(vi_max(scaled + result->zero_point, result->low), result->high);
}

INLINE uint8_t dsp_result(int32_t sum, const struct dsp_scaler *scaler, const struct byte_result *result,
                          const enum dsp_case kind) {
    if (kind == DSP_FLOAT) {
        float biased = (float)add_wrapping(sum, (int32_t)scaler->nudge);
        return clamp_result(round_small(biased * vf_of_bits(scaler->multiplier), false), result);
    }
    if (kind == DSP_PLAIN)
        return (uint8_t)saturate_to_byte(dsp_scale(sum, scaler, false) + result->zero_point);
    return clamp_result(dsp_scale(sum, scaler, result->scaling == SCALE_FIXED_AWAY), result);
}

INLINE int32_t in_each_byte(int32_t byte) {
    return (int32_t)((uint32_t)byte * 0x01010101U);
}

/* Channels are taken `width` at a time, and the last such group steps back to end with the last channel. There must be
 * enough for one. */
INLINE size_t group_start(size_t group, size_t width, size_t channels) {
    return min_size(group * width, channels - width);
}

/* Member by member, since what lies between them goes into generated code too. */
static inline void pack_scaler(struct dsp_scaler *to, const struct integer_pack_params *p, void *const *operands,
                               size_t channel, int64_t weight_sum) {
    const struct scaler *scaler = (const struct scaler *)operands[PACKING_SCALERS] + channel;
    const int32_t *biases = operands[PACKING_BIAS];
    int64_t bias = (biases ? biases[channel] : 0) - p->x_zero_point * weight_sum;
    struct dsp_scaler fixed = dsp_scaler_of(scaler, bias);
    to->nudge = p->scaling == SCALE_FLOAT ? bias : fixed.nudge;
    to->multiplier = p->scaling == SCALE_FLOAT ? vi_bits((float)scaler->real) : fixed.multiplier;
    to->left = fixed.left;
    to->right = fixed.right;
}
