/* Vector helpers, and the functions of one variable. These are our own, so that they give the same bits everywhere. */

INLINE vf vf_zero(void) {
    return vf_splat(0);
}

/* Cheap where the compiler knows `count` to be LANES. */
INLINE vf vf_load_some(const float *from, size_t count) {
    return count == LANES ? vf_load(from) : vf_load_first(from, count, vf_zero());
}

INLINE void vf_store_some(float *to, vf v, size_t count) {
    if (count == LANES)
        vf_store(to, v);
    else
        vf_store_first(to, v, count);
}

INLINE vf vf_clamp(vf x, vf low, vf high) {
    return vf_min(high, vf_max(low, x));
}

/* A NaN on either side comes through. */
INLINE vf vf_strict_max(vf a, vf b) {
    return vf_if_nan(a, a, vf_max(a, b));
}

INLINE vf vf_strict_min(vf a, vf b) {
    return vf_if_nan(a, a, vf_min(a, b));
}

/* The coefficients start with the highest power's. */
INLINE vf vf_polynomial(vf x, const float *coefficients, const int count) {
    vf sum = vf_splat(coefficients[0]);
    UNROLLED_FOR (int i = 1; i < count; i++)
        sum = vf_madd(sum, x, vf_splat(coefficients[i]));
    return sum;
}

/* Adding this rounds to an integer, and leaves that integer plus the exponent's bias in the low bits. */
#define ROUNDING_SHIFT (0x1.8p23F + 127)

/* x - n * ln 2. The constant comes in two parts, of which the first is so short that its product with n is exact. */
INLINE vf less_logarithms_of_two(vf x, vf n) {
    return vf_madd(n, vf_splat(-0x1.7f7d1cp-20F), vf_madd(n, vf_splat(-0x1.62e4p-1F), x));
}

/* Splits x into n * ln 2 + r, and returns exp(r) - 1 by its Taylor series. */
INLINE vf exp_reduced(vf x, vf *n) {
    static const float TAYLOR[] = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2};
    *n = vf_madd(x, vf_splat(1.44269504F), vf_splat(ROUNDING_SHIFT)) - vf_splat(ROUNDING_SHIFT);
    vf r = less_logarithms_of_two(x, *n);
    return vf_madd(vf_polynomial(r, TAYLOR, 6), r * r, r);
}

/* For an integer from -126 to 127. */
INLINE vf power_of_two(vf n) {
    return vf_low_bits_to_exponent(n + vf_splat(ROUNDING_SHIFT));
}

/* exp(sign * r) for |r| <= ln 2 / 2, to three units in the last place, by a minimax fit. */
INLINE vf exp_near_zero(vf r, const float sign) {
    const float fit[] = {sign * 0.00829026848F, 0.0418982543F,       sign * 0.166676387F,
                         0.499991477F,          sign * 0.999999702F, 1};
    return vf_polynomial(r, fit, 6);
}

/* For x <= 0. At the lowest x the exponent's bits are all zero, so that nearly all that would be subnormal, and slow,
 * is zero. */
INLINE vf exp_of_negative(vf x) {
    x = vf_max(vf_splat(-88), x);
    vf shifted = vf_madd(x, vf_splat(1.44269504F), vf_splat(ROUNDING_SHIFT)), n = shifted - vf_splat(ROUNDING_SHIFT);
    return exp_near_zero(less_logarithms_of_two(x, n), 1) * vf_low_bits_to_exponent(shifted);
}

INLINE vf expm1_of_negative(vf x) {
    vf n, excess = exp_reduced(vf_max(vf_splat(-20), x), &n), scale = power_of_two(n);
    return vf_madd(excess, scale, scale - vf_splat(1));
}

INLINE vf vf_exp(vf x) {
    vf n, excess = exp_reduced(vf_clamp(x, vf_splat(-104), vf_splat(89)), &n);
    /* In two halves, 2^n reaches both infinity and the subnormals. */
    vf half = vf_madd(n, vf_splat(0.5F), vf_splat(ROUNDING_SHIFT)) - vf_splat(ROUNDING_SHIFT);
    return (excess + vf_splat(1)) * power_of_two(half) * power_of_two(n - half);
}

/* 1 + exp(-x). At the ends of the range the power of two is zero or infinite. */
INLINE vf sigmoid_divisor(vf x) {
    x = vf_clamp(x, vf_splat(-89), vf_splat(88));
    vf shifted = vf_madd(x, vf_splat(-1.44269504F), vf_splat(ROUNDING_SHIFT)), n = vf_splat(ROUNDING_SHIFT) - shifted;
    return vf_madd(exp_near_zero(less_logarithms_of_two(x, n), -1), vf_low_bits_to_exponent(shifted), vf_splat(1));
}

INLINE vf vf_tanh(vf x) {
    vf e = expm1_of_negative(vf_abs(x) * vf_splat(-2)), negative = e / (e + vf_splat(2));
    return vf_if_less(x, vf_zero(), negative, vf_zero() - negative);
}

/* Least-squares fits, good to a unit in the last place: of erf(x) / x in x^2 below 1, and of ln erfc(x) in x - 1 from
 * there to 4, where erf rounds to 1. */
INLINE vf vf_erf(vf x) {
    static const float NEAR[] = {7.88249745e-05F, -0.000801885501F, 0.00518931216F, -0.0268543288F,
                                 0.112835974F,    -0.37612626F,     1.12837911F};
    static const float FAR[] = {-1.95856737e-05F, 0.000278634543F, -0.00199137093F, 0.0100285383F,
                                -0.0415560901F,   -0.843108416F,   -2.63896751F,    -1.84960556F};
    vf one = vf_splat(1), magnitude = vf_min(vf_splat(4), vf_abs(x));
    vf far = one - exp_of_negative(vf_polynomial(vf_max(one, magnitude) - one, FAR, 8));
    return vf_if_less(magnitude, one, x * vf_polynomial(magnitude * magnitude, NEAR, 7),
                      vf_if_less(x, vf_zero(), -far, far));
}

/* max(x, 0) - |x| * tail, where the normal distribution's tail is 2 to the power of a polynomial in -|x|. Both fits are
 * minimax, and the tail is off by 2e-7 at most, and by 1e-4 of itself down to 1e-5. The power falls steadily to -127,
 * which gives zero, at the limit. */
INLINE vf vf_gelu(vf x) {
    static const float POWER[] = {-3.17867034e-07F, -6.75208003e-06F, -2.06322475e-05F,
                                  0.000554409518F,  0.00761464704F,   0.0528652295F,
                                  -0.459097564F,    1.15111578F,      -1};
    static const float TWO_TO_THE[] = {0.00132647424F, 0.00967151765F, 0.0555073358F, 0.240222424F, 0.693147004F, 1};
    vf left = vf_max(vf_splat(-12.778F), -vf_abs(x)), power = vf_polynomial(left, POWER, 9);
    vf shifted = power + vf_splat(ROUNDING_SHIFT), fraction = power - (shifted - vf_splat(ROUNDING_SHIFT));
    vf weighted = vf_min(left, x) * vf_low_bits_to_exponent(shifted);
    return vf_madd(weighted, vf_polynomial(fraction, TWO_TO_THE, 6), vf_max(vf_zero(), x));
}

/* Ties go to even. From 2^23 on every float is whole, and a zero keeps its sign. */
INLINE vf vf_round(vf x) {
    vf whole = vf_splat(0x1p23F), magnitude = vf_abs(x), rounded = (magnitude + whole) - whole;
    return vf_if_less(magnitude, whole, vf_if_less(x, vf_zero(), -rounded, vf_if_less(vf_zero(), x, rounded, x)), x);
}

INLINE vf vf_floor(vf x) {
    vf rounded = vf_round(x);
    return vf_if_less(x, rounded, rounded - vf_splat(1), rounded);
}

#include "backends/cpu/kernels/logarithm.inc"
#include "backends/cpu/kernels/sine.inc"

/* With `kind` a constant, this comes down to the one formula. */
INLINE vf evaluate_function(const enum function_kind kind, vf x, vf alpha, vf beta) {
    vf zero = vf_zero(), one = vf_splat(1);
    switch (kind) {
    case FUNCTION_CLIP:
        return vf_clamp(x, alpha, beta);
    case FUNCTION_LEAKY_RELU:
        return vf_if_less(x, zero, x * alpha, x);
    case FUNCTION_HARD_SIGMOID:
        return vf_clamp(vf_madd(x, alpha, beta), zero, one);
    case FUNCTION_HARD_SWISH:
        return x * vf_clamp(vf_madd(x, alpha, beta), zero, one);
    case FUNCTION_SIGMOID:
        return one / sigmoid_divisor(x);
    case FUNCTION_SILU:
        return x / sigmoid_divisor(x);
    case FUNCTION_TANH:
        return vf_tanh(x);
    case FUNCTION_GELU:
        return vf_gelu(x);
    case FUNCTION_GELU_TANH: /* (1 + tanh(z)) / 2 is sigmoid(2z) */
        return x / sigmoid_divisor(x * vf_madd(x * x, vf_splat(1.59576912F * 0.044715F), vf_splat(1.59576912F)));
    case FUNCTION_ELU:
        return beta * vf_if_less(x, zero, alpha * expm1_of_negative(vf_min(zero, x)), x);
    case FUNCTION_ERF:
        return vf_erf(x);
    case FUNCTION_EXP:
        return vf_exp(x);
    case FUNCTION_SQRT:
        return vf_sqrt(x);
    case FUNCTION_RECIPROCAL:
        return one / x;
    case FUNCTION_NEG:
        return -x;
    case FUNCTION_ABS:
        return vf_abs(x);
    case FUNCTION_RSQRT:
        return one / vf_sqrt(x);
    case FUNCTION_ROUND:
        return vf_round(x);
    case FUNCTION_FLOOR:
        return vf_floor(x);
    case FUNCTION_CEIL:
        return -vf_floor(-x);
    case FUNCTION_LOG:
        return vf_log(x);
    case FUNCTION_POWER:
        return vf_power(x, alpha, beta);
    case FUNCTION_SOFTPLUS:
        return vf_softplus(x);
    case FUNCTION_MISH:
        return vf_mish(x);
    case FUNCTION_SIN:
        return vf_sin(x);
    case FUNCTION_COS:
        return vf_cos(x);
    default:
        return x;
    }
}

INLINE void map_with(const enum function_kind kind, const struct function *function, const float *x, float *y,
                     size_t count) {
    vf alpha = vf_splat(function->alpha), beta = vf_splat(function->beta);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vf_store(y + i, evaluate_function(kind, vf_load(x + i), alpha, beta));
    if (i < count)
        vf_store_first(y + i, evaluate_function(kind, vf_load_first(x + i, count - i, vf_splat(1)), alpha, beta),
                       count - i);
}

/* `y` may be `x`. The loop unrolls into a copy of map_with for each function. */
OUTLINE void map_function(const struct function *function, const float *x, float *y, size_t count) {
    UNROLLED_FOR (int kind = 0; kind < FUNCTION_COUNT; kind++) {
        if (IS_USED(USED_FUNCTIONS, kind) && kind == (int)function->kind)
            map_with((enum function_kind)kind, function, x, y, count);
    }
}

/* A fused activation is a clamp while the result is in registers, or else a pass over it while it is in the cache. */
struct clamp {
    float low, high;
    bool has_low, has_high;
};

INLINE struct clamp activation_clamp(const struct function *activation) {
    float low = activation->kind == FUNCTION_CLIP ? activation->alpha : -FLOAT_INFINITY;
    float high = activation->kind == FUNCTION_CLIP ? activation->beta : FLOAT_INFINITY;
    return (struct clamp){low, high, low != -FLOAT_INFINITY, high != FLOAT_INFINITY};
}

/* Leaves out a side that is open, as these instructions compete with the multiplications. */
INLINE void clamp_all(vf *values, const int count, const struct clamp *clamp) {
    if (clamp->has_low)
        UNROLLED_FOR (int i = 0; i < count; i++)
            values[i] = vf_max(vf_splat(clamp->low), values[i]);
    if (clamp->has_high)
        UNROLLED_FOR (int i = 0; i < count; i++)
            values[i] = vf_min(vf_splat(clamp->high), values[i]);
}

INLINE void finish_activation(const struct function *activation, float *y, size_t count) {
    if (USED_FUNCTIONS >> (FUNCTION_CLIP + 1) && activation->kind > FUNCTION_CLIP)
        map_function(activation, y, y, count);
}

/* NULL stays NULL. */
INLINE const float *optional_at(const void *operand, size_t offset) {
    return operand ? (const float *)operand + offset : NULL;
}
