/* What gradient rules have in common. Like the builder's, these functions accept the NULL that
 * follows a failure. */
#ifndef TRAIN_GRADIENTS_RULES_H
#define TRAIN_GRADIENTS_RULES_H

#include "formats/compose.h"
#include "ops/rules.h"
#include "train/gradients/table.h"

/* One node, on the way back from the result. */
struct backward {
    struct builder *builder;
    const struct node *node;
    struct value *x, *y;    /* its first input and its first output */
    struct value *incoming; /* the gradient of y, in y's shape; NULL only if another output has one */
    const bool *varies;     /* by value id: it depends on a variable */
    struct value **totals;  /* by value id: its gradient so far. NULL stands for zeros. */
};

/* Whether that input is present and leads to a variable. */
bool wants(const struct backward *back, size_t input);
/* Adds to the gradient of an input that is wanted. The addend need only broadcast to the input's shape, and may be of
 * another float type. */
void give(const struct backward *back, size_t input, struct value *addend);
/* Likewise, for an input that the node has broadcast. */
void give_summed(const struct backward *back, size_t input, struct value *addend);
/* Likewise, for an addend that has the input's elements in another shape. */
void give_reshaped(const struct backward *back, size_t input, struct value *addend);
/* Fails the builder, for a form of the operator that has no gradient. */
void refuse_gradient(const struct backward *back, const char *what);

/* These build nothing where there is nothing to do. */
struct value *reshape_to(struct builder *builder, struct value *x, const assay_shape *shape);
struct value *expand_to(struct builder *builder, struct value *x, const assay_shape *shape);
/* A sum, mean, product or sum of squares over the axes whose bits are set, which stay as dimensions of 1. */
struct value *reduce_over(struct builder *builder, enum reduce_kind kind, struct value *x, uint32_t axes);
/* Undoes a broadcast. */
struct value *sum_to(struct builder *builder, struct value *x, const assay_shape *shape);
/* Adds so many zeros before and after each axis. A negative amount crops. */
struct value *pad_or_crop(struct builder *builder, struct value *x, const int64_t *before, const int64_t *after);
struct value *zeros_of(struct builder *builder, assay_dtype dtype, const assay_shape *shape);

static inline struct value *plus(struct builder *builder, struct value *a, struct value *b) {
    return compose_binary(builder, BINARY_ADD, a, b);
}

static inline struct value *minus(struct builder *builder, struct value *a, struct value *b) {
    return compose_binary(builder, BINARY_SUB, a, b);
}

static inline struct value *times(struct builder *builder, struct value *a, struct value *b) {
    return compose_binary(builder, BINARY_MUL, a, b);
}

static inline struct value *over(struct builder *builder, struct value *a, struct value *b) {
    return compose_binary(builder, BINARY_DIV, a, b);
}

static inline struct value *squared(struct builder *builder, struct value *x) {
    return times(builder, x, x);
}

static inline struct value *scaled(struct builder *builder, struct value *x, double factor) {
    return factor == 1 ? x : compose_with_scalar(builder, BINARY_MUL, x, factor);
}

static inline struct value *shifted(struct builder *builder, struct value *x, double addend) {
    return compose_with_scalar(builder, BINARY_ADD, x, addend);
}

static inline struct value *one_minus(struct builder *builder, struct value *x) {
    return minus(builder, compose_scalar_like(builder, x, 1), x);
}

static inline struct value *is_positive(struct builder *builder, struct value *x) {
    return compose_binary(builder, BINARY_LESS, compose_scalar_like(builder, x, 0), x);
}

static inline struct value *is_zero(struct builder *builder, struct value *x) {
    return compose_with_scalar(builder, BINARY_EQUAL, x, 0);
}

static inline struct value *zero_where(struct builder *builder, struct value *condition, struct value *x) {
    return compose_select(builder, condition, compose_scalar_like(builder, x, 0), x);
}

static inline struct value *zero_unless(struct builder *builder, struct value *condition, struct value *x) {
    return compose_select(builder, condition, x, compose_scalar_like(builder, x, 0));
}

#endif
