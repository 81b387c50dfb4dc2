/* Depthwise convolution and pooling. For the first, each line of x is staged once as pairs of neighbouring taps, with
 * its padding, so that one instruction does two taps and no loop knows of borders. */

/* A vector of channels holds its scalers, then weights [kernel rows][pairs of taps][LANES][2] as int16. */
static void depthwise_pack_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_pack_params *p = params;
    const size_t lanes = p->layout.lanes;
    char *scalers = __builtin_memset((char *)operands[0] + task * p->panel_bytes, 0, p->panel_bytes);
    int16_t *to = (int16_t *)(scalers + lanes * PACKED_SCALER_BYTES);
    const int32_t *bias = operands[PACKING_BIAS];
    size_t pairs = divide_up(p->depth, 2);
    (void)scratch;
    for (size_t lane = 0, channel = task * lanes; lane < lanes && channel < p->columns; lane++, channel++) {
        struct scaler scaler = channel_scaler(p, operands, channel % p->period);
        const uint8_t *from = (const uint8_t *)operands[PACKING_WEIGHTS] + channel * p->column_stride;
        int64_t total = 0;
        for (size_t ky = 0; ky < p->taps; ky++)
            for (size_t kx = 0; kx < p->depth; kx++) {
                int32_t weight = signed_byte(from[ky * p->tap_stride + kx * p->depth_stride], p->weight_flip) -
                                 scaler.weight_zero_point;
                to[((ky * pairs + kx / 2) * lanes + lane) * 2 + kx % 2] = (int16_t)weight;
                total += weight;
            }
        set_scaler(&p->layout, scalers, lane, &scaler, (bias ? bias[channel] : 0) - p->x_zero_point * total, total);
    }
}

/* One vector of channels of a line of x, which ends so near the tensor's end that a load may need a copy, or not. */
INLINE void stage_line_of(const struct integer_depthwise_params *p, const uint8_t *line, const uint8_t *end,
                          const uint8_t *padding, vi *to, const bool is_near_end) {
    const struct slide across = p->axes[WIDTH];
    ptrdiff_t spacing = (ptrdiff_t)p->spacing, channels = (ptrdiff_t)p->channels, gap = across.dilation * channels;
    ptrdiff_t column = -across.pad_begin, stop = column + (ptrdiff_t)p->staged_width * spacing;
    ptrdiff_t inner_stop = min_int(across.input - across.dilation - (is_near_end ? LANES : 0), stop - spacing);
    int32_t flip = p->form.x_flip;
    for (; column < stop; column += spacing) {
        for (; column >= 0 && column < inner_stop; column += spacing)
            *to++ = vi_load_pairs(line + column * channels, line + column * channels + gap, flip);
        const uint8_t *taps[] = {padding, padding};
        uint8_t spares[2][LANES];
        UNROLLED_FOR (ptrdiff_t i = 0; i < 2; i++) {
            if (is_inside(&across, column + i * across.dilation))
                taps[i] = line + (column * channels + i * gap);
            if (is_near_end && taps[i] != padding)
                taps[i] = readable(taps[i], end, spares[i]);
        }
        *to++ = vi_load_pairs(taps[0], taps[1], flip);
    }
}

/* `line` is NULL in the padding. */
INLINE void stage_line(const struct integer_depthwise_params *p, const uint8_t *line, const uint8_t *end,
                       const uint8_t *padding, vi *to) {
    if (!line)
        for (const vi *stop = to + p->staged_width, zeros = vi_load_pairs(padding, padding, p->form.x_flip); to < stop;
             to++)
            *to = zeros;
    else if (end - line >= (p->axes[WIDTH].input - 1) * (ptrdiff_t)p->channels + LANES)
        stage_line_of(p, line, end, padding, to, false);
    else
        stage_line_of(p, line, end, padding, to, true);
}

/* One vector of channels of a line of the result. */
struct depthwise_line {
    const struct integer_depthwise_params *p;
    const vi *rows[MAX_KERNEL_ROWS];
    const struct scalers *scalers;
    uint8_t *y;
    size_t lanes;
    int32_t zero_point;
    struct wide_ending ending;
};

INLINE void convolve_line_of(const enum scaling scaling, const struct depthwise_line *line, const size_t height,
                             const size_t pairs, size_t lanes, const bool gives_bytes) {
    const struct integer_depthwise_params *p = line->p;
    const struct scalers *restrict scalers = line->scalers;
    const vi *restrict weights = (const vi *)(scalers + 1), *rows[MAX_KERNEL_ROWS];
    UNROLLED_UP_TO_3_FOR (size_t ky = 0; ky < height; ky++)
        rows[ky] = line->rows[ky];
    size_t step = (size_t)p->axes[WIDTH].stride / p->spacing, gap = 2 * (size_t)p->axes[WIDTH].dilation / p->spacing;
    size_t channels = p->channels, end = (size_t)p->axes[WIDTH].output * step;
    struct result_range range = range_of(&p->form.result);
    uint8_t *restrict y = line->y;
    for (size_t at = 0, offset = 0; at < end; at += step, offset += channels) {
        vi sum = vi_splat(0);
        UNROLLED_UP_TO_3_FOR (size_t ky = 0; ky < height; ky++)
            UNROLLED_UP_TO_3_FOR (size_t pair = 0; pair < pairs; pair++)
                sum = vi_dot_pairs(sum, rows[ky][at + pair * gap], weights[ky * pairs + pair]);
        if (gives_bytes)
            store_result(y + offset, scale(scaling, sum, scalers), range, lanes);
        else
            store_wide(y + offset * sizeof(int32_t), sum, line->zero_point, &line->ending, lanes);
    }
}

OUTLINE void convolve_line(const struct depthwise_line *line) {
    const struct integer_depthwise_params *p = line->p;
    size_t height = (size_t)p->axes[HEIGHT].size, pairs = divide_up((size_t)p->axes[WIDTH].size, 2);
    enum scaling scaling = p->form.result.scaling;
    if (!p->form.gives_bytes)
        convolve_line_of(scaling, line, height, pairs, line->lanes, false);
    else if (height != 3 || pairs != 2)
        convolve_line_of(scaling, line, height, pairs, line->lanes, true);
    else if (line->lanes == LANES && scaling == SCALE_FIXED)
        convolve_line_of(SCALE_FIXED, line, 3, 2, LANES, true);
    else if (line->lanes == LANES && scaling == SCALE_FIXED_AWAY)
        convolve_line_of(SCALE_FIXED_AWAY, line, 3, 2, LANES, true);
    else if (line->lanes == LANES && scaling == SCALE_FLOAT)
        convolve_line_of(SCALE_FLOAT, line, 3, 2, LANES, true);
    else
        convolve_line_of(scaling, line, 3, 2, line->lanes, true);
}

/* A task is some lines of one image, for a block of channels. The scratch memory holds, for each of its vectors, a ring
 * of the lines that a window spans. */
static void depthwise_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_depthwise_params *p = params;
    const struct slide *down = &p->axes[HEIGHT], *across = &p->axes[WIDTH];
    size_t vectors = divide_up(p->channels, LANES), blocks = divide_up(vectors, p->block_vectors);
    size_t bands = divide_up((size_t)down->output, p->task_lines), image = task / blocks / bands;
    size_t first_line = task / blocks % bands * p->task_lines, first_vector = task % blocks * p->block_vectors;
    size_t x_line = (size_t)across->input * p->channels, y_line = (size_t)across->output * p->channels;
    const uint8_t *x = operands[GEMM_X], *end = x + p->x_bytes;
    x += image * (size_t)down->input * x_line;
    struct depthwise_line line = {.p = p, .zero_point = zero_point_of_row(&p->form, operands[PRODUCT_ZERO_POINTS], 0)};
    size_t result_bytes = p->form.gives_bytes ? 1 : sizeof(int32_t);
    uint8_t padding[LANES];
    __builtin_memset(padding, line.zero_point ^ p->form.x_flip, sizeof padding);
    size_t staged_end = 0; /* in lines of the padded input */
    for (size_t y = first_line; y < min_size(first_line + p->task_lines, (size_t)down->output); y++) {
        size_t top = y * (size_t)down->stride;
        vi *ring = scratch;
        for (size_t v = first_vector; v < min_size(first_vector + p->block_vectors, vectors); v++) {
            for (size_t row = max_size(top, staged_end); row < top + p->staged_lines; row++) {
                ptrdiff_t source = (ptrdiff_t)row - down->pad_begin;
                stage_line(p, is_inside(down, source) ? x + (size_t)source * x_line + v * LANES : NULL, end, padding,
                           ring + (row & p->ring_mask) * p->staged_width);
            }
            for (ptrdiff_t ky = 0; ky < down->size; ky++)
                line.rows[ky] = ring + ((top + (size_t)(ky * down->dilation)) & p->ring_mask) * p->staged_width;
            line.scalers = (const struct scalers *)((const char *)operands[GEMM_WEIGHTS] + v * p->vector_bytes);
            line.y =
                (uint8_t *)operands[GEMM_Y] + ((image * (size_t)down->output + y) * y_line + v * LANES) * result_bytes;
            line.lanes = min_size(LANES, p->channels - v * LANES);
            if (!p->form.gives_bytes)
                line.ending = wide_ending_of(&p->form, operands, line.scalers, v * LANES, line.lanes);
            convolve_line(&line);
            ring += (p->ring_mask + 1) * p->staged_width;
        }
        staged_end = top + p->staged_lines;
    }
}

/* Of the `count` values as they are stored: the flip is also what those exceed the signed ones by. */
INLINE vi pool_vector(const struct slide *axes, size_t channels, int32_t flip, const struct tap_range taps[WINDOW_AXES],
                      int32_t count, const uint8_t *image, const uint8_t *end, const bool takes_max) {
    vi result = vi_splat(takes_max ? INT8_MIN : 0);
    uint8_t spare[LANES];
    for (ptrdiff_t kz = taps[DEPTH].first; kz < taps[DEPTH].end; kz++)
        for (ptrdiff_t ky = taps[HEIGHT].first; ky < taps[HEIGHT].end; ky++) {
            ptrdiff_t pixel = pixel_of_taps(axes, taps, kz, ky);
            for (ptrdiff_t kx = taps[WIDTH].first; kx < taps[WIDTH].end; kx++) {
                const uint8_t *from = image + (size_t)(pixel + kx * axes[WIDTH].dilation) * channels;
                vi v = vi_load_bytes(readable(from, end, spare), flip);
                result = takes_max ? vi_max(result, v) : result + v;
            }
        }
    return takes_max ? result + flip : result + flip * count;
}

static void pool_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_pool_params *p = params;
    const uint8_t *x = operands[1], *end = x + p->x_bytes;
    size_t image_bytes = (size_t)(p->axes[DEPTH].input * p->axes[HEIGHT].input * p->axes[WIDTH].input) * p->channels;
    struct result_range range = range_of(&p->result);
    struct scalers scalers;
    spread_scaler(&scalers, &p->scaler);
    (void)scratch;
    for (size_t row = task * p->task_pixels; row < min_size((task + 1) * p->task_pixels, p->pixels); row++) {
        struct pixel pixel = pixel_of_row(p->axes, row);
        struct tap_range taps[WINDOW_AXES];
        for (int axis = 0; axis < WINDOW_AXES; axis++)
            taps[axis] = taps_at(&p->axes[axis], pixel.at[axis], p->counts_padding);
        float divisor = (float)(taps[DEPTH].counted * taps[HEIGHT].counted * taps[WIDTH].counted);
        int32_t count = 1;
        for (int axis = 0; axis < WINDOW_AXES; axis++)
            count *= (int32_t)(taps[axis].end - taps[axis].first);
        for (size_t c = 0; c < p->channels; c += LANES) {
            const uint8_t *image = x + (size_t)pixel.image * image_bytes + c;
            vi y = p->pooling == BYTES_MAX
                       ? pool_vector(p->axes, p->channels, p->x_flip, taps, count, image, end, true)
                       : pool_vector(p->axes, p->channels, p->x_flip, taps, count, image, end, false);
            if (p->pooling == BYTES_AVERAGE)
                y = round_small(vi_to_float(y) / divisor, true);
            else if (p->pooling == BYTES_SCALED_AVERAGE)
                y = round_small(vi_to_float(y - p->x_zero_point * count) / divisor * (float)p->scaler.real, false);
            else if (p->pooling == BYTES_SCALED_SUM)
                y = scale(p->result.scaling, y, &scalers);
            store_result((uint8_t *)operands[0] + row * p->channels + c, y, range, min_size(LANES, p->channels - c));
        }
    }
}
