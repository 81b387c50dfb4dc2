/* Float32 arithmetic to the last bit, on a device that flushes denormals or divides loosely too: what it cannot do is
 * done in integers. The prelude gives KEEPS_DENORMALS and DIVIDES_EXACTLY. */

#define SIGN_BIT 0x80000000U
enum { HIDDEN_BIT = 1 << 23, INFINITY_BITS = 0x7f800000, LEAST_EXPONENT = -149 };

FUNCTION uint32_t magnitude_bits(float x) {
    return FLOAT_BITS(x) & ~SIGN_BIT;
}

FUNCTION bool is_finite_but_not_zero(float x) {
    return magnitude_bits(x) - 1 < INFINITY_BITS - 1;
}

/* A finite x is mantissa_of(x) * 2^exponent_of(x) in magnitude. */
FUNCTION uint64_t mantissa_of(float x) {
    uint32_t bits = magnitude_bits(x);
    return bits < HIDDEN_BIT ? bits : bits % HIDDEN_BIT + HIDDEN_BIT;
}

FUNCTION int exponent_of(float x) {
    int field = (int)(magnitude_bits(x) / HIDDEN_BIT);
    return LEAST_EXPONENT + (field ? field - 1 : 0);
}

/* Of a positive integer. */
FUNCTION int top_bit_of(uint64_t x) {
    return 63 - LEADING_ZEROS(x);
}

/* The float nearest to mantissa * 2^exponent, for a mantissa below 2^62. */
FUNCTION float nearest_float(uint32_t sign, uint64_t mantissa, int exponent) {
    int dropped = top_bit_of(mantissa) - 23;
    dropped = exponent + dropped < LEAST_EXPONENT ? LEAST_EXPONENT - exponent : dropped;
    if (mantissa == 0 || dropped > 62)
        return FLOAT_FROM_BITS(sign);
    uint64_t kept = dropped > 0 ? (mantissa + ((uint64_t)1 << (dropped - 1)) - 1 + (mantissa >> dropped & 1)) >> dropped
                                : mantissa << -dropped;
    uint64_t bits = (uint64_t)(exponent + dropped - LEAST_EXPONENT) * HIDDEN_BIT + kept;
    return FLOAT_FROM_BITS(sign | (uint32_t)(bits < INFINITY_BITS ? bits : INFINITY_BITS));
}

FUNCTION uint32_t sign_of_product(float a, float b) {
    return (FLOAT_BITS(a) ^ FLOAT_BITS(b)) & SIGN_BIT;
}

/* Beside a zero, an infinity or a NaN, only the sign of any other number matters. */
FUNCTION float kind_of(float x) {
    return is_finite_but_not_zero(x) ? FLOAT_FROM_BITS((FLOAT_BITS(x) & SIGN_BIT) | FLOAT_BITS(1.0F)) : x;
}

FUNCTION float exact_quotient(float a, float b) {
    if (DIVIDES_EXACTLY && KEEPS_DENORMALS)
        return a / b;
    if (!is_finite_but_not_zero(a) || !is_finite_but_not_zero(b))
        return kind_of(a) / kind_of(b);
    int raised = 60 - top_bit_of(mantissa_of(a));
    uint64_t dividend = mantissa_of(a) << raised, divisor = mantissa_of(b), quotient = dividend / divisor;
    /* The lowest bit tells of a remainder, which keeps a quotient off a tie. */
    return nearest_float(sign_of_product(a, b), quotient | (quotient * divisor != dividend),
                         exponent_of(a) - raised - exponent_of(b));
}

FUNCTION float exact_product(float a, float b) {
    float product = a * b;
    if (KEEPS_DENORMALS || fabs(product) > 0x1p-120F)
        return product;
    if (!is_finite_but_not_zero(a) || !is_finite_but_not_zero(b))
        return kind_of(a) * kind_of(b);
    return nearest_float(sign_of_product(a, b), mantissa_of(a) * mantissa_of(b), exponent_of(a) + exponent_of(b));
}

/* In units of the least denormal. */
FUNCTION int64_t tiny_units(float x) {
    int64_t units = (int64_t)(mantissa_of(x) << (exponent_of(x) - LEAST_EXPONENT));
    return FLOAT_BITS(x) & SIGN_BIT ? -units : units;
}

FUNCTION float exact_sum(float a, float b) {
    /* Beside a term of this size a denormal is lost anyway, and no sum is one. */
    const uint32_t large = FLOAT_BITS(0x1p-96F);
    if (KEEPS_DENORMALS || magnitude_bits(a) >= large || magnitude_bits(b) >= large)
        return a + b;
    int64_t sum = tiny_units(a) + tiny_units(b);
    uint32_t sign = sum < 0 ? SIGN_BIT : FLOAT_BITS(a) & FLOAT_BITS(b) & SIGN_BIT;
    return nearest_float(sign, (uint64_t)(sum < 0 ? -sum : sum), LEAST_EXPONENT);
}
