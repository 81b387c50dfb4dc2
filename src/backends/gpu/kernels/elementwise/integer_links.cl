/* Every function of one or two integers. All arithmetic is unsigned, so that it may overflow; the caller wraps it. */
#include "backends/gpu/kernels/common/elements.cl"
#include "backends/gpu/kernels/common/unary.cl"

FUNCTION bool is_less(int type, word a, word b) {
    word sign = type & TYPE_SIGNED ? (word)1 << 63 : 0;
    return (a ^ sign) < (b ^ sign);
}

/* Towards zero, and zero for a divisor of zero. */
FUNCTION word integer_quotient(int type, word a, word b) {
    bool a_is_negative = is_negative(type, a), b_is_negative = is_negative(type, b);
    word dividend = with_sign(a, a_is_negative), divisor = b ? with_sign(b, b_is_negative) : 1;
    word size = (type & TYPE_BITS) <= 32 ? (uint32_t)dividend / (uint32_t)divisor : dividend / divisor;
    return b ? with_sign(size, a_is_negative != b_is_negative) : 0;
}

FUNCTION word integer_remainder(int type, word a, word b, bool floors) {
    word rest = b ? a - integer_quotient(type, a, b) * b : 0;
    return floors && rest && is_negative(type, a) != is_negative(type, b) ? rest + b : rest;
}

FUNCTION word integer_power(int type, word base, int exponent_type, word exponent) {
    if (is_negative(exponent_type, exponent) && with_sign(base, is_negative(type, base)) != 1)
        return 0;
    word power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        power *= exponent & 1 ? base : 1;
    return power;
}

FUNCTION word shifted_right(int type, word a, word b) {
    word sign = is_negative(type, a) ? ~(word)0 : 0;
    return b < 64 ? sign ^ (sign ^ a) >> b : sign;
}

INLINED word integer_clip(int type, word x, float alpha, float beta) {
    word low = integer_from_real(type, alpha), high = integer_from_real(type, beta);
    word raised = is_less(type, x, low) ? low : x;
    return is_less(type, high, raised) ? high : raised;
}

INLINED word integer_unary(int kind, int type, word x, float alpha, float beta) {
    switch (kind) {
    case UNARY_CLIP:
        return integer_clip(type, x, alpha, beta);
    case UNARY_NEG:
        return 0 - x;
    case UNARY_ABS:
        return with_sign(x, is_negative(type, x));
    case UNARY_SIGN:
        return with_sign(x != 0, is_negative(type, x));
    case UNARY_NOT:
        return ~x;
    default:
        return x;
    }
}

/* Only an exponent has a type of its own. */
INLINED word integer_binary(int kind, int type, word a, int b_type, word b) {
    switch (kind) {
    case BINARY_ADD:
        return a + b;
    case BINARY_SUB:
        return a - b;
    case BINARY_MUL:
        return a * b;
    case BINARY_DIV:
        return integer_quotient(type, a, b);
    case BINARY_MAX:
        return is_less(type, a, b) ? b : a;
    case BINARY_MIN:
        return is_less(type, a, b) ? a : b;
    case BINARY_PRELU:
        return is_negative(type, a) ? a * b : a;
    case BINARY_POW:
        return integer_power(type, a, b_type, b);
    case BINARY_FLOOR_MOD:
    case BINARY_TRUNC_MOD:
        return integer_remainder(type, a, b, kind == BINARY_FLOOR_MOD);
    case BINARY_SQUARED_DIFFERENCE:
        return (a - b) * (a - b);
    case BINARY_SHIFT_LEFT:
        return b < 64 ? a << b : 0;
    case BINARY_SHIFT_RIGHT:
        return shifted_right(type, a, b);
    case BINARY_AND:
        return a & b;
    case BINARY_OR:
        return a | b;
    case BINARY_XOR:
        return a ^ b;
    case BINARY_EQUAL:
        return a == b;
    case BINARY_LESS:
        return is_less(type, a, b);
    default:
        return !is_less(type, b, a);
    }
}
