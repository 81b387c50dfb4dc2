#include "formats/tflite/scope.h"

#include <inttypes.h>

enum { MAX_NESTING = 32 };

static void check_call(struct tflite_scope *scope, int64_t index) {
    struct builder *builder = &scope->builder;
    if (index < 0 || (uint64_t)index >= scope->import->model->tflite->subgraphs.count)
        builder_fail(builder, ASSAY_BAD_MODEL, "there is no subgraph %" PRId64, index);
    size_t depth = 0;
    for (const struct tflite_scope *caller = scope->caller; caller; caller = caller->caller, depth++)
        if ((int64_t)caller->index == index)
            builder_fail(builder, ASSAY_BAD_MODEL, "subgraph %" PRId64 " calls itself", index);
    if (depth > MAX_NESTING)
        builder_fail(builder, ASSAY_BAD_MODEL, "subgraphs are nested more than %d deep", MAX_NESTING);
}

static void list_source_nodes(struct tflite_scope *scope) {
    struct imported_model *model = scope->import->model;
    const struct tflite_subgraph *subgraph = scope->subgraph;
    struct source_node *sources = builder_allocate(&scope->builder, subgraph->operators.count, sizeof *sources);
    scope->import->sources[scope->index] = sources;
    for (size_t i = 0; i < subgraph->operators.count && scope->builder.status == ASSAY_OK; i++) {
        const struct tflite_operator *op = &subgraph->operators.items[i];
        sources[i].index = model->nodes.count;
        sources[i].info.op_type = tflite_operator_name(op);
        sources[i].info.name = op->outputs.count ? tflite_tensor_name(scope, op->outputs.items[0]) : "";
        if (!LIST_PUSH(model->arena, &model->nodes, &sources[i]))
            scope->builder.status = fail_no_memory(scope->builder.error);
    }
}

void tflite_scope_start(struct tflite_scope *scope, struct tflite_import *import, const struct tflite_scope *caller,
                        int64_t index) {
    *scope = (struct tflite_scope){
        .import = import,
        .caller = caller,
        .index = (size_t)index,
        .builder = builder_start(import->model->arena, import->error),
    };
    struct builder *builder = &scope->builder;
    builder->shares_data = true;
    check_call(scope, index);
    if (builder->status != ASSAY_OK)
        return;
    scope->subgraph = &import->model->tflite->subgraphs.items[index];
    size_t tensor_count = scope->subgraph->tensors.count, work = 1 + tensor_count + scope->subgraph->operators.count;
    if (work > import->work_left) {
        builder_fail(builder, ASSAY_BAD_MODEL, "the subgraphs call each other too often");
        return;
    }
    import->work_left -= work;
    scope->bindings = ARENA_ARRAY(import->scratch, struct tflite_binding, tensor_count);
    if (!scope->bindings)
        builder->status = fail_no_memory(import->error);
    for (size_t i = 0; i < tensor_count && builder->status == ASSAY_OK; i++)
        tflite_declare_tensor(scope, (int32_t)i);
    if (!import->sources[index])
        list_source_nodes(scope);
}

void tflite_scope_bind(struct tflite_scope *scope, int32_t tensor, struct value *value) {
    if (!value)
        return;
    value->name = tflite_tensor_name(scope, tensor);
    scope->bindings[tensor].value = value;
}

void tflite_scope_bind_stand_in(struct tflite_scope *scope, int32_t tensor) {
    struct value *value = builder_allocate(&scope->builder, 1, sizeof *value);
    if (value) {
        value->type = scope->bindings[tensor].type;
        value->type.shape = OPEN_SHAPE;
    }
    tflite_scope_bind(scope, tensor, value);
}

struct value *tflite_scope_value(struct tflite_scope *scope, int32_t tensor) {
    struct builder *builder = &scope->builder;
    if (builder->status != ASSAY_OK)
        return NULL;
    struct tflite_binding *binding = &scope->bindings[tensor];
    if (!binding->value && binding->unsupported) {
        tflite_scope_bind_stand_in(scope, tensor);
    } else if (!binding->value) {
        const struct source_node *user = builder->source;
        builder->source = NULL; /* the file's own constants come from no node */
        tflite_scope_bind(scope, tensor, tflite_tensor_constant(scope, tensor));
        builder->source = user;
    }
    if (!binding->value)
        builder_fail(builder, ASSAY_BAD_MODEL, "tensor \"%s\" has no data, and no earlier operator gives it any",
                     tflite_tensor_name(scope, tensor));
    return binding->value;
}

void tflite_scope_import_operators(struct tflite_scope *scope) {
    struct builder *builder = &scope->builder;
    for (size_t i = 0; builder->status == ASSAY_OK && i < scope->subgraph->operators.count; i++) {
        struct source_node *source = &scope->import->sources[scope->index][i];
        builder->source = source;
        const char *refusal = tflite_import_operator(scope, &scope->subgraph->operators.items[i]);
        if (refusal)
            source->info.unsupported = refusal;
        if (builder->status != ASSAY_OK) {
            error_unname_node(builder->error, source);
            error_name_node(builder->error, &(struct node){.source = source});
        }
    }
    builder->source = NULL;
}
