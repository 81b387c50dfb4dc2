/* The cells whose whole state is their output: the plain one and the GRU. */
#include "ops/recurrent/sequence.h"

#include <string.h>

enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE, GRU_GATE_COUNT };

struct cell_step {
    const struct wide_tensor *inputs;
    const struct unary_attrs *activation;
    size_t features, units;
    struct estimate *x, *hidden;
    struct terms terms;
};

static struct sequence cell_sequence(const struct node *node) {
    const struct rnn_attrs *attrs = node->attrs;
    return sequence_of(node, attrs->time_major);
}

static size_t cell_units(const struct node *node) {
    return matrix_size(node, node->op == &op_gru ? GRU_RECURRENT : RNN_RECURRENT, 1);
}

static size_t cell_term_count(const struct node *node) {
    return cell_sequence(node).features + cell_units(node) + 2;
}

static size_t cell_scratch_bytes(const struct node *node) {
    return step_scratch_bytes(cell_term_count(node), cell_sequence(node).features + 2 * cell_units(node));
}

static double cell_flops(const struct node *node) {
    return 2 * count_output_elements(node) * (double)cell_term_count(node) * (node->op == &op_gru ? GRU_GATE_COUNT : 1);
}

static assay_status run_cell(const struct evaluation *evaluation, size_t state_input,
                             struct estimate (*next_hidden)(struct cell_step *step, size_t unit)) {
    const struct node *node = evaluation->node;
    const struct rnn_attrs *attrs = node->attrs;
    struct sequence sequence = cell_sequence(node);
    struct cell_step step = {.inputs = evaluation->inputs,
                             .activation = &attrs->activation,
                             .features = sequence.features,
                             .units = cell_units(node),
                             .x = step_estimates(evaluation, cell_term_count(node)),
                             .terms = terms_start(evaluation, cell_term_count(node))};
    step.hidden = step.x + step.features;
    struct estimate *next = step.hidden + step.units;
    for (size_t batch = 0; batch < sequence.batches; batch++) {
        load_row(&step.inputs[state_input], batch, step.units, step.hidden);
        for (size_t time = 0; time < sequence.steps; time++) {
            size_t row = sequence_row(&sequence, batch, time);
            load_row(&step.inputs[0], row, step.features, step.x);
            for (size_t unit = 0; unit < step.units; unit++)
                next[unit] = next_hidden(&step, unit);
            memcpy(step.hidden, next, step.units * sizeof *next);
            store_row(evaluation, 0, row, step.units, step.hidden);
        }
        store_row(evaluation, 1, batch, step.units, step.hidden);
    }
    return ASSAY_OK;
}

static const struct attr_field RNN_FIELDS[] = {
    ATTR_FIELD(struct rnn_attrs, time_major, ATTR_BOOL),
    ATTR_FIELD(struct rnn_attrs, activation, ATTR_UNARY),
    {0},
};

static assay_status rnn_shapes(const struct node *node, assay_error *error) {
    TRY(check_sequence(node, error));
    struct sequence sequence = cell_sequence(node);
    size_t units = cell_units(node);
    TRY(check_matrix(node, RNN_RECURRENT, units, units, error));
    TRY(check_matrix(node, RNN_WEIGHTS, units, sequence.features, error));
    TRY(check_vector(node, RNN_BIAS, units, error));
    set_sequence_shape(node, units);
    return infer_state_shape(node, RNN_HIDDEN, 1, sequence.batches, units, error);
}

static struct estimate rnn_next_hidden(struct cell_step *step, size_t unit) {
    add_products(&step->terms, &step->inputs[RNN_WEIGHTS], unit, step->x, step->features);
    add_products(&step->terms, &step->inputs[RNN_RECURRENT], unit, step->hidden, step->units);
    add_element(&step->terms, &step->inputs[RNN_BIAS], unit);
    return step_activate(&step->terms, step->activation, take_sum(&step->terms));
}

static assay_status rnn_reference(const struct evaluation *evaluation) {
    return run_cell(evaluation, RNN_HIDDEN, rnn_next_hidden);
}

const struct op op_rnn = {
    .name = "rnn",
    .min_inputs = RNN_INPUT_COUNT,
    .max_inputs = RNN_INPUT_COUNT,
    .max_outputs = 2,
    .attrs_size = sizeof(struct rnn_attrs),
    .fields = RNN_FIELDS,
    .infer_types = infer_common_float_type,
    .infer_shapes = rnn_shapes,
    .reference = rnn_reference,
    .scratch_bytes = cell_scratch_bytes,
    .flops = cell_flops,
};

static assay_status gru_types(const struct node *node, assay_error *error) {
    TRY(check_present(node, INPUT(GRU_RECURRENT) | INPUT(GRU_HIDDEN), error));
    return infer_common_float_type(node, error);
}

static assay_status gru_shapes(const struct node *node, assay_error *error) {
    TRY(check_sequence(node, error));
    struct sequence sequence = cell_sequence(node);
    size_t units = cell_units(node), rows = GRU_GATE_COUNT * units;
    TRY(check_matrix(node, GRU_RECURRENT, rows, units, error));
    TRY(check_matrix(node, GRU_WEIGHTS, rows, sequence.features, error));
    TRY(check_vector(node, GRU_BIAS, rows, error));
    TRY(check_vector(node, GRU_RECURRENT_BIAS, rows, error));
    set_sequence_shape(node, units);
    return infer_state_shape(node, GRU_HIDDEN, 1, sequence.batches, units, error);
}

static void add_input_part(struct cell_step *step, size_t row) {
    add_products(&step->terms, &step->inputs[GRU_WEIGHTS], row, step->x, step->features);
    add_element(&step->terms, &step->inputs[GRU_BIAS], row);
}

static void add_recurrent_part(struct cell_step *step, size_t row) {
    add_products(&step->terms, &step->inputs[GRU_RECURRENT], row, step->hidden, step->units);
    add_element(&step->terms, &step->inputs[GRU_RECURRENT_BIAS], row);
}

static struct estimate gru_gate(struct cell_step *step, size_t gate, size_t unit) {
    add_input_part(step, gate * step->units + unit);
    add_recurrent_part(step, gate * step->units + unit);
    return step_activate(&step->terms, &GATE_ACTIVATION, take_sum(&step->terms));
}

static struct estimate gru_next_hidden(struct cell_step *step, size_t unit) {
    struct terms *terms = &step->terms;
    struct estimate update = gru_gate(step, GRU_UPDATE, unit), reset = gru_gate(step, GRU_RESET, unit);
    add_recurrent_part(step, GRU_CANDIDATE * step->units + unit);
    add_term(terms, step_product(terms, reset, take_sum(terms)));
    add_input_part(step, GRU_CANDIDATE * step->units + unit);
    struct estimate candidate = step_activate(terms, step->activation, take_sum(terms));
    add_term(terms, step_product(terms, update, step->hidden[unit]));
    add_term(terms, step_product(terms, step_complement(terms, update), candidate));
    return take_sum(terms);
}

static assay_status gru_reference(const struct evaluation *evaluation) {
    return run_cell(evaluation, GRU_HIDDEN, gru_next_hidden);
}

const struct op op_gru = {
    .name = "gru",
    .min_inputs = 2,
    .max_inputs = GRU_INPUT_COUNT,
    .max_outputs = 2,
    .attrs_size = sizeof(struct rnn_attrs),
    .fields = RNN_FIELDS,
    .infer_types = gru_types,
    .infer_shapes = gru_shapes,
    .reference = gru_reference,
    .scratch_bytes = cell_scratch_bytes,
    .flops = cell_flops,
};
