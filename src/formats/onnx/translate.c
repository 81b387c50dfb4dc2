/* One node: finding its importer, handing it its inputs, and noting why it is unsupported. */
#include "formats/onnx/custom.h"
#include "formats/onnx/scope.h"

#include <inttypes.h>

static assay_status resolve_inputs(struct node_import *node) {
    const struct onnx_node *parsed = node->parsed;
    for (size_t i = 0; i < parsed->inputs.count + parsed->captures.count; i++) {
        bool is_own = i < parsed->inputs.count;
        const char *name = is_own ? parsed->inputs.items[i] : parsed->captures.items[i - parsed->inputs.count];
        if (!*name)
            continue;
        const struct binding *binding;
        TRY(onnx_look_up(node->scope, name, &binding));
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

/* Whatever else an importer made of a list that it took for a tensor, this is the cause. */
static void check_lists_are_expected(struct node_import *node) {
    for (size_t i = 0; i < node->input_count && !node->takes_lists; i++)
        if (node->inputs[i] && node->inputs[i]->type.dtype == ASSAY_LIST)
            node->builder->status = FAIL(node->builder->error, ASSAY_BAD_MODEL,
                                         "input %zu must be a tensor, not a sequence or an optional value", i);
}

/* Leaves what went wrong in the builder or in the node's refusal. */
static void run_importer(struct node_import *node) {
    const struct onnx_operator *row =
        node->parsed->custom ? &ONNX_CUSTOM : onnx_find_operator(node->parsed->source->info.op_type);
    if (!row || node->opset < row->first_opset) {
        node->refusal = NULL; /* this says more than the type of an input */
        if (row)
            onnx_refuse(node, "opset %" PRId64 " of this operator is not supported", node->opset);
        else
            onnx_refuse(node, UNKNOWN_OPERATOR);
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
    check_lists_are_expected(node);
    finish_outputs(node);
}

assay_status onnx_translate_node(struct onnx_scope *scope, struct onnx_node *parsed) {
    struct onnx_importer *importer = scope->importer;
    struct builder *builder = scope->builder;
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
            TRY(onnx_bind(scope, name, (struct binding){.value = node.outputs[i], .is_stand_in = is_guesswork}));
        else if (*name)
            TRY(onnx_bind_stand_in(scope, name, NULL));
    }
    return ASSAY_OK;
}
