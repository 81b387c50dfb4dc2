/* Recurrent cells: one product of all the steps' inputs with the weights of all gates, and then the recurrence. */
#include "backends/cpu/lower.h"
#include "ops/recurrent/cell.h"

/* Where a cell's operands stand among its inputs: each is one for all gates, or the first of one for each. */
struct cell_operands {
    enum cell_form form;
    size_t gates, weights, recurrent, bias, hidden;
    size_t extras, extra_count;
};

static const struct cell_operands RNN_OPERANDS = {CELL_RNN, 1, RNN_WEIGHTS, RNN_RECURRENT, RNN_BIAS, RNN_HIDDEN, 0, 0};
static const struct cell_operands GRU_OPERANDS = {CELL_GRU, GRU_GATE_COUNT, GRU_WEIGHTS,        GRU_RECURRENT,
                                                  GRU_BIAS, GRU_HIDDEN,     GRU_RECURRENT_BIAS, GRU_GATE_COUNT};
static const struct cell_operands LSTM_OPERANDS = {CELL_LSTM,   GATE_COUNT,  LSTM_WEIGHTS,   LSTM_RECURRENT,
                                                   LSTM_BIASES, LSTM_HIDDEN, LSTM_PEEPHOLES, GATE_COUNT - 1};

static bool find_cell_function(const struct cell_function *function, struct function *found) {
    return !function->is_scaled && find_function(&function->unary, found);
}

/* False if the kernel lacks a part of this LSTM. */
static bool describe_lstm(const struct node *node, struct recurrence_params *params) {
    const struct lstm_attrs *attrs = node->attrs;
    if (attrs->cell_clip > 0)
        params->cell_clip = (struct function){FUNCTION_CLIP, -attrs->cell_clip, attrs->cell_clip};
    if (!node->inputs[LSTM_WEIGHTS + GATE_INPUT])
        params->coupling = INPUT_FROM_FORGET;
    else if (attrs->forgets_by_input)
        params->coupling = FORGET_FROM_INPUT;
    return !node_input(node, LSTM_PROJECTION) && !node_input(node, LSTM_NORMS + GATE_FORGET) &&
           find_cell_function(&attrs->output, &params->output);
}

/* No operand if all the gates lack theirs. */
static struct place pack_gates(struct lowering *lowering, const struct recurrence_params *cell, size_t first_input,
                               size_t gates, size_t depth) {
    const struct cpu_kernels *kernels = kernels_of(lowering);
    struct pack_gates_params params = {.panel_width = kernels->panel_width,
                                       .units = cell->units,
                                       .depth = depth,
                                       .is_stacked = cell->cell != CELL_LSTM};
    size_t columns = gates * cell->gate_stride;
    struct launch launch = LAUNCH(kernels->pack_gates, params, columns / kernels->panel_width, NO_OPERAND);
    bool is_present = false;
    for (size_t i = 0; i < (params.is_stacked ? min_size(gates, 1) : gates); i++) {
        launch.operands[1 + i] = lowering_input(lowering, first_input + i);
        is_present |= launch.operands[1 + i].space != SPACE_NONE;
    }
    return is_present ? lowering_derive(lowering, launch, columns * depth * sizeof(float)) : NO_OPERAND;
}

static struct place project_inputs(struct lowering *lowering, const struct recurrence_params *cell,
                                   const struct cell_operands *operands, size_t features) {
    size_t columns = cell->gates * cell->gate_stride;
    struct gemm_params params = {.source = ROWS_DENSE,
                                 .groups = 1,
                                 .rows = cell->batches * cell->steps,
                                 .columns = columns,
                                 .taps = 1,
                                 .depth = features,
                                 .x_row_stride = features,
                                 .y_row_stride = columns};
    struct place weights = pack_gates(lowering, cell, operands->weights, cell->gates, features);
    struct place bias = pack_gates(lowering, cell, operands->bias, cell->gates, 1);
    struct place projected = lowering_scratch(lowering, params.rows * columns * sizeof(float));
    size_t tasks = divide_gemm(lowering, &params);
    lowering_launch(lowering, LAUNCH(kernels_of(lowering)->gemm, params, tasks, projected, lowering_input(lowering, 0),
                                     weights, bias));
    return projected;
}

static void copy_floats(struct lowering *lowering, struct place to, struct place from, size_t count) {
    struct unary_params params = {.count = count, .per_task = count, .function.kind = FUNCTION_IDENTITY};
    lowering_launch(lowering, LAUNCH(kernels_of(lowering)->unary, params, 1, to, from));
}

/* A very long sequence takes several launches, between which a run can be stopped. */
static void launch_in_stretches(struct lowering *lowering, struct launch launch, struct recurrence_params params) {
    enum { MOST_LAUNCHES = 1024 };
    size_t step_cost =
        params.task_batches * params.gates * params.gate_stride * params.units / kernels_of(lowering)->lanes;
    size_t stretch = max_size(most_items_per_task(step_cost), divide_up(params.steps, MOST_LAUNCHES));
    launch.params = &params;
    for (; params.first_step < params.steps; params.first_step = params.end_step) {
        params.end_step = min_size(params.first_step + stretch, params.steps);
        lowering_launch(lowering, launch);
    }
}

static bool lower_cell(struct lowering *lowering, const struct cell_operands *operands) {
    const struct node *node = lowering->node;
    const struct cell_attrs *attrs = node->attrs;
    struct cell_sizes sizes = cell_sizes(node);
    size_t batches = sizes.sequence.batches;
    struct recurrence_params params = {
        .cell = operands->form,
        .gates = operands->gates,
        .units = sizes.cells,
        .gate_stride = round_up(sizes.cells, kernels_of(lowering)->panel_width),
        .batches = batches,
        .steps = sizes.sequence.steps,
        .batch_rows = sequence_row(&sizes.sequence, 1, 0),
        .step_rows = sequence_row(&sizes.sequence, 0, 1),
        .task_batches = even_part(batches, min_size(TILE_ROWS, divide_up(batches, pool_size(lowering->pool)))),
        .gate_clip = attrs->gate_clip > 0 ? attrs->gate_clip : INFINITY,
        .reversed = attrs->reversed,
        .resets_first = attrs->resets_first && operands->form == CELL_GRU,
    };
    if (!find_cell_function(&attrs->gate, &params.gate) || !find_cell_function(&attrs->candidate, &params.candidate) ||
        (params.cell == CELL_LSTM && !describe_lstm(node, &params)))
        return false;
    lowering->step->kernel = node->op->name;

    struct place projected = project_inputs(lowering, &params, operands, sizes.sequence.features);
    struct place weights = pack_gates(lowering, &params, operands->recurrent, params.gates, params.units);
    struct place extras = pack_gates(lowering, &params, operands->extras, operands->extra_count, 1);
    size_t state_count = node->op->max_outputs - 1, state_size = batches * params.units;
    struct place states = lowering_scratch(lowering, state_count * state_size * sizeof(float));
    for (size_t i = 0; i < state_count; i++)
        copy_floats(lowering, place_at(states, i * state_size * sizeof(float)),
                    lowering_input(lowering, operands->hidden + i), state_size);
    struct launch launch = LAUNCH(kernels_of(lowering)->recurrence, params, divide_up(batches, params.task_batches),
                                  lowering_output(lowering, 0), projected, weights, states, extras,
                                  lowering_input(lowering, node->op->max_inputs - 1));
    launch.thread_scratch_bytes = params.task_batches * RECORD_ROWS * params.gate_stride * sizeof(float);
    launch_in_stretches(lowering, launch, params);
    for (size_t i = 0; i + 1 < node->output_count; i++)
        copy_floats(lowering, lowering_output(lowering, 1 + i), place_at(states, i * state_size * sizeof(float)),
                    state_size);
    return true;
}

bool lower_rnn(struct lowering *lowering) {
    return lower_cell(lowering, &RNN_OPERANDS);
}

bool lower_gru(struct lowering *lowering) {
    return lower_cell(lowering, &GRU_OPERANDS);
}

bool lower_lstm(struct lowering *lowering) {
    return lower_cell(lowering, &LSTM_OPERANDS);
}
