/* Shorthands for the nodes that compositions are made of. They accept the NULL of a builder that has failed. */
#ifndef FORMATS_COMPOSE_H
#define FORMATS_COMPOSE_H

#include "graph/builder.h"
#include "ops/ops.h"

static inline struct value *compose_unary(struct builder *builder, enum unary_kind kind, struct value *x) {
    return BUILD(builder, &op_unary, &(struct unary_attrs){.kind = kind}, x);
}

static inline struct value *compose_binary(struct builder *builder, enum binary_kind kind, struct value *a,
                                           struct value *b) {
    return BUILD(builder, &op_binary, &(struct binary_attrs){.kind = kind}, a, b);
}

static inline struct value *compose_scalar_like(struct builder *builder, const struct value *x, double scalar) {
    return builder_scalar(builder, x ? x->type.dtype : ASSAY_FLOAT32, scalar);
}

static inline struct value *compose_with_scalar(struct builder *builder, enum binary_kind kind, struct value *x,
                                                double scalar) {
    return compose_binary(builder, kind, x, compose_scalar_like(builder, x, scalar));
}

/* `x` itself if it has that type already, or is left out. */
static inline struct value *compose_cast(struct builder *builder, struct value *x, assay_dtype dtype) {
    return !x || x->type.dtype == dtype ? x : BUILD(builder, &op_cast, &(struct cast_attrs){dtype}, x);
}

static inline struct value *compose_reshape(struct builder *builder, struct value *x, struct value *shape) {
    return BUILD(builder, &op_reshape, &(struct reshape_attrs){.literal_zero = true}, x, shape);
}

/* A vector of int64: INTEGERS(builder, 0, -1) */
#define INTEGERS(builder, ...)                                                                                         \
    builder_integers(builder, (const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* The dimensions of axes `start` to `end` - 1, which may count from the end. */
static inline struct value *compose_dims(struct builder *builder, struct value *x, int32_t start, int32_t end) {
    struct shape_attrs attrs = {start, end};
    return BUILD(builder, &op_shape, &attrs, x);
}

/* The dimensions from axis `start` on. */
static inline struct value *compose_shape(struct builder *builder, struct value *x, int32_t start) {
    return compose_dims(builder, x, start, INT32_MAX);
}

/* As a vector of one. */
static inline struct value *compose_rank(struct builder *builder, struct value *x) {
    return compose_shape(builder, compose_shape(builder, x, 0), 0);
}

/* Where a range of dimensions that ends with `axis` stops. The axis may count from the end, and need not exist. */
static inline int32_t axis_after(int32_t axis) {
    return axis == -1 || axis == INT32_MAX ? INT32_MAX : axis + 1;
}

/* One dimension, as a vector of one. */
static inline struct value *compose_dim(struct builder *builder, struct value *x, int32_t axis) {
    return compose_dims(builder, x, axis, axis_after(axis));
}

/* Joins vectors, such as pieces of a shape: JOIN(builder, compose_dim(builder, x, 0), INTEGERS(builder, -1)) */
#define JOIN(builder, ...) BUILD(builder, &op_concat, NULL, __VA_ARGS__)

/* The scalar that a tensor of one element holds. */
static inline struct value *compose_to_scalar(struct builder *builder, struct value *x) {
    return compose_reshape(builder, x, builder_integers(builder, NULL, 0));
}

/* 0 to `count` - 1, in the dtype of `count`, which has one element. */
static inline struct value *compose_iota(struct builder *builder, struct value *count) {
    struct value *limit = compose_to_scalar(builder, count);
    return BUILD(builder, &op_range, NULL, compose_scalar_like(builder, count, 0), limit,
                 compose_scalar_like(builder, count, 1));
}

/* The same for a count that comes from data: the run fails if it is negative. */
static inline struct value *compose_checked_iota(struct builder *builder, struct value *count) {
    struct value *shape = compose_reshape(builder, compose_cast(builder, count, ASSAY_INT64), INTEGERS(builder, 1));
    return BUILD(builder, &op_expand, NULL, compose_iota(builder, count), shape);
}

static inline struct value *compose_unsqueeze(struct builder *builder, struct value *x, int64_t axis) {
    return BUILD(builder, &op_unsqueeze, NULL, x, INTEGERS(builder, axis));
}

static inline struct value *compose_squeeze(struct builder *builder, struct value *x, int64_t axis) {
    return BUILD(builder, &op_squeeze, NULL, x, INTEGERS(builder, axis));
}

static inline struct value *compose_transpose(struct builder *builder, struct value *x, struct permutation by) {
    return BUILD(builder, &op_transpose, &(struct transpose_attrs){by}, x);
}

/* Takes axis `from` out and puts it in as axis `to`, whatever the rank. Both may count from the end. */
struct value *compose_move_axis(struct builder *builder, struct value *x, int32_t from, int32_t to);

/* Keeps the reduced dimensions. */
static inline struct value *compose_reduce(struct builder *builder, enum reduce_kind kind, struct value *x,
                                           struct value *axes) {
    struct reduce_attrs attrs = {.kind = kind, .keep_dims = true};
    return BUILD(builder, &op_reduce, &attrs, x, axes);
}

static inline struct value *compose_select(struct builder *builder, struct value *condition, struct value *then,
                                           struct value *otherwise) {
    return BUILD(builder, &op_select, NULL, condition, then, otherwise);
}

/* `x` itself if the condition is left out. */
static inline struct value *compose_zero_where(struct builder *builder, struct value *condition, struct value *x) {
    return condition ? compose_select(builder, condition, compose_scalar_like(builder, x, 0), x) : x;
}

/* Our gathers and scatters count a negative index from the end. For a label, a position or a token, which has no such
 * meaning, this puts one that no axis has in its place. */
struct value *compose_forbid_negative(struct builder *builder, struct value *indices);

static inline struct value *compose_look_up(struct builder *builder, struct value *table, struct value *rows) {
    return BUILD(builder, &op_gather, NULL, table, compose_forbid_negative(builder, rows));
}

/* The same indices, in the dtype of `count`; the run fails unless they lie in [0, count). For indices that arithmetic
 * would otherwise bring back into range. */
static inline struct value *compose_check_below(struct builder *builder, struct value *indices, struct value *count) {
    return compose_look_up(builder, compose_iota(builder, count), indices);
}

/* From `start` to `end`, which are vectors of one, along one axis. */
static inline struct value *compose_slice(struct builder *builder, struct value *x, int64_t axis, struct value *start,
                                          struct value *end) {
    return BUILD(builder, &op_slice, NULL, x, start, end, INTEGERS(builder, axis));
}

/* As a vector of one bool. */
static inline struct value *compose_has_rank(struct builder *builder, struct value *x, int rank) {
    return compose_with_scalar(builder, BINARY_EQUAL, compose_rank(builder, x), rank);
}

/* `x` itself if the addend is left out. */
static inline struct value *compose_add_optional(struct builder *builder, struct value *x, struct value *addend) {
    return addend ? compose_binary(builder, BINARY_ADD, x, addend) : x;
}

/* Float32 in place of a narrower float, for a composition that should round only its result. */
static inline assay_dtype compose_working_dtype(assay_dtype dtype) {
    return dtype == ASSAY_FLOAT16 || dtype == ASSAY_BFLOAT16 ? ASSAY_FLOAT32 : dtype;
}

static inline struct value *compose_widen(struct builder *builder, struct value *x) {
    return x ? compose_cast(builder, x, compose_working_dtype(x->type.dtype)) : NULL;
}

/* x * sigmoid(alpha * x) */
static inline struct value *compose_swish(struct builder *builder, struct value *x, float alpha) {
    if (alpha == 1)
        return compose_unary(builder, UNARY_SILU, x);
    struct value *gate = compose_unary(builder, UNARY_SIGMOID, compose_with_scalar(builder, BINARY_MUL, x, alpha));
    return compose_binary(builder, BINARY_MUL, x, gate);
}

#endif
