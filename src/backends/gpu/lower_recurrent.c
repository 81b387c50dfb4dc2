/* Recurrent cells: one product of all the steps' inputs with the weights of all gates, and then for each step a product
 * with the hidden state and a kernel for the rest. */
#include "backends/gpu/product.h"
#include "base/arithmetic.h"
#include "ops/recurrent/cell.h"

#include "backends/gpu/kernels/products/recurrent_params.h"

#include <math.h>

/* Where a cell's operands stand among its inputs: each is one for all gates, or the first of one for each. */
struct cell_form {
    enum cell_stage stage;
    size_t gates, weights, recurrent, bias, hidden;
};

static const struct cell_form RNN = {ADVANCE_RNN, 1, RNN_WEIGHTS, RNN_RECURRENT, RNN_BIAS, RNN_HIDDEN};
static const struct cell_form GRU = {ADVANCE_GRU, GRU_GATE_COUNT, GRU_WEIGHTS, GRU_RECURRENT, GRU_BIAS, GRU_HIDDEN};
static const struct cell_form LSTM = {ADVANCE_LSTM, GATE_COUNT, LSTM_WEIGHTS, LSTM_RECURRENT, LSTM_BIASES, LSTM_HIDDEN};

struct recurrence {
    struct lowering *lowering;
    const struct cell_form *form;
    struct cell_params params;
    struct place from_x, from_hidden, states, peepholes;
};

struct gate_product {
    struct product product;
    struct product_operands operands;
};

static bool find_function(const struct cell_function *function, struct gate_function *found) {
    const struct unary_attrs *unary = &function->unary;
    *found = (struct gate_function){(int32_t)unary->kind, function->is_scaled, unary->alpha, unary->beta};
    return unary->kind <= UNARY_LAST_ACTIVATION;
}

static float limit_of(float clip) {
    return clip > 0 ? clip : INFINITY;
}

/* False if the kernel lacks a part of this LSTM. */
static bool describe_lstm(const struct node *node, struct cell_params *params) {
    const struct lstm_attrs *attrs = node->attrs;
    params->cell_clip = limit_of(attrs->cell_clip);
    params->has_peepholes = node_input(node, LSTM_PEEPHOLES + GATE_FORGET) != NULL;
    if (!node->inputs[LSTM_WEIGHTS + GATE_INPUT])
        params->coupling = INPUT_FROM_FORGET;
    else if (attrs->forgets_by_input)
        params->coupling = FORGET_FROM_INPUT;
    return !node_input(node, LSTM_PROJECTION) && !node_input(node, LSTM_NORMS + GATE_FORGET) &&
           find_function(&attrs->output, &params->output);
}

static struct place at_float(struct place place, size_t index) {
    return place_at(place, index * sizeof(float));
}

/* Rows of `terms` weights, for `gates` gates from `first_gate` on. */
static struct weight_source gate_weights(const struct recurrence *cell, size_t input, size_t first_gate, size_t gates,
                                         size_t terms) {
    struct weight_source source = {.packing = {.column_stride = (int32_t)terms, .depth_stride = 1}};
    if (cell->form != &LSTM) {
        source.parts[0] =
            at_float(lowering_input(cell->lowering, input), first_gate * (size_t)cell->params.units * terms);
        return source;
    }
    source.packing.part_columns = cell->params.units;
    for (size_t i = 0; i < gates; i++)
        source.parts[i] = lowering_input(cell->lowering, input + first_gate + i);
    return source;
}

/* An LSTM's vectors for several gates, as one. */
static struct place stack_vectors(const struct recurrence *cell, size_t input, size_t gates) {
    struct weight_source source = gate_weights(cell, input, 0, gates, 1);
    source.packing.terms = source.packing.depth = 1;
    source.packing.columns = (int32_t)gates * cell->params.units;
    source.packing.panel_width = vector_lanes(cell->lowering);
    return pack_panels(cell->lowering, source);
}

static void project_inputs(struct recurrence *cell, const struct sequence *sequence) {
    struct lowering *lowering = cell->lowering;
    const struct cell_form *form = cell->form;
    size_t rows = sequence->batches * sequence->steps, columns = form->gates * (size_t)cell->params.units;
    cell->from_x = lowering_scratch(lowering, rows * columns * sizeof(float));
    struct product_operands operands = {.y = cell->from_x,
                                        .x = lowering_input(lowering, 0),
                                        .bias = form == &LSTM ? stack_vectors(cell, form->bias, form->gates)
                                                              : lowering_input(lowering, form->bias)};
    struct product product = dense_product(rows, columns, sequence->features);
    product.params.epilogue.has_bias = operands.bias.space != SPACE_NONE;
    product_prepare(lowering, &product, gate_weights(cell, form->weights, 0, form->gates, sequence->features));
    product_launch(lowering, &product, operands);
}

static struct gate_product prepare_gates(const struct recurrence *cell, struct place x, size_t first_gate,
                                         size_t gates) {
    size_t units = (size_t)cell->params.units;
    struct gate_product gate = {dense_product((size_t)cell->params.sequences, gates * units, units),
                                {.y = at_float(cell->from_hidden, first_gate * units), .x = x}};
    if (cell->form == &GRU)
        gate.operands.bias = at_float(lowering_input(cell->lowering, GRU_RECURRENT_BIAS), first_gate * units);
    gate.product.params.y_stride = cell->params.gates * cell->params.units;
    gate.product.params.epilogue.has_bias = gate.operands.bias.space != SPACE_NONE;
    product_prepare(cell->lowering, &gate.product, gate_weights(cell, cell->form->recurrent, first_gate, gates, units));
    return gate;
}

static size_t state_size(const struct recurrence *cell) {
    return (size_t)cell->params.sequences * (size_t)cell->params.units;
}

static void launch_stage(const struct recurrence *cell, const struct gate_product *gates, enum cell_stage stage) {
    struct lowering *lowering = cell->lowering;
    struct cell_params params = cell->params;
    params.stage = (int32_t)stage;
    product_launch(lowering, &gates->product, gates->operands);
    gpu_launch(lowering,
               (struct gpu_launch){"products/recurrent.cl",
                                   NULL,
                                   "advance_cell",
                                   &params,
                                   sizeof params,
                                   flat_grid(lowering, state_size(cell)),
                                   {lowering_output(lowering, 0), cell->from_x, cell->from_hidden, cell->states,
                                    cell->peepholes, lowering_input(lowering, lowering->node->op->max_inputs - 1)}});
}

static void copy_state(const struct recurrence *cell, struct place to, struct place from) {
    struct state_copy_params params = {(int32_t)state_size(cell)};
    gpu_launch(cell->lowering, (struct gpu_launch){"products/recurrent.cl",
                                                   NULL,
                                                   "copy_state",
                                                   &params,
                                                   sizeof params,
                                                   flat_grid(cell->lowering, state_size(cell)),
                                                   {to, from}});
}

static void launch_steps(struct recurrence *cell, const struct sequence *sequence, bool is_reversed) {
    bool resets_first = cell->params.resets_first;
    struct gate_product first = prepare_gates(cell, cell->states, 0, resets_first ? GRU_CANDIDATE : cell->form->gates);
    struct gate_product last =
        resets_first ? prepare_gates(cell, at_float(cell->states, state_size(cell)), GRU_CANDIDATE, 1) : first;
    for (size_t taken = 0; taken < sequence->steps; taken++) {
        size_t time = is_reversed ? sequence->steps - 1 - taken : taken;
        cell->params.time = (int32_t)time;
        cell->params.first_row = (int32_t)sequence_row(sequence, 0, time);
        if (resets_first)
            launch_stage(cell, &first, RESET_GRU);
        launch_stage(cell, &last, cell->form->stage);
    }
}

bool gpu_lower_cell(struct lowering *lowering) {
    const struct node *node = lowering->node;
    const struct cell_attrs *attrs = node->attrs;
    const struct cell_form *form = node->op == &op_lstm ? &LSTM : node->op == &op_gru ? &GRU : &RNN;
    struct cell_sizes sizes = cell_sizes(node);
    const struct sequence *sequence = &sizes.sequence;
    struct recurrence cell = {lowering, form,
                              .params = {
                                  .sequences = (int32_t)sequence->batches,
                                  .units = (int32_t)sizes.cells,
                                  .gates = (int32_t)form->gates,
                                  .sequence_rows = (int32_t)sequence_row(sequence, 1, 0),
                                  .has_lengths = cell_lengths(node) != NULL,
                                  .resets_first = attrs->resets_first && form == &GRU,
                                  .gate_clip = limit_of(attrs->gate_clip),
                              }};
    size_t most_sums = form->gates * sizes.cells * max_size(sequence->batches * sequence->steps, sizes.cells);
    if (!is_float_product(node, NULL) || sequence->steps > MOST_TIME_STEPS || most_sums > MAX_DEVICE_ELEMENTS ||
        !find_function(&attrs->gate, &cell.params.gate) || !find_function(&attrs->candidate, &cell.params.candidate) ||
        (form == &LSTM && !describe_lstm(node, &cell.params)))
        return false;

    project_inputs(&cell, sequence);
    cell.from_hidden = lowering_scratch(lowering, form->gates * state_size(&cell) * sizeof(float));
    cell.states = lowering_scratch(lowering, 2 * state_size(&cell) * sizeof(float));
    if (cell.params.has_peepholes)
        cell.peepholes = stack_vectors(&cell, LSTM_PEEPHOLES, GATE_COUNT - 1);
    for (size_t i = 0; i + 1 < node->op->max_outputs; i++)
        copy_state(&cell, at_float(cell.states, i * state_size(&cell)), lowering_input(lowering, form->hidden + i));
    launch_steps(&cell, sequence, attrs->reversed);
    for (size_t i = 0; i + 1 < node->output_count; i++)
        copy_state(&cell, lowering_output(lowering, 1 + i), at_float(cell.states, i * state_size(&cell)));
    lowering->step->kernel = node->op->name;
    return true;
}
