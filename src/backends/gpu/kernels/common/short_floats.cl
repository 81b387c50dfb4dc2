/* The 16-bit floats by bit arithmetic, which rounds alike everywhere: to nearest, with ties to even. A NaN keeps what
 * fits of its payload. */

FUNCTION uint32_t shift_rounding(uint32_t bits, int count) {
    return (bits + (1u << (count - 1)) - 1u + (bits >> count & 1u)) >> count;
}

FUNCTION float from_float16(uint32_t code) {
    uint32_t magnitude = code & 0x7fffu, aligned = magnitude << 13;
    uint32_t finite = magnitude < 0x400u ? FLOAT_BITS((float)(int)magnitude * 0x1p-24f) : aligned + (112u << 23);
    return FLOAT_FROM_BITS((code & 0x8000u) << 16 | (magnitude < 0x7c00u ? finite : aligned | 0x7f800000u));
}

FUNCTION uint32_t to_float16(float x) {
    uint32_t magnitude = FLOAT_BITS(x) & 0x7fffffffu, payload = magnitude >> 13 & 0x3ffu;
    /* The last place of 0.5 is one subnormal step, so the addition does the rounding. */
    uint32_t code = magnitude < 113u << 23 ? FLOAT_BITS(FLOAT_FROM_BITS(magnitude) + 0.5f) - FLOAT_BITS(0.5f)
                                           : shift_rounding(magnitude - (112u << 23), 13);
    uint32_t fraction = magnitude <= 0x7f800000u ? 0u : payload ? payload : 0x200u;
    return (FLOAT_BITS(x) >> 16 & 0x8000u) | (code < 0x7c00u ? code : 0x7c00u | fraction);
}

FUNCTION float from_bfloat16(uint32_t code) {
    return FLOAT_FROM_BITS(code << 16);
}

FUNCTION uint32_t to_bfloat16(float x) {
    uint32_t bits = FLOAT_BITS(x), top = bits >> 16;
    if ((bits & 0x7fffffffu) > 0x7f800000u)
        return top & 0x7fu ? top : top | 0x40u;
    return shift_rounding(bits, 16);
}
