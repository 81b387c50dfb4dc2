/* What the LSTM's float reference and its integer recipe share. */
#ifndef OPS_RECURRENT_LSTM_H
#define OPS_RECURRENT_LSTM_H

#include "ops/quantized/rescale.h"
#include "ops/recurrent/cell.h"

/* That the inputs which are present make up one of the cell's variants. */
MUST_USE assay_status check_lstm_variant(const struct node *node, assay_error *error);

/* NULL if the gate has no peephole. */
static inline const struct wide_tensor *lstm_peephole(const struct wide_tensor *inputs, enum lstm_gate gate) {
    const struct wide_tensor *peephole = &inputs[LSTM_PEEPHOLES + (gate == GATE_OUTPUT ? GATE_CELL : gate)];
    return gate != GATE_CELL && peephole->cells ? peephole : NULL;
}

static inline const struct value *peephole_input(const struct node *node, enum lstm_gate gate) {
    return gate == GATE_CELL ? NULL : node_input(node, LSTM_PEEPHOLES + (gate == GATE_OUTPUT ? GATE_CELL : gate));
}

/* ---- The constants of the integer recipe ---- */

/* From each product to the gate's own scale. */
struct gate_recipe {
    struct rescale from_x, from_hidden, from_cell;
};
struct gate_recipe lstm_gate_recipe(const struct node *node, enum lstm_gate gate);
/* From the product of the output gate and the cell's tanh to a byte. */
struct rescale lstm_gated_rescale(const struct node *node);
/* The cell's scale is 2 to this power. */
int lstm_cell_exponent(const struct node *node);
/* The most steps that the cell may have, or 0 if it is not clipped. */
int64_t lstm_cell_limit(const struct node *node);

extern const struct quantized_op QUANTIZED_LSTM;

#endif
