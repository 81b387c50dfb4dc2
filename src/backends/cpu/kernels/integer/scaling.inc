/* Vector helpers, and the way from an accumulator to a byte. */

INLINE vi vi_load(const void *from) {
    vi v;
    __builtin_memcpy(&v, from, sizeof v);
    return v;
}

INLINE void vi_store(void *to, vi v) {
    __builtin_memcpy(to, &v, sizeof v);
}

INLINE vi vi_bits(vf v) {
    return vi_load(&v);
}

INLINE vf vf_of_bits(vi bits) {
    vf v;
    __builtin_memcpy(&v, &bits, sizeof v);
    return v;
}

/* Lanes whose arithmetic may wrap around. */
#ifdef __GNUC__
typedef uint32_t vu __attribute__((vector_size(sizeof(vi))));
#else
typedef uint32_t vu;
#endif

INLINE vu wrapping(vi v) {
    vu u;
    __builtin_memcpy(&u, &v, sizeof u);
    return u;
}

INLINE vi vi_of_wrapping(vu u) {
    return vi_load(&u);
}

INLINE vi add_wrapping(vi a, vi b) {
    return vi_of_wrapping(wrapping(a) + wrapping(b));
}

enum { VECTOR_BYTES = DOT_DEPTH * LANES, EVEN_BYTES = 0x00ff00ff };

INLINE vi vi_splat_byte(int32_t byte) {
    return vi_splat((int32_t)((uint8_t)byte * 0x01010101U));
}

/* Copies fewer than 32 bytes without a call. */
INLINE void copy_few(uint8_t *to, const uint8_t *from, size_t count) {
    UNROLLED_FOR (size_t piece = 16; piece > 0; piece /= 2) {
        if (count & piece)
            __builtin_memcpy(to + (count & ~(2 * piece - 1)), from + (count & ~(2 * piece - 1)), piece);
    }
}

/* LANES bytes that can be read: those at `from`, or a copy in `spare` if the tensor ends before them. */
INLINE const uint8_t *readable(const uint8_t *from, const uint8_t *end, uint8_t spare[LANES]) {
    if (end - from >= LANES)
        return from;
    __builtin_memset(spare, 0, LANES);
    copy_few(spare, from, (size_t)(end - from) % LANES);
    return spare;
}

INLINE void vi_store_some_bytes(uint8_t *to, vi v, size_t count) {
    uint8_t bytes[LANES];
    vi_store_bytes(count == LANES ? to : bytes, v);
    if (count != LANES)
        copy_few(to, bytes, count % LANES);
}

/* To the nearest integer. Whatever lies beyond 2^17, a NaN too, stops there. */
INLINE vi round_small(vf x, bool ties_away) {
    enum { BITS_OF_2_TO_17 = 0x48000000, BITS_OF_HALF = 0x3f000000, BITS_OF_2_TO_23 = 0x4b000000 };
    vi sign = vi_bits(x) >> 31;
    vf magnitude = vf_of_bits(vi_min(vi_bits(x) & INT32_MAX, vi_splat(BITS_OF_2_TO_17))), shifted = magnitude + 0x1p23F;
    vi rounded = vi_bits(shifted) - BITS_OF_2_TO_23;
    if (ties_away)
        rounded -= vi_less(vi_splat(BITS_OF_HALF - 1), vi_bits(magnitude - (shifted - 0x1p23F)));
    return (rounded ^ sign) - sign;
}

/* A struct scaler for each lane, in PACKED_SCALER_BYTES. */
struct scalers {
    int64_t nudges[LANES];
    int32_t left[LANES], multiplier[LANES], right[LANES], threshold[LANES];
    int32_t weight_zero_point[LANES], bias[LANES];
    float single[LANES];
    int32_t weight_sum[LANES]; /* less their zero point, for a zero point of x that comes only with the run */
    double twice_real[LANES];
};

/* A member of a struct scalers that has as many lanes as the layout. */
#define SCALERS_MEMBER(type, member)                                                                                   \
    ((type *)((char *)scalers + offsetof(struct scalers, member) / LANES * layout->lanes))

static inline void set_scaler(const struct integer_layout *layout, void *scalers, size_t lane,
                              const struct scaler *scaler, int64_t bias, int64_t weight_sum) {
    bias += scaler->bias;
    uint64_t scaled_bias = ((uint64_t)bias << scaler->left) * (uint64_t)scaler->multiplier;
    size_t slot = layout->nudge_groups == 2 ? lane / 2 + lane % 2 * (layout->lanes / 2) : lane;
    SCALERS_MEMBER(int64_t, nudges)[slot] = (int64_t)((uint64_t)scaler->nudge + scaled_bias);
    SCALERS_MEMBER(int32_t, left)[lane] = scaler->left;
    SCALERS_MEMBER(int32_t, multiplier)[lane] = scaler->multiplier;
    SCALERS_MEMBER(int32_t, right)[lane] = scaler->right;
    SCALERS_MEMBER(int32_t, threshold)[lane] = scaler->threshold;
    SCALERS_MEMBER(int32_t, weight_zero_point)[lane] = scaler->weight_zero_point;
    SCALERS_MEMBER(int32_t, bias)[lane] = (int32_t)bias;
    SCALERS_MEMBER(float, single)[lane] = (float)scaler->real;
    SCALERS_MEMBER(int32_t, weight_sum)[lane] = (int32_t)weight_sum;
    SCALERS_MEMBER(double, twice_real)[lane] = 2 * scaler->real;
}

static inline void spread_scaler(struct scalers *scalers, const struct scaler *scaler) {
    const struct integer_layout own = {.lanes = LANES, .nudge_groups = NUDGE_GROUPS};
    for (size_t lane = 0; lane < LANES; lane++)
        set_scaler(&own, scalers, lane, scaler, 0, 0);
}

/* Twice the product, truncated, has all that rounding needs. */
INLINE vi scale_in_double(vi x, const struct scalers *scalers) {
    vi twice = vi_multiply_doubles(x + vi_load(scalers->bias), scalers->twice_real);
    return (twice + 1 + (twice >> 31)) >> 1;
}

INLINE vi scale(enum scaling scaling, vi x, const struct scalers *scalers) {
    if (scaling == SCALE_REAL)
        return scale_in_double(x, scalers);
    if (scaling == SCALE_FLOAT)
        return round_small(vi_to_float(add_wrapping(x, vi_load(scalers->bias))) * vf_of_bits(vi_load(scalers->single)),
                           false);
    vi high = vi_multiply_high(vi_shift_left(x, vi_load(scalers->left)), vi_load(scalers->multiplier), scalers->nudges);
    if (scaling == SCALE_FIXED_AWAY)
        high += vi_less(high, vi_load(scalers->threshold));
    return high >> vi_load(scalers->right);
}

/* A byte_result in registers. */
struct result_range {
    vi zero_point, low, high;
};

INLINE struct result_range range_of(const struct byte_result *result) {
    return (struct result_range){vi_splat(result->zero_point), vi_splat(result->low), vi_splat(result->high)};
}

INLINE void store_result(uint8_t *to, vi scaled, struct result_range range, size_t count) {
    vi_store_some_bytes(to, vi_min(vi_max(scaled + range.zero_point, range.low), range.high), count);
}

/* The same for four vectors at a time, which are clamped as signed bytes. */
struct byte_range {
    vi low, high, flip;
    int16_t zero_point;
};

INLINE struct byte_range byte_range_of(const struct byte_result *result) {
    int32_t flip = result->low > INT8_MAX || result->high > INT8_MAX ? SIGN_FLIP : 0;
    return (struct byte_range){vi_splat_byte(result->low - flip), vi_splat_byte(result->high - flip),
                               vi_splat_byte(flip), (int16_t)(result->zero_point - flip)};
}

INLINE vi narrow_results(const vi scaled[4], struct byte_range range) {
    return vi_min_bytes(vi_max_bytes(vi_narrow(scaled, range.zero_point), range.low), range.high) ^ range.flip;
}

static inline int32_t signed_byte(uint8_t byte, int32_t flip) {
    return (byte ^ flip ^ SIGN_FLIP) - SIGN_FLIP;
}
