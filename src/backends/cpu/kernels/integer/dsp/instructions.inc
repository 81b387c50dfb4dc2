/* The instructions of Arm's DSP extension, and the same in plain C for any other machine. A word holds four bytes or
 * two int16, the first of them lowest. */

#if defined(__ARM_FEATURE_DSP) && defined(__thumb2__) && defined(__GNUC__)

/* Some are volatile to keep their order: scheduled ahead, their operands would overflow the registers. */

INLINE int32_t even_bytes(int32_t word) {
    __asm__ volatile("sxtb16 %0, %1" : "=r"(word) : "r"(word));
    return word;
}

INLINE int32_t odd_bytes(int32_t word) {
    __asm__ volatile("sxtb16 %0, %1, ror #8" : "=r"(word) : "r"(word));
    return word;
}

INLINE int32_t low_halves(int32_t a, int32_t b) {
    __asm__ volatile("pkhbt %0, %1, %2, lsl #16" : "=r"(a) : "r"(a), "r"(b));
    return a;
}

INLINE int32_t high_halves(int32_t a, int32_t b) {
    __asm__ volatile("pkhtb %0, %2, %1, asr #16" : "=r"(a) : "r"(a), "r"(b));
    return a;
}

INLINE int32_t add_both_products(int32_t sum, int32_t a, int32_t b) {
    __asm__ volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

INLINE int32_t add_low_product(int32_t sum, int32_t a, int32_t b) {
    __asm__ volatile("smlabb %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

INLINE int32_t add_high_product(int32_t sum, int32_t a, int32_t b) {
    __asm__ volatile("smlatt %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

INLINE int32_t saturate_to_byte(int32_t x) {
    __asm__("ssat %0, #8, %1" : "=r"(x) : "r"(x));
    return x;
}

INLINE const int32_t *take_word(const int32_t *from, int32_t *word) {
    __asm__ volatile("ldr %0, [%1], #4" : "=r"(*word), "+r"(from) : : "memory");
    return from;
}

INLINE const int32_t *take_two_words(const int32_t *from, int32_t *first, int32_t *second) {
    __asm__ volatile("ldrd %0, %1, [%2], #8" : "=r"(*first), "=r"(*second), "+r"(from) : : "memory");
    return from;
}

#else

INLINE int32_t low_halves(int32_t a, int32_t b) {
    return (int32_t)((uint16_t)a | (uint32_t)b << 16);
}

INLINE int32_t high_halves(int32_t a, int32_t b) {
    return low_halves(a >> 16, b >> 16);
}

/* Bytes 0 and 2, widened. */
INLINE int32_t even_bytes(int32_t word) {
    return low_halves((int8_t)word, (int8_t)(word >> 16));
}

INLINE int32_t odd_bytes(int32_t word) {
    return even_bytes(word >> 8);
}

INLINE int32_t add_low_product(int32_t sum, int32_t a, int32_t b) {
    return sum + (int16_t)a * (int16_t)b;
}

INLINE int32_t add_high_product(int32_t sum, int32_t a, int32_t b) {
    return sum + (a >> 16) * (b >> 16);
}

INLINE int32_t add_both_products(int32_t sum, int32_t a, int32_t b) {
    return add_high_product(add_low_product(sum, a, b), a, b);
}

INLINE int32_t saturate_to_byte(int32_t x) {
    return x < INT8_MIN ? INT8_MIN : x > INT8_MAX ? INT8_MAX : x;
}

/* These return what follows. */
INLINE const int32_t *take_word(const int32_t *from, int32_t *word) {
    *word = *from;
    return from + 1;
}

INLINE const int32_t *take_two_words(const int32_t *from, int32_t *first, int32_t *second) {
    *first = from[0];
    *second = from[1];
    return from + 2;
}

#endif
