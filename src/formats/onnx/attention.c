#include "formats/onnx/attention.h"

#include <math.h>

static const struct permutation SWAP_HEADS = {4, {0, 2, 1, 3}};

/* ---- Heads ---- */

int32_t onnx_head_count(struct node_import *node, const char *name) {
    int32_t count = onnx_required_int(node, name);
    if (count >= 1)
        return count;
    builder_fail(node->builder, ASSAY_BAD_MODEL, "attribute \"%s\" must be at least 1", name);
    return 1;
}

struct value *heads_unpack(struct builder *builder, struct value *packed, int64_t heads) {
    struct value *size = compose_with_scalar(builder, BINARY_DIV, compose_dim(builder, packed, -1), (double)heads);
    return compose_reshape(builder, packed,
                           JOIN(builder, compose_dims(builder, packed, 0, -1), INTEGERS(builder, heads), size));
}

struct value *heads_split(struct builder *builder, struct value *packed, int64_t heads) {
    return compose_transpose(builder, heads_unpack(builder, packed, heads), SWAP_HEADS);
}

struct value *heads_merge(struct builder *builder, struct value *x) {
    struct value *swapped = compose_transpose(builder, x, SWAP_HEADS);
    struct value *width = compose_binary(builder, BINARY_MUL, compose_dim(builder, x, 1), compose_dim(builder, x, 3));
    return compose_reshape(builder, swapped, JOIN(builder, compose_dims(builder, swapped, 0, 2), width));
}

static struct value *if_packed(struct builder *builder, struct value *x, struct value *then, struct value *otherwise) {
    return compose_select(builder, compose_has_rank(builder, x, 3), then, otherwise);
}

static struct value *swap_if_packed(struct builder *builder, struct value *x, struct value *like) {
    struct value *axes = if_packed(builder, like, INTEGERS(builder, 0, 2, 1, 3), INTEGERS(builder, 0, 1, 2, 3));
    return BUILD(builder, &op_transpose, NULL, x, axes);
}

struct value *heads_unpack_if_packed(struct builder *builder, struct value *x, struct value *heads) {
    struct value *parts = if_packed(builder, x, heads, INTEGERS(builder, 1));
    struct value *leading = compose_slice(builder, JOIN(builder, compose_dims(builder, x, 0, -1), parts), 0,
                                          INTEGERS(builder, 0), INTEGERS(builder, 3));
    struct value *size = compose_binary(builder, BINARY_DIV, compose_dim(builder, x, -1), parts);
    return compose_reshape(builder, x, JOIN(builder, leading, size));
}

struct value *heads_split_if_packed(struct builder *builder, struct value *x, int64_t heads) {
    if (!x || x->type.shape.rank == 4)
        return x;
    if (x->type.shape.rank == 3)
        return heads_split(builder, x, heads);
    return swap_if_packed(builder, heads_unpack_if_packed(builder, x, INTEGERS(builder, heads)), x);
}

struct value *heads_merge_if_packed(struct builder *builder, struct value *x, struct value *like, int64_t heads) {
    if (like->type.shape.rank != ASSAY_OPEN)
        return like->type.shape.rank == 3 ? heads_merge(builder, x) : x;
    struct value *parts = if_packed(builder, like, INTEGERS(builder, heads), INTEGERS(builder, 1));
    struct value *width = compose_binary(builder, BINARY_MUL, compose_dim(builder, x, -1), parts);
    return compose_reshape(builder, swap_if_packed(builder, x, like),
                           JOIN(builder, compose_dims(builder, like, 0, -1), width));
}

void heads_check_past(struct node_import *node, size_t past_key) {
    if (!onnx_input(node, past_key) != !onnx_input(node, past_key + 1))
        builder_fail(node->builder, ASSAY_BAD_MODEL, "it needs both past_key and past_value, or neither");
}

struct value *heads_append(struct builder *builder, struct value *past, struct value *x) {
    return past ? BUILD(builder, &op_concat, &(struct axis_attrs){2}, past, x) : x;
}

struct projections projections_split(struct builder *builder, struct value *x, int32_t axis, struct value *sizes) {
    const struct node *split = builder_node(builder, &(struct node_spec){.op = &op_split,
                                                                         .attrs = &(struct axis_attrs){axis},
                                                                         .inputs = (struct value *[]){x, sizes},
                                                                         .input_count = 2,
                                                                         .output_count = 3});
    if (!split)
        return (struct projections){0};
    return (struct projections){split->outputs[0], split->outputs[1], split->outputs[2]};
}

/* ---- Masks ---- */

struct value *attention_per_sequence(struct builder *builder, struct value *numbers) {
    return compose_reshape(builder, compose_cast(builder, numbers, ASSAY_INT64), INTEGERS(builder, -1, 1, 1, 1));
}

struct value *attention_query_positions(struct builder *builder, struct value *query, struct value *offset) {
    struct value *column = compose_unsqueeze(builder, compose_iota(builder, compose_dim(builder, query, 2)), 1);
    return offset ? compose_binary(builder, BINARY_ADD, column, offset) : column;
}

struct value *attention_key_positions(struct builder *builder, struct value *key) {
    return compose_iota(builder, compose_dim(builder, key, 2));
}

static struct value *shifted(struct builder *builder, struct value *positions, int64_t by) {
    return by ? compose_binary(builder, BINARY_ADD, positions, INTEGERS(builder, by)) : positions;
}

struct value *attention_window(struct builder *builder, struct value *queries, struct value *keys, int64_t before,
                               int64_t after) {
    struct value *from = NULL, *to = NULL;
    if (before != UNBOUNDED)
        from = compose_binary(builder, BINARY_LESS_EQUAL, shifted(builder, queries, -before), keys);
    if (after != UNBOUNDED)
        to = compose_binary(builder, BINARY_LESS_EQUAL, keys, shifted(builder, queries, after));
    return attention_both(builder, from, to);
}

struct value *attention_both(struct builder *builder, struct value *a, struct value *b) {
    if (!a || !b)
        return a ? a : b;
    return compose_binary(builder, BINARY_AND, a, b);
}

struct value *attention_mask_bias(struct builder *builder, struct value *bias, struct value *mask, assay_dtype dtype,
                                  double filler) {
    if (!mask)
        return bias;
    struct value *kept = bias ? bias : builder_scalar(builder, dtype, 0);
    return compose_select(builder, mask, kept, builder_scalar(builder, dtype, filler));
}

/* ---- Attention ---- */

/* Multiplies each head of `x` by the head of `shared` that its group uses. A group's heads lie one after another, so
 * they are the rows of one taller matrix and nothing is repeated. With groups of one the reshapes change nothing. */
static struct value *multiply_groups(struct builder *builder, struct value *x, struct value *shared, bool transposed) {
    struct value *groups = compose_dim(builder, shared, 1);
    struct value *members = compose_binary(builder, BINARY_DIV, compose_dim(builder, x, 1), groups);
    struct value *rows = compose_binary(builder, BINARY_MUL, members, compose_dim(builder, x, 2));
    struct value *stacked = compose_reshape(
        builder, x, JOIN(builder, compose_dim(builder, x, 0), groups, rows, compose_shape(builder, x, 3)));
    struct value *product =
        BUILD(builder, &op_matmul, &(struct matmul_attrs){.transpose_weights = transposed}, stacked, shared);
    return compose_reshape(builder, product,
                           JOIN(builder, compose_dims(builder, x, 0, 3), compose_dim(builder, product, -1)));
}

struct value *attention_scale(struct builder *builder, struct value *x, float scale, struct value *size) {
    if (!x || scale != 0)
        return compose_with_scalar(builder, BINARY_MUL, x, scale);
    return compose_binary(builder, BINARY_MUL, x,
                          compose_unary(builder, UNARY_RSQRT, compose_cast(builder, size, x->type.dtype)));
}

struct value *attention_scores(struct builder *builder, struct value *query, struct value *key, float scale) {
    return multiply_groups(builder, attention_scale(builder, query, scale, compose_dim(builder, query, -1)), key, true);
}

struct value *attention_mix(struct builder *builder, struct value *weights, struct value *value) {
    return multiply_groups(builder, weights, value, false);
}

static struct value *cap(struct builder *builder, struct value *scores, float limit) {
    if (!(limit > 0))
        return scores;
    struct value *squashed =
        compose_unary(builder, UNARY_TANH, compose_with_scalar(builder, BINARY_DIV, scores, limit));
    return compose_with_scalar(builder, BINARY_MUL, squashed, limit);
}

static struct value *weigh(struct builder *builder, struct value *scores, struct value *sinks) {
    struct softmax_attrs attrs = {.axis = -1};
    if (!sinks)
        return BUILD(builder, &op_softmax, &attrs, scores);
    struct value *column =
        BUILD(builder, &op_expand, NULL, compose_reshape(builder, sinks, INTEGERS(builder, -1, 1, 1)),
              JOIN(builder, compose_dims(builder, scores, 0, 3), INTEGERS(builder, 1)));
    struct value *all = BUILD(builder, &op_concat, &(struct axis_attrs){-1}, scores, column);
    return compose_slice(builder, BUILD(builder, &op_softmax, &attrs, all), -1, INTEGERS(builder, 0),
                         INTEGERS(builder, -1));
}

struct attended attend(struct builder *builder, const struct attention *attention) {
    struct attended stages;
    stages.products = attention_scores(builder, attention->query, attention->key, attention->scale);
    stages.capped = cap(builder, stages.products, attention->softcap);
    stages.biased = compose_add_optional(builder, stages.capped, attention->bias);

    /* A blind row loses its bias and then its result, so that no NaN arises and the scores are gone over only once. */
    struct value *is_blind = NULL, *scores = stages.biased;
    if (attention->zeroes_blind_rows && attention->bias) {
        struct value *best = compose_reduce(builder, REDUCE_MAX, attention->bias, INTEGERS(builder, -1));
        is_blind = compose_with_scalar(builder, BINARY_EQUAL, best, -INFINITY);
        scores = compose_add_optional(builder, stages.capped, compose_zero_where(builder, is_blind, attention->bias));
    }
    struct value *weights = weigh(builder, scores, attention->sinks);
    stages.weights = compose_zero_where(builder, is_blind, weights);
    stages.result = compose_zero_where(builder, is_blind, attention_mix(builder, weights, attention->value));
    return stages;
}

/* ---- Rotary embedding ---- */

static struct value *every_other(struct builder *builder, struct value *x, int64_t start, struct value *end) {
    return BUILD(builder, &op_slice, NULL, x, INTEGERS(builder, start), end, INTEGERS(builder, -1),
                 INTEGERS(builder, 2));
}

struct value *heads_rotate(struct builder *builder, struct value *x, const struct rotation *rotation) {
    struct axis_attrs last = {-1};
    struct value *size = compose_dim(builder, x, -1), *width = rotation->width ? rotation->width : size;
    struct value *half = compose_with_scalar(builder, BINARY_DIV, width, 2);
    bool interleaved = rotation->interleaved;
    struct value *a =
        interleaved ? every_other(builder, x, 0, width) : compose_slice(builder, x, -1, INTEGERS(builder, 0), half);
    struct value *b = interleaved ? every_other(builder, x, 1, width) : compose_slice(builder, x, -1, half, width);

    struct value *a_cos = compose_binary(builder, BINARY_MUL, a, rotation->cosines);
    struct value *a_sin = compose_binary(builder, BINARY_MUL, a, rotation->sines);
    struct value *b_cos = compose_binary(builder, BINARY_MUL, b, rotation->cosines);
    struct value *b_sin = compose_binary(builder, BINARY_MUL, b, rotation->sines);
    a = compose_binary(builder, BINARY_SUB, a_cos, b_sin);
    b = compose_binary(builder, BINARY_ADD, a_sin, b_cos);
    if (interleaved) {
        a = compose_unsqueeze(builder, a, -1);
        b = compose_unsqueeze(builder, b, -1);
    }
    /* The reshape also refuses tables and widths that do not fit. */
    struct value *turned = BUILD(builder, &op_concat, &last, a, b);
    turned = compose_reshape(builder, turned, JOIN(builder, compose_dims(builder, x, 0, -1), width));
    return rotation->width ? BUILD(builder, &op_concat, &last, turned, compose_slice(builder, x, -1, width, size))
                           : turned;
}
