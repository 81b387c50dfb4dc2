/* What the LSTM's float reference and its integer recipe share. */
#ifndef OPS_RECURRENT_LSTM_H
#define OPS_RECURRENT_LSTM_H

#include "ops/recurrent/cell.h"

/* That the inputs which are present make up one of the cell's variants. */
MUST_USE assay_status check_lstm_variant(const struct node *node, assay_error *error);

/* NULL if the gate has no peephole. */
static inline const struct wide_tensor *lstm_peephole(const struct wide_tensor *inputs, enum lstm_gate gate) {
    const struct wide_tensor *peephole = &inputs[LSTM_PEEPHOLES + (gate == GATE_OUTPUT ? GATE_CELL : gate)];
    return gate != GATE_CELL && peephole->cells ? peephole : NULL;
}

extern const struct quantized_op QUANTIZED_LSTM;

#endif
