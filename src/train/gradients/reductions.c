/* The gradients of reductions, softmax and running sums. */
#include "ops/indexing.h"
#include "train/gradients/rules.h"

struct reduction {
    struct value *x, *y, *incoming; /* the last two with the reduced axes kept */
    uint32_t axes;
    size_t terms;
};

/* Gives something that broadcasts to the gradient of x. */
typedef struct value *spreading_rule(struct builder *builder, const struct reduction *at);

static struct value *spread_sum(struct builder *builder, const struct reduction *at) {
    (void)builder;
    return at->incoming;
}

static struct value *spread_mean(struct builder *builder, const struct reduction *at) {
    return scaled(builder, at->incoming, 1 / (double)at->terms);
}

static struct value *one_where(struct builder *builder, struct value *condition, const struct value *like) {
    return zero_unless(builder, condition, compose_scalar_like(builder, like, 1));
}

/* Equal extremes share alike. */
static struct value *spread_extreme(struct builder *builder, const struct reduction *at) {
    struct value *hits = one_where(builder, compose_binary(builder, BINARY_EQUAL, at->x, at->y), at->x);
    return times(builder, hits, over(builder, at->incoming, reduce_over(builder, REDUCE_SUM, hits, at->axes)));
}

/* The product of the other factors, without dividing by a zero. */
static struct value *spread_product(struct builder *builder, const struct reduction *at) {
    struct value *zeros = one_where(builder, is_zero(builder, at->x), at->x);
    struct value *factors = plus(builder, at->x, zeros);
    struct value *product = times(builder, at->incoming, reduce_over(builder, REDUCE_PRODUCT, factors, at->axes));
    struct value *no_other_zero =
        compose_binary(builder, BINARY_EQUAL, reduce_over(builder, REDUCE_SUM, zeros, at->axes), zeros);
    return zero_unless(builder, no_other_zero, over(builder, product, factors));
}

static struct value *spread_l1(struct builder *builder, const struct reduction *at) {
    return times(builder, compose_unary(builder, UNARY_SIGN, at->x), at->incoming);
}

static struct value *spread_l2(struct builder *builder, const struct reduction *at) {
    return times(builder, at->x, zero_where(builder, is_zero(builder, at->y), over(builder, at->incoming, at->y)));
}

static struct value *spread_sum_square(struct builder *builder, const struct reduction *at) {
    return times(builder, at->x, scaled(builder, at->incoming, 2));
}

static struct value *spread_log_sum(struct builder *builder, const struct reduction *at) {
    return over(builder, at->incoming, compose_unary(builder, UNARY_EXP, at->y));
}

static struct value *spread_log_sum_exp(struct builder *builder, const struct reduction *at) {
    return times(builder, compose_unary(builder, UNARY_EXP, minus(builder, at->x, at->y)), at->incoming);
}

static spreading_rule *const SPREADING_RULES[REDUCE_KIND_COUNT] = {
    [REDUCE_SUM] = spread_sum,         [REDUCE_MEAN] = spread_mean,
    [REDUCE_MAX] = spread_extreme,     [REDUCE_MIN] = spread_extreme,
    [REDUCE_PRODUCT] = spread_product, [REDUCE_L1] = spread_l1,
    [REDUCE_L2] = spread_l2,           [REDUCE_SUM_SQUARE] = spread_sum_square,
    [REDUCE_LOG_SUM] = spread_log_sum, [REDUCE_LOG_SUM_EXP] = spread_log_sum_exp,
};

static void reduce_gradient(const struct backward *back) {
    struct builder *builder = back->builder;
    uint32_t axes = reduce_axes(back->node);
    assay_shape kept = back->x->type.shape;
    for (int i = 0; i < kept.rank; i++)
        kept.dims[i] = axes >> i & 1 ? 1 : kept.dims[i];
    struct reduction at = {back->x, reshape_to(builder, back->y, &kept), reshape_to(builder, back->incoming, &kept),
                           axes, shape_count(&back->x->type.shape) / shape_count(&kept)};
    give(back, 0, SPREADING_RULES[((const struct reduce_attrs *)back->node->attrs)->kind](builder, &at));
}

static void softmax_gradient(const struct backward *back) {
    struct builder *builder = back->builder;
    const struct softmax_attrs *attrs = back->node->attrs;
    struct value *shares = attrs->log ? compose_unary(builder, UNARY_EXP, back->y) : back->y;
    struct value *of_logarithm = attrs->log ? back->incoming : times(builder, back->incoming, back->y);
    struct value *total = reduce_over(builder, REDUCE_SUM, of_logarithm,
                                      (uint32_t)1 << resolve_axis(attrs->axis, back->x->type.shape.rank));
    give(back, 0, minus(builder, of_logarithm, times(builder, shares, total)));
}

static void cumulate_gradient(const struct backward *back) {
    struct cumulate_attrs opposite = *(const struct cumulate_attrs *)back->node->attrs;
    opposite.reverse = !opposite.reverse;
    if (opposite.kind == CUMULATE_SUM)
        give(back, 0, BUILD(back->builder, &op_cumulate, &opposite, back->incoming, back->node->inputs[1]));
    else
        refuse_gradient(back, "a running total other than a sum");
}

const struct gradient_rule REDUCTION_GRADIENTS[] = {
    {&op_reduce, reduce_gradient},
    {&op_softmax, softmax_gradient},
    {&op_cumulate, cumulate_gradient},
    {0},
};
