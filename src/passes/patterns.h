/* What the passes that recognise spelt-out functions look for. All take NULL for no match. */
#ifndef PASSES_PATTERNS_H
#define PASSES_PATTERNS_H

#include "passes/linear.h"

static inline const struct node *unary_behind(const struct value *value, enum unary_kind kind) {
    const struct node *node = value_made_by(value, &op_unary);
    return node && ((const struct unary_attrs *)node->attrs)->kind == kind ? node : NULL;
}

static inline const struct node *binary_behind(const struct value *value, enum binary_kind kind) {
    return value && value->producer && is_binary(value->producer, kind) ? value->producer : NULL;
}

/* A constant of one element that cannot raise the rank of what it meets. */
static inline bool read_scalar(const struct value *constant, const struct value *other, double *scalar) {
    const assay_shape *shape = &constant->type.shape;
    if (!constant->data || shape_count(shape) != 1 || (shape->rank > 0 && shape->rank > other->type.shape.rank))
        return false;
    *scalar = constant_real(constant, 0);
    return true;
}

/* If the node is `kind` of a value and a scalar, in that order unless the order is immaterial: that value. */
static inline struct value *with_scalar(const struct node *node, enum binary_kind kind, double *scalar) {
    if (!node || !is_binary(node, kind))
        return NULL;
    if (read_scalar(node->inputs[1], node->inputs[0], scalar))
        return node->inputs[0];
    bool commutes = kind == BINARY_ADD || kind == BINARY_MUL;
    return commutes && read_scalar(node->inputs[0], node->inputs[1], scalar) ? node->inputs[1] : NULL;
}

/* If the node multiplies or divides a value by a scalar: that value, and the factor. */
static inline struct value *scaled_by(const struct node *node, double *factor) {
    struct value *x = with_scalar(node, BINARY_DIV, factor);
    if (x)
        *factor = 1 / *factor;
    return x ? x : with_scalar(node, BINARY_MUL, factor);
}

#endif
