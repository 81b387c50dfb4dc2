/* Depthwise convolution, a patch at a time. Its input is copied with its padding, so that no later loop knows of
 * borders, and each vector of channels is then staged as pairs of neighbouring taps, so that one instruction does two.
 */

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

struct patch {
    const struct integer_depthwise_params *p;
    const uint8_t *image, *end; /* the latter is that of the whole tensor */
    ptrdiff_t top, left;        /* in x */
    size_t lines, pixels;       /* that it meets in x, and has in y */
    int32_t zero_point;
    /* In scratch memory. */
    vi *bytes, *pairs, *sums;
    size_t *corners, *offsets; /* of each pixel: in bytes from the start of the pairs, and in elements of y */
};

/* Four vectors of channels from `channel` on, as signed bytes. */
OUTLINE void copy_patch(const struct patch *patch, size_t channel) {
    const struct integer_depthwise_params *p = patch->p;
    const ptrdiff_t width = (ptrdiff_t)p->staged_width, channels = (ptrdiff_t)p->channels, left = patch->left;
    const ptrdiff_t first = min_int(max_int(-left, 0), width), end = min_int(width, p->axes[WIDTH].input - left);
    const vi padding = vi_splat_byte(patch->zero_point), flip = vi_splat_byte(p->form.x_flip);
    vi *to = patch->bytes;
    for (ptrdiff_t y = patch->top; y < patch->top + (ptrdiff_t)patch->lines; y++, to += width) {
        ptrdiff_t i = 0;
        if (is_inside(&p->axes[HEIGHT], y) && first < end) {
            const uint8_t *from = patch->image + (y * p->axes[WIDTH].input + left + first) * channels + channel;
            ptrdiff_t room = patch->end - from, at = 0;
            for (; i < first; i++)
                to[i] = padding;
            for (; i < end && at + VECTOR_BYTES <= room; i++, at += channels)
                to[i] = vi_load(from + at) ^ flip;
            for (; i < end; i++, at += channels) {
                __builtin_memcpy(&to[i], from + at, (size_t)(room - at));
                to[i] ^= flip;
            }
        }
        for (; i < width; i++)
            to[i] = padding;
    }
}

INLINE void pair_taps(const struct patch *patch, size_t vector) {
    const struct integer_depthwise_params *p = patch->p;
    const size_t step = p->spacing * VECTOR_BYTES, gap = (size_t)p->axes[WIDTH].dilation * VECTOR_BYTES;
    const uint8_t *from = (const uint8_t *)patch->bytes + vector * LANES;
    const uint8_t *end = from + patch->lines * p->staged_width * VECTOR_BYTES - gap;
    vi *to = patch->pairs;
    UNROLLED_UP_TO_3_FOR (; from < end; from += step)
        *to++ = vi_load_pairs(from, from + gap, 0);
}

/* Takes up to four pixels `together`; there are corners to spare for that. */
INLINE void convolve_patch_of(const struct patch *patch, const vi *restrict weights, const size_t height,
                              const size_t pairs, const size_t together) {
    const struct integer_depthwise_params *p = patch->p;
    const size_t line_step = (size_t)p->axes[HEIGHT].dilation * p->staged_width / p->spacing;
    const size_t pair_step = 2 * (size_t)p->axes[WIDTH].dilation / p->spacing, pixels = patch->pixels;
    const size_t *corners = patch->corners;
    const vi *staged = patch->pairs;
    vi *restrict results = patch->sums;
    for (size_t i = 0; i < pixels; i += together) {
        vi sums[4] = {vi_splat(0), vi_splat(0), vi_splat(0), vi_splat(0)};
        UNROLLED_UP_TO_3_FOR (size_t ky = 0; ky < height; ky++)
            UNROLLED_UP_TO_3_FOR (size_t pair = 0; pair < pairs; pair++) {
                const char *taps = (const char *)(staged + ky * line_step + pair * pair_step);
                UNROLLED_FOR (size_t j = 0; j < together; j++)
                    sums[j] = vi_dot_pairs(sums[j], vi_load(taps + corners[i + j]), weights[ky * pairs + pair]);
            }
        UNROLLED_FOR (size_t j = 0; j < together; j++)
            results[i + j] = sums[j];
    }
}

OUTLINE void convolve_patch(const struct patch *patch, size_t vector, const vi *weights) {
    size_t height = (size_t)patch->p->axes[HEIGHT].size, pairs = divide_up((size_t)patch->p->axes[WIDTH].size, 2);
    pair_taps(patch, vector);
    if (height == 3 && pairs == 2)
        convolve_patch_of(patch, weights, 3, 2, 1);
    else
        convolve_patch_of(patch, weights, height, pairs, 4);
}

static struct patch find_patch(const struct integer_depthwise_params *p, void *const *operands, size_t index,
                               void *scratch) {
    const struct slide down = p->axes[HEIGHT], across = p->axes[WIDTH];
    size_t columns = divide_up((size_t)across.output, p->patch_width),
           rows = divide_up((size_t)down.output, p->patch_height);
    size_t image = index / columns / rows, top = index / columns % rows * p->patch_height,
           left = index % columns * p->patch_width;
    size_t height = min_size(p->patch_height, (size_t)down.output - top),
           width = min_size(p->patch_width, (size_t)across.output - left);
    size_t staged = p->staged_height * p->staged_width, room = round_up(p->patch_height * p->patch_width, 4);
    const uint8_t *x = operands[GEMM_X];
    struct patch patch = {
        .p = p,
        .image = x + image * (size_t)(down.input * across.input) * p->channels,
        .end = x + p->x_bytes,
        .top = (ptrdiff_t)top * down.stride - down.pad_begin,
        .left = (ptrdiff_t)left * across.stride - across.pad_begin,
        .lines = p->staged_height - (p->patch_height - height) * (size_t)down.stride,
        .zero_point = zero_point_of_row(&p->form, operands[PRODUCT_ZERO_POINTS], 0),
    };
    patch.corners = scratch;
    patch.offsets = patch.corners + room;
    patch.sums = (vi *)((uint64_t *)scratch + 2 * room);
    patch.bytes = patch.sums + room;
    patch.pairs = patch.bytes + staged;
    const size_t step = (size_t)across.stride / p->spacing * VECTOR_BYTES, channels = p->channels;
    const size_t line_step = (size_t)down.stride * p->staged_width / p->spacing * VECTOR_BYTES;
    size_t count = 0;
    for (size_t y = 0; y < height; y++) {
        size_t start = ((image * (size_t)down.output + top + y) * (size_t)across.output + left) * channels;
        for (size_t i = 0; i < width; i++, count++) {
            patch.corners[count] = y * line_step + i * step;
            patch.offsets[count] = start + i * channels;
        }
    }
    for (patch.pixels = count; count % 4; count++)
        patch.corners[count] = 0;
    return patch;
}

static void depthwise_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_depthwise_params *p = params;
    size_t vectors = divide_up(p->channels, LANES), blocks = divide_up(vectors, p->task_vectors);
    size_t first = task % blocks * p->task_vectors;
    const struct patch patch = find_patch(p, operands, task / blocks, scratch);
    uint8_t *y = operands[GEMM_Y];
    for (size_t v = first; v < min_size(first + p->task_vectors, vectors); v++) {
        const struct scalers *scalers =
            (const struct scalers *)((const char *)operands[GEMM_WEIGHTS] + v * p->vector_bytes);
        size_t channel = v * LANES, lanes = min_size(LANES, p->channels - channel);
        if ((v - first) % 4 == 0)
            copy_patch(&patch, channel);
        convolve_patch(&patch, (v - first) % 4, (const vi *)(scalers + 1));
        if (p->form.gives_bytes) {
            finish_strip(&(struct strip){&p->form.result, scalers, patch.sums, 1, y + channel, patch.offsets,
                                         patch.pixels, lanes});
            continue;
        }
        struct wide_ending ending = wide_ending_of(&p->form, operands, scalers, channel, lanes);
        for (size_t i = 0; i < patch.pixels; i++)
            store_wide(y + (patch.offsets[i] + channel) * sizeof(int32_t), patch.sums[i], patch.zero_point, &ending,
                       lanes);
    }
}
