/* The rarer operators that ONNX has a counterpart of. */
#include "formats/onnx/writer.h"
#include "ops/indexing.h"
#include "ops/recurrent.h"

static struct symbol *wide_indices(struct onnx_writer *writer, const struct node *node) {
    struct symbol *indices = writer_input(writer, 1);
    return node->inputs[1]->type.dtype == ASSAY_INT64 ? indices : emit_cast(writer, indices, ASSAY_INT64);
}

static struct symbol *write_gather_nd(struct onnx_writer *writer, const struct node *node) {
    struct symbol *x = writer_input(writer, 0), *y = EMIT(writer, "GatherND", x, wide_indices(writer, node));
    set_int(writer, "batch_dims", ((const struct gather_nd_attrs *)node->attrs)->batch_axes);
    return y;
}

static struct symbol *write_gather_elements(struct onnx_writer *writer, const struct node *node) {
    struct symbol *y = writer_emit_alike(writer, "GatherElements");
    set_int(writer, "axis", ((const struct axis_attrs *)node->attrs)->axis);
    return y;
}

static struct symbol *write_scatter(struct onnx_writer *writer, const struct node *node) {
    static const char *const REDUCTIONS[] = {"none", "add", "mul", "max", "min"}; /* as in enum scatter_reduction */
    const struct scatter_attrs *attrs = node->attrs;
    if (attrs->reduction == SCATTER_MEAN)
        return writer_refuse(writer, "a scatter that takes means");
    struct symbol *x = writer_input(writer, SCATTER_X), *indices = wide_indices(writer, node);
    struct symbol *updates = writer_input(writer, SCATTER_UPDATES);
    struct symbol *y = EMIT(writer, attrs->by_tuples ? "ScatterND" : "ScatterElements", x, indices, updates);
    set_string(writer, "reduction", REDUCTIONS[attrs->reduction]);
    if (!attrs->by_tuples)
        set_int(writer, "axis", attrs->axis);
    return y;
}

static struct symbol *write_top_k(struct onnx_writer *writer, const struct node *node) {
    const struct top_k_attrs *attrs = node->attrs;
    struct symbol *inputs[] = {writer_input(writer, 0), writer_list_input(writer, 1)};
    struct symbol *results = writer_emit(writer, "TopK", inputs, COUNT_OF(inputs), node->output_count);
    set_int(writer, "axis", attrs->axis);
    set_int(writer, "largest", !attrs->smallest);
    return results;
}

static struct symbol *write_cumulate(struct onnx_writer *writer, const struct node *node) {
    const struct cumulate_attrs *attrs = node->attrs;
    if (attrs->kind != CUMULATE_SUM)
        return writer_refuse(writer, "a running total other than a sum");
    struct symbol *y = writer_emit_alike(writer, "CumSum");
    set_int(writer, "exclusive", attrs->exclusive);
    set_int(writer, "reverse", attrs->reverse);
    return y;
}

static struct symbol *emit_reshape(struct onnx_writer *writer, struct symbol *x, const assay_shape *shape) {
    return EMIT(writer, "Reshape", x, writer_integers(writer, shape->dims, (size_t)shape->rank));
}

/* ONNX's weights start with an axis for the direction, and one row holds both biases. */
static struct symbol *emit_gru(struct onnx_writer *writer, struct symbol *x, int64_t units) {
    struct symbol *biases[2], *weights[2];
    for (size_t i = 0; i < 2; i++) {
        struct symbol *bias = writer_input(writer, i ? GRU_RECURRENT_BIAS : GRU_BIAS);
        struct symbol *row = writer_integers(writer, (int64_t[]){1, 3 * units}, 2);
        biases[i] = EMIT(writer, "Expand", bias ? bias : writer_scalar(writer, 0), row);
        weights[i] = emit_reshape(writer, writer_input(writer, i ? GRU_RECURRENT : GRU_WEIGHTS),
                                  &(assay_shape){3, {1, 3 * units, -1}});
    }
    struct symbol *bias = EMIT(writer, "Concat", biases[0], biases[1]);
    set_int(writer, "axis", 1);
    struct symbol *hidden = emit_reshape(writer, writer_input(writer, GRU_HIDDEN), &(assay_shape){3, {1, -1, units}});
    struct symbol *inputs[] = {x, weights[0], weights[1], bias, NULL, hidden};
    struct symbol *results = writer_emit(writer, "GRU", inputs, COUNT_OF(inputs), 2);
    set_int(writer, "hidden_size", units);
    set_int(writer, "linear_before_reset", 1);
    return results;
}

static bool has_usual_functions(const struct cell_attrs *attrs) {
    return attrs->gate.unary.kind == UNARY_SIGMOID && attrs->candidate.unary.kind == UNARY_TANH &&
           !attrs->candidate.is_scaled && !(attrs->gate_clip > 0);
}

static struct symbol *write_gru(struct onnx_writer *writer, const struct node *node) {
    const struct cell_attrs *attrs = node->attrs;
    const assay_shape *sequence = output_shape(node, 0);
    if (!has_usual_functions(attrs) || attrs->reversed || attrs->resets_first || node_input(node, GRU_LENGTHS) ||
        sequence->rank != 3)
        return writer_refuse(writer, "a GRU with options, or on anything but a sequence of settled shape,");
    struct permutation swap = {attrs->time_major ? 0 : 3, {1, 0, 2}};
    struct symbol *cell = emit_gru(writer, writer_transposed(writer, node->inputs[GRU_X], &swap), sequence->dims[2]);
    struct symbol *results = builder_allocate(writer->builder, node->output_count, sizeof *results);
    if (!cell || !results)
        return NULL;
    struct symbol *steps = EMIT(writer, "Squeeze", &cell[0], writer_integers(writer, &(int64_t){1}, 1));
    struct symbol *ends[] = {emit_transpose(writer, steps, &swap), &cell[1]};
    /* Several results must lie in one array. */
    for (size_t i = 0; i < node->output_count && i < COUNT_OF(ends); i++)
        if (emit_reshape(writer, ends[i], output_shape(node, i)))
            writer->pending.items[writer->pending.count - 1]->outputs = &results[i];
    return results;
}

static bool is_plain_lstm(const struct node *node) {
    const struct lstm_attrs *attrs = node->attrs;
    for (size_t i = 0; i < LSTM_LENGTHS; i++) {
        bool is_usual =
            i < LSTM_PEEPHOLES || (i >= LSTM_BIASES && i < LSTM_PROJECTION) || i == LSTM_HIDDEN || i == LSTM_CELL;
        if (is_usual != (node_input(node, i) != NULL))
            return false;
    }
    return has_usual_functions(&attrs->cell) && attrs->output.unary.kind == UNARY_TANH && !attrs->output.is_scaled &&
           !attrs->forgets_by_input && !(attrs->cell_clip > 0) && input_shape(node, LSTM_X)->rank != 2;
}

/* The gates' operands from `first` on, in ONNX's order, behind an axis for the direction. */
static struct symbol *emit_stacked_gates(struct onnx_writer *writer, size_t first) {
    static const enum lstm_gate ORDER[GATE_COUNT] = {GATE_INPUT, GATE_OUTPUT, GATE_FORGET, GATE_CELL};
    struct symbol *gates[GATE_COUNT];
    for (size_t i = 0; i < GATE_COUNT; i++)
        gates[i] = writer_input(writer, first + ORDER[i]);
    struct symbol *stacked = writer_emit(writer, "Concat", gates, GATE_COUNT, 1);
    set_int(writer, "axis", 0);
    return EMIT(writer, "Unsqueeze", stacked, writer_integers(writer, &(int64_t){0}, 1));
}

static struct symbol *write_lstm(struct onnx_writer *writer, const struct node *node) {
    const struct cell_attrs *attrs = node->attrs;
    if (!is_plain_lstm(node) || input_shape(node, LSTM_RECURRENT + GATE_CELL)->rank != 2)
        return writer_refuse(writer, "an LSTM with options, or with weights of open shape,");
    int64_t units = input_shape(node, LSTM_RECURRENT + GATE_CELL)->dims[0];
    struct permutation swap = {attrs->time_major ? 0 : 3, {1, 0, 2}};
    enum { X, WEIGHTS, RECURRENT, BIASES, LENGTHS, HIDDEN, CELL, OPERANDS, RESULTS = 3 };
    struct symbol *inputs[OPERANDS] = {writer_transposed(writer, node->inputs[LSTM_X], &swap)};
    inputs[WEIGHTS] = emit_stacked_gates(writer, LSTM_WEIGHTS);
    inputs[RECURRENT] = emit_stacked_gates(writer, LSTM_RECURRENT);
    struct symbol *biases = emit_stacked_gates(writer, LSTM_BIASES); /* the recurrent ones follow, as zeros */
    inputs[BIASES] = EMIT(writer, "Pad", biases, writer_integers(writer, (int64_t[]){0, 0, 0, GATE_COUNT * units}, 4));
    inputs[LENGTHS] = writer_input(writer, LSTM_LENGTHS);
    for (size_t i = 0; i < 2; i++)
        inputs[HIDDEN + i] =
            emit_reshape(writer, writer_input(writer, LSTM_HIDDEN + i), &(assay_shape){3, {1, -1, units}});
    struct symbol *cell = writer_emit(writer, "LSTM", inputs, OPERANDS, RESULTS);
    set_int(writer, "hidden_size", units);
    set_string(writer, "direction", attrs->reversed ? "reverse" : "forward");
    struct symbol *results = builder_allocate(writer->builder, node->output_count, sizeof *results);
    for (size_t i = 0; cell && results && i < node->output_count; i++) {
        struct symbol *result =
            i ? EMIT(writer, "Reshape", &cell[i], EMIT(writer, "Shape", writer_input(writer, LSTM_HIDDEN + i - 1)))
              : emit_transpose(writer, EMIT(writer, "Squeeze", cell, writer_integers(writer, &(int64_t){1}, 1)), &swap);
        if (result)
            writer->pending.items[writer->pending.count - 1]->outputs = &results[i];
    }
    return cell ? results : NULL;
}

const struct onnx_spelling ONNX_WRITTEN_SPECIAL[] = {
    {&op_gather_nd, write_gather_nd}, {&op_gather_elements, write_gather_elements},
    {&op_scatter, write_scatter},     {&op_cumulate, write_cumulate},
    {&op_top_k, write_top_k},         {&op_gru, write_gru},
    {&op_lstm, write_lstm},           {0},
};
