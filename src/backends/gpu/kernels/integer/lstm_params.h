/* The parameters of one time step of the integer LSTM. */
#ifndef BACKENDS_GPU_KERNELS_INTEGER_LSTM_PARAMS_H
#define BACKENDS_GPU_KERNELS_INTEGER_LSTM_PARAMS_H

#include "backends/gpu/kernels/integer/codes_params.h"

/* The lanes of a vector. */
enum { INPUT_LANE, FORGET_LANE, CELL_LANE, OUTPUT_LANE, GATE_LANES };

enum { FROM_X, FROM_HIDDEN, FROM_CELL, GATE_SOURCES };

struct lstm_cell_constants {
    int32_t biases[GATE_LANES], peepholes[GATE_LANES];
};

/* Operands: the next hidden state, x, the constants, the last hidden state, the next cell, the last cell, which may be
 * the same. The constants are those of each cell, and then int8 weights as [features + cells][cells][gates].
 * `parts` items of a group share a cell of a batch. */
struct byte_lstm_params {
    int32_t batches, features, cells, parts;
    int32_t x_stride, last_stride, next_stride; /* from one batch to the next */
    int32_t x_zero_point, hidden_zero_point, gated_zero_point;
    int32_t has_input_gate, cell_exponent, cell_limit, rule;
    /* The members of a scaling_factor, for each source and gate. */
    int32_t multipliers[GATE_SOURCES][GATE_LANES], exponents[GATE_SOURCES][GATE_LANES];
    uint32_t fractions[GATE_SOURCES][GATE_LANES];
    struct scaling_factor to_hidden;
};

#endif
