/* Exporters write unsqueeze(gather(shape(x), i)) for each use of a dimension, and each plan would work through it. */
#include "passes/passes.h"

static bool is_single_integer(const struct value *value, int rank) {
    return value && value->data && value->type.shape.rank == rank && shape_count(&value->type.shape) == 1;
}

static void rule(struct builder *builder, struct node *node, void *state) {
    (void)state;
    const struct node *gather = node->op == &op_unsqueeze ? value_made_by(node->inputs[0], &op_gather) : NULL;
    const struct node *shape = gather ? value_made_by(gather->inputs[0], &op_shape) : NULL;
    if (!shape || !is_single_integer(gather->inputs[1], 0) || !is_single_integer(node->inputs[1], 1))
        return;
    const struct shape_attrs *taken = shape->attrs;
    int64_t axis = constant_integer(gather->inputs[1], 0);
    if (taken->start == 0 && taken->end == INT32_MAX && ((const struct axis_attrs *)gather->attrs)->axis == 0 &&
        constant_integer(node->inputs[1], 0) == 0 && axis == (int32_t)axis)
        node_become(builder, node, &op_dimension, &(struct axis_attrs){(int32_t)axis}, shape->inputs, 1);
}

static void run(struct builder *builder) {
    rewrite_graph(builder, rule, NULL);
}

const struct pass pass_take_dimensions = {"take_dimensions", run};
