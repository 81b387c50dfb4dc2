/* The cells whose whole state is their output: the plain one and the GRU. */
#include "ops/recurrent/cell.h"

#include <string.h>

static double cell_flops(const struct node *node) {
    struct cell_sizes sizes = cell_sizes(node);
    size_t depth = (sizes.sequence.features + sizes.outputs) * (node->op == &op_gru ? GRU_GATE_COUNT : 1);
    return 2 * count_output_elements(node) * (double)depth;
}

static const struct attr_field CELL_FIELDS[] = {
    ATTR_FIELD(struct cell_attrs, time_major, ATTR_BOOL),
    ATTR_FIELD(struct cell_attrs, reversed, ATTR_BOOL),
    ATTR_FIELD(struct cell_attrs, gate.unary, ATTR_UNARY),
    ATTR_FIELD(struct cell_attrs, gate.is_scaled, ATTR_BOOL),
    ATTR_FIELD(struct cell_attrs, candidate.unary, ATTR_UNARY),
    ATTR_FIELD(struct cell_attrs, candidate.is_scaled, ATTR_BOOL),
    ATTR_FIELD(struct cell_attrs, gate_clip, ATTR_FLOAT),
    ATTR_FIELD(struct cell_attrs, resets_first, ATTR_BOOL),
    {0},
};

static assay_status rnn_shapes(const struct node *node, assay_error *error) {
    TRY(check_cell_sequence(node, error));
    struct cell_sizes sizes = cell_sizes(node);
    TRY(check_matrix(node, RNN_RECURRENT, sizes.cells, sizes.cells, error));
    TRY(check_matrix(node, RNN_WEIGHTS, sizes.cells, sizes.sequence.features, error));
    TRY(check_vector(node, RNN_BIAS, sizes.cells, error));
    set_sequence_shape(node, sizes.cells);
    return infer_state_shape(node, RNN_HIDDEN, 1, sizes.sequence.batches, sizes.cells, error);
}

static void advance_rnn(struct cell_step *step) {
    size_t units = step->sizes.cells;
    struct estimate *next = step->gates[0];
    for (size_t unit = 0; unit < units; unit++) {
        add_products(&step->terms, &step->inputs[RNN_WEIGHTS], unit, step->x, step->sizes.sequence.features);
        add_products(&step->terms, &step->inputs[RNN_RECURRENT], unit, step->hidden, units);
        add_element(&step->terms, &step->inputs[RNN_BIAS], unit);
        next[unit] = activate_gate(step, &step->attrs->candidate, take_sum(&step->terms));
    }
    memcpy(step->hidden, next, units * sizeof *next);
}

static assay_status rnn_reference(const struct evaluation *evaluation) {
    return run_cell(evaluation, RNN_HIDDEN, advance_rnn);
}

const struct op op_rnn = {
    .name = "rnn",
    .min_inputs = RNN_LENGTHS,
    .max_inputs = RNN_INPUT_COUNT,
    .max_outputs = 2,
    .attrs_size = sizeof(struct cell_attrs),
    .fields = CELL_FIELDS,
    .shape_operands = INPUT(RNN_LENGTHS),
    .infer_types = infer_cell_types,
    .infer_shapes = rnn_shapes,
    .reference = rnn_reference,
    .scratch_bytes = cell_scratch_bytes,
    .flops = cell_flops,
};

static assay_status gru_types(const struct node *node, assay_error *error) {
    TRY(check_present(node, INPUT(GRU_RECURRENT) | INPUT(GRU_HIDDEN), error));
    return infer_cell_types(node, error);
}

static assay_status gru_shapes(const struct node *node, assay_error *error) {
    TRY(check_cell_sequence(node, error));
    struct cell_sizes sizes = cell_sizes(node);
    size_t rows = GRU_GATE_COUNT * sizes.cells;
    TRY(check_matrix(node, GRU_RECURRENT, rows, sizes.cells, error));
    TRY(check_matrix(node, GRU_WEIGHTS, rows, sizes.sequence.features, error));
    TRY(check_vector(node, GRU_BIAS, rows, error));
    TRY(check_vector(node, GRU_RECURRENT_BIAS, rows, error));
    set_sequence_shape(node, sizes.cells);
    return infer_state_shape(node, GRU_HIDDEN, 1, sizes.sequence.batches, sizes.cells, error);
}

/* `reset`, unless NULL, scales the recurrent part. */
static void compute_gru_gate(struct cell_step *step, enum gru_gate gate, const struct estimate *hidden,
                             const struct estimate *reset) {
    const struct cell_function *function = gate == GRU_CANDIDATE ? &step->attrs->candidate : &step->attrs->gate;
    struct terms *terms = &step->terms;
    for (size_t unit = 0, row = gate * step->sizes.cells; unit < step->sizes.cells; unit++, row++) {
        add_products(terms, &step->inputs[GRU_RECURRENT], row, hidden, step->sizes.cells);
        add_element(terms, &step->inputs[GRU_RECURRENT_BIAS], row);
        if (reset)
            add_term(terms, step_product(terms, reset[unit], take_sum(terms)));
        add_products(terms, &step->inputs[GRU_WEIGHTS], row, step->x, step->sizes.sequence.features);
        add_element(terms, &step->inputs[GRU_BIAS], row);
        step->gates[gate][unit] = activate_gate(step, function, take_sum(terms));
    }
}

static void advance_gru(struct cell_step *step) {
    struct terms *terms = &step->terms;
    struct estimate *update = step->gates[GRU_UPDATE], *reset = step->gates[GRU_RESET];
    compute_gru_gate(step, GRU_UPDATE, step->hidden, NULL);
    compute_gru_gate(step, GRU_RESET, step->hidden, NULL);
    if (step->attrs->resets_first) {
        for (size_t i = 0; i < step->sizes.cells; i++)
            reset[i] = step_product(terms, reset[i], step->hidden[i]);
        compute_gru_gate(step, GRU_CANDIDATE, reset, NULL);
    } else {
        compute_gru_gate(step, GRU_CANDIDATE, step->hidden, reset);
    }
    for (size_t i = 0; i < step->sizes.cells; i++) {
        add_term(terms, step_product(terms, update[i], step->hidden[i]));
        add_term(terms, step_product(terms, step_complement(terms, update[i]), step->gates[GRU_CANDIDATE][i]));
        step->hidden[i] = take_sum(terms);
    }
}

static assay_status gru_reference(const struct evaluation *evaluation) {
    return run_cell(evaluation, GRU_HIDDEN, advance_gru);
}

const struct op op_gru = {
    .name = "gru",
    .min_inputs = 2,
    .max_inputs = GRU_INPUT_COUNT,
    .max_outputs = 2,
    .attrs_size = sizeof(struct cell_attrs),
    .fields = CELL_FIELDS,
    .shape_operands = INPUT(GRU_LENGTHS),
    .infer_types = gru_types,
    .infer_shapes = gru_shapes,
    .reference = gru_reference,
    .scratch_bytes = cell_scratch_bytes,
    .flops = cell_flops,
};
