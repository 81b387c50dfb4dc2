/* Depthwise convolution, straight from x: a word of channels and two taps at a time. */

enum { TAPS_OF_3X3 = 9 };

/* A group of channels holds its scalers, then weights as int16: [pairs of taps][channels][2], and for a last odd tap
 * channels 0, 2, 1 and 3. */
static void dsp_depthwise_pack_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_pack_params *p = params;
    struct dsp_scaler *scalers = __builtin_memset((char *)operands[0] + task * p->panel_bytes, 0, p->panel_bytes);
    int16_t *to = (int16_t *)(scalers + DSP_WORD);
    size_t taps = p->taps * p->depth;
    (void)scratch;
    for (size_t j = 0; j < DSP_WORD; j++) {
        size_t channel = group_start(task, DSP_WORD, p->columns) + j;
        const uint8_t *from = (const uint8_t *)operands[PACKING_WEIGHTS] + channel * p->column_stride;
        int64_t total = 0;
        for (size_t tap = 0; tap < taps; tap++) {
            int32_t weight =
                signed_byte(from[tap / p->depth * p->tap_stride + tap % p->depth * p->depth_stride], p->weight_flip) -
                channel_scaler(p, operands, channel).weight_zero_point;
            size_t slot = (tap | 1) < taps ? 2 * j + tap % 2 : j % 2 * 2 + j / 2;
            to[tap / 2 * 2 * DSP_WORD + slot] = (int16_t)weight;
            total += weight;
        }
        pack_scaler(&scalers[j], p, operands, channel, total);
    }
}

/* Pixels of one line whose taps lie alike. */
struct dsp_stretch {
    const uint8_t **taps; /* of the first pixel */
    size_t tap_count, pixels, channels, x_step;
    int32_t flips;
    const void *groups;
    uint8_t *y;
    struct byte_result result;
};

/* `halves` has two channels of one tap, and then of another. Returns the next weights. */
INLINE const int32_t *add_two_channels(int32_t sums[2], int32_t halves, const int32_t *weights) {
    int32_t first, second;
    weights = take_two_words(weights, &first, &second);
    sums[0] = add_both_products(sums[0], even_bytes(halves), first);
    sums[1] = add_both_products(sums[1], odd_bytes(halves), second);
    return weights;
}

INLINE const int32_t *add_two_taps(int32_t sums[DSP_WORD], const uint8_t **taps, size_t at, int32_t flips,
                                   const int32_t *weights) {
    int32_t a = vi_load(taps[0] + at) ^ flips, b = vi_load(taps[1] + at) ^ flips;
    int32_t low = low_halves(a, b), high = high_halves(a, b);
    return add_two_channels(sums + 2, high, add_two_channels(sums, low, weights));
}

INLINE const int32_t *add_lone_tap(int32_t sums[DSP_WORD], int32_t word, const int32_t *weights) {
    int32_t even_weights, odd_weights, even = even_bytes(word), odd = odd_bytes(word);
    weights = take_two_words(weights, &even_weights, &odd_weights);
    sums[0] = add_low_product(sums[0], even, even_weights);
    sums[1] = add_low_product(sums[1], odd, odd_weights);
    sums[2] = add_high_product(sums[2], even, even_weights);
    sums[3] = add_high_product(sums[3], odd, odd_weights);
    return weights;
}

/* The channels that lie `at` bytes after each tap. DSP_PLAIN has nine taps. Returns the next group. */
INLINE const void *convolve_group(const struct dsp_stretch *stretch, const struct dsp_scaler *scalers, size_t at,
                                  uint8_t *y, const enum dsp_case kind) {
    const uint8_t **taps = stretch->taps;
    size_t tap_count = kind == DSP_PLAIN ? TAPS_OF_3X3 : stretch->tap_count;
    const int32_t *weights = (const int32_t *)(scalers + DSP_WORD);
    int32_t sums[DSP_WORD] = {0}, flips = kind == DSP_PLAIN ? 0 : stretch->flips;
    if (kind == DSP_PLAIN) {
        UNROLLED_FOR (size_t tap = 0; tap + 1 < TAPS_OF_3X3; tap += 2)
            weights = add_two_taps(sums, taps + tap, at, flips, weights);
    } else {
        for (size_t tap = 0; tap + 1 < tap_count; tap += 2)
            weights = add_two_taps(sums, taps + tap, at, flips, weights);
    }
    if (tap_count % 2)
        weights = add_lone_tap(sums, vi_load(taps[tap_count - 1] + at) ^ flips, weights);
    const struct byte_result result = stretch->result;
    UNROLLED_FOR (size_t j = 0; j < DSP_WORD; j++)
        y[j] = dsp_result(sums[j], &scalers[j], &result, kind);
    return weights;
}

INLINE void convolve_stretch(const struct dsp_stretch *stretch, const enum dsp_case kind) {
    const void *group = stretch->groups, *next;
    for (size_t n = 0; n * DSP_WORD < stretch->channels; n++, group = next) {
        size_t at = group_start(n, DSP_WORD, stretch->channels), end = at + stretch->pixels * stretch->x_step;
        uint8_t *y = stretch->y + at;
        do {
            next = convolve_group(stretch, group, at, y, kind);
            y += stretch->channels;
            at += stretch->x_step;
        } while (at != end);
    }
}

static void convolve_plain_3x3(struct dsp_stretch stretch) {
    convolve_stretch(&stretch, DSP_PLAIN);
}

static void convolve_fixed(struct dsp_stretch stretch) {
    convolve_stretch(&stretch, DSP_FIXED);
}

static void convolve_float(struct dsp_stretch stretch) {
    convolve_stretch(&stretch, DSP_FLOAT);
}

/* Points the taps at a window, and returns for how many pixels they will do. */
INLINE size_t find_taps(const struct dsp_conv_params *p, const uint8_t *image, ptrdiff_t top, ptrdiff_t left,
                        const uint8_t *padding, const uint8_t **taps) {
    const struct slide *down = &p->down, *across = &p->across;
    bool meets_padding = false;
    ptrdiff_t right = left + (across->size - 1) * across->dilation;
    for (ptrdiff_t ky = 0, y = top; ky < down->size; ky++, y += down->dilation)
        for (ptrdiff_t column = left; column <= right; column += across->dilation) {
            bool is_real = is_inside(down, y) && is_inside(across, column);
            *taps++ = is_real ? image + (size_t)(y * across->input + column) * p->x_channels : padding;
            meets_padding |= !is_real;
        }
    return meets_padding ? 1 : (size_t)((across->input - 1 - right) / across->stride + 1);
}

/* The scratch memory holds the taps, and then a pixel of padding. */
OUTLINE void convolve_lines(const struct dsp_conv_params *p, void *const *operands,
                            void (*convolve)(struct dsp_stretch stretch)) {
    const struct slide *down = &p->down, *across = &p->across;
    struct dsp_stretch stretch = {.taps = operands[DSP_SCRATCH],
                                  .tap_count = (size_t)(down->size * across->size),
                                  .channels = p->x_channels,
                                  .x_step = (size_t)across->stride * p->x_channels,
                                  .flips = in_each_byte(p->x_flip),
                                  .groups = operands[GEMM_WEIGHTS],
                                  .y = operands[GEMM_Y],
                                  .result = p->result};
    const uint8_t *padding =
        __builtin_memset((void *)(stretch.taps + stretch.tap_count), p->x_zero_point ^ p->x_flip, p->x_channels);
    for (ptrdiff_t line = 0; line < (ptrdiff_t)p->images * down->output; line++) {
        const uint8_t *image = (const uint8_t *)operands[GEMM_X] +
                               (size_t)(line / down->output * down->input * across->input) * p->x_channels;
        ptrdiff_t top = line % down->output * down->stride - down->pad_begin;
        for (ptrdiff_t done = 0; done < across->output; done += (ptrdiff_t)stretch.pixels) {
            size_t alike = find_taps(p, image, top, done * across->stride - across->pad_begin, padding, stretch.taps);
            stretch.pixels = min_size(alike, (size_t)(across->output - done));
            convolve(stretch);
            stretch.y += stretch.pixels * stretch.channels;
        }
    }
}

static void dsp_depthwise_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct dsp_conv_params *p = params;
    bool is_plain_3x3 = is_plain(p) && p->down.size * p->across.size == TAPS_OF_3X3;
    (void)task, (void)scratch;
    convolve_lines(p, operands, is_plain_3x3 ? convolve_plain_3x3 : convolve_fixed);
}

static void dsp_float_depthwise_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct dsp_conv_params *p = params;
    (void)task, (void)scratch;
    convolve_lines(p, operands, convolve_float);
}
