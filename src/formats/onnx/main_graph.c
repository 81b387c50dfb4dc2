/* The model's own graph, with its inputs and outputs as the user sees them. */
#include "formats/onnx/contents.h"
#include "formats/onnx/scope.h"

static assay_status declare_input(struct onnx_scope *scope, const struct onnx_value *input) {
    struct imported_model *model = scope->importer->model;
    assay_error *error = scope->importer->error;
    const assay_value_info *info = input->info;
    if (!LIST_PUSH(model->arena, &model->inputs, info))
        return fail_no_memory(error);
    if (input->unsupported)
        return onnx_bind_stand_in(scope, info->name, input->unsupported);
    if (info->dtype == ASSAY_NO_DTYPE)
        return FAIL(error, ASSAY_BAD_MODEL, "input \"%s\" has no element type", info->name);
    bool is_plain = info->container == ASSAY_PLAIN_TENSOR;
    struct type type = {.dtype = is_plain ? info->dtype : ASSAY_LIST, .shape = is_plain ? info->shape : OPEN_SHAPE};
    struct value *value = builder_input(scope->builder, info->name, &type);
    value = onnx_note_contents(scope->importer, scope->builder, value, (struct contents){info->container, info->dtype});
    if (!value)
        error_prefix(error, "input \"%s\"", info->name);
    return onnx_bind(scope, info->name, (struct binding){.value = value});
}

/* Fills in what the file leaves out. */
static assay_status declare_output(struct onnx_scope *scope, const struct onnx_value *output) {
    struct imported_model *model = scope->importer->model;
    assay_value_info *info = output->info;
    const struct binding *binding;
    TRY(onnx_look_up(scope, info->name, &binding));
    builder_output(scope->builder, binding->value);
    TRY(scope->builder->status);
    if (!binding->is_stand_in) {
        struct contents declared = {info->container, info->dtype},
                        actual = onnx_contents(scope->importer, binding->value);
        if (declared.dtype != ASSAY_NO_DTYPE && !contents_equal(without_option(declared), without_option(actual)))
            return FAIL(scope->importer->error, ASSAY_BAD_MODEL, "output \"%s\" is declared as %s, but is %s",
                        info->name, contents_text(declared).text, contents_text(actual).text);
        info->container = actual.container;
        info->dtype = actual.dtype;
        if (info->shape.rank == ASSAY_OPEN && actual.container == ASSAY_PLAIN_TENSOR)
            info->shape = binding->value->type.shape;
    }
    return LIST_PUSH(model->arena, &model->outputs, info) ? ASSAY_OK : fail_no_memory(scope->importer->error);
}

/* Also looks inside the subgraphs of unsupported nodes, which were never imported. */
static bool mark_unknown_operators(const struct onnx_graph *graph) {
    bool any_unsupported = false;
    for (size_t i = 0; graph && i < graph->nodes.count; i++) {
        const struct onnx_node *node = graph->nodes.items[i];
        assay_node_info *info = &node->source->info;
        if (!node->function && !node->custom && !onnx_find_operator(info->op_type))
            info->unsupported = UNKNOWN_OPERATOR;
        any_unsupported |= info->unsupported != NULL;
        any_unsupported |= mark_unknown_operators(node->function);
        for (size_t k = 0; k < node->attributes.count; k++)
            any_unsupported |= mark_unknown_operators(node->attributes.items[k].graph);
    }
    return any_unsupported;
}

/* With no node to blame, an unsupported type is a failure of the import. */
static assay_status check_supported(struct onnx_scope *scope, const struct onnx_value_list *values, const char *role) {
    for (size_t i = 0; i < values->count; i++) {
        const struct onnx_value *value = &values->items[i];
        const struct binding *binding;
        TRY(onnx_look_up(scope, value->info->name, &binding));
        const char *reason = value->unsupported ? value->unsupported : binding->unsupported;
        if (reason || binding->is_stand_in)
            return FAIL(scope->importer->error, ASSAY_UNSUPPORTED, "%s \"%s\": %s", role, value->info->name,
                        reason ? reason : "it depends on a value of an unsupported type");
    }
    return ASSAY_OK;
}

static bool add_given_names(struct arena *arena, struct name_list *list, const struct name_list *names) {
    for (size_t i = 0; i < names->count; i++)
        if (*names->items[i] && !LIST_PUSH(arena, list, names->items[i]))
            return false;
    return true;
}

static assay_status note_wiring(struct imported_model *model, const struct onnx_graph *graph, assay_error *error) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct onnx_node *node = graph->nodes.items[i];
        struct wired_node wired = {.source = node->source};
        if (!add_given_names(model->arena, &wired.inputs, &node->inputs) ||
            !add_given_names(model->arena, &wired.inputs, &node->captures) ||
            !add_given_names(model->arena, &wired.outputs, &node->outputs) ||
            !LIST_PUSH(model->arena, &model->wiring, wired))
            return fail_no_memory(error);
    }
    return ASSAY_OK;
}

assay_status onnx_import_main_graph(struct onnx_importer *importer, const struct onnx_graph *graph) {
    struct builder builder = builder_start(importer->model->arena, importer->error);
    builder.shares_data = true;
    struct onnx_scope scope = {.importer = importer, .builder = &builder, .prefix = "", .is_main = true};
    for (size_t i = 0; i < graph->inputs.count; i++)
        TRY(declare_input(&scope, &graph->inputs.items[i]));
    TRY(onnx_import_body(&scope, graph));
    for (size_t i = 0; i < graph->outputs.count; i++)
        TRY(declare_output(&scope, &graph->outputs.items[i]));
    if (mark_unknown_operators(graph))
        return ASSAY_OK;
    if (graph->outputs.count == 0)
        return FAIL(importer->error, ASSAY_BAD_MODEL, "the graph has no outputs");
    TRY(check_supported(&scope, &graph->inputs, "input"));
    TRY(check_supported(&scope, &graph->outputs, "output"));
    importer->model->graph = builder.graph;
    return note_wiring(importer->model, graph, importer->error);
}
