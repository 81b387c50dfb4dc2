#include "formats/onnx/scope.h"

#include "formats/onnx/merged.h"
#include "formats/onnx/tensor.h"

#include <string.h>

assay_status onnx_bind(struct onnx_scope *scope, const char *name, struct binding binding) {
    struct onnx_importer *importer = scope->importer;
    if (!binding.value)
        return scope->builder->status;
    if (map_get(&scope->bindings, name, strlen(name)))
        return FAIL(importer->error, ASSAY_BAD_MODEL, "tensor \"%s\" is defined twice", name);
    if (!binding.value->name)
        binding.value->name = *scope->prefix ? arena_format(importer->model->arena, "%s%s", scope->prefix, name) : name;
    struct binding *kept = arena_copy(importer->scratch, &binding, sizeof binding);
    if (!kept || !binding.value->name || !map_put(&scope->bindings, importer->scratch, name, strlen(name), kept))
        return fail_no_memory(importer->error);
    return ASSAY_OK;
}

assay_status onnx_bind_stand_in(struct onnx_scope *scope, const char *name, const char *unsupported) {
    struct value *value = builder_allocate(scope->builder, 1, sizeof *value);
    if (value)
        value->type = (struct type){.dtype = ASSAY_FLOAT32, .shape = OPEN_SHAPE};
    return onnx_bind(scope, name, (struct binding){value, true, unsupported});
}

assay_status onnx_look_up(struct onnx_scope *scope, const char *name, const struct binding **binding) {
    *binding = map_get(&scope->bindings, name, strlen(name));
    if (!*binding)
        return FAIL(scope->importer->error, ASSAY_BAD_MODEL, "tensor \"%s\" is never defined, or depends on itself",
                    name);
    scope->importer->stand_in_uses += (*binding)->is_stand_in;
    return ASSAY_OK;
}

static assay_status import_initializer(struct onnx_scope *scope, const struct onnx_initializer *initializer) {
    struct onnx_importer *importer = scope->importer;
    struct tensor tensor;
    assay_error *error = importer->error;
    assay_status status = (initializer->is_sparse ? onnx_read_sparse_tensor : onnx_read_model_tensor)(
        initializer->tensor, &importer->files, importer->model->arena, &tensor, error);
    if (status == ASSAY_UNSUPPORTED) {
        const char *reason = arena_string(importer->scratch, error->message, strlen(error->message));
        return reason ? onnx_bind_stand_in(scope, initializer->name, reason) : fail_no_memory(error);
    }
    if (status != ASSAY_OK) {
        error_prefix(error, "tensor \"%s\"", initializer->name);
        return status;
    }
    importer->model->weight_bytes += type_bytes(&tensor.type);
    return onnx_bind(scope, initializer->name,
                     (struct binding){.value = builder_constant(scope->builder, &tensor.type, tensor.data)});
}

/* The body goes into the caller's graph, under names of its own. */
static assay_status import_call(struct onnx_scope *scope, const struct onnx_node *call) {
    const struct onnx_graph *function = call->function;
    struct onnx_scope inner = {.importer = scope->importer, .builder = scope->builder, .prefix = call->prefix};
    const struct binding *binding;
    for (size_t i = 0, given = 0; i < call->inputs.count; i++) {
        if (!*call->inputs.items[i])
            continue;
        TRY(onnx_look_up(scope, call->inputs.items[i], &binding));
        TRY(onnx_bind(&inner, function->inputs.items[given++].info->name, *binding));
    }
    TRY(onnx_import_body(&inner, function));
    scope->builder->source = call->source;
    for (size_t i = 0; i < call->outputs.count; i++) {
        if (!*call->outputs.items[i])
            continue;
        TRY(onnx_look_up(&inner, function->outputs.items[i].info->name, &binding));
        if (binding->is_stand_in)
            TRY(onnx_bind_stand_in(scope, call->outputs.items[i], binding->unsupported));
        else
            TRY(onnx_bind(scope, call->outputs.items[i],
                          (struct binding){.value = BUILD(scope->builder, &op_identity, NULL, binding->value)}));
    }
    return ASSAY_OK;
}

assay_status onnx_import_body(struct onnx_scope *scope, const struct onnx_graph *graph) {
    scope->builder->source = NULL;
    for (size_t i = 0; i < graph->initializers.count; i++)
        TRY(import_initializer(scope, &graph->initializers.items[i]));
    scope->has_cloned_layers = onnx_has_cloned_layers(scope, graph);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        scope->builder->source = graph->nodes.items[i]->source;
        assay_status status = graph->nodes.items[i]->function ? import_call(scope, graph->nodes.items[i])
                                                              : onnx_translate_node(scope, graph->nodes.items[i]);
        if (status != ASSAY_OK) {
            error_name_node(scope->importer->error, &(struct node){.source = graph->nodes.items[i]->source});
            return status;
        }
    }
    return scope->builder->status;
}
