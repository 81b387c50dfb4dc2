#include "passes/passes.h"

static void rule(struct builder *builder, struct node *node, void *state) {
    (void)state;
    bool is_constant = node->input_count > 0 && node->op->infer_shapes;
    for (size_t i = 0; i < node->input_count; i++)
        is_constant &= !node->inputs[i] || node->inputs[i]->data;
    struct node_spec spec = node_spec_of(node, node->inputs);
    const struct node *copy = is_constant ? builder_node(builder, &spec) : NULL;
    if (!copy || !builder_affords_folding(builder, copy) || !value_fold(builder, copy->outputs[0]))
        return;
    for (size_t i = 0; i < node->output_count; i++)
        value_replace(builder, node->outputs[i], copy->outputs[i]);
}

static void run(struct builder *builder) {
    rewrite_graph(builder, rule, NULL);
}

const struct pass pass_fold_constants = {"fold_constants", run};
