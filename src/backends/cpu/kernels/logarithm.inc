/* The logarithm, and the functions that stand on it or on exp. Included by functions.inc. */

/* log((1 + ratio) / (1 - ratio)), for a ratio of at most a third. */
INLINE vf log_of_quotient(vf ratio) {
    static const float SERIES[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2};
    return ratio * vf_polynomial(ratio * ratio, SERIES, 7);
}

/* Splits a positive normal number into 2^exponent times a factor within sqrt 2 of 1, which it returns. */
INLINE vf split_exponent(vf x, vf *exponent) {
    enum { ONE = 0x3f800000, ROOT_OF_HALF = 0x3f3504f3 };
    uint32_t bits[LANES];
    float exponents[LANES];
    __builtin_memcpy(bits, &x, sizeof bits);
    for (int i = 0; i < LANES; i++) {
        uint32_t raised = bits[i] + (ONE - ROOT_OF_HALF);
        exponents[i] = (float)((int32_t)(raised >> 23) - 127);
        bits[i] = (raised & 0x7fffff) + ROOT_OF_HALF;
    }
    __builtin_memcpy(&x, bits, sizeof bits);
    *exponent = vf_load(exponents);
    return x;
}

INLINE vf vf_log(vf x) {
    vf zero = vf_zero(), one = vf_splat(1), least = vf_splat(FLT_MIN), infinity = vf_splat(FLOAT_INFINITY), exponent;
    vf factor = split_exponent(vf_if_less(x, least, x * vf_splat(0x1p23F), x), &exponent);
    exponent = exponent - vf_if_less(x, least, vf_splat(23), zero);
    vf logarithm = less_logarithms_of_two(log_of_quotient((factor - one) / (factor + one)), -exponent);
    vf at_the_edge = vf_if_less(x, zero, infinity * zero, vf_if_nan(x, x, -infinity));
    return vf_if_less(zero, x, vf_if_less(x, infinity, logarithm, x), at_the_edge);
}

/* Whole and half powers are multiplied out. That is exact where it can be, as a floor or a cast after it needs. */
INLINE vf power_of_magnitude(vf x, vf exponent) {
    float number;
    __builtin_memcpy(&number, &exponent, sizeof number);
    int halves = (int)(2 * number);
    if ((float)halves != 2 * number)
        return vf_exp(exponent * vf_log(x));
    vf power = halves % 2 ? vf_sqrt(x) : vf_splat(1);
    for (int rest = halves / 2; rest != 0; rest /= 2) {
        power = rest % 2 ? power * x : power;
        x = x * x;
    }
    return halves < 0 ? vf_splat(1) / power : power;
}

/* `sign` is the power of -1: a NaN, unless the exponent is whole. */
INLINE vf vf_power(vf x, vf exponent, vf sign) {
    vf zero = vf_zero(), one = vf_splat(1), magnitude = power_of_magnitude(vf_abs(x), exponent);
    vf negative = vf_if_less(vf_splat(-FLOAT_INFINITY), x, sign, vf_if_nan(sign, one, sign));
    vf of_zero = vf_if_less(one / x, zero, vf_if_nan(sign, one, sign), one);
    return magnitude * vf_if_less(x, zero, negative, of_zero);
}

INLINE vf vf_softplus(vf x) {
    vf small = exp_of_negative(-vf_abs(x));
    return vf_max(vf_zero(), x) + log_of_quotient(small / (small + vf_splat(2)));
}

/* With e = exp(x), tanh(log(1 + e)) is n / (n + 2) for n = e * (e + 2). */
INLINE vf vf_mish(vf x) {
    vf two = vf_splat(2), e = vf_exp(vf_min(vf_splat(20), x)), n = e * (e + two);
    return x * (n / (n + two));
}
