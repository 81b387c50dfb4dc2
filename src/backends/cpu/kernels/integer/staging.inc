/* Staging a product's rows: their taps side by side, in the bytes that the dot product takes. */

struct stager {
    const struct integer_gemm_params *p;
    const uint8_t *x, *end; /* the group's first channel, and the end of the whole tensor */
    int32_t zero_point;
};

/* May write past the run, so runs are staged from left to right. */
INLINE void stage_run(const struct stager *stager, uint8_t *to, const uint8_t *from, size_t count) {
    int32_t flip = stager->p->form.x_flip ^ STAGE_OFFSET;
    size_t i = 0, chunked = min_size(count, (size_t)(stager->end - from) / VECTOR_BYTES * VECTOR_BYTES);
    for (; i < chunked; i += VECTOR_BYTES)
        vi_store(to + i, vi_load(from + i) ^ vi_splat_byte(flip));
    for (; i < count; i++)
        to[i] = (uint8_t)(from[i] ^ flip);
}

INLINE void stage_padding(const struct stager *stager, uint8_t *to, size_t count) {
    vi padding = vi_splat_byte(stager->zero_point + STAGE_OFFSET);
    for (size_t i = 0; i < count; i += VECTOR_BYTES)
        vi_store(to + i, padding);
}

INLINE void stage_kernel_row(const struct stager *stager, uint8_t *to, const uint8_t *line, ptrdiff_t column) {
    const struct integer_gemm_params *p = stager->p;
    const struct slide *across = &p->axes[WIDTH];
    ptrdiff_t first = max_int(-column, 0), end = min_int(across->size, across->input - column);
    if (across->dilation == 1 && p->groups == 1 && first < end) {
        size_t depth = p->depth, before = (size_t)first * depth, inside = (size_t)(end - first) * depth;
        size_t after = (size_t)(across->size - end) * depth;
        stage_padding(stager, to, before);
        stage_run(stager, to + before, line + (size_t)(column + first) * depth, inside);
        stage_padding(stager, to + before + inside, after);
        return;
    }
    for (ptrdiff_t kx = 0; kx < across->size; kx++, column += across->dilation, to += p->depth) {
        if (is_inside(across, column))
            stage_run(stager, to, line + (size_t)column * p->x_row_stride, p->depth);
        else
            stage_padding(stager, to, p->depth);
    }
}

INLINE void stage_window(const struct stager *stager, uint8_t *to, const struct pixel *pixel) {
    const struct integer_gemm_params *p = stager->p;
    const struct slide *axes = p->axes;
    size_t run = (size_t)axes[WIDTH].size * p->depth, line_bytes = (size_t)axes[WIDTH].input * p->x_row_stride;
    ptrdiff_t z = pixel->at[DEPTH] * axes[DEPTH].stride - axes[DEPTH].pad_begin;
    ptrdiff_t column = pixel->at[WIDTH] * axes[WIDTH].stride - axes[WIDTH].pad_begin;
    for (ptrdiff_t kz = 0; kz < axes[DEPTH].size; kz++, z += axes[DEPTH].dilation) {
        ptrdiff_t y = pixel->at[HEIGHT] * axes[HEIGHT].stride - axes[HEIGHT].pad_begin;
        for (ptrdiff_t ky = 0; ky < axes[HEIGHT].size; ky++, y += axes[HEIGHT].dilation, to += run) {
            size_t line = (size_t)((pixel->image * axes[DEPTH].input + z) * axes[HEIGHT].input + y);
            if (is_inside(&axes[DEPTH], z) && is_inside(&axes[HEIGHT], y))
                stage_kernel_row(stager, to, stager->x + line * line_bytes, column);
            else
                stage_padding(stager, to, run);
        }
    }
}

/* With few channels, finding the taps costs more than multiplying them. This stages up to `count` windows of one line
 * for as long as they are flat rectangles inside x, and returns how many that was. */
INLINE size_t stage_inner_windows(const struct stager *stager, uint8_t *to, const struct pixel *pixel, size_t count) {
    const struct integer_gemm_params *p = stager->p;
    const struct slide down = p->axes[HEIGHT], across = p->axes[WIDTH];
    ptrdiff_t top = pixel->at[HEIGHT] * down.stride - down.pad_begin, bottom = top + (down.size - 1) * down.dilation;
    ptrdiff_t left = pixel->at[WIDTH] * across.stride - across.pad_begin;
    bool is_flat = p->axes[DEPTH].input == 1 && p->axes[DEPTH].size == 1 &&
                   p->axes[DEPTH].pad_begin == pixel->at[DEPTH] * p->axes[DEPTH].stride;
    if (!is_flat || p->groups > 1 || across.dilation > 1 || top < 0 || bottom >= down.input || left < 0)
        return 0;
    size_t depth = p->depth, line = (size_t)across.input * depth, run = (size_t)across.size * depth,
           staged_row = p->padded_sum;
    size_t start = (size_t)(pixel->image * down.input + top) * line, line_step = (size_t)down.dilation * line;
    size_t reach = (size_t)(bottom - top) * line + round_up(run, VECTOR_BYTES), x_bytes = p->x_bytes, done = 0;
    const uint8_t *x = stager->x;
    const vi flip = vi_splat_byte(p->form.x_flip ^ STAGE_OFFSET);
    for (; done < count && left + across.size <= across.input; done++, left += across.stride, to += staged_row) {
        size_t corner = start + (size_t)left * depth;
        if (corner + reach > x_bytes)
            break;
        for (size_t ky = 0; run <= VECTOR_BYTES && ky < (size_t)down.size; ky++)
            vi_store(to + ky * run, vi_load(x + corner + ky * line_step) ^ flip);
        for (size_t ky = 0; run > VECTOR_BYTES && ky < (size_t)down.size; ky++)
            for (size_t i = 0; i < run; i += VECTOR_BYTES)
                vi_store(to + ky * run + i, vi_load(x + corner + ky * line_step + i) ^ flip);
    }
    return done;
}

OUTLINE void stage_rows(const struct stager *stager, uint8_t *to, size_t first, size_t count) {
    const struct integer_gemm_params *p = stager->p;
    if (p->is_dense && p->x_row_stride == p->padded_sum && p->depth == p->padded_sum) {
        stage_run(stager, to, stager->x + first * p->depth, count * p->depth);
        return;
    }
    if (p->is_dense) {
        for (size_t i = 0; i < count; i++)
            stage_run(stager, to + i * p->padded_sum, stager->x + (first + i) * p->x_row_stride, p->depth);
        return;
    }
    for (size_t done = 0, run; done < count; done += run) {
        struct pixel pixel = pixel_of_row(p->axes, first + done);
        run = min_size(count - done, (size_t)(p->axes[WIDTH].output - pixel.at[WIDTH]));
        for (size_t i = 0, staged; i < run; i += staged, pixel.at[WIDTH] += (ptrdiff_t)staged) {
            staged = stage_inner_windows(stager, to + (done + i) * p->padded_sum, &pixel, run - i);
            if (staged == 0)
                stage_window(stager, to + (done + i) * p->padded_sum, &pixel);
            staged = max_size(staged, 1);
        }
    }
}
