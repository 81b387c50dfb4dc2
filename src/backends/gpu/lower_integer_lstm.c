/* TFLite's integer LSTM, as a launch for each time step. Layer normalisation and projections are left to the host. */
#include "backends/gpu/integers.h"
#include "backends/gpu/kernels/integer/lstm_params.h"
#include "ops/recurrent/lstm.h"

#include <string.h>

_Static_assert((int)INPUT_LANE == GATE_INPUT && (int)FORGET_LANE == GATE_FORGET && (int)CELL_LANE == GATE_CELL &&
                   (int)OUTPUT_LANE == GATE_OUTPUT,
               "a gate's lane is its number");

static bool suits_kernel(const struct node *node) {
    if (!node->rounding || node_input(node, LSTM_PROJECTION) || node_input(node, LSTM_NORMS + GATE_FORGET) ||
        shape_count(input_shape(node, LSTM_X)) == 0 || shape_count(output_shape(node, 0)) == 0)
        return false;
    for (size_t i = LSTM_WEIGHTS; i < LSTM_PROJECTION; i++)
        if (node_input(node, i) && !node->inputs[i]->data)
            return false;
    struct cell_sizes sizes = cell_sizes(node);
    return sizes.sequence.steps <= MOST_TIME_STEPS &&
           GATE_LANES * sizes.cells * (sizes.sequence.features + sizes.cells) <= MAX_DEVICE_ELEMENTS;
}

static bool find_factors(const struct node *node, struct byte_lstm_params *params) {
    for (enum lstm_gate gate = params->has_input_gate ? GATE_INPUT : GATE_FORGET; gate < GATE_COUNT; gate++) {
        struct gate_recipe recipe = lstm_gate_recipe(node, gate);
        const struct rescale sources[] = {
            [FROM_X] = recipe.from_x, [FROM_HIDDEN] = recipe.from_hidden, [FROM_CELL] = recipe.from_cell};
        for (size_t source = 0; source < GATE_SOURCES; source++) {
            struct scaling_factor factor;
            if (!find_scaling_factor(&sources[source], &factor))
                return false;
            params->multipliers[source][gate] = factor.multiplier;
            params->exponents[source][gate] = factor.exponent;
            params->fractions[source][gate] = factor.fraction;
        }
    }
    struct rescale to_hidden = lstm_gated_rescale(node);
    return find_scaling_factor(&to_hidden, &params->to_hidden);
}

/* `to` is the gate's lane of the first cell, in the first row. */
static void interleave(int8_t *to, const struct value *weights, size_t cells, size_t depth) {
    for (size_t cell = 0; cell < cells; cell++)
        for (size_t k = 0; k < depth; k++)
            to[(k * cells + cell) * GATE_LANES] = ((const int8_t *)weights->data)[cell * depth + k];
}

static struct place pack_constants(struct lowering *lowering, size_t features, size_t cells) {
    const struct node *node = lowering->node;
    size_t bytes = cells * (sizeof(struct lstm_cell_constants) + (features + cells) * GATE_LANES);
    struct lstm_cell_constants *constants = memory_allocate(lowering->arena->allocator, bytes);
    lowering->out_of_memory |= !constants;
    if (!constants)
        return (struct place){.space = SPACE_NONE};
    memset(constants, 0, bytes);
    for (enum lstm_gate gate = GATE_INPUT; gate < GATE_COUNT; gate++) {
        if (!node_input(node, LSTM_WEIGHTS + gate))
            continue;
        const struct value *peephole = peephole_input(node, gate);
        for (size_t cell = 0; cell < cells; cell++) {
            constants[cell].biases[gate] = (int32_t)constant_integer(node->inputs[LSTM_BIASES + gate], cell);
            constants[cell].peepholes[gate] = peephole ? (int32_t)constant_integer(peephole, cell) : 0;
        }
        int8_t *weights = (int8_t *)(constants + cells) + gate;
        interleave(weights, node->inputs[LSTM_WEIGHTS + gate], cells, features);
        interleave(weights + features * cells * GATE_LANES, node->inputs[LSTM_RECURRENT + gate], cells, cells);
    }
    struct place place = lowering_share(lowering, constants, bytes);
    memory_release(lowering->arena->allocator, constants);
    return place;
}

/* A step reads the hidden state from the result of the one before it. */
static void launch_steps(struct lowering *lowering, struct byte_lstm_params params, const struct sequence *sequence) {
    size_t cells = (size_t)params.cells, states = sequence->batches * cells, outputs = lowering->node->output_count;
    struct code_prelude prelude = code_prelude(lowering, GATE_LANES);
    struct gpu_launch launch = {.file = "integer/lstm.cl",
                                .prelude = prelude.text,
                                .entry = "advance_byte_lstm",
                                .params = &params,
                                .params_size = sizeof params,
                                .grid = code_groups(divide_up(states, (size_t)(CODE_GROUP_SIZE / params.parts)))};
    struct place constants = pack_constants(lowering, sequence->features, cells);
    struct place cell =
        outputs > 2 ? lowering_output(lowering, 2) : lowering_scratch(lowering, states * sizeof(int16_t));
    struct place last_hidden = lowering_input(lowering, LSTM_HIDDEN), last_cell = lowering_input(lowering, LSTM_CELL);
    for (size_t time = 0; time < sequence->steps; time++) {
        size_t row = sequence_row(sequence, 0, time);
        struct place hidden = place_at(lowering_output(lowering, 0), row * cells);
        struct place x = place_at(lowering_input(lowering, LSTM_X), row * sequence->features);
        memcpy(launch.operands, (struct place[]){hidden, x, constants, last_hidden, cell, last_cell},
               sizeof launch.operands);
        gpu_launch(lowering, launch);
        last_hidden = hidden;
        last_cell = cell;
        params.last_stride = params.next_stride;
    }
    if (outputs > 1)
        gpu_launch(lowering, (struct gpu_launch){launch.file,
                                                 launch.prelude,
                                                 "keep_hidden_bytes",
                                                 &params,
                                                 sizeof params,
                                                 flat_grid(lowering, states),
                                                 {lowering_output(lowering, 1), last_hidden}});
}

bool gpu_lower_byte_lstm(struct lowering *lowering) {
    const struct node *node = lowering->node;
    if (!suits_kernel(node))
        return false;
    struct cell_sizes sizes = cell_sizes(node);
    const struct sequence *sequence = &sizes.sequence;
    size_t batch_rows = sequence_row(sequence, 1, 0);
    int64_t cell_limit = lstm_cell_limit(node);
    struct byte_lstm_params params = {
        .batches = (int32_t)sequence->batches,
        .features = (int32_t)sequence->features,
        .cells = (int32_t)sizes.cells,
        .parts = parts_of_sum(lowering, sequence->batches * sizes.cells, sequence->features + sizes.cells),
        .x_stride = (int32_t)(batch_rows * sequence->features),
        .last_stride = (int32_t)sizes.cells,
        .next_stride = (int32_t)(batch_rows * sizes.cells),
        .x_zero_point = (int32_t)zero_point_of(&node->inputs[LSTM_X]->type, 0),
        .hidden_zero_point = (int32_t)zero_point_of(&node->inputs[LSTM_HIDDEN]->type, 0),
        .gated_zero_point = ((const struct lstm_attrs *)node->attrs)->gated_zero_point,
        .has_input_gate = node_input(node, LSTM_WEIGHTS + GATE_INPUT) != NULL,
        .cell_exponent = lstm_cell_exponent(node),
        .cell_limit = cell_limit ? (int32_t)cell_limit : -INT16_MIN,
        .rule = scaling_rule_of(node->rounding),
    };
    if (!find_factors(node, &params))
        return false;
    lowering->step->kernel = "lstm_int8";
    launch_steps(lowering, params, sequence);
    return true;
}
