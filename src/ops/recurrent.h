/* Recurrent cells. Each takes its state as inputs and gives the next state as further outputs, in the same order.
 *
 * A sequence is [batch, time, features], or [time, batch, features] if time-major, or [batch, features] for one step.
 * The first output is the hidden state after each step, laid out likewise. Weights are [out, in], and a state may have
 * any shape that holds a row for each batch.
 *
 * The last input of an RNN, a GRU or an LSTM may give each sequence's length, as int32. Past it the first output is
 * zero and the state rests. */
#ifndef OPS_RECURRENT_H
#define OPS_RECURRENT_H

#include "ops/ops.h"

/* If scaled, the identity stands for alpha * x + beta, and any other f for alpha * f(beta * x). */
struct cell_function {
    struct unary_attrs unary;
    attr_bool is_scaled;
};

static const struct cell_function CELL_SIGMOID = {.unary.kind = UNARY_SIGMOID}, CELL_TANH = {.unary.kind = UNARY_TANH};

struct cell_attrs {
    attr_bool time_major;
    attr_bool reversed; /* each sequence is taken from its end to its start */
    struct cell_function gate, candidate;
    float gate_clip;        /* where positive, the limit of what goes into those two functions */
    attr_bool resets_first; /* GRU: the reset gate applies before the recurrent product and its bias, not after */
};

/* hidden = candidate(weights x + recurrent hidden + bias) */
enum { RNN_X, RNN_WEIGHTS, RNN_RECURRENT, RNN_BIAS, RNN_HIDDEN, RNN_LENGTHS, RNN_INPUT_COUNT };
extern const struct op op_rnn; /* cell_attrs */

/* The weights and biases stack the gates of enum gru_gate. The biases may be left out. */
enum { GRU_X, GRU_WEIGHTS, GRU_BIAS, GRU_RECURRENT, GRU_RECURRENT_BIAS, GRU_HIDDEN, GRU_LENGTHS, GRU_INPUT_COUNT };
extern const struct op op_gru; /* cell_attrs */

/* Without weights for the input gate, it is 1 - the forget gate. Peepholes, the projection and its bias, and the scales
 * of layer normalisation may be left out. */
enum {
    LSTM_X,
    LSTM_WEIGHTS, /* one for each gate, as are the recurrent weights, the biases and the norms */
    LSTM_RECURRENT = LSTM_WEIGHTS + GATE_COUNT,
    LSTM_PEEPHOLES = LSTM_RECURRENT + GATE_COUNT, /* the cell gate has none */
    LSTM_BIASES = LSTM_PEEPHOLES + GATE_COUNT - 1,
    LSTM_PROJECTION = LSTM_BIASES + GATE_COUNT,
    LSTM_PROJECTION_BIAS,
    LSTM_HIDDEN,
    LSTM_CELL,
    LSTM_NORMS,
    LSTM_LENGTHS = LSTM_NORMS + GATE_COUNT,
    LSTM_INPUT_COUNT
};

struct lstm_attrs {
    struct cell_attrs cell;           /* first, so that these serve as cell_attrs too */
    struct cell_function output;      /* of the cell on its way out */
    attr_bool forgets_by_input;       /* the forget gate is 1 - the input gate, whatever its weights */
    float cell_clip, projection_clip; /* where positive */
    /* Quantised only: the scale of each gate before layer normalisation, and the quantization of the gated cell. */
    float gate_scales[GATE_COUNT];
    float gated_scale;
    int32_t gated_zero_point;
};
extern const struct op op_lstm; /* quantised: int8, with an int16 cell, peepholes and norms, and int32 biases */

/* One step of a bank of filters, each a product with x that is then weighed over its last few results. An output sums
 * `rank` filters. x is [batch, in], the weights [filters, in] and [filters, memory]; the bias may be left out. */
struct svdf_attrs {
    int32_t rank;
    struct unary_attrs activation;
};
enum { SVDF_X, SVDF_FEATURE_WEIGHTS, SVDF_TIME_WEIGHTS, SVDF_BIAS, SVDF_MEMORY, SVDF_INPUT_COUNT };
extern const struct op op_svdf; /* quantised: int8, with int16 time weights and memory, and an int32 bias */

#endif
