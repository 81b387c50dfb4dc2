/* ONNX's RNN, GRU and LSTM. Each direction becomes one cell. */
#include "ops/recurrent.h"

#include "formats/compose.h"
#include "formats/onnx/scope.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum { ONNX_X, ONNX_W, ONNX_R, ONNX_B, ONNX_LENGTHS, ONNX_HIDDEN, ONNX_CELL, ONNX_PEEPHOLES, ONNX_OPERAND_COUNT };
enum { FORWARD, REVERSE, BIDIRECTIONAL };
enum { MAX_DIRECTIONS = 2, MAX_FUNCTIONS = 3, MAX_RESULTS = 3 };

static const struct activation {
    const char *name;
    struct cell_function function; /* with the default parameters */
    int parameter_count;           /* alpha, then beta */
} ACTIVATIONS[] = {
    {"Sigmoid", {{UNARY_SIGMOID, 0, 0}, false}, 0},
    {"Tanh", {{UNARY_TANH, 0, 0}, false}, 0},
    {"Relu", {{UNARY_CLIP, 0, INFINITY}, false}, 0},
    {"Softsign", {{UNARY_SOFTSIGN, 0, 0}, false}, 0},
    {"Softplus", {{UNARY_SOFTPLUS, 0, 0}, false}, 0},
    {"LeakyRelu", {{UNARY_LEAKY_RELU, 0.01f, 0}, false}, 1},
    {"ThresholdedRelu", {{UNARY_THRESHOLDED_RELU, 1, 0}, false}, 1},
    {"Elu", {{UNARY_ELU, 1, 1}, false}, 1},
    {"HardSigmoid", {{UNARY_HARD_SIGMOID, 0.2f, 0.5f}, false}, 2},
    {"Affine", {{UNARY_IDENTITY, 1, 0}, true}, 2},
    {"ScaledTanh", {{UNARY_TANH, 1, 1}, true}, 2},
};

static const struct activation *find_activation(struct node_import *node, struct bytes name) {
    for (size_t i = 0; i < COUNT_OF(ACTIVATIONS); i++)
        if (strlen(ACTIVATIONS[i].name) == name.length &&
            strncasecmp(ACTIVATIONS[i].name, (const char *)name.data, name.length) == 0)
            return &ACTIVATIONS[i];
    onnx_refuse(node, "activation \"%.*s\" is not supported", name.length < 80 ? (int)name.length : 80,
                (const char *)name.data);
    return &ACTIVATIONS[0];
}

/* Only the functions that have an alpha or a beta take one from its list. */
static void read_functions(struct node_import *node, size_t per_direction, size_t directions,
                           struct cell_function *functions) {
    const struct onnx_attribute *names = onnx_attribute(node, "activations", ATTRIBUTE_STRINGS);
    const struct onnx_attribute *alphas = onnx_attribute(node, "activation_alpha", ATTRIBUTE_FLOATS);
    const struct onnx_attribute *betas = onnx_attribute(node, "activation_beta", ATTRIBUTE_FLOATS);
    size_t count = per_direction * directions, given = names ? names->strings.count : 0;
    for (size_t i = 0; i < count; i++)
        functions[i] = per_direction > 1 && i % per_direction == 0 ? CELL_SIGMOID : CELL_TANH;
    /* The schema's own default for an RNN names two, whatever the direction. */
    if (given && given != count && !(count == 1 && given == 2)) {
        builder_fail(node->builder, ASSAY_BAD_MODEL, "it needs %zu activations, not %zu", count, given);
        return;
    }
    for (size_t i = 0, alpha = 0, beta = 0; given && i < count; i++) {
        const struct activation *activation = find_activation(node, names->strings.items[i]);
        functions[i] = activation->function;
        if (activation->parameter_count > 0 && alphas && alpha < alphas->reals.count)
            functions[i].unary.alpha = alphas->reals.items[alpha++];
        if (activation->parameter_count > 1 && betas && beta < betas->reals.count)
            functions[i].unary.beta = betas->reals.items[beta++];
    }
}

/* Into equal parts; all are NULL if `x` is. */
static void split_evenly(struct builder *builder, struct value *x, int32_t axis, size_t count, struct value **parts) {
    struct node_spec spec = {
        .op = &op_split, .attrs = &(struct axis_attrs){axis}, .inputs = &x, .input_count = 1, .output_count = count};
    const struct node *split = x && count > 1 ? builder_node(builder, &spec) : NULL;
    for (size_t i = 0; i < count; i++)
        parts[i] = split ? split->outputs[i] : x;
}

static struct value *join_directions(struct builder *builder, struct value *const *parts, size_t count, int32_t axis) {
    return count == 1 ? parts[0] : builder_apply(builder, &op_concat, &(struct axis_attrs){axis}, parts, count);
}

/* ---- Each arranges one direction's operands as the inputs of our cell ---- */

static struct value *summed_biases(struct builder *builder, struct value *const *operands) {
    if (!operands[ONNX_B])
        return BUILD(builder, &op_expand, NULL, compose_scalar_like(builder, operands[ONNX_X], 0),
                     compose_dim(builder, operands[ONNX_R], 0));
    struct value *halves[2];
    split_evenly(builder, operands[ONNX_B], 0, 2, halves);
    return compose_binary(builder, BINARY_ADD, halves[0], halves[1]);
}

static void arrange_rnn(struct builder *builder, struct value *const *operands, struct value **inputs) {
    inputs[RNN_WEIGHTS] = operands[ONNX_W];
    inputs[RNN_RECURRENT] = operands[ONNX_R];
    inputs[RNN_BIAS] = summed_biases(builder, operands);
    inputs[RNN_HIDDEN] = operands[ONNX_HIDDEN];
}

static void arrange_gru(struct builder *builder, struct value *const *operands, struct value **inputs) {
    struct value *biases[2];
    split_evenly(builder, operands[ONNX_B], 0, 2, biases);
    inputs[GRU_WEIGHTS] = operands[ONNX_W];
    inputs[GRU_BIAS] = biases[0];
    inputs[GRU_RECURRENT] = operands[ONNX_R];
    inputs[GRU_RECURRENT_BIAS] = biases[1];
    inputs[GRU_HIDDEN] = operands[ONNX_HIDDEN];
}

/* ONNX stacks the input, output, forget and cell gates. Peepholes lack the last. */
static void split_gates(struct builder *builder, struct value *stacked, size_t count, struct value **gates) {
    struct value *parts[GATE_COUNT] = {0};
    split_evenly(builder, stacked, 0, count, parts);
    gates[GATE_INPUT] = parts[0];
    gates[GATE_FORGET] = parts[2];
    gates[GATE_CELL] = parts[3];
    gates[count - 1] = parts[1];
}

static void arrange_lstm(struct builder *builder, struct value *const *operands, struct value **inputs) {
    split_gates(builder, operands[ONNX_W], GATE_COUNT, &inputs[LSTM_WEIGHTS]);
    split_gates(builder, operands[ONNX_R], GATE_COUNT, &inputs[LSTM_RECURRENT]);
    split_gates(builder, operands[ONNX_PEEPHOLES], GATE_COUNT - 1, &inputs[LSTM_PEEPHOLES]);
    split_gates(builder, summed_biases(builder, operands), GATE_COUNT, &inputs[LSTM_BIASES]);
    inputs[LSTM_HIDDEN] = operands[ONNX_HIDDEN];
    inputs[LSTM_CELL] = operands[ONNX_CELL];
}

enum { RNN, GRU, LSTM };

static const struct cell_kind {
    const struct op *op;
    size_t function_count;
    void (*arrange)(struct builder *builder, struct value *const *operands, struct value **inputs);
} KINDS[] = {
    [RNN] = {&op_rnn, 1, arrange_rnn},
    [GRU] = {&op_gru, 2, arrange_gru},
    [LSTM] = {&op_lstm, 3, arrange_lstm},
};

/* ---- The layer ---- */

struct layer {
    const struct cell_kind *kind;
    size_t directions;
    int32_t direction_axis; /* of a state; the other of its first two is the batch's */
    int32_t units;          /* 0 leaves it to the weights */
    struct lstm_attrs attrs[MAX_DIRECTIONS];
};

static struct layer read_layer(struct node_import *node) {
    static const char *const DIRECTIONS[] = {"forward", "reverse", "bidirectional", NULL};
    int direction = onnx_choice(node, "direction", DIRECTIONS);
    struct layer layer = {.kind = &KINDS[node->variant],
                          .directions = direction == BIDIRECTIONAL ? 2 : 1,
                          .direction_axis = node->opset >= 14 && onnx_flag(node, "layout", false),
                          .units = onnx_int(node, "hidden_size", 0)};
    struct lstm_attrs shared = {
        .cell = {.time_major = layer.direction_axis == 0,
                 .gate_clip = onnx_float(node, "clip", 0),
                 .resets_first = node->variant == GRU && !onnx_flag(node, "linear_before_reset", false)},
        .forgets_by_input = node->variant == LSTM && onnx_flag(node, "input_forget", false)};
    size_t count = layer.kind->function_count;
    struct cell_function functions[MAX_DIRECTIONS * MAX_FUNCTIONS] = {0};
    read_functions(node, count, layer.directions, functions);
    for (size_t i = 0; i < layer.directions; i++) {
        struct lstm_attrs *attrs = &layer.attrs[i];
        *attrs = shared;
        attrs->cell.reversed = direction == REVERSE || i == 1;
        attrs->cell.gate = functions[i * count];
        attrs->cell.candidate = functions[i * count + (count > 1)];
        attrs->output = functions[i * count + count - 1];
    }
    return layer;
}

static struct value *zero_state(struct builder *builder, const struct layer *layer, struct value *const *operands) {
    struct value *one = INTEGERS(builder, 1), *x = operands[ONNX_X];
    struct value *units = layer->units ? INTEGERS(builder, layer->units) : compose_dim(builder, operands[ONNX_R], -1);
    struct value *shape = layer->direction_axis == 0 ? JOIN(builder, one, compose_dim(builder, x, 1), units)
                                                     : JOIN(builder, compose_dim(builder, x, 0), one, units);
    return BUILD(builder, &op_expand, NULL, compose_scalar_like(builder, x, 0), shape);
}

static void divide_operands(struct builder *builder, const struct layer *layer, struct value *const *operands,
                            struct value *divided[MAX_DIRECTIONS][ONNX_OPERAND_COUNT]) {
    for (size_t i = 0; i < ONNX_OPERAND_COUNT; i++) {
        bool is_state = i >= ONNX_HIDDEN && i < ONNX_HIDDEN + layer->kind->op->max_outputs - 1;
        struct value *parts[MAX_DIRECTIONS] = {operands[i], operands[i]};
        if (is_state && !operands[i]) {
            parts[0] = parts[1] = zero_state(builder, layer, operands);
        } else if (is_state) {
            split_evenly(builder, operands[i], layer->direction_axis, layer->directions, parts);
        } else if (operands[i] && i != ONNX_X && i != ONNX_LENGTHS) {
            split_evenly(builder, operands[i], 0, layer->directions, parts);
            for (size_t direction = 0; direction < layer->directions; direction++)
                parts[direction] = compose_squeeze(builder, parts[direction], 0);
        }
        for (size_t direction = 0; direction < MAX_DIRECTIONS; direction++)
            divided[direction][i] = parts[direction];
    }
}

/* ONNX does not say what the last state is where a length is 0. ONNX Runtime gives zeros. */
static struct value *clear_unused(struct builder *builder, const struct layer *layer, struct value *state,
                                  struct value *lengths) {
    struct value *column = compose_reshape(
        builder, lengths, layer->direction_axis == 0 ? INTEGERS(builder, 1, -1, 1) : INTEGERS(builder, -1, 1, 1));
    return compose_zero_where(builder, compose_with_scalar(builder, BINARY_EQUAL, column, 0), state);
}

static struct value *build_layer(struct node_import *node, struct value *const *operands) {
    struct builder *builder = node->builder;
    struct layer layer = read_layer(node);
    const struct op *op = layer.kind->op;
    struct value *divided[MAX_DIRECTIONS][ONNX_OPERAND_COUNT], *results[MAX_RESULTS][MAX_DIRECTIONS] = {0};
    divide_operands(builder, &layer, operands, divided);
    for (size_t direction = 0; direction < layer.directions; direction++) {
        struct value *inputs[LSTM_INPUT_COUNT] = {operands[ONNX_X]};
        layer.kind->arrange(builder, divided[direction], inputs);
        inputs[op->max_inputs - 1] = operands[ONNX_LENGTHS];
        struct node_spec spec = {.op = op,
                                 .attrs = &layer.attrs[direction],
                                 .inputs = inputs,
                                 .input_count = op->max_inputs,
                                 .output_count = op->max_outputs};
        const struct node *cell = builder_node(builder, &spec);
        if (!cell)
            return NULL;
        for (size_t i = 0; i < op->max_outputs; i++)
            results[i][direction] = cell->outputs[i];
        results[0][direction] = compose_unsqueeze(builder, results[0][direction], layer.direction_axis + 1);
    }
    for (size_t i = 1; i < op->max_outputs; i++) {
        if (!onnx_wants_output(node, i))
            continue;
        struct value *state = join_directions(builder, results[i], layer.directions, layer.direction_axis);
        if (operands[ONNX_LENGTHS] && operands[ONNX_HIDDEN + i - 1])
            state = clear_unused(builder, &layer, state, operands[ONNX_LENGTHS]);
        onnx_set_output(node, i, state);
    }
    return join_directions(builder, results[0], layer.directions, layer.direction_axis + 1);
}

static void read_operands(const struct node_import *node, struct value **operands) {
    for (size_t i = 0; i < ONNX_OPERAND_COUNT; i++)
        operands[i] = onnx_input(node, i);
}

static struct value *import_layer(struct node_import *node) {
    struct value *operands[ONNX_OPERAND_COUNT];
    read_operands(node, operands);
    return build_layer(node, operands);
}

/* One number for each direction, or for each of its columns. */
static struct value *column_factors(struct builder *builder, struct value *factors) {
    struct value *real = compose_cast(builder, factors, ASSAY_FLOAT32);
    return BUILD(builder, &op_reshape, NULL, real, INTEGERS(builder, 0, 1, -1));
}

/* The weights are [direction, in, out]. Like TFLite's hybrid cells, it runs on the numbers that they stand for. */
static struct value *import_quantized_lstm(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *operands[ONNX_OPERAND_COUNT];
    read_operands(node, operands);
    node->importer->model->roundings_flip = true; /* in the runtimes that do round the activations */
    for (size_t i = ONNX_W, scale = ONNX_OPERAND_COUNT; i <= ONNX_R; i++, scale += 2) {
        struct value *steps = compose_binary(builder, BINARY_SUB, compose_cast(builder, operands[i], ASSAY_FLOAT32),
                                             column_factors(builder, onnx_input(node, scale + 1)));
        struct value *real =
            compose_binary(builder, BINARY_MUL, steps, column_factors(builder, onnx_input(node, scale)));
        operands[i] = compose_transpose(builder, real, (struct permutation){3, {0, 2, 1}});
    }
    return build_layer(node, operands);
}

const struct onnx_operator ONNX_RECURRENT[] = {
    {"RNN", import_layer, 7, 3, ONNX_HIDDEN + 1, RNN},
    {"GRU", import_layer, 7, 3, ONNX_HIDDEN + 1, GRU},
    {"LSTM", import_layer, 7, 3, ONNX_OPERAND_COUNT, LSTM},
    {"com.microsoft.DynamicQuantizeLSTM", import_quantized_lstm, 1, 3, ONNX_OPERAND_COUNT + 4, LSTM},
    {0},
};
