/* Depthwise convolution with any window, for those that depthwise.inc does not take. */

/* Neighbouring pixels share their weights, and eight sums in flight hide the latency of each. */
enum { BLOCK_PIXELS = 4, BLOCK_VECTORS = 2, LONE_PIXEL_VECTORS = 4 };

/* Neighbouring output pixels that have the same taps. */
struct channelwise_site {
    const struct channelwise_params *p;
    struct tap_range taps[WINDOW_AXES];
    const float *image, *weights, *bias, *residual;
    float *y;
    struct clamp clamp;
};

INLINE vf channelwise_result(const struct channelwise_site *site, vf sum, size_t channel, size_t offset, size_t lanes) {
    if (site->bias)
        sum = sum + vf_load_some(site->bias + channel, lanes);
    if (site->residual)
        sum = sum + vf_load_some(site->residual + offset, lanes);
    return vf_clamp(sum, vf_splat(site->clamp.low), vf_splat(site->clamp.high));
}

INLINE void channelwise_block(const struct channelwise_site *site, size_t channel, const int pixels, const int vectors,
                              size_t lanes) {
    const struct slide *axes = site->p->axes;
    const struct tap_range *taps = site->taps;
    ptrdiff_t channels = (ptrdiff_t)site->p->channels, pixel_step = axes[WIDTH].stride * channels;
    vf sums[BLOCK_PIXELS][LONE_PIXEL_VECTORS];
    UNROLLED_FOR (int i = 0; i < pixels; i++)
        UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
            sums[i][j] = vf_zero();

    for (ptrdiff_t kz = taps[DEPTH].first; kz < taps[DEPTH].end; kz++)
        for (ptrdiff_t ky = taps[HEIGHT].first; ky < taps[HEIGHT].end; ky++) {
            ptrdiff_t pixel = pixel_of_taps(axes, taps, kz, ky);
            ptrdiff_t tap = (kz * axes[HEIGHT].size + ky) * axes[WIDTH].size;
            for (ptrdiff_t kx = taps[WIDTH].first; kx < taps[WIDTH].end; kx++) {
                const float *x = site->image + (pixel + kx * axes[WIDTH].dilation) * channels + channel;
                UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++) {
                    vf weight = vf_load_some(site->weights + (tap + kx) * channels + channel + j * LANES, lanes);
                    UNROLLED_FOR (int i = 0; i < pixels; i++)
                        sums[i][j] = vf_madd(vf_load_some(x + i * pixel_step + j * LANES, lanes), weight, sums[i][j]);
                }
            }
        }

    UNROLLED_FOR (int i = 0; i < pixels; i++)
        UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++) {
            size_t at = channel + (size_t)j * LANES, offset = (size_t)(i * channels) + at;
            vf_store_some(site->y + offset, channelwise_result(site, sums[i][j], at, offset, lanes), lanes);
        }
}

INLINE void channelwise_pixels(const struct channelwise_site *site, const int pixels, const int vectors) {
    size_t channel = 0, channels = site->p->channels, step = (size_t)vectors * LANES;
    for (; channel + step <= channels; channel += step)
        channelwise_block(site, channel, pixels, vectors, LANES);
    for (; channel + LANES <= channels; channel += LANES)
        channelwise_block(site, channel, pixels, 1, LANES);
    if (channel < channels)
        channelwise_block(site, channel, pixels, 1, channels - channel);
}

INLINE void channelwise_line(struct channelwise_site site) {
    const struct channelwise_params *p = site.p;
    const struct slide *across = &p->axes[WIDTH];
    ptrdiff_t reach = (BLOCK_PIXELS - 1) * across->stride + (across->size - 1) * across->dilation;
    for (ptrdiff_t x = 0, pixels; x < across->output; x += pixels) {
        site.taps[WIDTH] = taps_at(across, x, false);
        ptrdiff_t origin = site.taps[WIDTH].origin;
        pixels = x + BLOCK_PIXELS <= across->output && origin >= 0 && origin + reach < across->input ? BLOCK_PIXELS : 1;
        if (pixels == BLOCK_PIXELS)
            channelwise_pixels(&site, BLOCK_PIXELS, BLOCK_VECTORS);
        else
            channelwise_pixels(&site, 1, LONE_PIXEL_VECTORS);
        site.y += (size_t)pixels * p->channels;
        site.residual = optional_at(site.residual, (size_t)pixels * p->channels);
    }
}

static void depthwise_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct channelwise_params *p = params;
    (void)scratch;
    const struct slide *axes = p->axes;
    size_t image_size = (size_t)(axes[DEPTH].input * axes[HEIGHT].input * axes[WIDTH].input) * p->channels;
    size_t line_size = (size_t)axes[WIDTH].output * p->channels;
    for (size_t line = task * p->lines_per_task; line < min_size((task + 1) * p->lines_per_task, p->lines); line++) {
        ptrdiff_t plane = (ptrdiff_t)line / axes[HEIGHT].output;
        struct channelwise_site site = {
            .p = p,
            .taps = {taps_at(&axes[DEPTH], plane % axes[DEPTH].output, false),
                     taps_at(&axes[HEIGHT], (ptrdiff_t)line % axes[HEIGHT].output, false)},
            .image = (const float *)operands[GEMM_X] + (size_t)(plane / axes[DEPTH].output) * image_size,
            .weights = operands[GEMM_WEIGHTS],
            .bias = operands[GEMM_BIAS],
            .residual = optional_at(operands[GEMM_RESIDUAL], line * line_size),
            .y = (float *)operands[GEMM_Y] + line * line_size,
            .clamp = activation_clamp(&p->activation),
        };
        channelwise_line(site);
        finish_activation(&p->activation, site.y, line_size);
    }
}
