/* Elements of any type in registers, and the casts between them. */
#include "backends/gpu/kernels/common/elements_params.h"
#include "backends/gpu/kernels/common/short_floats.cl"

/* A float as the bits of its float32 form, or an integer extended by its sign. */
typedef uint64_t word;

FUNCTION word word_of(float x) {
    return FLOAT_BITS(x);
}

FUNCTION float real_of(word x) {
    return FLOAT_FROM_BITS((uint32_t)x);
}

FUNCTION word joined(struct word_halves halves) {
    return (word)halves.high << 32 | halves.low;
}

FUNCTION bool is_negative(int type, word x) {
    return type & TYPE_SIGNED && x >> 63;
}

FUNCTION word with_sign(word x, bool negative) {
    return negative ? 0 - x : x;
}

FUNCTION word low_bits(int count) {
    return ~(word)0 >> (64 - count);
}

/* The integer that the type keeps of these bits. */
INLINED word wrapped(int type, word x) {
    word mask = low_bits(type & TYPE_BOOL ? 1 : type & TYPE_BITS), sign = type & TYPE_SIGNED ? mask / 2 + 1 : 0;
    return ((x & mask) ^ sign) - sign;
}

INLINED float from_short_float(int type, uint32_t code) {
    return type & TYPE_BFLOAT ? from_bfloat16(code) : from_float16(code);
}

INLINED uint32_t to_short_float(int type, float x) {
    return type & TYPE_BFLOAT ? to_bfloat16(x) : to_float16(x);
}

/* The nearest value of a float type. */
INLINED word rounded(int type, float x) {
    return word_of((type & TYPE_BITS) == 16 ? from_short_float(type, to_short_float(type, x)) : x);
}

INLINED word load_element(GLOBAL const char *elements, int type, int index) {
    int bits = type & TYPE_BITS;
    word stored = bits == 64   ? ((GLOBAL const uint64_t *)elements)[index]
                  : bits == 32 ? ((GLOBAL const uint32_t *)elements)[index]
                  : bits == 16 ? ((GLOBAL const uint16_t *)elements)[index]
                               : ((GLOBAL const uint8_t *)elements)[index];
    if (type & TYPE_FLOAT)
        return bits == 16 ? word_of(from_short_float(type, (uint32_t)stored)) : stored;
    return type & TYPE_BOOL ? stored != 0 : wrapped(type, stored);
}

INLINED void store_element(GLOBAL char *elements, int type, int index, word x) {
    int bits = type & TYPE_BITS;
    if (bits == 64)
        ((GLOBAL uint64_t *)elements)[index] = x;
    else if (bits == 32)
        ((GLOBAL uint32_t *)elements)[index] = (uint32_t)x;
    else if (bits == 16)
        ((GLOBAL uint16_t *)elements)[index] = (uint16_t)(type & TYPE_FLOAT ? to_short_float(type, real_of(x)) : x);
    else
        ((GLOBAL uint8_t *)elements)[index] = (uint8_t)(x & low_bits(bits));
}

/* Truncated and saturated, with NaN as 0. */
INLINED word integer_from_real(int type, float x) {
    if (type & TYPE_BOOL)
        return FLOAT_BITS(x) << 1 != 0;
    int digits = (type & TYPE_BITS) - (type & TYPE_SIGNED ? 1 : 0);
    float size = fabs(x), limit = FLOAT_FROM_BITS((uint32_t)(127 + digits) << 23);
    if (isnan(x) || (x < 0.0f && !(type & TYPE_SIGNED)))
        return 0;
    if (size >= limit)
        return x < 0.0f ? ~low_bits(digits) : low_bits(digits);
    return with_sign(digits <= 32 ? (word)(uint32_t)size : (word)size, x < 0.0f);
}

/* Rounds to so many binary digits, with ties to even, and adds the number of those dropped to *exponent. */
FUNCTION word keep_digits(word x, int digits, int *exponent) {
    int dropped = 64 - LEADING_ZEROS(x) - digits;
    if (dropped <= 0)
        return x;
    *exponent += dropped;
    word kept = x >> dropped;
    return kept + ((x & low_bits(dropped)) + (kept & 1) > (word)1 << (dropped - 1));
}

INLINED word real_from_integer(int to, int from, word x) {
    int digits = (to & TYPE_BITS) == 32 ? 24 : to & TYPE_BFLOAT ? 8 : 11, exponent = 0;
    if (digits == 24 && (from & TYPE_BITS) <= 32)
        return word_of(from & TYPE_SIGNED ? (float)(int32_t)x : (float)(uint32_t)x);
    bool negative = is_negative(from, x);
    word kept = keep_digits(with_sign(x, negative), digits, &exponent);
    float size = (float)(int32_t)kept * FLOAT_FROM_BITS((uint32_t)(127 + exponent) << 23);
    return rounded(to, negative ? -size : size);
}

INLINED word cast_element(int to, int from, word x) {
    if (from & TYPE_FLOAT)
        return to & TYPE_FLOAT ? rounded(to, real_of(x)) : integer_from_real(to, real_of(x));
    if (to & TYPE_FLOAT)
        return real_from_integer(to, from, x);
    return to & TYPE_BOOL ? x != 0 : wrapped(to, x);
}
