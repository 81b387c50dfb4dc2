/* The LSTM's rules, and its reference for floats. */
#include "ops/recurrent/lstm.h"

#include "ops/normalize.h"

static const float NORM_EPSILON = 1e-8f;

assay_status check_lstm_variant(const struct node *node, assay_error *error) {
    bool has_input_gate = node_input(node, LSTM_WEIGHTS + GATE_INPUT) != NULL;
    input_set gates = INPUT(GATE_FORGET) | INPUT(GATE_CELL) | INPUT(GATE_OUTPUT) | (has_input_gate ? INPUT(0) : 0);
    input_set needed =
        gates << LSTM_WEIGHTS | gates << LSTM_RECURRENT | gates << LSTM_BIASES | INPUT(LSTM_HIDDEN) | INPUT(LSTM_CELL);
    if (node_input(node, LSTM_NORMS + GATE_FORGET))
        needed |= gates << LSTM_NORMS;
    if (node_input(node, LSTM_PEEPHOLES + GATE_FORGET))
        needed |= (gates & ~INPUT(GATE_OUTPUT)) << LSTM_PEEPHOLES;
    if (node_input(node, LSTM_PROJECTION_BIAS))
        needed |= INPUT(LSTM_PROJECTION);
    TRY(check_present(node, needed, error));

    input_set allowed =
        needed | INPUT(LSTM_X) | INPUT(LSTM_PROJECTION) | INPUT(LSTM_PROJECTION_BIAS) | INPUT(LSTM_LENGTHS);
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !input_set_has(allowed, i))
            return FAIL(error, ASSAY_BAD_MODEL, "input %zu is given without the others of its kind", i);
    return ASSAY_OK;
}

static assay_status lstm_types(const struct node *node, assay_error *error) {
    TRY(check_lstm_variant(node, error));
    return infer_cell_types(node, error);
}

static assay_status lstm_shapes(const struct node *node, assay_error *error) {
    TRY(check_cell_sequence(node, error));
    struct cell_sizes sizes = cell_sizes(node);
    for (size_t gate = GATE_COUNT; gate-- > 0;) {
        TRY(check_matrix(node, LSTM_RECURRENT + gate, sizes.cells, sizes.outputs, error));
        TRY(check_matrix(node, LSTM_WEIGHTS + gate, sizes.cells, sizes.sequence.features, error));
        TRY(check_vector(node, LSTM_NORMS + gate, sizes.cells, error));
    }
    for (size_t i = LSTM_PEEPHOLES; i < LSTM_PROJECTION; i++)
        TRY(check_vector(node, i, sizes.cells, error));
    TRY(check_matrix(node, LSTM_PROJECTION, sizes.outputs, sizes.cells, error));
    TRY(check_vector(node, LSTM_PROJECTION_BIAS, sizes.outputs, error));
    if (!node->inputs[LSTM_PROJECTION] && sizes.cells != sizes.outputs)
        return FAIL(error, ASSAY_BAD_MODEL, "%zu cells need a projection to give %zu outputs", sizes.cells,
                    sizes.outputs);
    /* TFLite's integer kernel takes the outputs for the length of a peephole, so its results there are accidents. */
    if (node->rounding && node->inputs[LSTM_PEEPHOLES + GATE_FORGET] && sizes.cells != sizes.outputs)
        return FAIL(error, ASSAY_UNSUPPORTED, "the integer recipe has no peepholes for %zu cells and %zu outputs",
                    sizes.cells, sizes.outputs);
    set_sequence_shape(node, sizes.outputs);
    TRY(infer_state_shape(node, LSTM_HIDDEN, 1, sizes.sequence.batches, sizes.outputs, error));
    return infer_state_shape(node, LSTM_CELL, 2, sizes.sequence.batches, sizes.cells, error);
}

static const struct lstm_attrs *attrs_of(const struct cell_step *step) {
    return (const struct lstm_attrs *)step->attrs;
}

static void normalize_gate(struct cell_step *step, enum lstm_gate gate) {
    struct terms *terms = &step->terms;
    struct estimate *values = step->gates[gate];
    for (size_t i = 0; i < step->sizes.cells; i++)
        add_term(terms, values[i]);
    struct statistics statistics = measure_terms(terms, NORM_EPSILON, false);
    terms->count = 0;
    for (size_t i = 0; i < step->sizes.cells; i++) {
        struct estimate factor =
            step_product(terms, statistics.inverse_deviation, estimate_at(&step->inputs[LSTM_NORMS + gate], i));
        struct estimate centred = {values[i].value - statistics.mean.value, values[i].bound + statistics.mean.bound};
        add_term(terms, step_product(terms, centred, factor));
        add_element(terms, &step->inputs[LSTM_BIASES + gate], i);
        values[i] = take_sum(terms);
    }
}

static void compute_gate(struct cell_step *step, enum lstm_gate gate) {
    const struct wide_tensor *inputs = step->inputs, *peephole = lstm_peephole(inputs, gate);
    struct terms *terms = &step->terms;
    struct estimate *values = step->gates[gate];
    bool normalizes = inputs[LSTM_NORMS + gate].cells != NULL;
    for (size_t i = 0; i < step->sizes.cells; i++) {
        add_products(terms, &inputs[LSTM_WEIGHTS + gate], i, step->x, step->sizes.sequence.features);
        add_products(terms, &inputs[LSTM_RECURRENT + gate], i, step->hidden, step->sizes.outputs);
        if (peephole)
            add_products(terms, peephole, i, &step->cell[i], 1);
        if (!normalizes)
            add_element(terms, &inputs[LSTM_BIASES + gate], i);
        values[i] = take_sum(terms);
    }
    if (normalizes)
        normalize_gate(step, gate);
    for (size_t i = 0; i < step->sizes.cells; i++)
        values[i] = activate_gate(step, gate == GATE_CELL ? &step->attrs->candidate : &step->attrs->gate, values[i]);
}

static void update_cell(struct cell_step *step) {
    struct terms *terms = &step->terms;
    bool has_input_gate = step->inputs[LSTM_WEIGHTS + GATE_INPUT].cells != NULL;
    for (enum lstm_gate gate = has_input_gate ? GATE_INPUT : GATE_FORGET; gate < GATE_OUTPUT; gate++)
        compute_gate(step, gate);
    for (size_t i = 0; i < step->sizes.cells; i++) {
        struct estimate forget = step->gates[GATE_FORGET][i];
        struct estimate input = has_input_gate ? step->gates[GATE_INPUT][i] : step_complement(terms, forget);
        if (attrs_of(step)->forgets_by_input)
            forget = step_complement(terms, input);
        add_term(terms, step_product(terms, forget, step->cell[i]));
        add_term(terms, step_product(terms, input, step->gates[GATE_CELL][i]));
        step->cell[i] = clip_to(terms, attrs_of(step)->cell_clip, take_sum(terms));
    }
}

static void update_hidden(struct cell_step *step) {
    struct terms *terms = &step->terms;
    const struct wide_tensor *projection = &step->inputs[LSTM_PROJECTION];
    compute_gate(step, GATE_OUTPUT);
    struct estimate *gated = projection->cells ? step->gates[GATE_OUTPUT] : step->hidden;
    for (size_t i = 0; i < step->sizes.cells; i++)
        gated[i] = step_product(terms, step->gates[GATE_OUTPUT][i],
                                apply_cell_function(terms, &attrs_of(step)->output, step->cell[i]));
    for (size_t i = 0; projection->cells && i < step->sizes.outputs; i++) {
        add_products(terms, projection, i, gated, step->sizes.cells);
        add_element(terms, &step->inputs[LSTM_PROJECTION_BIAS], i);
        step->hidden[i] = clip_to(terms, attrs_of(step)->projection_clip, take_sum(terms));
    }
}

static void advance_lstm(struct cell_step *step) {
    update_cell(step);
    update_hidden(step);
}

static assay_status lstm_reference(const struct evaluation *evaluation) {
    return run_cell(evaluation, LSTM_HIDDEN, advance_lstm);
}

static double lstm_flops(const struct node *node) {
    struct cell_sizes sizes = cell_sizes(node);
    size_t depth = GATE_COUNT * (sizes.sequence.features + sizes.outputs);
    depth += node->inputs[LSTM_PROJECTION] ? sizes.outputs : 0;
    return 2 * (double)(sizes.sequence.batches * sizes.sequence.steps) * (double)sizes.cells * (double)depth;
}

static const struct attr_field LSTM_FIELDS[] = {
    ATTR_FIELD(struct lstm_attrs, cell.time_major, ATTR_BOOL),
    ATTR_FIELD(struct lstm_attrs, cell.reversed, ATTR_BOOL),
    ATTR_FIELD(struct lstm_attrs, cell.gate.unary, ATTR_UNARY),
    ATTR_FIELD(struct lstm_attrs, cell.gate.is_scaled, ATTR_BOOL),
    ATTR_FIELD(struct lstm_attrs, cell.candidate.unary, ATTR_UNARY),
    ATTR_FIELD(struct lstm_attrs, cell.candidate.is_scaled, ATTR_BOOL),
    ATTR_FIELD(struct lstm_attrs, cell.gate_clip, ATTR_FLOAT),
    ATTR_FIELD(struct lstm_attrs, output.unary, ATTR_UNARY),
    ATTR_FIELD(struct lstm_attrs, output.is_scaled, ATTR_BOOL),
    ATTR_FIELD(struct lstm_attrs, forgets_by_input, ATTR_BOOL),
    ATTR_FIELD(struct lstm_attrs, cell_clip, ATTR_FLOAT),
    ATTR_FIELD(struct lstm_attrs, projection_clip, ATTR_FLOAT),
    ATTR_FIELD(struct lstm_attrs, gate_scales[0], ATTR_FLOAT),
    ATTR_FIELD(struct lstm_attrs, gate_scales[1], ATTR_FLOAT),
    ATTR_FIELD(struct lstm_attrs, gate_scales[2], ATTR_FLOAT),
    ATTR_FIELD(struct lstm_attrs, gate_scales[3], ATTR_FLOAT),
    ATTR_FIELD(struct lstm_attrs, gated_scale, ATTR_FLOAT),
    ATTR_FIELD(struct lstm_attrs, gated_zero_point, ATTR_INT),
    {0},
};

const struct op op_lstm = {
    .name = "lstm",
    .min_inputs = 1,
    .max_inputs = LSTM_INPUT_COUNT,
    .max_outputs = 3,
    .attrs_size = sizeof(struct lstm_attrs),
    .fields = LSTM_FIELDS,
    .shape_operands = INPUT(LSTM_LENGTHS),
    .infer_types = lstm_types,
    .infer_shapes = lstm_shapes,
    .reference = lstm_reference,
    .scratch_bytes = cell_scratch_bytes,
    .flops = lstm_flops,
    .quantized = &QUANTIZED_LSTM,
};
