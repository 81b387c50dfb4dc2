/* What the RNN, the GRU and the LSTM share: their rules, and the walk along each sequence with its bound. */
#ifndef OPS_RECURRENT_CELL_H
#define OPS_RECURRENT_CELL_H

#include "ops/recurrent/sequence.h"

struct cell_sizes {
    struct sequence sequence;
    size_t cells, outputs; /* they differ only in an LSTM with a projection */
};

/* Of a node of any of the three, whose input is a sequence. */
struct cell_sizes cell_sizes(const struct node *node);

/* NULL if they are left out. */
static inline const struct value *cell_lengths(const struct node *node) {
    return node_input(node, node->op->max_inputs - 1);
}

MUST_USE assay_status infer_cell_types(const struct node *node, assay_error *error);
/* That input 0 is a sequence, and that the lengths fit it. */
MUST_USE assay_status check_cell_sequence(const struct node *node, assay_error *error);

struct cell_step {
    const struct wide_tensor *inputs;
    const struct cell_attrs *attrs;
    struct cell_sizes sizes;
    struct estimate *x;
    struct estimate *hidden, *cell;     /* the state; only an LSTM has a cell */
    struct estimate *gates[GATE_COUNT]; /* room for a row of `cells` each */
    struct terms terms;
};

size_t cell_scratch_bytes(const struct node *node);
/* `advance` replaces the step's state with the next one. The state starts as the inputs from `first_state` on. */
assay_status run_cell(const struct evaluation *evaluation, size_t first_state, void (*advance)(struct cell_step *step));

struct estimate apply_cell_function(const struct terms *terms, const struct cell_function *function, struct estimate x);
/* A limit that is not positive stands for none. */
struct estimate clip_to(const struct terms *terms, float limit, struct estimate x);
/* The function of a gate's sum, which is clipped first. */
struct estimate activate_gate(const struct cell_step *step, const struct cell_function *function, struct estimate sum);

#endif
