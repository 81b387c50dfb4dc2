#include "formats/onnx/subgraph.h"

#include "formats/onnx/scope.h"

#include <string.h>

struct builder subgraph_start(const struct builder *outer) {
    if (outer->status != ASSAY_OK)
        return *outer;
    struct builder inner = builder_start(outer->arena, outer->error);
    inner.shares_data = true;
    inner.source = outer->source;
    return inner;
}

struct value *subgraph_input(struct node_import *node, struct builder *inner, struct contents contents) {
    struct type type = {.dtype = contents.container == ASSAY_PLAIN_TENSOR ? contents.dtype : ASSAY_LIST,
                        .shape = OPEN_SHAPE};
    return onnx_note_contents(node->importer, inner, builder_input(inner, NULL, &type), contents);
}

struct value *subgraph_input_like(struct node_import *node, struct builder *inner, const struct value *outer) {
    struct value *input = subgraph_input(node, inner, onnx_contents(node->importer, outer));
    if (input && outer)
        input->type.quantization = outer->type.quantization;
    return input;
}

static assay_status bind_captures(struct onnx_scope *scope, struct node_import *owner, const struct onnx_graph *graph) {
    struct map used = {0};
    for (size_t i = 0; i < graph->free_names.count; i++) {
        const char *name = graph->free_names.items[i];
        if (!map_put(&used, scope->importer->scratch, name, strlen(name), scope))
            return fail_no_memory(scope->importer->error);
    }
    for (size_t i = 0; i < owner->parsed->captures.count; i++) {
        const char *name = owner->parsed->captures.items[i];
        const struct binding *outer;
        TRY(onnx_look_up(owner->scope, name, &outer));
        bool is_used = map_get(&used, name, strlen(name)) != NULL; /* or only by another subgraph of the node */
        struct binding inner = {.is_stand_in = outer->is_stand_in};
        scope->builder->source = outer->value->source;
        if (scope->builder == owner->builder)
            inner.value = outer->value;
        else if (!outer->value->data)
            inner.value = subgraph_input_like(owner, scope->builder, outer->value);
        else if (is_used)
            inner.value = builder_constant(scope->builder, &outer->value->type, outer->value->data);
        if (is_used)
            TRY(onnx_bind(scope, name, inner));
    }
    return scope->builder->status;
}

static assay_status import_graph(struct onnx_scope *scope, struct node_import *owner, const struct onnx_graph *graph,
                                 struct value *const *arguments, struct value **results) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        TRY(onnx_bind(scope, graph->inputs.items[i].info->name, (struct binding){.value = arguments[i]}));
    TRY(bind_captures(scope, owner, graph));
    TRY(onnx_import_body(scope, graph));
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const struct binding *binding;
        TRY(onnx_look_up(scope, graph->outputs.items[i].info->name, &binding));
        if (binding->unsupported)
            onnx_refuse(owner, "%s", binding->unsupported);
        results[i] = binding->value;
    }
    return ASSAY_OK;
}

struct value **subgraph_import(struct node_import *node, struct builder *inner, const struct onnx_graph *graph,
                               struct value *const *arguments, size_t argument_count, size_t result_count) {
    if (graph->inputs.count != argument_count)
        builder_fail(inner, ASSAY_BAD_MODEL, "its subgraph has %zu inputs, but must have %zu", graph->inputs.count,
                     argument_count);
    if (graph->outputs.count != result_count)
        builder_fail(inner, ASSAY_BAD_MODEL, "its subgraph has %zu outputs, but must have %zu", graph->outputs.count,
                     result_count);
    struct value **results = builder_allocate(inner, result_count, sizeof(struct value *));
    if (!results)
        return NULL;
    struct onnx_scope scope = {.importer = node->importer, .builder = inner, .prefix = node->scope->prefix};
    bool repeats = inner->graph == node->loop_body;
    if (repeats && node->importer->loop_depth++ == 0)
        node->importer->loop_body = inner->graph;
    inner->status = import_graph(&scope, node, graph, arguments, results);
    node->importer->loop_depth -= repeats;
    inner->source = node->parsed->source;
    return inner->status == ASSAY_OK ? results : NULL;
}

struct value *subgraph_inline(struct node_import *node, const struct onnx_graph *graph, struct value *argument) {
    struct value **results = subgraph_import(node, node->builder, graph, &argument, 1, 1);
    return results ? results[0] : NULL;
}

const struct graph *subgraph_finish(struct builder *outer, const struct builder *inner) {
    if (outer->status == ASSAY_OK)
        outer->status = inner->status;
    return outer->status == ASSAY_OK ? inner->graph : NULL;
}

struct builder subgraph_start_body(struct node_import *node, const struct builder *outer) {
    struct builder body = subgraph_start(outer);
    node->loop_body = body.graph;
    subgraph_input(node, &body, (struct contents){.dtype = ASSAY_INT64});
    subgraph_input(node, &body, (struct contents){.dtype = ASSAY_BOOL});
    return body;
}

struct value *subgraph_argument(const struct builder *inner, size_t index) {
    return inner->status == ASSAY_OK ? inner->graph->inputs.items[index] : NULL;
}

void subgraph_declare_shapes(struct builder *inner, const struct onnx_graph *graph) {
    size_t count = inner->status == ASSAY_OK ? inner->graph->outputs.count : 0;
    assay_shape *shapes = builder_allocate(inner, count, sizeof *shapes);
    if (!shapes)
        return;
    for (size_t back = 1; back <= count; back++)
        shapes[count - back] =
            back <= graph->outputs.count ? graph->outputs.items[graph->outputs.count - back].info->shape : OPEN_SHAPE;
    inner->graph->declared_shapes = shapes;
}
