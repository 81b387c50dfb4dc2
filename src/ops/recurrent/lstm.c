/* The LSTM's rules, and its reference for floats. */
#include "ops/recurrent/lstm.h"

#include "ops/normalize.h"

static const float NORM_EPSILON = 1e-8f;

struct lstm_sizes lstm_sizes(const struct node *node) {
    const struct lstm_attrs *attrs = node->attrs;
    return (struct lstm_sizes){sequence_of(node, attrs->time_major), matrix_size(node, LSTM_RECURRENT + GATE_OUTPUT, 0),
                               matrix_size(node, LSTM_RECURRENT + GATE_OUTPUT, 1)};
}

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

    input_set allowed = needed | INPUT(LSTM_X) | INPUT(LSTM_PROJECTION) | INPUT(LSTM_PROJECTION_BIAS);
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !input_set_has(allowed, i))
            return FAIL(error, ASSAY_BAD_MODEL, "input %zu is given without the others of its kind", i);
    return ASSAY_OK;
}

static assay_status lstm_types(const struct node *node, assay_error *error) {
    TRY(check_lstm_variant(node, error));
    return infer_common_float_type(node, error);
}

static assay_status lstm_shapes(const struct node *node, assay_error *error) {
    TRY(check_sequence(node, error));
    struct lstm_sizes sizes = lstm_sizes(node);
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

struct lstm_step {
    const struct wide_tensor *inputs;
    const struct lstm_attrs *attrs;
    struct lstm_sizes sizes;
    struct estimate *x, *hidden, *cell, *gates[GATE_COUNT];
    struct terms terms;
};

static size_t lstm_term_count(const struct lstm_sizes *sizes) {
    return sizes->sequence.features + sizes->outputs + sizes->cells + 2;
}

static size_t lstm_scratch_bytes(const struct node *node) {
    struct lstm_sizes sizes = lstm_sizes(node);
    return step_scratch_bytes(lstm_term_count(&sizes),
                              sizes.sequence.features + sizes.outputs + (1 + GATE_COUNT) * sizes.cells);
}

static void normalize_gate(struct lstm_step *step, enum lstm_gate gate) {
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

static void compute_gate(struct lstm_step *step, enum lstm_gate gate) {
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
        values[i] = step_activate(terms, gate == GATE_CELL ? &step->attrs->activation : &GATE_ACTIVATION, values[i]);
}

static struct estimate take_clipped_sum(struct terms *terms, float limit) {
    struct unary_attrs clip = {limit > 0 ? UNARY_CLIP : UNARY_IDENTITY, -limit, limit};
    return step_activate(terms, &clip, take_sum(terms));
}

static void update_cell(struct lstm_step *step) {
    struct terms *terms = &step->terms;
    bool has_input_gate = step->inputs[LSTM_WEIGHTS + GATE_INPUT].cells != NULL;
    for (enum lstm_gate gate = has_input_gate ? GATE_INPUT : GATE_FORGET; gate < GATE_OUTPUT; gate++)
        compute_gate(step, gate);
    for (size_t i = 0; i < step->sizes.cells; i++) {
        struct estimate forget = step->gates[GATE_FORGET][i];
        struct estimate input = has_input_gate ? step->gates[GATE_INPUT][i] : step_complement(terms, forget);
        add_term(terms, step_product(terms, forget, step->cell[i]));
        add_term(terms, step_product(terms, input, step->gates[GATE_CELL][i]));
        step->cell[i] = take_clipped_sum(terms, step->attrs->cell_clip);
    }
}

static void update_hidden(struct lstm_step *step) {
    struct terms *terms = &step->terms;
    const struct wide_tensor *projection = &step->inputs[LSTM_PROJECTION];
    compute_gate(step, GATE_OUTPUT);
    struct estimate *gated = projection->cells ? step->gates[GATE_OUTPUT] : step->hidden;
    for (size_t i = 0; i < step->sizes.cells; i++)
        gated[i] = step_product(terms, step->gates[GATE_OUTPUT][i],
                                step_activate(terms, &step->attrs->activation, step->cell[i]));
    for (size_t i = 0; projection->cells && i < step->sizes.outputs; i++) {
        add_products(terms, projection, i, gated, step->sizes.cells);
        add_element(terms, &step->inputs[LSTM_PROJECTION_BIAS], i);
        step->hidden[i] = take_clipped_sum(terms, step->attrs->projection_clip);
    }
}

static assay_status lstm_reference(const struct evaluation *evaluation) {
    struct lstm_sizes sizes = lstm_sizes(evaluation->node);
    struct lstm_step step = {.inputs = evaluation->inputs,
                             .attrs = evaluation->node->attrs,
                             .sizes = sizes,
                             .x = step_estimates(evaluation, lstm_term_count(&sizes)),
                             .terms = terms_start(evaluation, lstm_term_count(&sizes))};
    step.hidden = step.x + sizes.sequence.features;
    step.cell = step.hidden + sizes.outputs;
    for (size_t gate = 0; gate < GATE_COUNT; gate++)
        step.gates[gate] = step.cell + (1 + gate) * sizes.cells;

    for (size_t batch = 0; batch < sizes.sequence.batches; batch++) {
        load_row(&step.inputs[LSTM_HIDDEN], batch, sizes.outputs, step.hidden);
        load_row(&step.inputs[LSTM_CELL], batch, sizes.cells, step.cell);
        for (size_t time = 0; time < sizes.sequence.steps; time++) {
            size_t row = sequence_row(&sizes.sequence, batch, time);
            load_row(&step.inputs[LSTM_X], row, sizes.sequence.features, step.x);
            update_cell(&step);
            update_hidden(&step);
            store_row(evaluation, 0, row, sizes.outputs, step.hidden);
        }
        store_row(evaluation, 1, batch, sizes.outputs, step.hidden);
        store_row(evaluation, 2, batch, sizes.cells, step.cell);
    }
    return ASSAY_OK;
}

static double lstm_flops(const struct node *node) {
    struct lstm_sizes sizes = lstm_sizes(node);
    size_t depth = GATE_COUNT * (sizes.sequence.features + sizes.outputs);
    depth += node->inputs[LSTM_PROJECTION] ? sizes.outputs : 0;
    return 2 * (double)(sizes.sequence.batches * sizes.sequence.steps) * (double)sizes.cells * (double)depth;
}

static const struct attr_field LSTM_FIELDS[] = {
    ATTR_FIELD(struct lstm_attrs, time_major, ATTR_BOOL),
    ATTR_FIELD(struct lstm_attrs, activation, ATTR_UNARY),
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
    .infer_types = lstm_types,
    .infer_shapes = lstm_shapes,
    .reference = lstm_reference,
    .scratch_bytes = lstm_scratch_bytes,
    .flops = lstm_flops,
    .quantized = &QUANTIZED_LSTM,
};
