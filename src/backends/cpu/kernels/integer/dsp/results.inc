/* From a sum to a byte. */

INLINE int32_t dsp_scale(int32_t x, const struct dsp_scaler *scaler, bool ties_away) {
    int32_t high = vi_multiply_high(vi_shift_left(x, scaler->left), scaler->multiplier, &scaler->nudge);
    if (ties_away && scaler->right)
        high -= high < (int32_t)1 << (scaler->right - 1);
    return high >> scaler->right;
}

/* As after TFLite's ReLU, whose clamp is the type's own. */
INLINE bool is_plain_result(const struct byte_result *result) {
    return result->scaling == SCALE_FIXED && result->low == INT8_MIN && result->high == INT8_MAX;
}

INLINE uint8_t clamp_result(int32_t scaled, const struct byte_result *result) {
    return (uint8_t)vi_min(vi_max(scaled + result->zero_point, result->low), result->high);
}

INLINE uint8_t dsp_result(int32_t sum, const struct dsp_scaler *scaler, const struct byte_result *result,
                          const bool is_plain) {
    if (is_plain)
        return (uint8_t)saturate_to_byte(dsp_scale(sum, scaler, false) + result->zero_point);
    return clamp_result(dsp_scale(sum, scaler, result->scaling == SCALE_FIXED_AWAY), result);
}

/* Channels are taken `width` at a time, and the last such group steps back to end with the last channel. */
INLINE size_t group_start(size_t group, size_t width, size_t channels) {
    return min_size(group * width, channels - width);
}

/* Member by member, since what lies between them goes into generated code too. */
static inline void pack_scaler(struct dsp_scaler *to, const struct integer_pack_params *p, void *const *operands,
                               size_t channel, int64_t weight_sum) {
    const struct scaler *scalers = operands[PACKING_SCALERS];
    const int32_t *bias = operands[PACKING_BIAS];
    struct dsp_scaler scaler =
        dsp_scaler_of(&scalers[channel], (bias ? bias[channel] : 0) - p->x_zero_point * weight_sum);
    to->nudge = scaler.nudge;
    to->multiplier = scaler.multiplier;
    to->left = scaler.left;
    to->right = scaler.right;
}
