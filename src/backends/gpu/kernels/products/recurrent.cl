/* The element-wise part of a recurrent cell's step. An item takes one unit of one sequence. */
#include "backends/gpu/kernels/common/unary.cl"
#include "backends/gpu/kernels/products/recurrent_params.h"

/* Each points at the unit's own element of the first gate or state. */
struct unit {
    const GLOBAL float *from_x, *from_hidden, *peepholes;
    GLOBAL float *hidden, *second_state;
};

FUNCTION float apply(struct gate_function function, float x) {
    if (function.is_scaled && function.kind == UNARY_IDENTITY)
        return function.alpha * x + function.beta;
    float y = activate(function.kind, function.is_scaled ? function.beta * x : x, function.alpha, function.beta);
    return function.is_scaled ? function.alpha * y : y;
}

FUNCTION float open_gate(const struct cell_params *p, struct gate_function function, float sum) {
    return apply(function, clip_between(sum, -p->gate_clip, p->gate_clip));
}

FUNCTION float gate_sum(const struct cell_params *p, struct unit unit, int gate) {
    return unit.from_x[gate * p->units] + unit.from_hidden[gate * p->units];
}

FUNCTION float advance_gru(const struct cell_params *p, struct unit unit) {
    float update = open_gate(p, p->gate, gate_sum(p, unit, GRU_UPDATE));
    float reset = p->resets_first ? 1.0f : open_gate(p, p->gate, gate_sum(p, unit, GRU_RESET));
    float sum = fma(reset, unit.from_hidden[GRU_CANDIDATE * p->units], unit.from_x[GRU_CANDIDATE * p->units]);
    return fma(1.0f - update, open_gate(p, p->candidate, sum), update * *unit.hidden);
}

/* The cell gate has no peephole, so the output gate's takes its place. */
FUNCTION float open_lstm_gate(const struct cell_params *p, struct unit unit, int gate, float cell) {
    float sum = gate_sum(p, unit, gate);
    if (p->has_peepholes)
        sum = fma(unit.peepholes[min(gate, (int)GATE_CELL) * p->units], cell, sum);
    return open_gate(p, p->gate, sum);
}

FUNCTION float advance_lstm(const struct cell_params *p, struct unit unit) {
    float cell = *unit.second_state;
    float input = open_lstm_gate(p, unit, GATE_INPUT, cell), forget = open_lstm_gate(p, unit, GATE_FORGET, cell);
    if (p->coupling == INPUT_FROM_FORGET)
        input = 1.0f - forget;
    else if (p->coupling == FORGET_FROM_INPUT)
        forget = 1.0f - input;
    cell = fma(input, open_gate(p, p->candidate, gate_sum(p, unit, GATE_CELL)), forget * cell);
    cell = clip_between(cell, -p->cell_clip, p->cell_clip);
    *unit.second_state = cell;
    return open_lstm_gate(p, unit, GATE_OUTPUT, cell) * apply(p->output, cell);
}

KERNEL(advance_cell, struct cell_params) {
    int sequence = ITEM(0) / p.units, index = ITEM(0) - sequence * p.units;
    if (sequence >= p.sequences)
        return;
    int row = p.first_row + sequence * p.sequence_rows;
    GLOBAL float *y = OPERAND(float, 0) + row * p.units + index, *hidden = OPERAND(float, 3) + ITEM(0);
    struct unit unit = {OPERAND(const float, 1) + row * p.gates * p.units + index,
                        OPERAND(const float, 2) + sequence * p.gates * p.units + index, OPERAND(const float, 4) + index,
                        hidden, hidden + p.sequences * p.units};
    if (p.stage == RESET_GRU)
        *unit.second_state = open_gate(&p, p.gate, gate_sum(&p, unit, GRU_RESET)) * *hidden;
    else if (p.has_lengths && p.time >= OPERAND(const int32_t, 5)[sequence])
        *y = 0.0f;
    else
        *y = *hidden = p.stage == ADVANCE_LSTM  ? advance_lstm(&p, unit)
                       : p.stage == ADVANCE_GRU ? advance_gru(&p, unit)
                                                : open_gate(&p, p.candidate, gate_sum(&p, unit, 0));
}

KERNEL(copy_state, struct state_copy_params) {
    if (ITEM(0) < p.count)
        OPERAND(float, 0)[ITEM(0)] = OPERAND(const float, 1)[ITEM(0)];
}
