/* Transposed depthwise convolution with a stride. Each line of the result stays in the cache while the lines of x that
 * reach it are added in, a tap at a time. */

INLINE void add_product(float *y, const float *x, const float *weights, size_t lanes) {
    vf_store_some(y, vf_madd(vf_load_some(x, lanes), vf_load_some(weights, lanes), vf_load_some(y, lanes)), lanes);
}

static void spread_kernel_row(const struct channelwise_params *p, float *y, const float *x, const float *weights) {
    const struct slide *across = &p->axes[WIDTH];
    const ptrdiff_t channels = (ptrdiff_t)p->channels, stride = across->stride;
    for (ptrdiff_t kx = 0; kx < across->size; kx++, weights += channels) {
        struct tap_range inputs = positions_of_tap(across, kx, across->input, across->output);
        for (ptrdiff_t i = inputs.first; i < inputs.end; i++) {
            float *to = y + (inputs.origin + i * stride) * channels;
            ptrdiff_t c = 0;
            for (; c + LANES <= channels; c += LANES)
                add_product(to + c, x + i * channels + c, weights + c, LANES);
            if (c < channels)
                add_product(to + c, x + i * channels + c, weights + c, (size_t)(channels - c));
        }
    }
}

static void start_line(const struct channelwise_params *p, float *y, const float *bias, const float *residual) {
    size_t count = (size_t)p->axes[WIDTH].output * p->channels;
    if (residual)
        __builtin_memmove(y, residual, count * sizeof(float));
    else
        __builtin_memset(y, 0, count * sizeof(float));
    for (float *pixel = y; bias && pixel < y + count; pixel += p->channels)
        for (size_t c = 0; c < p->channels; c += LANES) {
            size_t lanes = min_size(LANES, p->channels - c);
            vf_store_some(pixel + c, vf_load_some(pixel + c, lanes) + vf_load_some(bias + c, lanes), lanes);
        }
}

static void depthwise_transposed_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct channelwise_params *p = params;
    const struct slide *axes = p->axes;
    size_t line_size = (size_t)axes[WIDTH].output * p->channels;
    ptrdiff_t channels = (ptrdiff_t)p->channels;
    (void)scratch;
    for (size_t line = task * p->lines_per_task; line < min_size((task + 1) * p->lines_per_task, p->lines); line++) {
        struct pixel pixel = pixel_of_row(axes, line * (size_t)axes[WIDTH].output);
        float *y = (float *)operands[GEMM_Y] + line * line_size;
        start_line(p, y, operands[GEMM_BIAS], optional_at(operands[GEMM_RESIDUAL], line * line_size));
        for (ptrdiff_t row = 0; row < axes[DEPTH].size * axes[HEIGHT].size; row++) {
            ptrdiff_t z = tap_position(&axes[DEPTH], pixel.at[DEPTH], row / axes[HEIGHT].size, true);
            ptrdiff_t i = tap_position(&axes[HEIGHT], pixel.at[HEIGHT], row % axes[HEIGHT].size, true);
            if (!is_inside(&axes[DEPTH], z) || !is_inside(&axes[HEIGHT], i))
                continue;
            ptrdiff_t source = (pixel.image * axes[DEPTH].input + z) * axes[HEIGHT].input + i;
            spread_kernel_row(p, y, (const float *)operands[GEMM_X] + source * axes[WIDTH].input * channels,
                              (const float *)operands[GEMM_WEIGHTS] + row * axes[WIDTH].size * channels);
        }
        if (p->activation.kind != FUNCTION_IDENTITY)
            map_function(&p->activation, y, y, line_size);
    }
}
