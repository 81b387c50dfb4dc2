/* From a graph to an ONNX file. */
#include "formats/export.h"

#include "formats/onnx/fields.h"
#include "formats/onnx/writer.h"

#include <string.h>

static onnx_write_fn *find_spelling(const struct op *op) {
    static const struct onnx_spelling *const TABLES[] = {ONNX_WRITTEN_ELEMENTWISE, ONNX_WRITTEN_LAYERS,
                                                         ONNX_WRITTEN_MOVEMENTS, ONNX_WRITTEN_CONTROL,
                                                         ONNX_WRITTEN_SPECIAL};
    for (size_t i = 0; i < COUNT_OF(TABLES); i++)
        for (const struct onnx_spelling *spelling = TABLES[i]; spelling->op; spelling++)
            if (spelling->op == op)
                return spelling->write;
    return NULL;
}

static bool is_quantized(const struct node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->type.quantization)
            return true;
    return node->rounding || node->outputs[0]->type.quantization;
}

static const char *result_name(struct onnx_writer *writer, const struct value *value, const char *const *output_names) {
    if (output_names[value->id])
        return output_names[value->id];
    const char *name = value->name;
    for (const struct origin *origin = value->origins; origin && !name; origin = origin->next)
        name = origin->source->name;
    return name ? writer_new_name(writer, name) : NULL;
}

static void write_node(struct onnx_writer *writer, const struct node *node, const char *const *output_names) {
    onnx_write_fn *write = find_spelling(node->op);
    writer->node = node;
    if (is_quantized(node) && node->op != &op_quantize && node->op != &op_dequantize) {
        writer_refuse(writer, "an operator on quantised tensors");
        return;
    }
    struct symbol *results = write ? write(writer, node) : writer_refuse(writer, "the operator %s", node->op->name);
    if (results && results->name)
        results = EMIT(writer, "Identity", results);
    for (size_t i = 0; results && i < node->output_count; i++) {
        results[i].name = result_name(writer, node->outputs[i], output_names);
        writer_bind(writer, node->outputs[i], &results[i]);
    }
    writer_flush(writer);
}

void writer_graph(struct onnx_writer *writer, const struct graph *graph, const assay_value_info *outputs) {
    const char **output_names = builder_allocate(writer->builder, graph->values.count, sizeof(const char *));
    if (!output_names)
        return;
    for (size_t i = graph->outputs.count; i-- > 0;)
        if (graph->outputs.items[i]->producer) /* a loop's condition may be a constant of the writer's own */
            output_names[graph->outputs.items[i]->id] = outputs[i].name;
    struct map last_parts = {0}; /* by the source's address */
    for (size_t i = 0; i < graph->nodes.count; i++) {
        struct node *node = graph->nodes.items[i];
        if (!map_put(&last_parts, writer->builder->arena, (const void *)&node->source, sizeof(void *), node))
            builder_fail(writer->builder, ASSAY_NO_RESOURCES, "out of memory");
    }
    for (size_t i = 0; i < graph->nodes.count && writer->builder->status == ASSAY_OK; i++) {
        const struct node *node = graph->nodes.items[i];
        writer->is_last_part = map_get(&last_parts, (const void *)&node->source, sizeof(void *)) == node;
        write_node(writer, node, output_names);
    }
    writer->node = NULL;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        if (graph->outputs.items[i]->type.quantization)
            writer_refuse(writer, "the quantised output \"%s\"", outputs[i].name);
        struct symbol *result = writer_value(writer, graph->outputs.items[i]);
        if (result && strcmp(result->name, outputs[i].name) != 0 && (result = EMIT(writer, "Identity", result)))
            result->name = outputs[i].name;
        writer_declare(writer, GRAPH_OUTPUT, &outputs[i]);
    }
    writer_flush(writer);
}

static bool keeps_rank(const struct node *node) {
    const struct op *op = node->op;
    return op->infer_shapes == infer_same_shape || op == &op_softmax || op == &op_slice || op == &op_concat ||
           op == &op_transpose || op_find_field(op, ATTR_LAYOUT) ||
           (op == &op_matmul && input_shape(node, LINEAR_WEIGHTS)->rank == 2);
}

/* ONNX wants the rank of an output even if its sizes depend on data. */
static int32_t find_rank(const struct value *value) {
    while (value->type.shape.rank == ASSAY_OPEN && value->producer && keeps_rank(value->producer))
        value = value->producer->inputs[0];
    const struct node *reshape = value_made_by(value, &op_reshape);
    if (reshape && shape_is_known(input_shape(reshape, 1)) && shape_count(input_shape(reshape, 1)) <= ASSAY_MAX_RANK)
        return (int32_t)shape_count(input_shape(reshape, 1));
    return value->type.shape.rank;
}

/* What the model declares, with what has been settled since. */
static assay_value_info describe(const assay_value_info *declared, const struct value *value) {
    assay_value_info info = *declared;
    info.dtype = value->type.dtype;
    if (shape_is_known(&value->type.shape))
        info.shape = value->type.shape;
    if (info.shape.rank == ASSAY_OPEN) {
        info.shape.rank = find_rank(value);
        for (int axis = 0; axis < info.shape.rank; axis++)
            info.shape.dims[axis] = ASSAY_OPEN;
    }
    return info;
}

static void write_main_graph(struct onnx_writer *writer, const struct imported_model *model,
                             const struct graph *graph) {
    if (graph->state.count) {
        const char *name = graph->inputs.items[model->inputs.count]->name;
        writer_refuse(writer, "the state \"%s\", which lasts from run to run,", name ? name : "");
    }
    struct symbol *inputs = builder_allocate(writer->builder, model->inputs.count, sizeof *inputs);
    assay_value_info *outputs = builder_allocate(writer->builder, model->outputs.count, sizeof *outputs);
    if (!inputs || !outputs)
        return;
    protobuf_put_string(&writer->graph, GRAPH_NAME, "main");
    for (size_t i = 0; i < model->inputs.count; i++) {
        assay_value_info info = describe(model->inputs.items[i], graph->inputs.items[i]);
        inputs[i].name = info.name = writer_new_name(writer, info.name);
        writer_bind(writer, graph->inputs.items[i], &inputs[i]);
        writer_declare(writer, GRAPH_INPUT, &info);
    }
    for (size_t i = 0; i < model->outputs.count; i++) {
        const struct value *value = graph->outputs.items[i];
        const struct symbol *input = value->data ? NULL : writer_value(writer, value);
        outputs[i] = describe(model->outputs.items[i], value);
        if (!input || strcmp(input->name, outputs[i].name) != 0)
            outputs[i].name = writer_new_name(writer, outputs[i].name);
    }
    writer_graph(writer, graph, outputs);
}

static void keep_metadata(struct bytes original, struct protobuf_message *message) {
    struct protobuf_reader reader = protobuf_open(original);
    for (struct protobuf_field field; protobuf_next(&reader, &field);)
        if (field.number == MODEL_DOMAIN || field.number == MODEL_VERSION || field.number == MODEL_DOC_STRING ||
            field.number == MODEL_METADATA)
            protobuf_put_field(message, &field);
}

assay_status onnx_export(const struct imported_model *model, const struct graph *graph, struct arena *arena,
                         struct bytes *file, assay_error *error) {
    struct builder builder = builder_start(arena, error);
    struct written_names names = {0};
    struct onnx_writer writer = {.builder = &builder, .names = &names, .graph.arena = arena};
    write_main_graph(&writer, model, graph);
    TRY(builder.status);

    struct protobuf_message message = {.arena = arena}, opset = {.arena = arena};
    protobuf_put_integer(&message, MODEL_IR_VERSION, WRITTEN_IR_VERSION);
    protobuf_put_string(&message, MODEL_PRODUCER_NAME, "Assay");
    protobuf_put_string(&message, MODEL_PRODUCER_VERSION, ASSAY_VERSION);
    protobuf_put_message(&message, MODEL_GRAPH, &writer.graph);
    protobuf_put_integer(&opset, OPSET_VERSION, WRITTEN_OPSET);
    protobuf_put_message(&message, MODEL_OPSET_IMPORT, &opset);
    keep_metadata(model->onnx, &message);
    return protobuf_finish(&message, file, error);
}
