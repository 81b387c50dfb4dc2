/* The gradients of functions of elements that broadcast against each other. */
#include "train/gradients/rules.h"

struct operands {
    struct value *a, *b, *y, *incoming;
};

/* Gives the gradient of one operand, in the result's shape. */
typedef struct value *partial_rule(struct builder *builder, const struct operands *at);

static struct value *unchanged(struct builder *builder, const struct operands *at) {
    (void)builder;
    return at->incoming;
}

static struct value *times_a(struct builder *builder, const struct operands *at) {
    return times(builder, at->incoming, at->a);
}

static struct value *times_b(struct builder *builder, const struct operands *at) {
    return times(builder, at->incoming, at->b);
}

static struct value *over_b(struct builder *builder, const struct operands *at) {
    return over(builder, at->incoming, at->b);
}

static struct value *times_y_over_b(struct builder *builder, const struct operands *at) {
    return times(builder, over_b(builder, at), at->y);
}

/* All of it where `low` is less than `high`, and half where they tie. */
static struct value *if_less(struct builder *builder, const struct operands *at, struct value *low,
                             struct value *high) {
    struct value *of_tie =
        zero_unless(builder, compose_binary(builder, BINARY_EQUAL, at->a, at->b), scaled(builder, at->incoming, 0.5));
    return compose_select(builder, compose_binary(builder, BINARY_LESS, low, high), at->incoming, of_tie);
}

static struct value *if_a_is_less(struct builder *builder, const struct operands *at) {
    return if_less(builder, at, at->a, at->b);
}

static struct value *if_b_is_less(struct builder *builder, const struct operands *at) {
    return if_less(builder, at, at->b, at->a);
}

static struct value *of_rectified(struct builder *builder, const struct operands *at) {
    return compose_select(builder, is_positive(builder, at->a), at->incoming, times_b(builder, at));
}

static struct value *of_slope(struct builder *builder, const struct operands *at) {
    return times(builder, at->incoming, compose_with_scalar(builder, BINARY_MIN, at->a, 0));
}

static struct value *of_base(struct builder *builder, const struct operands *at) {
    if (at->b->data && shape_count(&at->b->type.shape) == 1 && constant_real(at->b, 0) == 2)
        return scaled(builder, times_a(builder, at), 2);
    /* An exponent of 0 is left as it is, since 0 times 0^-1 would be NaN. */
    struct value *exponent = compose_cast(builder, at->b, at->y->type.dtype);
    struct value *lowered = zero_where(builder, is_zero(builder, exponent), shifted(builder, exponent, -1));
    return times(builder, times(builder, at->incoming, exponent), compose_binary(builder, BINARY_POW, at->a, lowered));
}

static struct value *of_exponent(struct builder *builder, const struct operands *at) {
    struct value *logarithm = zero_where(builder, is_zero(builder, at->a), compose_unary(builder, UNARY_LOG, at->a));
    return times(builder, times(builder, at->incoming, at->y), logarithm);
}

static struct value *times_quotient(struct builder *builder, const struct operands *at) {
    struct value *quotient = over(builder, minus(builder, at->a, at->y), at->b);
    return times(builder, at->incoming, compose_unary(builder, UNARY_ROUND, quotient));
}

static struct value *times_difference(struct builder *builder, const struct operands *at) {
    return times(builder, at->incoming, minus(builder, at->a, at->b));
}

/* The kinds that are left out give no floats. */
static const struct {
    partial_rule *rule;
    double factor; /* applied after summing, when there are fewer elements */
} PARTIALS[BINARY_KIND_COUNT][2] = {
    [BINARY_ADD] = {{unchanged, 1}, {unchanged, 1}},
    [BINARY_SUB] = {{unchanged, 1}, {unchanged, -1}},
    [BINARY_MUL] = {{times_b, 1}, {times_a, 1}},
    [BINARY_DIV] = {{over_b, 1}, {times_y_over_b, -1}},
    [BINARY_MAX] = {{if_b_is_less, 1}, {if_a_is_less, 1}},
    [BINARY_MIN] = {{if_a_is_less, 1}, {if_b_is_less, 1}},
    [BINARY_PRELU] = {{of_rectified, 1}, {of_slope, 1}},
    [BINARY_POW] = {{of_base, 1}, {of_exponent, 1}},
    [BINARY_FLOOR_MOD] = {{unchanged, 1}, {times_quotient, -1}},
    [BINARY_TRUNC_MOD] = {{unchanged, 1}, {times_quotient, -1}},
    [BINARY_SQUARED_DIFFERENCE] = {{times_difference, 2}, {times_difference, -2}},
};

static void binary_gradient(const struct backward *back) {
    struct builder *builder = back->builder;
    enum binary_kind kind = ((const struct binary_attrs *)back->node->attrs)->kind;
    struct operands at = {back->x, back->node->inputs[1], back->y, back->incoming};
    for (size_t i = 0; i < 2 && PARTIALS[kind][i].rule; i++)
        if (wants(back, i)) {
            struct value *sum = sum_to(builder, PARTIALS[kind][i].rule(builder, &at), input_shape(back->node, i));
            give(back, i, scaled(builder, sum, PARTIALS[kind][i].factor));
        }
}

static void select_gradient(const struct backward *back) {
    if (wants(back, 1))
        give_summed(back, 1, zero_unless(back->builder, back->x, back->incoming));
    if (wants(back, 2))
        give_summed(back, 2, zero_where(back->builder, back->x, back->incoming));
}

const struct gradient_rule BINARY_GRADIENTS[] = {{&op_binary, binary_gradient}, {&op_select, select_gradient}, {0}};
