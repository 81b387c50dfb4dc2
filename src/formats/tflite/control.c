/* IF and WHILE. */
#include "formats/tflite/scope.h"
#include "ops/loop.h"

#include <string.h>

/* Shapes stay open: a branch that is never taken need not make sense for the shapes at hand. */
static struct value *open_input(struct builder *builder, struct type type) {
    type.shape = OPEN_SHAPE;
    return builder_input(builder, NULL, &type);
}

/* Gives the scope's graph an input like each argument, and imports its operators. */
static void import_callee(struct tflite_scope *scope, struct value *const *arguments, size_t count) {
    struct builder *builder = &scope->builder;
    if (builder->status == ASSAY_OK && scope->subgraph->inputs.count != count)
        builder_fail(builder, ASSAY_BAD_MODEL, "subgraph %zu has %zu inputs, but is given %zu", scope->index,
                     scope->subgraph->inputs.count, count);
    for (size_t i = 0; i < count && builder->status == ASSAY_OK; i++) {
        int32_t tensor = scope->subgraph->inputs.items[i];
        struct type type = {arguments[i]->type.dtype, OPEN_SHAPE, scope->bindings[tensor].type.quantization};
        tflite_scope_bind(scope, tensor, open_input(builder, type));
    }
    tflite_scope_import_operators(scope);
}

static struct value *callee_output(struct tflite_scope *scope, size_t index) {
    int32_t tensor = scope->subgraph->outputs.items[index];
    if (scope->bindings[tensor].unsupported)
        builder_fail(&scope->builder, ASSAY_UNSUPPORTED, "%s", scope->bindings[tensor].unsupported);
    return tflite_scope_value(scope, tensor);
}

/* The subgraph that an option names, as a graph of its own. A failure goes to the node's builder. */
static const struct graph *import_branch(struct tflite_node *node, size_t slot, struct value *const *arguments,
                                         size_t count) {
    int32_t index = tflite_integer_option(node, slot);
    if (node->builder->status != ASSAY_OK)
        return NULL;
    struct tflite_scope scope;
    tflite_scope_start(&scope, node->scope->import, node->scope, index);
    import_callee(&scope, arguments, count);
    for (size_t i = 0; scope.builder.status == ASSAY_OK && i < scope.subgraph->outputs.count; i++)
        builder_output(&scope.builder, callee_output(&scope, i));
    node->builder->status = scope.builder.status;
    return scope.builder.graph;
}

static struct value *import_if(struct tflite_node *node) {
    struct node_spec spec = {.op = &op_if, .inputs = node->inputs, .input_count = node->input_count};
    for (size_t slot = 0; slot < 2; slot++)
        spec.subgraphs[slot] = import_branch(node, slot, node->inputs + 1, node->input_count - 1);
    return tflite_build_outputs(node, spec);
}

enum { WHILE_CONDITION, WHILE_BODY };

static const struct graph *pass_through(struct tflite_node *node) {
    if (node->builder->status != ASSAY_OK)
        return NULL;
    struct builder builder = builder_start(node->builder->arena, node->builder->error);
    for (size_t i = 0; i < node->input_count; i++)
        builder_output(&builder, open_input(&builder, node->inputs[i]->type));
    node->builder->status = builder.status;
    return builder.graph;
}

/* WHILE asks its condition before an iteration, and our loop after one. So an iteration here is the condition's
 * subgraph, followed by an `if` that either runs the body or passes the values on. */
static const struct graph *import_iteration(struct tflite_node *node) {
    size_t count = node->input_count;
    struct value **operands = builder_allocate(node->builder, 1 + count, sizeof(struct value *));
    struct node_spec step = {.op = &op_if, .inputs = operands, .input_count = 1 + count, .output_count = count};
    step.subgraphs[0] = import_branch(node, WHILE_BODY, node->inputs, count);
    step.subgraphs[1] = pass_through(node);
    if (node->builder->status != ASSAY_OK)
        return NULL;

    struct tflite_scope scope;
    struct builder *builder = &scope.builder;
    tflite_scope_start(&scope, node->scope->import, node->scope, tflite_integer_option(node, WHILE_CONDITION));
    open_input(builder, (struct type){.dtype = ASSAY_INT64});
    open_input(builder, (struct type){.dtype = ASSAY_BOOL});
    import_callee(&scope, node->inputs, count);
    if (builder->status == ASSAY_OK && scope.subgraph->outputs.count != 1)
        builder_fail(builder, ASSAY_BAD_MODEL, "its condition must have one output");
    if (builder->status == ASSAY_OK) {
        operands[0] = callee_output(&scope, 0);
        memcpy(operands + 1, builder->graph->inputs.items + LOOP_CARRIED, count * sizeof(struct value *));
    }
    builder->source = node->builder->source;
    const struct node *built = builder_node(builder, &step);
    builder_output(builder, operands[0]);
    for (size_t i = 0; built && i < count; i++)
        builder_output(builder, built->outputs[i]);
    node->builder->status = builder->status;
    return builder->graph;
}

static struct value *import_while(struct tflite_node *node) {
    size_t count = node->input_count;
    if (count != node->output_count)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "it has %zu inputs, but %zu outputs", count, node->output_count);
    const struct graph *iteration = import_iteration(node);
    struct value **inputs = builder_allocate(node->builder, LOOP_CARRIED + count, sizeof(struct value *));
    if (!inputs)
        return NULL;
    inputs[1] = builder_scalar(node->builder, ASSAY_BOOL, 1);
    memcpy(inputs + LOOP_CARRIED, node->inputs, count * sizeof(struct value *));
    struct loop_attrs attrs = {.carried_count = (int32_t)count};
    return tflite_build_outputs(node, (struct node_spec){.op = &op_loop,
                                                         .attrs = &attrs,
                                                         .inputs = inputs,
                                                         .input_count = LOOP_CARRIED + count,
                                                         .subgraphs = {iteration}});
}

const struct tflite_importer TFLITE_CONTROL[] = {
    {TFLITE_IF, import_if, 1, ANY_COUNT, 0, NULL},
    {TFLITE_WHILE, import_while, 1, ANY_COUNT, 0, NULL},
    {0},
};
