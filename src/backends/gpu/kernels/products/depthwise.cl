/* A convolution in which each result has one input channel. An item takes a vector of channels along a span of one
 * line, PIXELS at a time, so that each weight that it loads serves several. */
#include "backends/gpu/kernels/products/epilogue.cl"

enum { PIXELS = 4 };

/* What output channels `channel` and on read of a pixel. */
INLINED floats load_inputs(const struct depthwise_params *p, const GLOBAL float *pixel, int channel) {
    if (p->multiplier == 1 && channel + LANES <= p->channels)
        return LOAD_VECTOR(LANES, pixel + channel);
    float lanes[LANES];
    for (int i = 0; i < LANES; i++)
        lanes[i] = pixel[min(channel + i, p->channels - 1) / p->multiplier];
    return LOAD_VECTOR(LANES, lanes);
}

/* One line of taps, for the outputs from `first` on. A constant `is_plain` promises that all of these exist, that no
 * tap meets the padding, and that the channels are a whole vector of the input's. */
INLINED void add_line(const struct depthwise_params *p, const GLOBAL float *line, int inputs,
                      const GLOBAL float *weights, int channel, int first, bool is_plain, floats sums[PIXELS]) {
    struct sweep across = p->axes[SWEEP_WIDTH];
    for (int tap = 0; tap < across.size; tap++, weights += p->vectors * LANES) {
        floats weight = LOAD_VECTOR(LANES, weights);
        UNROLLED
        for (int i = 0; i < PIXELS; i++) {
            int output = is_plain ? first + i : min(first + i, across.output - 1);
            int x = output * across.stride + tap * across.dilation + across.origin;
            if (is_plain)
                sums[i] = fma(LOAD_VECTOR(LANES, line + channel + x * inputs), weight, sums[i]);
            else if ((uint32_t)x < (uint32_t)across.input)
                sums[i] = fma(load_inputs(p, line + x * inputs, channel), weight, sums[i]);
        }
    }
}

INLINED bool is_plain_block(const struct depthwise_params *p, int channel, int first) {
    struct sweep across = p->axes[SWEEP_WIDTH];
    return p->multiplier == 1 && channel + LANES <= p->channels && across.dilation > 0 &&
           first + PIXELS <= across.output && first * across.stride + across.origin >= 0 &&
           (first + PIXELS - 1) * across.stride + (across.size - 1) * across.dilation + across.origin < across.input;
}

KERNEL(depthwise, struct depthwise_params) {
    if (ITEM(0) >= p.items)
        return;
    struct sweep deep = p.axes[SWEEP_DEPTH], down = p.axes[SWEEP_HEIGHT], across = p.axes[SWEEP_WIDTH];
    int span = ITEM(0) / p.vectors, line = span / p.spans, plane = line / down.output, image = plane / deep.output;
    int channel = (ITEM(0) - span * p.vectors) * LANES, start = (span - line * p.spans) * p.span;
    int row = line - plane * down.output, layer = plane - image * deep.output, inputs = p.channels / p.multiplier;
    int at = image * p.y_stride + layer * deep.y_stride + row * down.y_stride + channel;
    struct destination to = {OPERAND(float, 0), OPERAND(const float, 3), OPERAND(const float, 4)};

    for (int first = start, end = min(start + p.span, across.output); first < end; first += PIXELS) {
        bool is_plain = is_plain_block(&p, channel, first);
        floats sums[PIXELS];
        UNROLLED
        for (int i = 0; i < PIXELS; i++)
            sums[i] = splat(0.0f);
        for (int kz = 0; kz < deep.size; kz++)
            for (int ky = 0; ky < down.size; ky++) {
                int z = layer * deep.stride + kz * deep.dilation + deep.origin;
                int y = row * down.stride + ky * down.dilation + down.origin;
                if ((uint32_t)z >= (uint32_t)deep.input || (uint32_t)y >= (uint32_t)down.input)
                    continue;
                int pixel = ((image * deep.input + z) * down.input + y) * across.input;
                size_t tap = (kz * down.size + ky) * across.size;
                const GLOBAL float *x = OPERAND(const float, 1) + pixel * inputs;
                const GLOBAL float *weights = OPERAND(const float, 2) + tap * p.vectors * LANES + channel;
                if (is_plain)
                    add_line(&p, x, inputs, weights, channel, first, true, sums);
                else
                    add_line(&p, x, inputs, weights, channel, first, false, sums);
            }
        UNROLLED
        for (int i = 0; i < PIXELS; i++)
            if (first + i < end)
                finish_lanes(p.epilogue, to, sums[i], channel, at + (first + i) * across.y_stride,
                             p.channels - channel);
    }
}
