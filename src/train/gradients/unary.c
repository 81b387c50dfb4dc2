/* The gradients of functions of one element. They read the result rather than x where they can: x need then not be
 * kept, and the function can still be fused into the node before it. */
#include "ops/gradients.h"
#include "train/gradients/rules.h"

#include <math.h>

struct point {
    struct value *x, *y, *incoming;
    float alpha, beta;
};

/* Gives the gradient of x. */
typedef struct value *chain_rule(struct builder *builder, const struct point *at);

/* `passed` where `tested` lies strictly between the limits, and 0 elsewhere. */
static struct value *pass_between(struct builder *builder, struct value *tested, float low, float high,
                                  struct value *passed) {
    return BUILD(builder, &op_clip_gradient, (&(struct unary_attrs){UNARY_CLIP, low, high}), tested, passed);
}

/* ---- Activations ---- */

static struct value *through_identity(struct builder *builder, const struct point *at) {
    (void)builder;
    return at->incoming;
}

static struct value *through_clip(struct builder *builder, const struct point *at) {
    return pass_between(builder, at->y, at->alpha, at->beta, at->incoming);
}

static struct value *through_leaky_relu(struct builder *builder, const struct point *at) {
    return compose_select(builder, is_positive(builder, at->alpha >= 0 ? at->y : at->x), at->incoming,
                          scaled(builder, at->incoming, at->alpha));
}

static struct value *through_hard_sigmoid(struct builder *builder, const struct point *at) {
    return scaled(builder, pass_between(builder, at->y, 0, 1, at->incoming), at->alpha);
}

static struct value *through_hard_swish(struct builder *builder, const struct point *at) {
    struct value *gate =
        BUILD(builder, &op_unary, (&(struct unary_attrs){UNARY_HARD_SIGMOID, at->alpha, at->beta}), at->x);
    struct value *ramp = pass_between(builder, gate, 0, 1, scaled(builder, at->x, at->alpha));
    return times(builder, at->incoming, plus(builder, gate, ramp));
}

static struct value *through_sigmoid(struct builder *builder, const struct point *at) {
    return times(builder, at->incoming, times(builder, at->y, one_minus(builder, at->y)));
}

/* x * gate, where the gate's slope is given. */
static struct value *through_gate(struct builder *builder, const struct point *at, struct value *gate,
                                  struct value *slope) {
    return times(builder, at->incoming, plus(builder, gate, times(builder, at->x, slope)));
}

static struct value *through_silu(struct builder *builder, const struct point *at) {
    struct value *gate = compose_unary(builder, UNARY_SIGMOID, at->x);
    return times(builder, at->incoming, plus(builder, gate, times(builder, at->y, one_minus(builder, gate))));
}

static struct value *through_tanh(struct builder *builder, const struct point *at) {
    return times(builder, at->incoming, one_minus(builder, squared(builder, at->y)));
}

/* exp(-x^2) * 2 / sqrt(pi) */
static struct value *erf_slope(struct builder *builder, struct value *x, double factor) {
    struct value *exponent = compose_unary(builder, UNARY_NEG, squared(builder, x));
    return scaled(builder, compose_unary(builder, UNARY_EXP, exponent), factor * M_2_SQRTPI);
}

static struct value *through_gelu(struct builder *builder, const struct point *at) {
    struct value *z = scaled(builder, at->x, M_SQRT1_2);
    struct value *gate = scaled(builder, shifted(builder, compose_unary(builder, UNARY_ERF, z), 1), 0.5);
    return through_gate(builder, at, gate, erf_slope(builder, z, 0.5 * M_SQRT1_2));
}

/* Its gate is the sigmoid of linear * x + cubic * x^3. */
static struct value *through_gelu_tanh(struct builder *builder, const struct point *at) {
    const double linear = M_2_SQRTPI * M_SQRT2, cubic = 0.044715 * linear;
    struct value *square = squared(builder, at->x);
    struct value *z = times(builder, at->x, shifted(builder, scaled(builder, square, cubic), linear));
    struct value *gate = compose_unary(builder, UNARY_SIGMOID, z);
    struct value *z_slope = shifted(builder, scaled(builder, square, 3 * cubic), linear);
    return through_gate(builder, at, gate, times(builder, z_slope, times(builder, gate, one_minus(builder, gate))));
}

static struct value *through_elu(struct builder *builder, const struct point *at) {
    struct value *rises = is_positive(builder, at->alpha >= 0 && at->beta > 0 ? at->y : at->x);
    return times(builder, at->incoming,
                 compose_select(builder, rises, compose_scalar_like(builder, at->y, at->beta),
                                shifted(builder, at->y, (double)at->alpha * at->beta)));
}

static struct value *through_celu(struct builder *builder, const struct point *at) {
    struct value *below_zero = compose_with_scalar(builder, BINARY_MIN, at->y, 0);
    return times(builder, at->incoming, shifted(builder, scaled(builder, below_zero, 1.0 / at->alpha), 1));
}

static struct value *through_thresholded_relu(struct builder *builder, const struct point *at) {
    return pass_between(builder, at->x, at->alpha, INFINITY, at->incoming);
}

static struct value *through_softplus(struct builder *builder, const struct point *at) {
    return times(builder, at->incoming, compose_unary(builder, UNARY_SIGMOID, at->x));
}

static struct value *through_softsign(struct builder *builder, const struct point *at) {
    return over(builder, at->incoming, squared(builder, shifted(builder, compose_unary(builder, UNARY_ABS, at->x), 1)));
}

static struct value *through_mish(struct builder *builder, const struct point *at) {
    struct value *gate = compose_unary(builder, UNARY_TANH, compose_unary(builder, UNARY_SOFTPLUS, at->x));
    return through_gate(
        builder, at, gate,
        times(builder, one_minus(builder, squared(builder, gate)), compose_unary(builder, UNARY_SIGMOID, at->x)));
}

/* ---- Elementary functions ---- */

static struct value *through_erf(struct builder *builder, const struct point *at) {
    return times(builder, at->incoming, erf_slope(builder, at->x, 1));
}

static struct value *through_exp(struct builder *builder, const struct point *at) {
    return times(builder, at->incoming, at->y);
}

static struct value *through_expm1(struct builder *builder, const struct point *at) {
    return times(builder, at->incoming, shifted(builder, at->y, 1));
}

static struct value *through_log(struct builder *builder, const struct point *at) {
    return over(builder, at->incoming, at->x);
}

static struct value *through_log1p(struct builder *builder, const struct point *at) {
    return over(builder, at->incoming, shifted(builder, at->x, 1));
}

static struct value *through_sqrt(struct builder *builder, const struct point *at) {
    return over(builder, at->incoming, scaled(builder, at->y, 2));
}

static struct value *through_rsqrt(struct builder *builder, const struct point *at) {
    return times(builder, at->incoming, times(builder, squared(builder, at->y), scaled(builder, at->y, -0.5)));
}

static struct value *through_reciprocal(struct builder *builder, const struct point *at) {
    return times(builder, at->incoming, scaled(builder, squared(builder, at->y), -1));
}

static struct value *through_neg(struct builder *builder, const struct point *at) {
    return compose_unary(builder, UNARY_NEG, at->incoming);
}

static struct value *through_abs(struct builder *builder, const struct point *at) {
    return times(builder, at->incoming, compose_unary(builder, UNARY_SIGN, at->x));
}

static struct value *through_sin(struct builder *builder, const struct point *at) {
    return times(builder, at->incoming, compose_unary(builder, UNARY_COS, at->x));
}

static struct value *through_cos(struct builder *builder, const struct point *at) {
    return times(builder, through_neg(builder, at), compose_unary(builder, UNARY_SIN, at->x));
}

static struct value *through_tan(struct builder *builder, const struct point *at) {
    return times(builder, at->incoming, shifted(builder, squared(builder, at->y), 1));
}

static struct value *through_asin(struct builder *builder, const struct point *at) {
    return over(builder, at->incoming, compose_unary(builder, UNARY_SQRT, one_minus(builder, squared(builder, at->x))));
}

static struct value *through_acos(struct builder *builder, const struct point *at) {
    return compose_unary(builder, UNARY_NEG, through_asin(builder, at));
}

static struct value *through_atan(struct builder *builder, const struct point *at) {
    return over(builder, at->incoming, shifted(builder, squared(builder, at->x), 1));
}

static struct value *through_sinh(struct builder *builder, const struct point *at) {
    return times(builder, at->incoming, compose_unary(builder, UNARY_COSH, at->x));
}

static struct value *through_cosh(struct builder *builder, const struct point *at) {
    return times(builder, at->incoming, compose_unary(builder, UNARY_SINH, at->x));
}

static struct value *through_asinh(struct builder *builder, const struct point *at) {
    return over(builder, at->incoming, compose_unary(builder, UNARY_COSH, at->y));
}

static struct value *through_acosh(struct builder *builder, const struct point *at) {
    return over(builder, at->incoming, compose_unary(builder, UNARY_SINH, at->y));
}

static struct value *through_atanh(struct builder *builder, const struct point *at) {
    return over(builder, at->incoming, one_minus(builder, squared(builder, at->x)));
}

/* Those that are left out are step functions, where the gradient stops. */
static chain_rule *const CHAIN_RULES[UNARY_KIND_COUNT] = {
    [UNARY_IDENTITY] = through_identity,
    [UNARY_CLIP] = through_clip,
    [UNARY_LEAKY_RELU] = through_leaky_relu,
    [UNARY_HARD_SIGMOID] = through_hard_sigmoid,
    [UNARY_HARD_SWISH] = through_hard_swish,
    [UNARY_SIGMOID] = through_sigmoid,
    [UNARY_SILU] = through_silu,
    [UNARY_TANH] = through_tanh,
    [UNARY_GELU] = through_gelu,
    [UNARY_GELU_TANH] = through_gelu_tanh,
    [UNARY_ELU] = through_elu,
    [UNARY_CELU] = through_celu,
    [UNARY_THRESHOLDED_RELU] = through_thresholded_relu,
    [UNARY_SOFTPLUS] = through_softplus,
    [UNARY_SOFTSIGN] = through_softsign,
    [UNARY_MISH] = through_mish,
    [UNARY_ERF] = through_erf,
    [UNARY_EXP] = through_exp,
    [UNARY_EXPM1] = through_expm1,
    [UNARY_LOG] = through_log,
    [UNARY_LOG1P] = through_log1p,
    [UNARY_SQRT] = through_sqrt,
    [UNARY_RSQRT] = through_rsqrt,
    [UNARY_RECIPROCAL] = through_reciprocal,
    [UNARY_NEG] = through_neg,
    [UNARY_ABS] = through_abs,
    [UNARY_SIN] = through_sin,
    [UNARY_COS] = through_cos,
    [UNARY_TAN] = through_tan,
    [UNARY_ASIN] = through_asin,
    [UNARY_ACOS] = through_acos,
    [UNARY_ATAN] = through_atan,
    [UNARY_SINH] = through_sinh,
    [UNARY_COSH] = through_cosh,
    [UNARY_ASINH] = through_asinh,
    [UNARY_ACOSH] = through_acosh,
    [UNARY_ATANH] = through_atanh,
};

static void unary_gradient(const struct backward *back) {
    const struct unary_attrs *attrs = back->node->attrs;
    struct point at = {back->x, back->y, back->incoming, attrs->alpha, attrs->beta};
    if (CHAIN_RULES[attrs->kind])
        give(back, 0, CHAIN_RULES[attrs->kind](back->builder, &at));
}

static void cast_gradient(const struct backward *back) {
    give(back, 0, back->incoming);
}

const struct gradient_rule UNARY_GRADIENTS[] = {{&op_unary, unary_gradient}, {&op_cast, cast_gradient}, {0}};
