#include "graph/op.h"

#include <string.h>

static union cell constant_cell(const struct value *constant, size_t index) {
    union cell cell;
    assay_dtype dtype = constant->type.dtype;
    cells_load(dtype, (const char *)constant->data + index * assay_dtype_size(dtype), 1, &cell);
    return cell;
}

double constant_real(const struct value *constant, size_t index) {
    return cell_to_real(constant->type.dtype, constant_cell(constant, index));
}

int64_t constant_integer(const struct value *constant, size_t index) {
    union cell cell = constant_cell(constant, index);
    return dtype_is_float(constant->type.dtype) ? cell_from_real(ASSAY_INT64, cell.real).integer : cell.integer;
}

bool graph_has_output(const struct graph *graph, const struct value *value) {
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (graph->outputs.items[i] == value)
            return true;
    return false;
}

const struct node *graph_find_node(const struct graph *graph, bool (*matches)(const struct node *)) {
    const struct node *found = NULL;
    for (size_t i = 0; i < graph->nodes.count && !found; i++) {
        const struct node *node = graph->nodes.items[i];
        found = matches(node) ? node : NULL;
        for (size_t j = 0; j < MAX_SUBGRAPHS && node->subgraphs[j] && !found; j++)
            found = graph_find_node(node->subgraphs[j], matches);
    }
    return found;
}

void error_name_node(assay_error *error, const struct node *node) {
    if (node->source)
        error_prefix(error, "node \"%s\" (%s)", node->source->info.name, node->source->info.op_type);
    else if (node->op)
        error_prefix(error, "%s", node->op->name);
}

void error_unname_node(assay_error *error, const struct source_node *source) {
    assay_error name = {0};
    error_name_node(&name, &(struct node){.source = source});
    size_t length = strlen(name.message);
    if (strncmp(error->message, name.message, length) == 0)
        memmove(error->message, error->message + length, strlen(error->message + length) + 1);
}

void graph_find_fixed_values(const struct graph *graph, bool *is_fixed) {
    for (size_t i = 0; i < graph->values.count; i++)
        is_fixed[i] = graph->values.items[i]->data != NULL;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const struct node *node = graph->nodes.items[n];
        bool fixed = node->op->infer_shapes != NULL;
        for (size_t i = 0; i < node->input_count && !node->op->reads_only_type; i++)
            fixed &= !node->inputs[i] || is_fixed[node->inputs[i]->id];
        for (size_t i = 0; i < node->output_count; i++)
            is_fixed[node->outputs[i]->id] = fixed;
    }
}

const struct attr_field *op_find_field(const struct op *op, enum attr_kind kind) {
    for (const struct attr_field *field = op->fields; field && field->name; field++)
        if (field->kind == kind)
            return field;
    return NULL;
}

const void *node_field(const struct node *node, const struct attr_field *field) {
    return field ? (const char *)node->attrs + field->offset : NULL;
}

const void *node_attr(const struct node *node, enum attr_kind kind) {
    return node_field(node, op_find_field(node->op, kind));
}

assay_status node_check_arity(const struct node *node, assay_error *error) {
    const struct op *op = node->op;
    size_t max_outputs = op->max_outputs ? op->max_outputs : 1;
    for (size_t i = 0; i < op->min_inputs; i++)
        if (!node_input(node, i))
            return FAIL(error, ASSAY_BAD_MODEL, "input %zu is missing", i);
    if (node->input_count > op->max_inputs)
        return FAIL(error, ASSAY_BAD_MODEL, "it has %zu inputs, but takes at most %zu", node->input_count,
                    op->max_inputs);
    if (node->output_count > max_outputs)
        return FAIL(error, ASSAY_BAD_MODEL, "it has %zu outputs, but gives at most %zu", node->output_count,
                    max_outputs);
    return ASSAY_OK;
}

assay_status node_infer_shapes(const struct node *node, assay_error *error) {
    if (!node->op->infer_shapes)
        return ASSAY_OK;
    for (size_t i = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        if (input &&
            (!shape_is_known(&input->type.shape) || (input_set_has(node->op->shape_operands, i) && !input->data)))
            return ASSAY_OK;
    }
    TRY(node->op->infer_shapes(node, error));
    for (size_t i = 0; i < node->output_count; i++)
        TRY(shape_check(&node->outputs[i]->type.shape, ASSAY_BAD_MODEL, error));
    return ASSAY_OK;
}

/* Whether the value belongs to the graph and exists before node `position` runs. */
static bool is_ready(const struct graph *graph, const struct value *value, size_t position) {
    if (value->id >= graph->values.count || graph->values.items[value->id] != value)
        return false;
    const struct node *producer = value->producer;
    return !producer || (producer->id < position && graph->nodes.items[producer->id] == producer);
}

static assay_status check_node(const struct graph *graph, size_t position, assay_error *error) {
    const struct node *node = graph->nodes.items[position];
    if (node->id != position)
        return FAIL(error, ASSAY_INTERNAL, "it stands at %zu but is numbered %zu", position, node->id);
    TRY(node_check_arity(node, error));
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !is_ready(graph, node->inputs[i], position))
            return FAIL(error, ASSAY_INTERNAL, "input %zu is used before it is made", i);
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i]->producer != node)
            return FAIL(error, ASSAY_INTERNAL, "output %zu has another producer", i);
    return ASSAY_OK;
}

assay_status graph_check(const struct graph *graph, assay_error *error) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        assay_status status = check_node(graph, i, error);
        if (status != ASSAY_OK) {
            error_name_node(error, graph->nodes.items[i]);
            return status;
        }
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (!is_ready(graph, graph->outputs.items[i], graph->nodes.count))
            return FAIL(error, ASSAY_INTERNAL, "nothing makes output %zu", i);
    if (graph->state.count > graph->inputs.count || graph->state.count > graph->outputs.count)
        return FAIL(error, ASSAY_INTERNAL, "a variable lacks its next value");
    return ASSAY_OK;
}
