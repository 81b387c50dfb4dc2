/* TFLite's and Circle's recurrent cells. Their inputs stand in the order that our operators take. */
#include "ops/recurrent.h"

#include "formats/tflite/node.h"
#include "formats/tflite/operands.h"
#include "formats/tflite/scope.h"
#include "ops/quantized/rescale.h"

#include <math.h>

enum { LSTM_INTERMEDIATE_COUNT = GATE_COUNT + 1 };
enum { OF_SEQUENCE, OF_ONE_STEP };

/* Old converters labelled a float cell's signed weights uint8, and TFLite still reads them as signed. */
static struct value *real_weights(struct builder *builder, struct value *weights) {
    if (weights && weights->type.dtype == ASSAY_UINT8 && weights->type.quantization) {
        struct value *bytes = FOLD(builder, &op_cast, &(struct cast_attrs){ASSAY_INT8}, weights);
        weights = operand_reinterpret(builder, bytes, weights->type.quantization);
    }
    return operand_dequantize(builder, weights);
}

/* A cell on floats takes quantised weights for the numbers that they stand for. The outputs after the first become the
 * next values of the variables from `first_state` on. */
static struct value *build_cell(struct tflite_node *node, const struct op *op, const void *attrs, size_t first_state,
                                size_t state_count) {
    struct value *inputs[LSTM_INPUT_COUNT] = {0};
    struct node_spec spec = {
        .op = op, .attrs = attrs, .inputs = inputs, .input_count = op->max_inputs, .output_count = 1 + state_count};
    bool is_quantized = tflite_is_quantized(tflite_input(node, 0));
    if (is_quantized) {
        spec.rounding = node->rounding;
        spec.result = tflite_output_type(node, 0);
    }
    for (size_t i = 0; i < spec.input_count; i++) {
        inputs[i] = tflite_input(node, i);
        bool is_state = i >= first_state && i < first_state + state_count;
        if (!is_quantized && i > 0 && !is_state) {
            node->scope->import->model->roundings_flip |= tflite_is_quantized(inputs[i]);
            inputs[i] = real_weights(node->builder, inputs[i]);
        }
    }
    const struct node *cell = builder_node(node->builder, &spec);
    for (size_t i = 0; cell && i < state_count; i++)
        tflite_assign_variable(node, first_state + i, cell->outputs[1 + i]);
    return cell ? cell->outputs[0] : NULL;
}

/* How TFLite would quantise the floats for such weights makes no difference, since we do not. */
static void ignore_input_quantization(struct tflite_node *node, size_t slot) {
    tflite_option(node, slot);
}

static struct value *import_rnn(struct tflite_node *node) {
    size_t activation_slot = node->variant == OF_SEQUENCE ? 1 : 0;
    struct cell_attrs attrs = {.time_major = node->variant == OF_SEQUENCE && tflite_option(node, 0)->integer,
                               .candidate.unary = tflite_activation(node, activation_slot)};
    ignore_input_quantization(node, activation_slot + 1);
    return build_cell(node, &op_rnn, &attrs, RNN_HIDDEN, 1);
}

/* Those that the file lacks stay 0, which the operator refuses if it needs them. */
static void read_inner_scales(const struct tflite_node *node, struct lstm_attrs *attrs) {
    for (size_t i = 0; i < LSTM_INTERMEDIATE_COUNT; i++) {
        const struct type *type = tflite_intermediate_type(node, i);
        if (!type || !type->quantization)
            continue;
        if (i < GATE_COUNT) {
            attrs->gate_scales[i] = scale_of(type, 0);
        } else {
            attrs->gated_scale = scale_of(type, 0);
            attrs->gated_zero_point = (int32_t)cell_from_real(ASSAY_INT32, (double)zero_point_of(type, 0)).integer;
        }
    }
}

static struct value *import_lstm(struct tflite_node *node) {
    struct cell_function activation = {.unary = tflite_activation(node, 0)};
    bool time_major = node->variant == OF_SEQUENCE && tflite_option(node, 3)->integer;
    struct lstm_attrs attrs = {.cell = {.time_major = time_major, .gate = CELL_SIGMOID, .candidate = activation},
                               .output = activation,
                               .cell_clip = tflite_option(node, 1)->real,
                               .projection_clip = tflite_option(node, 2)->real};
    ignore_input_quantization(node, 4);
    if (tflite_is_quantized(tflite_input(node, LSTM_X))) {
        if (node->parsed->intermediates.count != LSTM_INTERMEDIATE_COUNT)
            return tflite_refuse(node, "the only integer recipe is that with 16-bit gates and %d intermediates",
                                 LSTM_INTERMEDIATE_COUNT);
        read_inner_scales(node, &attrs);
    }
    return build_cell(node, &op_lstm, &attrs, LSTM_HIDDEN, 2);
}

static struct value *import_svdf(struct tflite_node *node) {
    struct svdf_attrs attrs = {tflite_integer_option(node, 0), tflite_activation(node, 1)};
    ignore_input_quantization(node, 2);
    /* TFLite's integer kernel demands a ReLU, and then leaves it to the range of the result. */
    bool is_relu = attrs.activation.kind == UNARY_CLIP && attrs.activation.alpha == 0 && isinf(attrs.activation.beta);
    if (tflite_is_quantized(tflite_input(node, SVDF_X)) && is_relu)
        attrs.activation = (struct unary_attrs){0};
    return build_cell(node, &op_svdf, &attrs, SVDF_MEMORY, 1);
}

/* ONE's kernels take the first axis for time whatever the options say, so its files leave time_major unset. */
static bool gru_is_time_major(struct tflite_node *node) {
    const assay_shape *x = tflite_input_shape(node, GRU_X), *state = tflite_input_shape(node, GRU_HIDDEN);
    bool batch_is_second =
        x->rank == 3 && state->rank == 2 && x->dims[0] != state->dims[0] && x->dims[1] == state->dims[0];
    return tflite_option(node, 2)->integer || batch_is_second;
}

/* Its state is where each run starts, and is not carried over. */
static struct value *import_gru(struct tflite_node *node) {
    if (!tflite_input(node, GRU_HIDDEN)) {
        builder_fail(node->builder, ASSAY_BAD_MODEL, "the state is missing");
        return NULL;
    }
    struct cell_attrs attrs = {.time_major = gru_is_time_major(node), .gate = CELL_SIGMOID, .candidate = CELL_TANH};
    enum unary_kind activation = tflite_activation(node, 0).kind;
    if (activation != UNARY_IDENTITY && activation != UNARY_TANH)
        return tflite_refuse(node, "its activation is not tanh");
    struct node_spec spec = {
        .op = &op_gru, .attrs = &attrs, .inputs = node->inputs, .input_count = node->input_count, .output_count = 2};
    const struct node *cell = builder_node(node->builder, &spec);
    if (!cell)
        return NULL;
    if (tflite_option(node, 1)->integer)
        return cell->outputs[0];
    return BUILD(node->builder, &op_unsqueeze, NULL, cell->outputs[1],
                 operand_list_of(node->builder, !attrs.time_major));
}

const struct tflite_importer TFLITE_RECURRENT[] = {
    {TFLITE_UNIDIRECTIONAL_SEQUENCE_LSTM, import_lstm, 1, LSTM_LENGTHS, .variant = OF_SEQUENCE},
    {TFLITE_LSTM, import_lstm, 1, LSTM_LENGTHS, .variant = OF_ONE_STEP},
    {TFLITE_UNIDIRECTIONAL_SEQUENCE_RNN, import_rnn, RNN_LENGTHS, RNN_LENGTHS, .variant = OF_SEQUENCE},
    {TFLITE_RNN, import_rnn, RNN_LENGTHS, RNN_LENGTHS, .variant = OF_ONE_STEP},
    {TFLITE_SVDF, import_svdf, 3, SVDF_INPUT_COUNT, .variant = OF_ONE_STEP},
    {CIRCLE_GRU, import_gru, 2, GRU_LENGTHS, .variant = OF_SEQUENCE},
    {0},
};
