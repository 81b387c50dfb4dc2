/* The sine and the cosine, of arguments of any size. Included by functions.inc. */

/* The fraction of a turn that |x| comes to, in units of 2^-32. Of the binary digits of 1 / (2 pi), those that make
 * whole turns with x's exponent are passed over, and the next 64 are enough. */
INLINE uint32_t turns_of(uint32_t bits) {
    static const uint64_t DIGITS[] = {0, 0x28be60db9391054aU, 0x7f09d5f47d4d3770U, 0x36d8a5664f10e410U};
    enum { LEAST_EXPONENT = 127 + 23 - 64 };
    uint32_t exponent = bits >> 23 & 0xff, skipped = exponent > LEAST_EXPONENT ? exponent - LEAST_EXPONENT : 0;
    uint64_t window = DIGITS[skipped / 64] << skipped % 64 | DIGITS[skipped / 64 + 1] >> 1 >> (63 - skipped % 64);
    return (uint32_t)(((bits & 0x7fffff) | 0x800000) * window >> 32);
}

/* An angle within a quarter turn of zero whose sine is that of |x|, advanced by some quarter turns. */
INLINE vf reduce_angle(vf x, uint32_t quarters) {
    const uint32_t quarter = 1U << 30;
    uint32_t bits[LANES];
    float angles[LANES];
    __builtin_memcpy(bits, &x, sizeof bits);
    for (int i = 0; i < LANES; i++) {
        uint32_t from_trough = turns_of(bits[i]) + (quarters + 1) * quarter;
        uint32_t rising = from_trough <= 2 * quarter ? from_trough : 0 - from_trough;
        angles[i] = (float)((int64_t)rising - quarter);
    }
    return vf_load(angles) * vf_splat(0x1.921fb6p-30F) + x * vf_zero(); /* which is a NaN unless x is finite */
}

INLINE vf sine_near_zero(vf angle) {
    static const float TAYLOR[] = {-1 / 39916800.0F, 1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1};
    return angle * vf_polynomial(angle * angle, TAYLOR, 6);
}

INLINE vf vf_sin(vf x) {
    vf angle = reduce_angle(x, 0);
    return sine_near_zero(vf_if_less(vf_abs(x), vf_splat(1), x, vf_if_less(x, vf_zero(), -angle, angle)));
}

INLINE vf vf_cos(vf x) {
    return sine_near_zero(reduce_angle(x, 1));
}
