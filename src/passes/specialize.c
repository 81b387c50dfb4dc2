#include "passes/passes.h"

void specialize_bind(struct builder *builder, const struct value *value, struct value *copy, struct value **values) {
    if (!copy)
        return;
    values[value->id] = copy;
    copy->name = value->name;
    copy->origins = value->origins;
    /* Passes count uses, so a value that has neither origins nor uses comes straight from an importer. */
    bool is_imported = !value->origins && value->use_count == 0;
    struct origin *origin = is_imported ? builder_allocate(builder, 1, sizeof *origin) : NULL;
    if (origin) {
        origin->source = value;
        copy->origins = origin;
    }
}

/* What each element of a constant adds to the allowance for folding. */
enum { FOLDING_WORK_PER_CONSTANT = 32 };

struct value *specialize_value(struct builder *builder, const struct value *value, struct value **values) {
    if (!value)
        return NULL;
    if (!values[value->id] && value->data) {
        struct value *copy = builder_constant(builder, &value->type, value->data);
        if (copy)
            copy->data_is_shared = true; /* the graph that is copied outlives its copies */
        builder->folding_work -= FOLDING_WORK_PER_CONSTANT * (double)shape_count(&value->type.shape);
        specialize_bind(builder, value, copy, values);
    }
    return values[value->id];
}

/* Folding runs the reference, and a plan keeps the result. A mask over all pairs of tokens is too much for either. */
enum { MOST_FOLDED_ELEMENTS = 1024 };

static bool is_cheap_to_fold(const struct node *node) {
    if (node->op->is_view || node->op->reads_only_type || !shape_is_known(&node->outputs[0]->type.shape))
        return true;
    size_t elements = 0;
    for (size_t i = 0; i < node->input_count; i++)
        elements += node->inputs[i] && node->inputs[i]->data ? shape_count(&node->inputs[i]->type.shape) : 0;
    return elements + shape_count(&node->outputs[0]->type.shape) <= MOST_FOLDED_ELEMENTS;
}

enum { MOST_TRANSPOSED_ELEMENTS = 1 << 16 };

/* Passes may want a constant's integers; and a matmul can take a large matrix, such as a tied embedding, as it lies. */
static bool is_left_to_passes(const struct node *node) {
    if (node->op != &op_transpose)
        return node->op == &op_dequantize;
    const struct value *matrix = node->inputs[0];
    return matrix->data && matrix->type.dtype == ASSAY_FLOAT32 && matrix->type.shape.rank == 2 &&
           shape_count(&matrix->type.shape) > MOST_TRANSPOSED_ELEMENTS;
}

static bool any_output_is_marked(const struct node *node, const bool *marks) {
    for (size_t i = 0; i < node->output_count; i++)
        if (marks[node->outputs[i]->id])
            return true;
    return false;
}

void mark_shape_sources(const struct graph *graph, bool *settles_shape) {
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const struct node *node = graph->nodes.items[n];
        bool passes_on = !node->op->reads_only_type && any_output_is_marked(node, settles_shape);
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] && (passes_on || input_set_has(node->op->shape_operands, i)))
                settles_shape[node->inputs[i]->id] = true;
    }
}

void specialize_nodes(struct builder *builder, struct node *const *nodes, size_t count, struct value **values,
                      const bool *settles_shape) {
    for (size_t n = 0; n < count; n++) {
        const struct node *node = nodes[n];
        builder->source = node->source;
        struct value **inputs = builder_allocate(builder, node->input_count, sizeof(struct value *));
        for (size_t i = 0; inputs && i < node->input_count; i++) {
            inputs[i] = specialize_value(builder, node->inputs[i], values);
            if (node->op->run ||
                node->subgraphs[0]) /* these get a constant as it is, not through cells or a lowering */
                builder_align(builder, inputs[i]);
        }
        struct node_spec spec = node_spec_of(node, inputs);
        struct node *copy = builder_node(builder, &spec);
        if (!copy)
            return;
        if (settles_shape ? any_output_is_marked(node, settles_shape) || is_cheap_to_fold(copy)
                          : !is_left_to_passes(copy) && builder_affords_folding(builder, copy))
            value_fold(builder, copy->outputs[0]);
        for (size_t i = 0; i < node->output_count; i++)
            specialize_bind(builder, node->outputs[i], copy->outputs[i], values);
    }
}
