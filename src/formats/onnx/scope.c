#include "formats/onnx/scope.h"

#include "formats/onnx/tensor.h"

#include <inttypes.h>
#include <string.h>

/* So that one import finds every unsupported node, it goes on past each with stand-ins for its outputs. A stand-in's
 * type is a guess, so the type errors of nodes that depend on one are nobody's fault, and are dropped. */
struct binding {
    struct value *value;
    bool is_stand_in;
    const char *unsupported; /* of an input or an initializer: the reason that the nodes which use it are given */
};

struct onnx_scope {
    struct onnx_importer *importer;
    struct builder builder;
    struct map bindings;
};

static struct onnx_scope scope_start(struct onnx_importer *importer) {
    struct onnx_scope scope = {.importer = importer, .builder = builder_start(importer->model->arena, importer->error)};
    scope.builder.shares_data = true;
    return scope;
}

static assay_status bind(struct onnx_scope *scope, const char *name, struct binding binding) {
    struct onnx_importer *importer = scope->importer;
    if (!binding.value)
        return scope->builder.status;
    if (map_get(&scope->bindings, name, strlen(name)))
        return FAIL(importer->error, ASSAY_BAD_MODEL, "tensor \"%s\" is defined twice", name);
    binding.value->name = name;
    struct binding *kept = arena_copy(importer->scratch, &binding, sizeof binding);
    if (!kept || !map_put(&scope->bindings, importer->scratch, name, strlen(name), kept))
        return fail_no_memory(importer->error);
    return ASSAY_OK;
}

static assay_status bind_stand_in(struct onnx_scope *scope, const char *name, const char *unsupported) {
    struct value *value = builder_allocate(&scope->builder, 1, sizeof *value);
    if (value)
        value->type = (struct type){.dtype = ASSAY_FLOAT32, .shape = OPEN_SHAPE};
    return bind(scope, name, (struct binding){value, true, unsupported});
}

static assay_status look_up(struct onnx_scope *scope, const char *name, const struct binding **binding) {
    *binding = map_get(&scope->bindings, name, strlen(name));
    if (!*binding)
        return FAIL(scope->importer->error, ASSAY_BAD_MODEL, "tensor \"%s\" is never defined, or depends on itself",
                    name);
    scope->importer->stand_in_uses += (*binding)->is_stand_in;
    return ASSAY_OK;
}

/* ---- Nodes ---- */

static assay_status resolve_inputs(struct node_import *node) {
    const struct onnx_node *parsed = node->parsed;
    for (size_t i = 0; i < parsed->inputs.count + parsed->captures.count; i++) {
        bool is_own = i < parsed->inputs.count;
        const char *name = is_own ? parsed->inputs.items[i] : parsed->captures.items[i - parsed->inputs.count];
        if (!*name)
            continue;
        const struct binding *binding;
        TRY(look_up(node->scope, name, &binding));
        if (binding->unsupported)
            onnx_refuse(node, "%s", binding->unsupported);
        if (is_own)
            node->inputs[i] = binding->value;
        else if (!binding->value->data)
            node->inputs[node->input_count + node->captured_count++] = binding->value;
    }
    return ASSAY_OK;
}

static assay_status check_arity(const struct node_import *node, const struct onnx_operator *row, assay_error *error) {
    size_t required = row->max_inputs == ONNX_VARIADIC && row->min_inputs ? node->input_count : 0;
    for (size_t i = 0; i < row->min_inputs || i < required; i++)
        if (!onnx_input(node, i))
            return FAIL(error, ASSAY_BAD_MODEL, "input %zu is missing", i);
    if (node->input_count > row->max_inputs)
        return FAIL(error, ASSAY_BAD_MODEL, "it has %zu inputs, but takes at most %" PRIu32, node->input_count,
                    row->max_inputs);
    if (node->output_count == 0)
        return FAIL(error, ASSAY_BAD_MODEL, "it has no output");
    return ASSAY_OK;
}

/* Every named output must be a new value, which can take that name. */
static void finish_outputs(struct node_import *node) {
    for (size_t i = 0; i < node->output_count && node->builder->status == ASSAY_OK; i++) {
        if (!onnx_wants_output(node, i))
            continue;
        if (!node->outputs[i])
            onnx_refuse(node, "output %zu is not supported", i);
        else if (node->outputs[i]->name)
            node->outputs[i] = BUILD(node->builder, &op_identity, NULL, node->outputs[i]);
    }
}

/* Leaves what went wrong in the builder or in the node's refusal. */
static void run_importer(struct node_import *node) {
    const struct onnx_operator *row = onnx_find_operator(node->parsed->source->info.op_type);
    if (!row || node->opset < row->first_opset) {
        node->refusal = NULL; /* this says more than the type of an input */
        if (row)
            onnx_refuse(node, "opset %" PRId64 " of this operator is not supported", node->opset);
        else
            onnx_refuse(node, "unknown operator");
        return;
    }
    node->builder->status = check_arity(node, row, node->builder->error);
    if (node->builder->status != ASSAY_OK)
        return;
    node->variant = row->variant;
    node->outputs[0] = row->import(node);
    if (node->opset < 6)
        onnx_dismiss(node, "consumed_inputs"); /* a hint for working in place */
    for (size_t i = 0; i < node->parsed->attributes.count; i++)
        if (!node->parsed->attributes.items[i].was_read)
            onnx_refuse(node, "attribute \"%s\" is not supported", node->parsed->attributes.items[i].name);
    finish_outputs(node);
}

static assay_status translate_node(struct onnx_scope *scope, struct onnx_node *parsed) {
    struct onnx_importer *importer = scope->importer;
    struct builder *builder = &scope->builder;
    struct node_import node = {
        .importer = importer,
        .scope = scope,
        .parsed = parsed,
        .builder = builder,
        .opset = parsed->opset,
        .inputs = ARENA_ARRAY(importer->scratch, struct value *, parsed->inputs.count + parsed->captures.count + 1),
        .input_count = parsed->inputs.count,
        .outputs = ARENA_ARRAY(importer->scratch, struct value *, parsed->outputs.count + 1),
        .output_count = parsed->outputs.count,
    };
    if (!node.inputs || !node.outputs)
        return fail_no_memory(importer->error);
    size_t stand_in_uses = importer->stand_in_uses;
    TRY(resolve_inputs(&node));
    TRY(builder->status);
    run_importer(&node);

    bool is_guesswork = importer->stand_in_uses != stand_in_uses, is_built = builder->status == ASSAY_OK;
    if (!is_built)
        error_unname_node(importer->error, parsed->source);
    if (builder->status == ASSAY_UNSUPPORTED && !is_guesswork)
        onnx_refuse(&node, "%s", importer->error->message);
    if ((node.refusal || is_guesswork) && (builder->status == ASSAY_UNSUPPORTED || builder->status == ASSAY_BAD_MODEL))
        builder->status = ASSAY_OK;
    TRY(builder->status);
    parsed->source->info.unsupported = node.refusal;
    parsed->source->absorbed = node.absorbed.items;
    parsed->source->absorbed_count = node.absorbed.count;

    for (size_t i = 0; i < node.output_count; i++) {
        const char *name = parsed->outputs.items[i];
        if (*name && is_built && !node.refusal)
            TRY(bind(scope, name, (struct binding){.value = node.outputs[i], .is_stand_in = is_guesswork}));
        else if (*name)
            TRY(bind_stand_in(scope, name, NULL));
    }
    return ASSAY_OK;
}

/* ---- Graphs ---- */

static assay_status import_initializer(struct onnx_scope *scope, const struct onnx_initializer *initializer) {
    struct onnx_importer *importer = scope->importer;
    struct tensor tensor;
    assay_error *error = importer->error;
    assay_status status = (initializer->is_sparse ? onnx_read_sparse_tensor : onnx_read_model_tensor)(
        initializer->tensor, &importer->files, importer->model->arena, &tensor, error);
    if (status == ASSAY_UNSUPPORTED) {
        const char *reason = arena_string(importer->scratch, error->message, strlen(error->message));
        return reason ? bind_stand_in(scope, initializer->name, reason) : fail_no_memory(error);
    }
    if (status != ASSAY_OK) {
        error_prefix(error, "tensor \"%s\"", initializer->name);
        return status;
    }
    importer->model->weight_bytes += type_bytes(&tensor.type);
    return bind(scope, initializer->name,
                (struct binding){.value = builder_constant(&scope->builder, &tensor.type, tensor.data)});
}

/* All but the inputs. */
static assay_status import_body(struct onnx_scope *scope, const struct onnx_graph *graph) {
    scope->builder.source = NULL;
    for (size_t i = 0; i < graph->initializers.count; i++)
        TRY(import_initializer(scope, &graph->initializers.items[i]));
    for (size_t i = 0; i < graph->nodes.count; i++) {
        scope->builder.source = graph->nodes.items[i]->source;
        assay_status status = translate_node(scope, graph->nodes.items[i]);
        if (status != ASSAY_OK) {
            error_name_node(scope->importer->error, &(struct node){.source = scope->builder.source});
            return status;
        }
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const struct binding *binding;
        TRY(look_up(scope, graph->outputs.items[i].info->name, &binding));
        builder_output(&scope->builder, binding->value);
    }
    return scope->builder.status;
}

/* Shapes stay open: a branch that is never taken need not make sense for the shapes at hand. */
static struct value *open_input(struct onnx_scope *scope, const char *name, struct type type) {
    type.shape = OPEN_SHAPE;
    return builder_input(&scope->builder, name, &type);
}

static assay_status bind_captures(struct onnx_scope *scope, const struct node_import *owner,
                                  const struct onnx_graph *graph) {
    struct map used = {0};
    for (size_t i = 0; i < graph->free_names.count; i++) {
        const char *name = graph->free_names.items[i];
        if (!map_put(&used, scope->importer->scratch, name, strlen(name), scope))
            return fail_no_memory(scope->importer->error);
    }
    for (size_t i = 0; i < owner->parsed->captures.count; i++) {
        const char *name = owner->parsed->captures.items[i];
        const struct binding *outer;
        TRY(look_up(owner->scope, name, &outer));
        bool is_used = map_get(&used, name, strlen(name)) != NULL; /* or only by another subgraph of the node */
        struct binding inner = {.is_stand_in = outer->is_stand_in};
        scope->builder.source = outer->value->source;
        if (!outer->value->data)
            inner.value = open_input(scope, NULL, outer->value->type);
        else if (is_used)
            inner.value = builder_constant(&scope->builder, &outer->value->type, outer->value->data);
        if (is_used)
            TRY(bind(scope, name, inner));
    }
    return scope->builder.status;
}

static assay_status import_subgraph(struct onnx_scope *scope, const struct node_import *owner,
                                    const struct onnx_graph *graph, const struct type *input_types,
                                    size_t input_count) {
    if (graph->inputs.count != input_count)
        return FAIL(scope->importer->error, ASSAY_BAD_MODEL, "its subgraph has %zu inputs, but must have %zu",
                    graph->inputs.count, input_count);
    for (size_t i = 0; i < input_count; i++) {
        const char *name = graph->inputs.items[i].info->name;
        TRY(bind(scope, name, (struct binding){.value = open_input(scope, name, input_types[i])}));
    }
    TRY(bind_captures(scope, owner, graph));
    return import_body(scope, graph);
}

const struct graph *onnx_import_subgraph(struct node_import *node, const struct onnx_graph *graph,
                                         const struct type *input_types, size_t input_count) {
    if (node->builder->status != ASSAY_OK)
        return NULL;
    struct onnx_scope scope = scope_start(node->importer);
    node->builder->status = import_subgraph(&scope, node, graph, input_types, input_count);
    return node->builder->status == ASSAY_OK ? scope.builder.graph : NULL;
}

static assay_status declare_input(struct onnx_scope *scope, const struct onnx_value *input) {
    struct imported_model *model = scope->importer->model;
    assay_error *error = scope->importer->error;
    const assay_value_info *info = input->info;
    if (!LIST_PUSH(model->arena, &model->inputs, info))
        return fail_no_memory(error);
    if (input->unsupported)
        return bind_stand_in(scope, info->name, input->unsupported);
    if (info->dtype == ASSAY_NO_DTYPE)
        return FAIL(error, ASSAY_BAD_MODEL, "input \"%s\" has no element type", info->name);
    struct value *value =
        builder_input(&scope->builder, info->name, &(struct type){.dtype = info->dtype, .shape = info->shape});
    if (!value)
        error_prefix(error, "input \"%s\"", info->name);
    return bind(scope, info->name, (struct binding){.value = value});
}

/* Fills in what the file leaves out. */
static assay_status declare_output(struct onnx_scope *scope, const struct onnx_value *output) {
    struct imported_model *model = scope->importer->model;
    assay_value_info *info = output->info;
    const struct binding *binding;
    TRY(look_up(scope, info->name, &binding));
    if (!binding->is_stand_in) {
        const struct type *type = &binding->value->type;
        if (info->dtype != ASSAY_NO_DTYPE && info->dtype != type->dtype)
            return FAIL(scope->importer->error, ASSAY_BAD_MODEL, "output \"%s\" is declared as %s, but is %s",
                        info->name, assay_dtype_name(info->dtype), assay_dtype_name(type->dtype));
        info->dtype = type->dtype;
        if (info->shape.rank == ASSAY_OPEN)
            info->shape = type->shape;
    }
    return LIST_PUSH(model->arena, &model->outputs, info) ? ASSAY_OK : fail_no_memory(scope->importer->error);
}

/* Also looks inside the subgraphs of unsupported nodes, which were never imported. */
static bool mark_unknown_operators(const struct imported_model *model) {
    bool any_unsupported = false;
    for (size_t i = 0; i < model->nodes.count; i++) {
        assay_node_info *info = (assay_node_info *)&model->nodes.items[i]->info;
        if (!onnx_find_operator(info->op_type))
            info->unsupported = "unknown operator";
        any_unsupported |= info->unsupported != NULL;
    }
    return any_unsupported;
}

/* With no node to blame, an unsupported type is a failure of the import. */
static assay_status check_supported(struct onnx_scope *scope, const struct onnx_value_list *values, const char *role) {
    for (size_t i = 0; i < values->count; i++) {
        const struct onnx_value *value = &values->items[i];
        const struct binding *binding;
        TRY(look_up(scope, value->info->name, &binding));
        const char *reason = value->unsupported ? value->unsupported : binding->unsupported;
        if (reason || binding->is_stand_in)
            return FAIL(scope->importer->error, ASSAY_UNSUPPORTED, "%s \"%s\": %s", role, value->info->name,
                        reason ? reason : "it depends on a value of an unsupported type");
    }
    return ASSAY_OK;
}

assay_status onnx_import_main_graph(struct onnx_importer *importer, const struct onnx_graph *graph) {
    struct onnx_scope scope = scope_start(importer);
    for (size_t i = 0; i < graph->inputs.count; i++)
        TRY(declare_input(&scope, &graph->inputs.items[i]));
    TRY(import_body(&scope, graph));
    for (size_t i = 0; i < graph->outputs.count; i++)
        TRY(declare_output(&scope, &graph->outputs.items[i]));
    if (mark_unknown_operators(importer->model))
        return ASSAY_OK;
    if (graph->outputs.count == 0)
        return FAIL(importer->error, ASSAY_BAD_MODEL, "the graph has no outputs");
    TRY(check_supported(&scope, &graph->inputs, "input"));
    TRY(check_supported(&scope, &graph->outputs, "output"));
    importer->model->graph = scope.builder.graph;
    return ASSAY_OK;
}
