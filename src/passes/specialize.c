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

struct value *specialize_value(struct builder *builder, const struct value *value, struct value **values) {
    if (!value)
        return NULL;
    if (!values[value->id] && value->data) {
        struct value *copy = builder_constant(builder, &value->type, value->data);
        if (copy)
            copy->data_is_shared = true; /* the graph that is copied outlives its copies */
        specialize_bind(builder, value, copy, values);
    }
    return values[value->id];
}

void specialize_nodes(struct builder *builder, struct node *const *nodes, size_t count, struct value **values) {
    for (size_t n = 0; n < count; n++) {
        const struct node *node = nodes[n];
        builder->source = node->source;
        struct value **inputs = builder_allocate(builder, node->input_count, sizeof(struct value *));
        for (size_t i = 0; inputs && i < node->input_count; i++)
            inputs[i] = specialize_value(builder, node->inputs[i], values);
        struct node_spec spec = node_spec_of(node, inputs);
        struct node *copy = builder_node(builder, &spec);
        if (!copy)
            return;
        value_fold(builder, copy->outputs[0]);
        for (size_t i = 0; i < node->output_count; i++)
            specialize_bind(builder, node->outputs[i], copy->outputs[i], values);
    }
}
