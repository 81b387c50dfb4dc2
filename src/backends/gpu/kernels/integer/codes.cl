/* Vectors of stored integers, and the rules that rescale them. The prelude gives LANES. */
#include "backends/gpu/kernels/integer/codes_params.h"

typedef VECTOR(int32_t, LANES) ints;
typedef VECTOR(uint32_t, LANES) uints;
typedef VECTOR(int64_t, LANES) longs;
typedef VECTOR(float, LANES) floats;

#define TO(type, vector) CONVERT_VECTOR(type, LANES, vector)

FUNCTION ints least(ints a, ints b) {
    return a < b ? a : b;
}

FUNCTION ints greatest(ints a, ints b) {
    return a > b ? a : b;
}

/* These touch the first `count` elements, or LANES if that is fewer. */

FUNCTION ints load_bytes(const GLOBAL uint8_t *from, int count) {
    if (count >= LANES)
        return TO(int32_t, LOAD_VECTOR(LANES, from));
    int32_t lanes[LANES];
    for (int i = 0; i < LANES; i++)
        lanes[i] = i < count ? from[i] : 0;
    return LOAD_VECTOR(LANES, lanes);
}

FUNCTION void store_bytes(GLOBAL uint8_t *to, int count, ints values) {
    if (count >= LANES) {
        STORE_VECTOR(LANES, to, TO(uint8_t, values));
        return;
    }
    int32_t lanes[LANES];
    STORE_VECTOR(LANES, lanes, values);
    for (int i = 0; i < LANES; i++)
        if (i < count)
            to[i] = (uint8_t)lanes[i];
}

FUNCTION ints load_shorts(const GLOBAL uint16_t *from, int count) {
    int32_t lanes[LANES];
    for (int i = 0; i < LANES; i++)
        lanes[i] = i < count ? from[i] : 0;
    return LOAD_VECTOR(LANES, lanes);
}

FUNCTION void store_shorts(GLOBAL uint16_t *to, int count, ints values) {
    int32_t lanes[LANES];
    STORE_VECTOR(LANES, lanes, values);
    for (int i = 0; i < LANES; i++)
        if (i < count)
            to[i] = (uint16_t)lanes[i];
}

/* Steps are stored integers less their zero point. */
FUNCTION ints load_steps(const GLOBAL uint8_t *x, int at, int count, struct code_format format) {
    ints bits = format.is_wide ? load_shorts((const GLOBAL uint16_t *)x + at, count) : load_bytes(x + at, count);
    return (bits ^ format.sign) - (format.sign + format.zero_point);
}

FUNCTION ints stored_of(ints steps, struct code_format format) {
    steps = least(greatest(steps, (ints)(format.low - format.zero_point)), (ints)(format.high - format.zero_point));
    return steps + format.zero_point;
}

FUNCTION void store_steps(GLOBAL uint8_t *y, int at, int count, struct code_format format, ints steps) {
    if (format.is_wide)
        store_shorts((GLOBAL uint16_t *)y + at, count, stored_of(steps, format));
    else
        store_bytes(y + at, count, stored_of(steps, format));
}

/* Where iteration `index` of the loops lies in either operand. */
FUNCTION void locate_in_loops(const struct code_loops *loops, int index, int offsets[2]) {
    offsets[0] = offsets[1] = 0;
    for (int i = 0; i < MOST_CODE_LOOPS; i++)
        if (i < loops->depth) {
            int position = index % loops->extents[i];
            index /= loops->extents[i];
            offsets[0] += position * loops->strides[0][i];
            offsets[1] += position * loops->strides[1][i];
        }
}

struct factors {
    ints multiplier, exponent;
    uints fraction;
};

FUNCTION struct factors in_every_lane(struct scaling_factor factor) {
    struct factors factors = {(ints)(factor.multiplier), (ints)(factor.exponent), (uints)(factor.fraction)};
    return factors;
}

FUNCTION floats float_factors(struct factors factors) {
    return REINTERPRET_VECTOR(float, LANES, factors.multiplier);
}

/* With ties to even, and a NaN as zero. It saturates far beyond any result's range. */
FUNCTION ints nearest_steps(floats x) {
    x = x == x ? x : (floats)(0);
    x = x < -0x1p30F ? (floats)(-0x1p30F) : x;
    return TO(int32_t, rint(x > 0x1p30F ? (floats)(0x1p30F) : x));
}

FUNCTION ints scale_twice(ints x, struct factors factors, bool ties_away) {
    ints left = greatest(factors.exponent, (ints)(0)), right = left - factors.exponent;
    ints shifted = TO(int32_t, TO(uint32_t, x) << TO(uint32_t, left));
    ints high = TO(int32_t, (TO(int64_t, shifted) * TO(int64_t, factors.multiplier) + (1 << 30)) >> 31);
    ints mask = TO(int32_t, ((uints)(1) << TO(uint32_t, right)) - 1U);
    ints threshold = (mask >> 1) + (high >> 31 & (ties_away ? 1 : 0));
    return (high >> right) - ((threshold - (high & mask)) >> 31);
}

FUNCTION longs shift_to_nearest(longs x, ints bits) {
    return ((x >> TO(int64_t, bits - 1)) + 1) >> 1;
}

FUNCTION ints scale_once(ints x, struct factors factors) {
    return TO(int32_t, shift_to_nearest(TO(int64_t, x) * TO(int64_t, factors.multiplier), 31 - factors.exponent));
}

/* A product in double is rounded to 53 bits before it is rounded to a whole number. The first rounding shows only where
 * it lifts the product to a tie, and adding half of its last place to the exact product does the same. */
FUNCTION ints scale_as_double(ints x, struct factors factors) {
    longs size = TO(int64_t, x);
    size = size < 0 ? -size : size;
    longs low = size * TO(int64_t, factors.fraction), high = size * TO(int64_t, factors.multiplier) + (low >> 32);
    longs below_top = high;
    for (int bits = 1; bits < 64; bits *= 2)
        below_top |= below_top >> bits;
    high += ((low & 0xffffffff) + ((below_top + 1) >> 22)) >> 32;
    longs rounded = shift_to_nearest(high, -factors.exponent);
    ints steps = TO(int32_t, rounded > 0x7fffffff ? (longs)(0x7fffffff) : rounded);
    return x < 0 ? -steps : steps;
}

INLINED ints rescale(int rule, ints x, struct factors factors) {
    if (rule == RULE_FLOAT)
        return nearest_steps(TO(float, x) * float_factors(factors));
    if (rule == RULE_REAL)
        return scale_as_double(x, factors);
    return rule == RULE_SINGLE ? scale_once(x, factors) : scale_twice(x, factors, rule == RULE_DOUBLE);
}

/* Sums wrap, as the recipes' do. */
FUNCTION ints wrapping_sum(ints a, ints b) {
    return TO(int32_t, TO(uint32_t, a) + TO(uint32_t, b));
}
