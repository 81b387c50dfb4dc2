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

/* The dimensions from axis `start` on. */
static inline struct value *compose_shape(struct builder *builder, struct value *x, int32_t start) {
    struct shape_attrs attrs = {start, INT32_MAX};
    return BUILD(builder, &op_shape, &attrs, x);
}

static inline struct value *compose_reshape(struct builder *builder, struct value *x, struct value *shape) {
    return BUILD(builder, &op_reshape, &(struct reshape_attrs){.literal_zero = true}, x, shape);
}

/* Keeps the reduced dimensions. */
static inline struct value *compose_reduce(struct builder *builder, enum reduce_kind kind, struct value *x,
                                           struct value *axes) {
    struct reduce_attrs attrs = {.kind = kind, .keep_dims = true};
    return BUILD(builder, &op_reduce, &attrs, x, axes);
}

#endif
