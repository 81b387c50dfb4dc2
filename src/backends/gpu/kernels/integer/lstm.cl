/* One time step of TFLite's integer LSTM. A vector holds the four gates of a cell. */
#include "backends/gpu/kernels/integer/codes.cl"
#include "backends/gpu/kernels/integer/lstm_params.h"

/* A number in Qn has 16 bits, of which 15 - n are fractional. */
enum { ALMOST_ONE = 32767, ONE_IN_Q2 = 1 << 13, GATE_INTEGER_BITS = 3 };

FUNCTION int within(int x, int low, int high) {
    return x < low ? low : x > high ? high : x;
}

FUNCTION int in_16_bits(int x) {
    return within(x, -ALMOST_ONE - 1, ALMOST_ONE);
}

FUNCTION int times(int a, int b) {
    return in_16_bits((a * b + (1 << 14)) >> 15);
}

/* With ties away from zero. */
FUNCTION int halved(int x, int bits) {
    return (x + (1 << (bits - 1)) - (x < 0)) >> bits;
}

/* exp(-size) in Q0: a series around -1/8 for the last quarter, and a factor for each bit of the whole quarters. */
FUNCTION int decay(int size, int integer_bits) {
    const int factors[] = {25520, 19875, 12055, 4435, 600, 11}, at_centre = 28918, third = 10923;
    int quarter_bits = 13 - integer_bits, quarters = (size - 1) >> quarter_bits;
    int d = ((quarters << quarter_bits) - size) * (1 << integer_bits) + (1 << 12), square = times(d, d);
    int higher_terms = halved(times(halved(times(square, square), 2) + times(square, d), third) + square, 1);
    int result = in_16_bits(at_centre + times(at_centre, d + higher_terms));
    UNROLLED
    for (int bit = 0; bit < 6; bit++)
        result = quarters >> bit & 1 ? times(result, factors[bit]) : result;
    return quarters >> 6 ? 0 : result;
}

/* 2 / (1 + exp(-|x|)) in Q2, by three of Newton's steps. */
FUNCTION int upper_curve(int x, int integer_bits) {
    int middle = (decay((int)abs(x), integer_bits) + ALMOST_ONE + 1) / 2, estimate = 23130 + times(middle, -15420);
    for (int step = 0; step < 3; step++)
        estimate += in_16_bits(4 * times(estimate, ONE_IN_Q2 - times(middle, estimate)));
    return estimate;
}

FUNCTION int gate_logistic(int x) {
    if (x == 0)
        return 1 << 14;
    int upper = in_16_bits(2 * upper_curve(x, GATE_INTEGER_BITS));
    return x > 0 ? upper : ALMOST_ONE - upper;
}

FUNCTION int fixed_tanh(int x, int integer_bits) {
    if (x == 0)
        return 0;
    int upper = in_16_bits(4 * (upper_curve(x, integer_bits + 1) - ONE_IN_Q2));
    return x > 0 ? upper : -upper;
}

FUNCTION ints clamp_lanes(ints x, int limit) {
    return least(greatest(x, (ints)(-limit - 1)), (ints)(limit));
}

/* Adds one source's sums to the gates, in their scale. */
FUNCTION ints add_source(const struct byte_lstm_params *p, int source, ints gates, ints sums) {
    struct factors factors = {LOAD_VECTOR(LANES, p->multipliers[source]), LOAD_VECTOR(LANES, p->exponents[source]),
                              LOAD_VECTOR(LANES, p->fractions[source])};
    return clamp_lanes(gates + clamp_lanes(rescale(p->rule, sums, factors), 1 << 16), ALMOST_ONE);
}

FUNCTION ints share_of_product(const struct byte_lstm_params *p, const GLOBAL int8_t *weights,
                               const GLOBAL int8_t *vector, int zero_point, int part, int length) {
    ints sums = (ints)(0);
    for (int k = part; k < length; k += p->parts)
        sums = wrapping_sum(sums, (vector[k] - zero_point) *
                                      TO(int32_t, LOAD_VECTOR(LANES, weights + k * p->cells * GATE_LANES)));
    return sums;
}

/* From the gates' sums but for the peepholes. Returns the hidden state. */
FUNCTION int advance_cell(const struct byte_lstm_params *p, ints sums, ints peepholes, int *cell) {
    int32_t gates[GATE_LANES];
    STORE_VECTOR(LANES, gates, add_source(p, FROM_CELL, sums, peepholes * *cell));
    int forget = gate_logistic(gates[FORGET_LANE]);
    int input = p->has_input_gate ? gate_logistic(gates[INPUT_LANE]) : ALMOST_ONE - forget;
    int added = halved(input * fixed_tanh(gates[CELL_LANE], GATE_INTEGER_BITS), 30 + p->cell_exponent);
    *cell = within(in_16_bits(halved(forget * *cell, 15) + added), -p->cell_limit, p->cell_limit);

    STORE_VECTOR(LANES, gates, add_source(p, FROM_CELL, sums, peepholes * *cell));
    int gated = gate_logistic(gates[OUTPUT_LANE]) * fixed_tanh(*cell, 15 + p->cell_exponent);
    STORE_VECTOR(LANES, gates, clamp_lanes(rescale(p->rule, (ints)(gated), in_every_lane(p->to_hidden)), ALMOST_ONE));
    return within(gates[0] + p->gated_zero_point, -128, 127);
}

KERNEL(advance_byte_lstm, struct byte_lstm_params) {
    SHARED ints x_shares[GROUP_ITEMS], hidden_shares[GROUP_ITEMS];
    int item = ITEM_IN_GROUP(0), width = GROUP_ITEMS / p.parts, part = item / width,
        at = GROUP(0) * width + item % width;
    int batch = at / p.cells, index = at % p.cells;
    const GLOBAL struct lstm_cell_constants *constants = OPERAND(struct lstm_cell_constants, 2);
    if (batch < p.batches) {
        const GLOBAL int8_t *weights = (const GLOBAL int8_t *)(constants + p.cells) + index * GATE_LANES;
        x_shares[item] =
            share_of_product(&p, weights, OPERAND(int8_t, 1) + batch * p.x_stride, p.x_zero_point, part, p.features);
        hidden_shares[item] =
            share_of_product(&p, weights + p.features * p.cells * GATE_LANES,
                             OPERAND(int8_t, 3) + batch * p.last_stride, p.hidden_zero_point, part, p.cells);
    }
    BARRIER();
    if (part > 0 || batch >= p.batches)
        return;
    ints of_x = LOAD_VECTOR(LANES, constants[index].biases), of_hidden = (ints)(0);
    for (int i = item; i < GROUP_ITEMS; i += width) {
        of_x = wrapping_sum(of_x, x_shares[i]);
        of_hidden = wrapping_sum(of_hidden, hidden_shares[i]);
    }
    ints sums = add_source(&p, FROM_HIDDEN, add_source(&p, FROM_X, (ints)(0), of_x), of_hidden);
    int cell = OPERAND(int16_t, 5)[at];
    int hidden = advance_cell(&p, sums, LOAD_VECTOR(LANES, constants[index].peepholes), &cell);
    OPERAND(int8_t, 0)[batch * p.next_stride + index] = (int8_t)hidden;
    OPERAND(int16_t, 4)[at] = (int16_t)cell;
}

/* Operands: the hidden state on its own, and within the sequence. */
KERNEL(keep_hidden_bytes, struct byte_lstm_params) {
    int batch = ITEM(0) / p.cells;
    if (batch < p.batches)
        OPERAND(int8_t, 0)[ITEM(0)] = OPERAND(int8_t, 1)[batch * p.last_stride + ITEM(0) % p.cells];
}
