/* Depthwise convolution of bytes. An item keeps ITEM_ROWS pixels of a line in registers, so a weight is fetched once
 * for all of them, and its neighbours take the next channels. */
#include "backends/gpu/kernels/integer/sums.cl"

/* The taps of one line of the window. `line` is where the item's channels start in that line of x. */
INLINED void add_line(const struct byte_depthwise_params *p, const GLOBAL uint8_t *x, int line, int x_offset,
                      const GLOBAL uint8_t *weights, ints zero_points, int first, ints sums[ITEM_ROWS]) {
    const struct code_slide *across = &p->axes[ACROSS];
    for (int tap = 0; tap < across->size; tap++) {
        ints factors = load_packed(weights + tap * p->padded_channels) - zero_points;
        UNROLLED
        for (int i = 0; i < ITEM_ROWS; i++) {
            int place = (first + i) * across->stride + tap * across->dilation - across->pad;
            if (place < 0 || place >= across->input)
                continue;
            /* Lanes past the last channel may read the next pixel: their sums are dropped. */
            int at = line + place * p->channels;
            ints steps = (load_bytes(x + at, p->x_count - at) ^ p->form.x.sign) - x_offset;
            sums[i] = wrapping_sum(sums[i], steps * factors);
        }
    }
}

KERNEL(convolve_byte_channels, struct byte_depthwise_params) {
    if (ITEM(0) >= p.items)
        return;
    const struct code_slide *deep = &p.axes[DEEP], *down = &p.axes[DOWN], *across = &p.axes[ACROSS];
    int vectors = p.padded_channels / LANES, channel = ITEM(0) % vectors * LANES, strip = ITEM(0) / vectors;
    int first = strip % p.strips * ITEM_ROWS, line = strip / p.strips, plane = line / down->output;
    int top = line % down->output * down->stride - down->pad, front = plane % deep->output * deep->stride - deep->pad;
    int image = plane / deep->output, x_offset = x_offset_of(&p.form, OPERAND(uint8_t, 3), 0);
    const GLOBAL uint8_t *weights = OPERAND(uint8_t, 2) + channel;
    ints zero_points = load_packed(weights), sums[ITEM_ROWS];
    UNROLLED
    for (int i = 0; i < ITEM_ROWS; i++)
        sums[i] = (ints)(0);

    for (int layer = 0; layer < deep->size; layer++)
        for (int row = 0; row < down->size; row++) {
            int z = front + layer * deep->dilation, y = top + row * down->dilation;
            if (z < 0 || z >= deep->input || y < 0 || y >= down->input)
                continue;
            int x_line = ((image * deep->input + z) * down->input + y) * across->input * p.channels + channel;
            add_line(&p, OPERAND(uint8_t, 1), x_line, x_offset,
                     weights + (1 + (layer * down->size + row) * across->size) * p.padded_channels, zero_points, first,
                     sums);
        }

    struct product_result result = PRODUCT_RESULT;
    struct sums_place place = {(line * across->output + first) * p.channels + channel, p.channels,
                               across->output - first, channel, p.channels - channel};
    finish_sums(&p.form, result, place, sums);
}
