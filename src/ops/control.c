/* The type rules of If and Loop. The executor runs their subgraphs. */
#include "ops/loop.h"
#include "ops/rules.h"

static assay_status check_dtype(const struct value *value, assay_dtype expected, const char *what, size_t index,
                                assay_error *error) {
    if (!value)
        return FAIL(error, ASSAY_BAD_MODEL, "%s %zu is missing", what, index);
    if (value->type.dtype != expected)
        return FAIL(error, ASSAY_BAD_MODEL, "%s %zu must be %s, not %s", what, index, assay_dtype_name(expected),
                    assay_dtype_name(value->type.dtype));
    return ASSAY_OK;
}

static assay_status check_counts(const struct graph *graph, const char *name, size_t inputs, size_t outputs,
                                 assay_error *error) {
    if (!graph)
        return FAIL(error, ASSAY_BAD_MODEL, "the %s is missing", name);
    if (graph->inputs.count != inputs)
        return FAIL(error, ASSAY_BAD_MODEL, "the %s has %zu inputs, but must have %zu", name, graph->inputs.count,
                    inputs);
    if (graph->outputs.count != outputs)
        return FAIL(error, ASSAY_BAD_MODEL, "the %s has %zu outputs, but must have %zu", name, graph->outputs.count,
                    outputs);
    return ASSAY_OK;
}

static void take_type(struct value *output, const struct value *result) {
    output->type.dtype = result->type.dtype;
    output->type.quantization = result->type.quantization;
}

static assay_status if_types(const struct node *node, assay_error *error) {
    TRY(check_dtype(node->inputs[0], ASSAY_BOOL, "input", 0, error));
    for (size_t b = 0; b < 2; b++) {
        const struct graph *branch = node->subgraphs[b];
        TRY(check_counts(branch, b ? "else branch" : "then branch", node->input_count - 1, node->output_count, error));
        for (size_t i = 1; i < node->input_count; i++)
            TRY(check_dtype(node->inputs[i], branch->inputs.items[i - 1]->type.dtype, "input", i, error));
    }
    for (size_t i = 0; i < node->output_count; i++) {
        take_type(node->outputs[i], node->subgraphs[0]->outputs.items[i]);
        TRY(check_dtype(node->subgraphs[1]->outputs.items[i], node->outputs[i]->type.dtype, "the else branch's output",
                        i, error));
    }
    return ASSAY_OK;
}

const struct op op_if = {
    .name = "if",
    .min_inputs = 1,
    .max_inputs = ANY_COUNT,
    .max_outputs = ANY_COUNT,
    .infer_types = if_types,
};

static assay_status loop_types(const struct node *node, assay_error *error) {
    const struct loop_attrs *attrs = node->attrs;
    const struct graph *body = node->subgraphs[0];
    size_t carried = (size_t)attrs->carried_count;
    if (attrs->carried_count < 0 || LOOP_CARRIED + carried > node->input_count || carried > node->output_count)
        return FAIL(error, ASSAY_BAD_MODEL, "it needs an input and an output for each carried value");
    if (attrs->sliced_count < 0 || LOOP_CARRIED + carried + (size_t)attrs->sliced_count > node->input_count)
        return FAIL(error, ASSAY_BAD_MODEL, "it needs an input for each sliced value");
    TRY(check_counts(body, "body", node->input_count, 1 + node->output_count, error));
    TRY(check_dtype(body->inputs.items[LOOP_TRIP_COUNT], ASSAY_INT64, "the body's input", LOOP_TRIP_COUNT, error));
    TRY(check_dtype(body->inputs.items[LOOP_CONDITION], ASSAY_BOOL, "the body's input", LOOP_CONDITION, error));
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] || i >= LOOP_CARRIED)
            TRY(check_dtype(node->inputs[i], body->inputs.items[i]->type.dtype, "input", i, error));
    for (size_t i = 0; i < 1 + carried; i++)
        TRY(check_dtype(body->outputs.items[i], body->inputs.items[LOOP_CONDITION + i]->type.dtype, "the body's output",
                        i, error));
    for (size_t i = 0; i < node->output_count; i++)
        take_type(node->outputs[i], body->outputs.items[1 + i]);
    return ASSAY_OK;
}

static const struct attr_field LOOP_FIELDS[] = {
    ATTR_FIELD(struct loop_attrs, carried_count, ATTR_INT), ATTR_FIELD(struct loop_attrs, sliced_count, ATTR_INT), {0}};

const struct op op_loop = {
    .name = "loop",
    .max_inputs = ANY_COUNT,
    .max_outputs = ANY_COUNT,
    .attrs_size = sizeof(struct loop_attrs),
    .fields = LOOP_FIELDS,
    .infer_types = loop_types,
};
