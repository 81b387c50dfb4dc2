/* A strided transposed convolution as a plain one, which has output channels for each phase of the stride. */

/* Which tap of the transposed filter a phase has at a position of the plain one. */
static inline size_t tap_of_phase(const struct phase_axis *axis, size_t phase, size_t position) {
    return phase + (axis->taps - 1 - position) * axis->stride;
}

static void phase_filter_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct phase_filter_params *p = params;
    size_t taps = p->down.taps * p->across.taps, width = p->across.taps * p->across.stride;
    size_t first = task * PHASE_TASK_INPUTS, end = min_size(first + PHASE_TASK_INPUTS, p->inputs);
    (void)scratch;
    for (size_t phase = 0; phase < p->down.stride * p->across.stride; phase++)
        for (size_t tap = 0; tap < taps; tap++) {
            size_t ky = tap_of_phase(&p->down, phase / p->across.stride, tap / p->across.taps);
            size_t kx = tap_of_phase(&p->across, phase % p->across.stride, tap % p->across.taps);
            const float *from = (const float *)operands[1] + (ky * width + kx) * p->tap_stride;
            float *to = (float *)operands[0] + phase * p->outputs * p->inputs * taps + tap;
            for (size_t output = 0; output < p->outputs; output++)
                for (size_t input = first; input < end; input++)
                    to[(output * p->inputs + input) * taps] = from[input * p->input_stride + output * p->output_stride];
        }
}

INLINE void finish_phase(float *y, const float *sums, const float *bias, const float *residual, size_t channel,
                         size_t lanes, struct clamp clamp) {
    vf sum = vf_load_some(sums + channel, lanes);
    if (bias)
        sum = sum + vf_load_some(bias + channel, lanes);
    if (residual)
        sum = sum + vf_load_some(residual + channel, lanes);
    vf_store_some(y + channel, vf_clamp(sum, vf_splat(clamp.low), vf_splat(clamp.high)), lanes);
}

static void spread_line(const struct spread_phases_params *p, float *y, const float *sums, const float *bias,
                        const float *residual) {
    const struct clamp clamp = activation_clamp(&p->activation);
    size_t channels = p->channels, stride = (size_t)p->across.stride, y_stride = p->y_stride;
    size_t phase = (size_t)p->across.pad_begin % stride, pixel_size = (size_t)p->down.stride * stride * channels;
    sums += (size_t)p->across.pad_begin / stride * pixel_size;
    for (size_t x = 0, width = (size_t)p->across.output; x < width; x++) {
        const float *addend = optional_at(residual, x * y_stride);
        size_t channel = 0;
        for (; channel + LANES <= channels; channel += LANES)
            finish_phase(y + x * y_stride, sums + phase * channels, bias, addend, channel, LANES, clamp);
        if (channel < channels)
            finish_phase(y + x * y_stride, sums + phase * channels, bias, addend, channel, channels - channel, clamp);
        if (++phase == stride && x + 1 < width) {
            phase = 0;
            sums += pixel_size;
        }
    }
}

static void spread_phases_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct spread_phases_params *p = params;
    size_t height = (size_t)p->down.output, width = (size_t)p->across.output, stride = (size_t)p->down.stride;
    size_t phase_size = (size_t)p->across.stride * p->channels,
           line_size = (size_t)p->across.input * stride * phase_size;
    size_t pieces = p->y_stride == p->channels ? 1 : width, length = width / pieces * p->channels;
    (void)scratch;
    for (size_t line = task * p->lines_per_task; line < min_size((task + 1) * p->lines_per_task, p->lines); line++) {
        size_t position = line % height + (size_t)p->down.pad_begin, start = line * width * p->y_stride;
        const float *sums = (const float *)operands[1] +
                            (line / height * (size_t)p->down.input + position / stride) * line_size +
                            position % stride * phase_size;
        float *y = (float *)operands[0] + start;
        spread_line(p, y, sums, operands[2], optional_at(operands[3], start));
        for (size_t i = 0; i < pieces && p->activation.kind > FUNCTION_CLIP; i++)
            finish_activation(&p->activation, y + i * p->y_stride, length);
    }
}
