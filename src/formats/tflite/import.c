/* The subgraph that runs, with its inputs, outputs and variables. */
#include "formats/tflite/import.h"

#include "formats/tflite/scope.h"
#include "formats/tflite/weights.h"

#include <string.h>

/* How many times the file's own size its subgraphs may come to, when each call counts. */
enum { MAX_EXPANSION = 64 };

static assay_status find_signature(const struct tflite_model *file, const char *key, struct tflite_signature *found,
                                   assay_error *error) {
    for (size_t i = 0; i < file->signatures.count; i++) {
        *found = file->signatures.items[i];
        if (strcmp(found->key, key) == 0)
            return ASSAY_OK;
    }
    error_set(error, ASSAY_BAD_ARGUMENT, "there is no signature \"%s\"; the model has%s", key,
              file->signatures.count ? "" : " none");
    for (size_t i = 0; i < file->signatures.count; i++)
        error_append(error, "%s \"%s\"", i ? "," : "", file->signatures.items[i].key);
    return ASSAY_BAD_ARGUMENT;
}

/* The tensors under their own names. */
static struct tflite_named_indices list_tensors(struct tflite_scope *scope, struct int32_vector tensors) {
    struct tflite_named_index *items = builder_allocate(&scope->builder, tensors.count, sizeof *items);
    for (size_t i = 0; items && i < tensors.count; i++)
        items[i].index = (uint32_t)tensors.items[i];
    return (struct tflite_named_indices){.items = items, .count = items ? tensors.count : 0};
}

/* The file lists a size for every dimension, and says in the shape signature which of them are only examples. */
static assay_value_info *describe(struct tflite_scope *scope, struct tflite_named_index entry) {
    assay_value_info *info = builder_allocate(&scope->builder, 1, sizeof *info);
    if (!info)
        return NULL;
    const struct type *type = &scope->bindings[entry.index].type;
    info->name = entry.name && *entry.name ? entry.name : tflite_tensor_name(scope, (int32_t)entry.index);
    info->dtype = type->dtype;
    info->shape = type->shape;
    struct int32_vector signature = scope->subgraph->tensors.items[entry.index].shape_signature;
    for (int i = 0; i < info->shape.rank && (size_t)i < signature.count; i++)
        if (signature.items[i] < 0)
            info->shape.dims[i] = ASSAY_OPEN;
    return info;
}

static void declare_input(struct tflite_scope *scope, struct tflite_named_index entry) {
    struct imported_model *model = scope->import->model;
    struct builder *builder = &scope->builder;
    const assay_value_info *info = describe(scope, entry);
    if (!info)
        return;
    const struct tflite_binding *binding = &scope->bindings[entry.index];
    struct type type = {info->dtype, info->shape, binding->type.quantization};
    if (!LIST_PUSH(model->arena, &model->inputs, info))
        builder->status = fail_no_memory(builder->error);
    else if (binding->value)
        builder_fail(builder, ASSAY_BAD_MODEL, "input \"%s\" is listed twice", info->name);
    else if (!binding->unsupported)
        tflite_scope_bind(scope, (int32_t)entry.index, builder_input(builder, info->name, &type));
}

/* A file that has dynamic shapes but no shape signatures declares such an output as a scalar. */
static void declare_output(struct tflite_scope *scope, struct tflite_named_index entry) {
    struct imported_model *model = scope->import->model;
    struct value *value = tflite_scope_value(scope, (int32_t)entry.index);
    assay_value_info *info = describe(scope, entry);
    if (!value || !info)
        return;
    if (shape_is_known(&value->type.shape) || info->shape.rank == 0)
        info->shape = value->type.shape;
    builder_output(&scope->builder, value);
    if (!LIST_PUSH(model->arena, &model->outputs, info))
        scope->builder.status = fail_no_memory(scope->builder.error);
}

/* TFLite starts an int8 variable at its zero point, and any other at zero. */
static struct value *initial_state(struct builder *builder, const struct type *type) {
    void *data;
    struct value *constant = builder_new_constant(builder, type, &data);
    if (constant && type->quantization && type->dtype == ASSAY_INT8)
        memset(data, (uint8_t)type->quantization->zero_points[0], type_bytes(type));
    return constant;
}

/* Returns the tensors, in the order of the graph's state. One that is an input too is left to the caller to feed. */
static const int32_t *declare_variables(struct tflite_scope *scope) {
    struct builder *builder = &scope->builder;
    int32_t *variables = builder_allocate(builder, scope->subgraph->tensors.count, sizeof *variables);
    for (int32_t i = 0; (size_t)i < scope->subgraph->tensors.count && builder->status == ASSAY_OK; i++) {
        const struct tflite_binding *binding = &scope->bindings[i];
        if (!scope->subgraph->tensors.items[i].is_variable || binding->value || binding->unsupported)
            continue;
        variables[builder->graph->state.count] = i;
        struct value *initial = tflite_tensor_constant(scope, i);
        tflite_scope_bind(scope, i,
                          builder_variable(builder, NULL, initial ? initial : initial_state(builder, &binding->type)));
    }
    return variables;
}

/* With no node to blame, an unsupported type is a failure of the import. */
static assay_status check_supported(struct tflite_scope *scope, const struct tflite_named_indices *entries,
                                    const char *role) {
    for (size_t i = 0; i < entries->count; i++) {
        int32_t tensor = (int32_t)entries->items[i].index;
        if (scope->bindings[tensor].unsupported)
            return FAIL(scope->import->error, ASSAY_UNSUPPORTED, "%s \"%s\": %s", role,
                        tflite_tensor_name(scope, tensor), scope->bindings[tensor].unsupported);
    }
    return ASSAY_OK;
}

static bool list_names(struct arena *arena, const char *const *names, struct int32_vector tensors,
                       struct name_list *list) {
    for (size_t i = 0; i < tensors.count; i++)
        if (tensors.items[i] >= 0 && !LIST_PUSH(arena, list, names[tensors.items[i]]))
            return false;
    return true;
}

static assay_status note_wiring(struct tflite_scope *scope, const char *const *names) {
    struct imported_model *model = scope->import->model;
    for (size_t i = 0; i < scope->subgraph->operators.count; i++) {
        const struct tflite_operator *op = &scope->subgraph->operators.items[i];
        struct wired_node wired = {.source = &scope->import->sources[scope->index][i]};
        for (size_t k = 0; k < op->inputs.count; k++)
            wired.has_state |=
                op->inputs.items[k] >= 0 && scope->subgraph->tensors.items[op->inputs.items[k]].is_variable;
        if (!list_names(model->arena, names, op->inputs, &wired.inputs) ||
            !list_names(model->arena, names, op->outputs, &wired.outputs) ||
            !LIST_PUSH(model->arena, &model->wiring, wired))
            return fail_no_memory(scope->import->error);
    }
    return ASSAY_OK;
}

static assay_status list_values(struct tflite_scope *scope) {
    struct imported_model *model = scope->import->model;
    size_t *ids = builder_allocate(&scope->builder, scope->subgraph->tensors.count, sizeof *ids);
    for (size_t i = 0; ids && i < scope->subgraph->tensors.count; i++) {
        const struct tflite_binding *binding = &scope->bindings[i];
        ids[i] = binding->value && !binding->unsupported ? binding->value->id : SIZE_MAX;
    }
    model->tflite_values = ids;
    return scope->builder.status;
}

/* Weights and cuts go by names, which a file need not keep apart. */
static assay_status name_tensors(struct tflite_scope *scope) {
    struct imported_model *model = scope->import->model;
    const char **names = tflite_distinct_names(model->tflite, scope->index, model->arena);
    if (!names)
        return fail_no_memory(scope->import->error);
    for (size_t i = 0; i < scope->subgraph->tensors.count; i++)
        if (scope->bindings[i].value && scope->bindings[i].value->name)
            scope->bindings[i].value->name = names[i];
    return note_wiring(scope, names);
}

static assay_status import_main_graph(struct tflite_import *import) {
    struct imported_model *model = import->model;
    struct tflite_signature entry = {0};
    if (model->signature)
        TRY(find_signature(model->tflite, model->signature, &entry, import->error));
    struct tflite_scope scope;
    tflite_scope_start(&scope, import, NULL, entry.subgraph);
    TRY(scope.builder.status);
    if (!model->signature) {
        entry.inputs = list_tensors(&scope, scope.subgraph->inputs);
        entry.outputs = list_tensors(&scope, scope.subgraph->outputs);
    }

    for (size_t i = 0; i < entry.inputs.count; i++)
        declare_input(&scope, entry.inputs.items[i]);
    const int32_t *variables = declare_variables(&scope);
    tflite_scope_import_operators(&scope);
    for (size_t i = 0; i < entry.outputs.count; i++)
        declare_output(&scope, entry.outputs.items[i]);
    for (size_t i = 0; variables && i < scope.builder.graph->state.count; i++)
        builder_output(&scope.builder, scope.bindings[variables[i]].value);
    TRY(scope.builder.status);

    for (size_t i = 0; i < model->nodes.count; i++)
        if (model->nodes.items[i]->info.unsupported)
            return ASSAY_OK;
    if (entry.outputs.count == 0)
        return FAIL(import->error, ASSAY_BAD_MODEL, "the graph has no outputs");
    TRY(check_supported(&scope, &entry.inputs, "input"));
    TRY(check_supported(&scope, &entry.outputs, "output"));
    model->graph = scope.builder.graph;
    model->tflite_subgraph = scope.index;
    TRY(list_values(&scope));
    return name_tensors(&scope);
}

assay_status tflite_import(struct bytes file, struct imported_model *model, assay_error *error) {
    struct tflite_model *parsed = ARENA_NEW(model->arena, struct tflite_model);
    if (!parsed)
        return fail_no_memory(error);
    TRY(tflite_parse(file, model->arena, parsed, error));
    model->tflite = parsed;
    model->format = parsed->dialect == DIALECT_CIRCLE ? "Circle" : "TFLite";
    model->producer = parsed->description ? parsed->description : "";

    struct arena scratch = {.allocator = model->arena->allocator};
    struct tflite_import import = {
        .model = model,
        .scratch = &scratch,
        .error = error,
        .sources = ARENA_ARRAY(&scratch, struct source_node *, parsed->subgraphs.count),
        .aligned_data = ARENA_ARRAY(&scratch, const void *, parsed->buffers.count),
    };
    for (size_t i = 0; i < parsed->subgraphs.count; i++) {
        const struct tflite_subgraph *subgraph = &parsed->subgraphs.items[i];
        import.work_left += MAX_EXPANSION * (1 + subgraph->tensors.count + subgraph->operators.count);
    }
    assay_status status = import.sources && import.aligned_data ? import_main_graph(&import) : fail_no_memory(error);
    arena_release(&scratch);
    return status;
}
