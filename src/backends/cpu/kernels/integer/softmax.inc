/* TFLite's softmax of bytes. The exponentials come from a table, which leaves a sum and its reciprocal. */

/* a * b / 2^31, with ties going up. */
static inline int32_t multiply_fractions(int32_t a, int32_t b) {
    return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31);
}

/* 2^61 / x for x in [2^30, 2^31), by three of Newton's steps from the line 48/17 - 32/17 * x. */
static inline int32_t invert_mantissa(int32_t x) {
    int32_t estimate = 1515870810 + multiply_fractions(x, -1010580540);
    for (int step = 0; step < 3; step++)
        estimate += 4 * multiply_fractions(estimate, (1 << 29) - multiply_fractions(x, estimate));
    return estimate < 1 << 30 ? 2 * estimate : INT32_MAX;
}

static void softmax_row(const struct integer_softmax_params *p, const int32_t *exponentials, const uint8_t *x,
                        uint8_t *y) {
    enum { SUM_HEADROOM = 12, RESULT_BITS = 8 };
    size_t stride = p->stride, end = p->length * stride;
    int32_t flip = p->flip, largest = INT8_MIN;
    for (size_t i = 0; i < end; i += stride)
        largest = signed_byte(x[i], flip) > largest ? signed_byte(x[i], flip) : largest;
    uint64_t sum = 0;
    for (size_t i = 0; i < end; i += stride)
        sum += ((uint32_t)exponentials[largest - signed_byte(x[i], flip)] + (1U << (SUM_HEADROOM - 1))) >> SUM_HEADROOM;
    int top_bit = 31 - SUM_HEADROOM; /* the largest element alone gives that */
    while (sum >> top_bit > 1)
        top_bit++;
    int32_t reciprocal = invert_mantissa((int32_t)(sum << (63 - top_bit) >> 33));
    int bits = top_bit + SUM_HEADROOM - RESULT_BITS;
    for (size_t i = 0; i < end; i += stride) {
        int32_t share = multiply_fractions(reciprocal, exponentials[largest - signed_byte(x[i], flip)]);
        int32_t steps = bits < 32 ? ((share >> (bits - 1)) + 1) >> 1 : 0;
        y[i] = (uint8_t)((steps < UINT8_MAX ? steps : UINT8_MAX) + INT8_MIN + flip);
    }
}

static void softmax_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_softmax_params *p = params;
    (void)scratch;
    for (size_t row = task * p->per_task, end = min_size(row + p->per_task, p->rows); row < end; row++) {
        size_t first = row / p->stride * p->length * p->stride + row % p->stride;
        softmax_row(p, operands[2], (const uint8_t *)operands[1] + first, (uint8_t *)operands[0] + first);
    }
}
