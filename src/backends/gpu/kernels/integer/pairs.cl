/* Functions of two quantised elements. */
#include "backends/gpu/kernels/integer/codes.cl"
#include "backends/gpu/kernels/integer/maps_params.h"

FUNCTION ints load_operand(const GLOBAL uint8_t *x, int row, int moves, int first, int count,
                           struct code_format format) {
    if (moves)
        return load_steps(x, row + first, count, format);
    int bits = format.is_wide ? ((const GLOBAL uint16_t *)x)[row] : x[row];
    return (ints)((bits ^ format.sign) - format.sign - format.zero_point);
}

FUNCTION ints look_up_pairs(const GLOBAL uint8_t *table, ints indices) {
    int32_t lanes[LANES];
    STORE_VECTOR(LANES, lanes, indices);
    for (int i = 0; i < LANES; i++)
        lanes[i] = table[lanes[i]];
    return LOAD_VECTOR(LANES, lanes);
}

FUNCTION ints add_steps(const struct code_pair_params *p, ints a, ints b) {
    struct factors of_a = in_every_lane(p->factors[0]), of_b = in_every_lane(p->factors[1]);
    int sign = p->pairing == PAIR_SUBTRACT ? -1 : 1;
    if (p->rule == RULE_FLOAT)
        return nearest_steps(TO(float, a) * float_factors(of_a) + TO(float, sign *b) * float_factors(of_b));
    int unit = 1 << p->headroom;
    ints sum = rescale(p->rule, a * unit, of_a) + sign * rescale(p->rule, b * unit, of_b);
    return rescale(p->rule, sum, in_every_lane(p->result));
}

KERNEL(pair_codes, struct code_pair_params) {
    if (ITEM(0) >= p.items)
        return;
    int vectors = (p.length - 1) / LANES + 1, row = ITEM(0) / vectors, first = (ITEM(0) - row * vectors) * LANES;
    int count = p.length - first, starts[2];
    locate_in_loops(&p.rows, row, starts);
    ints a = load_operand(OPERAND(uint8_t, 1), starts[0], p.moves[0], first, count, p.formats[0]);
    ints b = load_operand(OPERAND(uint8_t, 2), starts[1], p.moves[1], first, count, p.formats[1]), steps;
    if (p.pairing == PAIR_LOOK_UP)
        steps = look_up_pairs(OPERAND(uint8_t, 3), a << 8 | b);
    else if (p.pairing == PAIR_MULTIPLY)
        steps = rescale(p.rule, TO(int32_t, TO(uint32_t, a) * TO(uint32_t, b)), in_every_lane(p.result));
    else
        steps = add_steps(&p, a, b);
    store_steps(OPERAND(uint8_t, 0), row * p.length + first, count, p.y, steps);
}
