/* Resizing: along each axis, an output is a weighted sum of a few inputs. */

INLINE void resample_vector(const struct resample_tap *taps, const size_t tap_count, const float *x, size_t inner,
                            float *y, size_t count) {
    vf sum = vf_load_some(x + taps[0].index * inner, count) * vf_splat(taps[0].weight);
    for (size_t t = 1; t < tap_count; t++)
        sum = vf_madd(vf_load_some(x + taps[t].index * inner, count), vf_splat(taps[t].weight), sum);
    vf_store_some(y, sum, count);
}

/* One output of `inner` floats. The usual counts of taps get loops of their own, which keep them in registers. */
INLINE void resample_row(const struct resample_tap *taps, size_t tap_count, const float *x, size_t inner, float *y) {
    size_t i = 0;
    UNROLLED_FOR (size_t usual = 1; usual <= 2; usual++) {
        if (usual != tap_count)
            continue;
        const struct resample_tap held[] = {taps[0], taps[usual - 1]};
        for (; i + LANES <= inner; i += LANES)
            resample_vector(held, usual, x + i, inner, y + i, LANES);
    }
    for (; i + LANES <= inner; i += LANES)
        resample_vector(taps, tap_count, x + i, inner, y + i, LANES);
    if (i < inner)
        resample_vector(taps, tap_count, x + i, inner, y + i, inner - i);
}

static void resample_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct resample_params *p = params;
    size_t row = task * p->rows_per_task, end = min_size(row + p->rows_per_task, p->rows);
    size_t position = row % p->outputs, inner = p->inner;
    const float *x = (const float *)operands[1] + row / p->outputs * p->inputs * inner;
    (void)scratch;
    for (; row < end; row++) {
        const struct resample_tap *taps = (const struct resample_tap *)operands[2] + position * p->tap_limit;
        resample_row(taps, ((const uint32_t *)operands[3])[position], x, inner, (float *)operands[0] + row * inner);
        if (++position == p->outputs) {
            position = 0;
            x += p->inputs * inner;
        }
    }
}

static void resample_plane_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct resample_plane_params *p = params;
    const struct resample_axis down = p->down, across = p->across;
    const struct resample_tap *down_taps = operands[2], *across_taps = operands[4];
    const uint32_t *down_counts = operands[3], *across_counts = operands[5];
    size_t channels = p->channels, y_stride = p->y_stride, line_size = across.inputs * channels;
    for (size_t line = task * p->lines_per_task; line < min_size((task + 1) * p->lines_per_task, p->lines); line++) {
        size_t position = line % down.outputs;
        const float *x = (const float *)operands[1] + line / down.outputs * down.inputs * line_size;
        const struct resample_tap *taps = down_taps + position * down.tap_limit;
        if (down_counts[position] == 1 && taps->weight == 1) {
            x += taps->index * line_size;
        } else {
            resample_row(taps, down_counts[position], x, line_size, scratch);
            x = scratch;
        }
        float *y = (float *)operands[0] + line * across.outputs * y_stride;
        for (size_t i = 0; i < across.outputs; i++)
            resample_row(across_taps + i * across.tap_limit, across_counts[i], x, channels, y + i * y_stride);
    }
}
