/* Pooling, one axis at a time: the lines that a line of windows meets are merged first, and then each window's pixels.
 */

enum { POOLED_VECTORS = 4 };

/* Where the terms of a result lie, from the first. */
struct pool_taps {
    ptrdiff_t planes, plane_step, count, step;
    float divisor; /* of an average */
};

/* Results that lie evenly apart, as do their first terms. */
struct pool_run {
    float *y;
    const float *x;
    size_t count, y_step, x_step;
};

/* A maximum may drop a NaN, but a sum of squares is a NaN just if a term is. */
INLINE void pool_vectors(const bool is_max, const struct pool_taps *taps, const struct pool_run *run, size_t first,
                         const size_t vectors, size_t lanes) {
    vf merged[POOLED_VECTORS], squares[POOLED_VECTORS];
    UNROLLED_FOR (size_t i = 0; i < vectors; i++) {
        merged[i] = vf_splat(is_max ? -FLOAT_INFINITY : 0);
        squares[i] = vf_zero();
    }
    for (ptrdiff_t plane = 0; plane < taps->planes; plane++)
        for (ptrdiff_t tap = 0; tap < taps->count; tap++) {
            const float *x = run->x + first * run->x_step + plane * taps->plane_step + tap * taps->step;
            UNROLLED_FOR (size_t i = 0; i < vectors; i++) {
                vf term = vf_load_some(x + i * run->x_step, lanes);
                merged[i] = is_max ? vf_max(term, merged[i]) : term + merged[i];
                squares[i] = vf_madd(term, term, squares[i]);
            }
        }
    UNROLLED_FOR (size_t i = 0; i < vectors; i++)
        vf_store_some(run->y + (first + i) * run->y_step,
                      is_max ? vf_if_nan(squares[i], squares[i], merged[i]) : merged[i] / vf_splat(taps->divisor),
                      lanes);
}

INLINE void pool_along(const bool is_max, const struct pool_taps *taps, struct pool_run run, size_t lanes) {
    size_t i = 0;
    for (; i + POOLED_VECTORS <= run.count; i += POOLED_VECTORS)
        pool_vectors(is_max, taps, &run, i, POOLED_VECTORS, lanes);
    for (; i < run.count; i++)
        pool_vectors(is_max, taps, &run, i, 1, lanes);
}

/* Whole blocks of vectors go along the channels, and what is left of those along the pixels. */
INLINE void pool_pixels(const bool is_max, struct pool_taps taps, struct pool_run pixels, size_t channels) {
    size_t channel = channels - channels % ((size_t)POOLED_VECTORS * LANES);
    for (size_t i = 0; i < pixels.count && channel > 0; i++) {
        struct pool_run along = {pixels.y + i * pixels.y_step, pixels.x + i * pixels.x_step, channel / LANES, LANES,
                                 LANES};
        for (size_t first = 0; first < along.count; first += POOLED_VECTORS)
            pool_vectors(is_max, &taps, &along, first, POOLED_VECTORS, LANES);
    }
    for (; channel < channels; channel += LANES) {
        struct pool_run across = {pixels.y + channel, pixels.x + channel, pixels.count, pixels.y_step, pixels.x_step};
        if (channel + LANES <= channels)
            pool_along(is_max, &taps, across, LANES);
        else
            pool_along(is_max, &taps, across, channels - channel);
    }
}

/* `line` stands for `merged` lines of x. */
INLINE void pool_across(const bool is_max, const struct pool_params *p, const float *line, size_t stride,
                        ptrdiff_t merged, float *y) {
    const struct slide *axis = &p->axes[WIDTH];
    ptrdiff_t last_origin = axis->input - 1 - (axis->size - 1) * axis->dilation;
    for (ptrdiff_t x = 0, pixels; x < axis->output; x += pixels) {
        struct tap_range range = taps_at(axis, x, p->counts_padding);
        bool is_whole = range.end - range.first == axis->size;
        pixels = is_whole ? min_int((last_origin - range.origin) / axis->stride + 1, axis->output - x) : 1;
        struct pool_taps taps = {1, 0, range.end - range.first, axis->dilation * (ptrdiff_t)stride,
                                 (float)(merged * range.counted)};
        float *first = y + (size_t)x * p->y_stride;
        struct pool_run run = {first, line + (size_t)(range.origin + range.first * axis->dilation) * stride,
                               (size_t)pixels, p->y_stride, (size_t)axis->stride * stride};
        pool_pixels(is_max, taps, run, p->channels);
    }
}

INLINE void pool_task(const bool is_max, const struct pool_params *p, void *const *operands, size_t task,
                      float *scratch) {
    const struct slide *deep = &p->axes[DEPTH], *down = &p->axes[HEIGHT];
    size_t width = (size_t)p->axes[WIDTH].input;
    ptrdiff_t line_size = (ptrdiff_t)(width * p->x_stride), plane_size = down->input * line_size;
    for (size_t line = task * p->lines_per_task; line < min_size((task + 1) * p->lines_per_task, p->lines); line++) {
        ptrdiff_t plane = (ptrdiff_t)line / down->output;
        struct tap_range planes = taps_at(deep, plane % deep->output, p->counts_padding);
        struct tap_range lines = taps_at(down, (ptrdiff_t)line % down->output, p->counts_padding);
        const float *x =
            (const float *)operands[1] +
            (plane / deep->output * deep->input + planes.origin + planes.first * deep->dilation) * plane_size +
            (lines.origin + lines.first * down->dilation) * line_size;
        struct pool_taps taps = {planes.end - planes.first, deep->dilation * plane_size, lines.end - lines.first,
                                 down->dilation * line_size, 1};
        bool merges = taps.planes * taps.count > 1;
        size_t pieces = p->x_stride == p->channels ? 1 : width;
        if (merges)
            pool_pixels(is_max, taps, (struct pool_run){scratch, x, pieces, p->channels, p->x_stride},
                        width / pieces * p->channels);
        pool_across(is_max, p, merges ? scratch : x, merges ? p->channels : p->x_stride, planes.counted * lines.counted,
                    (float *)operands[0] + line * (size_t)p->axes[WIDTH].output * p->y_stride);
    }
}

static void max_pool_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct pool_params *p = params;
    pool_task(true, p, operands, task, scratch);
}

static void average_pool_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct pool_params *p = params;
    pool_task(false, p, operands, task, scratch);
}
