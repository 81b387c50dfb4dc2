/* One step of a recurrent cell, after the products of its gates. */
#ifndef BACKENDS_GPU_KERNELS_PRODUCTS_RECURRENT_PARAMS_H
#define BACKENDS_GPU_KERNELS_PRODUCTS_RECURRENT_PARAMS_H

enum cell_stage { ADVANCE_RNN, RESET_GRU, ADVANCE_GRU, ADVANCE_LSTM };
enum gate_coupling { GATES_APART, INPUT_FROM_FORGET, FORGET_FROM_INPUT };

struct gate_function {
    int32_t kind, is_scaled;
    float alpha, beta;
};

/* The operands are y; the gates' sums from x, a row for each of y's; those from the hidden state, a row for each
 * sequence; the states; the peepholes; and the lengths. The states are the hidden one and then an LSTM's cell, or what
 * a GRU's reset gate leaves of the hidden one. */
struct cell_params {
    int32_t stage;
    int32_t sequences, units, gates;
    int32_t time, first_row, sequence_rows; /* the step's rows of y */
    int32_t has_peepholes, has_lengths, resets_first, coupling;
    float gate_clip, cell_clip; /* infinite for none */
    struct gate_function gate, candidate, output;
};

struct state_copy_params {
    int32_t count;
};

#endif
