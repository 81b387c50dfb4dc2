/* Pooling, reductions and softmax on quantised tensors. */
#include "backends/gpu/kernels/integer/codes.cl"
#include "backends/gpu/kernels/integer/exact.cl"
#include "backends/gpu/kernels/integer/reductions_params.h"

FUNCTION ints empty_summary(int summary) {
    const int beyond = 1 << 16;
    return (ints)(summary == CODES_GREATEST ? -beyond : summary == CODES_LEAST ? beyond : 0);
}

FUNCTION ints merge_summaries(int summary, ints a, ints b) {
    return summary == CODES_GREATEST ? greatest(a, b) : summary == CODES_LEAST ? least(a, b) : wrapping_sum(a, b);
}

FUNCTION floats exact_means(ints sums, int divisor) {
    float lanes[LANES];
    STORE_VECTOR(LANES, lanes, TO(float, sums));
    for (int i = 0; i < LANES; i++)
        lanes[i] = exact_quotient(lanes[i], (float)divisor);
    return LOAD_VECTOR(LANES, lanes);
}

FUNCTION ints finish_summary(const struct code_summary_form *form, ints total, int divisor) {
    if (form->summary == CODES_AVERAGE)
        return (total + (total < 0 ? (ints)(-divisor / 2) : (ints)(divisor / 2))) / divisor;
    if (form->summary == CODES_SCALED_AVERAGE)
        return nearest_steps(exact_means(total, divisor) * float_factors(in_every_lane(form->factor)));
    return form->summary == CODES_SCALED_SUM ? rescale(form->rule, total, in_every_lane(form->factor)) : total;
}

FUNCTION int taps_before(const struct code_slide *axis, int start, int limit) {
    int taps = limit <= start ? 0 : (limit - start - 1) / axis->dilation + 1;
    return taps < axis->size ? taps : axis->size;
}

KERNEL(pool_codes, struct code_pool_params) {
    if (ITEM(0) >= p.items)
        return;
    int vectors = (p.channels - 1) / LANES + 1, channel = ITEM(0) % vectors * LANES, pixel = ITEM(0) / vectors;
    int image = pixel, divisor = 1, firsts[SLIDE_AXES], counts[SLIDE_AXES];
    for (int i = ACROSS; i >= DEEP; i--) {
        const struct code_slide *axis = &p.axes[i];
        int start = image % axis->output * axis->stride - axis->pad, skipped = taps_before(axis, start, 0);
        image /= axis->output;
        firsts[i] = start + skipped * axis->dilation;
        counts[i] = taps_before(axis, start, axis->input) - skipped;
        divisor *= p.counts_padding ? taps_before(axis, start, p.padded_ends[i]) : counts[i];
    }
    ints total = empty_summary(p.form.summary);
    for (int layer = 0; layer < counts[DEEP]; layer++)
        for (int row = 0; row < counts[DOWN]; row++) {
            int plane = image * p.axes[DEEP].input + firsts[DEEP] + layer * p.axes[DEEP].dilation;
            int line = plane * p.axes[DOWN].input + firsts[DOWN] + row * p.axes[DOWN].dilation;
            for (int tap = 0; tap < counts[ACROSS]; tap++) {
                int place = line * p.axes[ACROSS].input + firsts[ACROSS] + tap * p.axes[ACROSS].dilation;
                ints steps =
                    load_steps(OPERAND(uint8_t, 1), place * p.channels + channel, p.channels - channel, p.form.x);
                total = merge_summaries(p.form.summary, total, steps);
            }
        }
    store_steps(OPERAND(uint8_t, 0), pixel * p.channels + channel, p.channels - channel, p.form.y,
                finish_summary(&p.form, total, divisor > 0 ? divisor : 1));
}

KERNEL(reduce_codes, struct code_reduce_params) {
    SHARED ints totals[GROUP_ITEMS];
    int item = ITEM_IN_GROUP(0), width = GROUP_ITEMS / p.parts, part = item / width,
        vector = GROUP(0) * width + item % width;
    int row_vectors = (p.channels - 1) / LANES + 1, channel = vector % row_vectors * LANES, row = vector / row_vectors;
    ints total = empty_summary(p.form.summary);
    for (int i = part; i < p.length && vector < p.vectors; i += p.parts) {
        int at = (row * p.length + i) * p.channels + channel;
        total =
            merge_summaries(p.form.summary, total, load_steps(OPERAND(uint8_t, 1), at, p.channels - channel, p.form.x));
    }
    totals[item] = total;
    BARRIER();
    if (part == 0 && vector < p.vectors) {
        for (int i = 1; i < p.parts; i++)
            total = merge_summaries(p.form.summary, total, totals[item + i * width]);
        store_steps(OPERAND(uint8_t, 0), row * p.channels + channel, p.channels - channel, p.form.y,
                    finish_summary(&p.form, total, p.length));
    }
}

/* a * b / 2^31, with ties going up. */
FUNCTION int multiply_fractions(int a, int b) {
    return (int)(((int64_t)a * b + (1 << 30)) >> 31);
}

/* 2^61 / x for x in [2^30, 2^31), by the recipe's three steps of Newton's. */
FUNCTION int invert_mantissa(int x) {
    int estimate = 1515870810 + multiply_fractions(x, -1010580540);
    for (int step = 0; step < 3; step++)
        estimate += 4 * multiply_fractions(estimate, (1 << 29) - multiply_fractions(x, estimate));
    return estimate < 1 << 30 ? 2 * estimate : 0x7fffffff;
}

KERNEL(softmax_bytes, struct code_softmax_params) {
    enum { SUM_HEADROOM = 12, RESULT_BITS = 8 };
    SHARED int32_t maxima[GROUP_ITEMS];
    SHARED uint64_t sums[GROUP_ITEMS];
    int item = ITEM_IN_GROUP(0), part = item % p.parts, row = GROUP(0) * (GROUP_ITEMS / p.parts) + item / p.parts;
    int length = row < p.rows ? p.length : 0, start = row / p.stride * length * p.stride + row % p.stride;
    const GLOBAL uint8_t *x = OPERAND(uint8_t, 1) + start;
    const GLOBAL int32_t *exponentials = OPERAND(int32_t, 2);

    int largest = 0;
    for (int i = part; i < length; i += p.parts)
        largest = (x[i * p.stride] ^ p.sign) > largest ? x[i * p.stride] ^ p.sign : largest;
    maxima[item] = largest;
    BARRIER();
    for (int i = item - part; i < item - part + p.parts; i++)
        largest = maxima[i] > largest ? maxima[i] : largest;

    uint64_t sum = 0;
    for (int i = part; i < length; i += p.parts)
        sum += ((exponentials[largest - (x[i * p.stride] ^ p.sign)] >> (SUM_HEADROOM - 1)) + 1) >> 1;
    sums[item] = sum;
    BARRIER();
    if (length == 0)
        return;
    sum = 0;
    for (int i = item - part; i < item - part + p.parts; i++)
        sum += sums[i];

    int top = top_bit_of(sum), reciprocal = invert_mantissa((int)(sum << (63 - top) >> 33));
    int bits = top + SUM_HEADROOM - RESULT_BITS;
    for (int i = part; i < length; i += p.parts) {
        int share = multiply_fractions(reciprocal, exponentials[largest - (x[i * p.stride] ^ p.sign)]);
        int steps = bits < 32 ? ((share >> (bits - 1)) + 1) >> 1 : 0;
        OPERAND(uint8_t, 0)[start + i * p.stride] = (uint8_t)((steps < 255 ? steps : 255) ^ p.sign);
    }
}
