/* If and Loop. ONNX's subgraphs take what is not carried round a loop from the scope around them. */
#include "formats/onnx/fields.h"
#include "formats/onnx/writer.h"
#include "ops/loop.h"

/* Binds the subgraph's inputs from `first_captured` on to the node's last inputs. */
static struct onnx_writer open_subgraph(struct onnx_writer *outer, const struct graph *graph, size_t first_captured) {
    struct onnx_writer inner = {.builder = outer->builder, .names = outer->names, .graph.arena = outer->graph.arena};
    size_t skipped = outer->node->input_count - graph->inputs.count;
    for (size_t i = first_captured; i < graph->inputs.count; i++)
        writer_bind(&inner, graph->inputs.items[i], writer_input(outer, skipped + i));
    return inner;
}

static assay_value_info describe(struct onnx_writer *writer, const struct value *value) {
    return (assay_value_info){
        .name = writer_new_name(writer, value->name), .dtype = value->type.dtype, .shape = OPEN_SHAPE};
}

/* Makes it an attribute of the node that was emitted last. */
static void close_subgraph(struct onnx_writer *outer, struct onnx_writer *inner, const struct graph *graph,
                           const char *attribute) {
    assay_value_info *outputs = builder_allocate(inner->builder, graph->outputs.count, sizeof *outputs);
    if (!outputs)
        return;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        outputs[i] = describe(inner, graph->outputs.items[i]);
        if (graph->declared_shapes)
            outputs[i].shape = graph->declared_shapes[i];
    }
    protobuf_put_string(&inner->graph, GRAPH_NAME, attribute);
    writer_graph(inner, graph, outputs);
    set_graph(outer, attribute, &inner->graph);
}

static struct symbol *write_if(struct onnx_writer *writer, const struct node *node) {
    struct symbol *condition = writer_input(writer, 0);
    struct symbol *results = writer_emit(writer, "If", &condition, 1, node->output_count);
    for (size_t i = 0; i < 2; i++) {
        struct onnx_writer branch = open_subgraph(writer, node->subgraphs[i], 0);
        close_subgraph(writer, &branch, node->subgraphs[i], i ? "else_branch" : "then_branch");
    }
    return results;
}

static struct symbol *write_loop(struct onnx_writer *writer, const struct node *node) {
    struct builder *builder = writer->builder;
    const struct loop_attrs *attrs = node->attrs;
    if (attrs->sliced_count > 0)
        return writer_refuse(writer, "a Scan that is optimised, not copied as it is,");
    size_t count = LOOP_CARRIED + (size_t)attrs->carried_count;
    struct graph graph = *node->subgraphs[0];
    struct symbol **inputs = builder_allocate(builder, count, sizeof(struct symbol *));
    struct symbol *parameters = builder_allocate(builder, count, sizeof *parameters);
    struct value **ends = builder_allocate(builder, graph.outputs.count, sizeof(struct value *));
    if (!inputs || !parameters || !ends)
        return NULL;
    /* Runtimes heed the body's condition even where the node has none. */
    struct value *always = node->inputs[LOOP_CONDITION] ? NULL : builder_scalar(builder, ASSAY_BOOL, 1);
    for (size_t i = 0; i < graph.outputs.count; i++)
        ends[i] = i == 0 && always ? always : graph.outputs.items[i];
    graph.outputs.items = ends;

    struct onnx_writer body = open_subgraph(writer, &graph, count);
    for (size_t i = 0; i < count; i++) {
        inputs[i] = i == LOOP_CONDITION && always ? writer_value(writer, always) : writer_input(writer, i);
        assay_value_info info = describe(&body, graph.inputs.items[i]);
        if (i < LOOP_CARRIED)
            info.shape.rank = 0;
        if (i < LOOP_CARRIED && node->inputs[i] && input_shape(node, i)->rank != 0)
            inputs[i] = EMIT(writer, "Reshape", inputs[i], writer_integers(writer, NULL, 0));
        parameters[i].name = info.name;
        writer_bind(&body, graph.inputs.items[i], &parameters[i]);
        writer_declare(&body, GRAPH_INPUT, &info);
    }
    struct symbol *results = writer_emit(writer, "Loop", inputs, count, node->output_count);
    close_subgraph(writer, &body, &graph, "body");
    return results;
}

const struct onnx_spelling ONNX_WRITTEN_CONTROL[] = {{&op_if, write_if}, {&op_loop, write_loop}, {0}};
