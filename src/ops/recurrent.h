/* Recurrent cells. Each takes its state as inputs and gives the next state as further outputs, in the same order.
 *
 * A sequence is [batch, time, features], or [time, batch, features] if time-major, or [batch, features] for one step.
 * The first output is the hidden state after each step, laid out likewise. Weights are [out, in], and a state may have
 * any shape that holds a row for each batch. */
#ifndef OPS_RECURRENT_H
#define OPS_RECURRENT_H

#include "ops/ops.h"

/* hidden = activation(weights x + recurrent hidden + bias) */
struct rnn_attrs {
    attr_bool time_major;
    struct unary_attrs activation;
};
enum { RNN_X, RNN_WEIGHTS, RNN_RECURRENT, RNN_BIAS, RNN_HIDDEN, RNN_INPUT_COUNT };
extern const struct op op_rnn;

/* The weights stack the update gate, the reset gate and the candidate. The reset gate applies after the recurrent
 * product and its bias. The biases may be left out. */
enum { GRU_X, GRU_WEIGHTS, GRU_BIAS, GRU_RECURRENT, GRU_RECURRENT_BIAS, GRU_HIDDEN, GRU_INPUT_COUNT };
extern const struct op op_gru; /* rnn_attrs, with the candidate's activation */

enum lstm_gate { GATE_INPUT, GATE_FORGET, GATE_CELL, GATE_OUTPUT, GATE_COUNT };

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
    LSTM_INPUT_COUNT = LSTM_NORMS + GATE_COUNT
};

struct lstm_attrs {
    attr_bool time_major;
    struct unary_attrs activation;    /* of the cell gate, and of the cell on its way out */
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
