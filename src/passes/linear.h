/* What the passes that fuse work into convolutions and matmul have in common. */
#ifndef PASSES_LINEAR_H
#define PASSES_LINEAR_H

#include "passes/rewrite.h"

#include <string.h>

/* The node's fused activation; NULL if its operator has none. */
static inline const struct unary_attrs *node_activation(const struct node *node) {
    const struct attr_field *field = op_find_field(node->op, ATTR_UNARY);
    bool is_of_result = field && strcmp(field->name, "activation") == 0; /* and no gate of a recurrent cell */
    return is_of_result ? node_field(node, field) : NULL;
}

/* The float32 node behind `value`, if nothing else uses the value and no activation has closed the node. */
static inline struct node *open_producer(const struct value *value) {
    struct node *node = value->producer;
    const struct unary_attrs *activation = node ? node_activation(node) : NULL;
    bool is_open = activation && activation->kind == UNARY_IDENTITY;
    return is_open && value->use_count == 1 && value->type.dtype == ASSAY_FLOAT32 ? node : NULL;
}

/* Likewise, if that is a convolution or a matmul without a residual. */
static inline struct node *open_linear_producer(const struct value *value) {
    struct node *node = open_producer(value);
    bool is_linear = node && (node->op == &op_conv || node->op == &op_conv_transpose || node->op == &op_matmul);
    return is_linear && !node_input(node, LINEAR_RESIDUAL) ? node : NULL;
}

/* Makes `node` do the work of `producer`, with the given inputs. The producer is left as dead code. */
static inline void node_take_over(struct builder *builder, struct node *node, const struct node *producer,
                                  const void *attrs, struct value *const *inputs, size_t input_count) {
    node_become(builder, node, producer->op, attrs, inputs, input_count);
    node->source = producer->source;
}

static inline bool is_binary(const struct node *node, enum binary_kind kind) {
    const struct binary_attrs *attrs = node->attrs;
    return node->op == &op_binary && attrs->kind == kind && attrs->activation.kind == UNARY_IDENTITY;
}

#endif
