/* Softmax along rows too short to fill vectors. Some rows at a time are transposed, which gives each a lane. */

INLINE void softmax_of_lanes(float *columns, size_t length) {
    vf largest = vf_load(columns), sum = vf_zero();
    for (size_t i = 1; i < length; i++)
        largest = vf_max(vf_load(columns + i * TRANSPOSED_ROWS), largest);
    for (size_t i = 0; i < length; i++) {
        vf power = exp_of_negative(vf_load(columns + i * TRANSPOSED_ROWS) - largest);
        vf_store(columns + i * TRANSPOSED_ROWS, power);
        sum = sum + power;
    }
    vf scale = vf_splat(1) / sum;
    for (size_t i = 0; i < length; i++)
        vf_store(columns + i * TRANSPOSED_ROWS, vf_load(columns + i * TRANSPOSED_ROWS) * scale);
}

static void short_softmax_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct axis_params *p = params;
    float *columns = scratch;
    size_t length = p->length, end = min_size((task + 1) * p->per_task, p->outer);
    for (size_t first = task * p->per_task; first < end; first += TRANSPOSED_ROWS) {
        size_t count = min_size(TRANSPOSED_ROWS, end - first);
        if (count < TRANSPOSED_ROWS)
            __builtin_memset(columns, 0, length * TRANSPOSED_ROWS * sizeof(float));
        transpose_words(columns, TRANSPOSED_ROWS, (const float *)operands[1] + first * length, (ptrdiff_t)length, count,
                        length);
        for (size_t row = 0; row < count; row += LANES)
            softmax_of_lanes(columns + row, length);
        transpose_words((float *)operands[0] + first * length, (ptrdiff_t)length, columns, TRANSPOSED_ROWS, length,
                        count);
    }
}
