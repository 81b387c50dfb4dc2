/* Resizing quantised pictures. */
#include "backends/gpu/kernels/integer/codes.cl"
#include "backends/gpu/kernels/integer/reductions_params.h"

enum { FRACTION_BITS = 10 }; /* that a position has, unless it is in float */

FUNCTION float weight_of(struct code_neighbours neighbours, int side) {
    return side ? neighbours.fraction : 1 - neighbours.fraction;
}

FUNCTION int64_t in_fixed_point(float weight) {
    return (int64_t)(weight * (1 << FRACTION_BITS));
}

KERNEL(resize_codes, struct code_resize_params) {
    if (ITEM(0) >= p.items)
        return;
    int vectors = (p.channels - 1) / LANES + 1, channel = ITEM(0) % vectors * LANES, pixel = ITEM(0) / vectors;
    int line = pixel / p.to[1], image = line / p.to[0], count = p.channels - channel;
    const GLOBAL struct code_neighbours *table = OPERAND(struct code_neighbours, 2);
    struct code_neighbours row = table[line % p.to[0]], column = table[p.to[0] + pixel % p.to[1]];
    floats in_float = (floats)(0);
    longs exact = (longs)(0);
    for (int j = 0; j < 2; j++)
        for (int i = 0; i < 2; i++) {
            int source = (image * p.from[0] + row.cells[i]) * p.from[1] + column.cells[j];
            ints codes = load_steps(OPERAND(uint8_t, 1), source * p.channels + channel, count, p.format);
            float down = weight_of(row, i), across = weight_of(column, j);
            if (p.is_in_float)
                in_float += TO(float, codes) * down * across;
            else
                exact += TO(int64_t, codes) * (in_fixed_point(down) * in_fixed_point(across));
        }
    exact -= exact >> 63 & (p.ties_away ? 1 : 0);
    ints result =
        p.is_in_float ? TO(int32_t, in_float + 0.5F) : TO(int32_t, shift_to_nearest(exact, (ints)(2 * FRACTION_BITS)));
    store_steps(OPERAND(uint8_t, 0), pixel * p.channels + channel, count, p.format, result);
}
