/* The gradients of batch, layer, group and local response normalisation. */
#include "ops/window.h"
#include "train/gradients/rules.h"

enum { NORM_X, NORM_SCALE, NORM_BIAS, NORM_MEAN, NORM_VARIANCE };

/* The statistics are inputs like the rest. Where they are the batch's own, their gradients reach x through the nodes
 * that gathered them. */
static void batch_norm_gradient(const struct backward *back) {
    struct builder *builder = back->builder;
    const struct batch_norm_attrs *attrs = back->node->attrs;
    struct value *const *inputs = back->node->inputs;
    const assay_shape *vector = input_shape(back->node, NORM_SCALE);
    assay_shape channels = back->x->type.shape;
    for (int i = 0; i < channels.rank; i++)
        channels.dims[i] = i == resolve_axis(attrs->axis, channels.rank) ? channels.dims[i] : 1;

    struct value *inverse = NULL, *factor = NULL;
    if (wants(back, NORM_X) || wants(back, NORM_SCALE) || wants(back, NORM_MEAN) || wants(back, NORM_VARIANCE)) {
        inverse = compose_unary(builder, UNARY_RSQRT, shifted(builder, inputs[NORM_VARIANCE], attrs->epsilon));
        factor = times(builder, inputs[NORM_SCALE], inverse);
    }
    if (wants(back, NORM_BIAS) || wants(back, NORM_MEAN)) {
        struct value *sum = reshape_to(builder, sum_to(builder, back->incoming, &channels), vector);
        if (wants(back, NORM_BIAS))
            give(back, NORM_BIAS, sum);
        if (wants(back, NORM_MEAN))
            give(back, NORM_MEAN, scaled(builder, times(builder, sum, factor), -1));
    }
    if (wants(back, NORM_SCALE) || wants(back, NORM_VARIANCE)) {
        struct value *deviation = minus(builder, back->x, reshape_to(builder, inputs[NORM_MEAN], &channels));
        struct value *moment = sum_to(builder, times(builder, back->incoming, deviation), &channels);
        struct value *of_scale = times(builder, reshape_to(builder, moment, vector), inverse);
        if (wants(back, NORM_SCALE))
            give(back, NORM_SCALE, of_scale);
        if (wants(back, NORM_VARIANCE))
            give(back, NORM_VARIANCE, times(builder, times(builder, of_scale, factor), scaled(builder, inverse, -0.5)));
    }
    if (wants(back, NORM_X))
        give(back, NORM_X, times(builder, back->incoming, reshape_to(builder, factor, &channels)));
}

/* ---- Normalising by a tensor's own statistics ---- */

struct standardization {
    assay_shape shape;                   /* that x is seen in, */
    assay_shape scale_shape, bias_shape; /* and that these two broadcast from */
    uint32_t axes;                       /* of the statistics */
    float epsilon;
    bool uncentred;
    struct value *of_mean, *of_inverse; /* the gradients of the statistics themselves, or NULL */
};

static void standardization_gradient(const struct backward *back, const struct standardization *norm) {
    struct builder *builder = back->builder;
    double share = 1;
    for (int i = 0; i < norm->shape.rank; i++)
        share /= norm->axes >> i & 1 ? (double)norm->shape.dims[i] : 1;
    struct value *incoming = back->incoming ? reshape_to(builder, back->incoming, &norm->shape)
                                            : zeros_of(builder, back->x->type.dtype, &norm->shape);
    struct value *x = reshape_to(builder, back->x, &norm->shape), *scale = node_input(back->node, NORM_SCALE);
    struct value *deviation = norm->uncentred ? x : minus(builder, x, reduce_over(builder, REDUCE_MEAN, x, norm->axes));
    struct value *variance = scaled(builder, reduce_over(builder, REDUCE_SUM_SQUARE, deviation, norm->axes), share);
    struct value *inverse = compose_unary(builder, UNARY_RSQRT, shifted(builder, variance, norm->epsilon));
    struct value *standard = times(builder, deviation, inverse);

    if (wants(back, NORM_BIAS))
        give_reshaped(back, NORM_BIAS, sum_to(builder, incoming, &norm->bias_shape));
    if (wants(back, NORM_SCALE))
        give_reshaped(back, NORM_SCALE, sum_to(builder, times(builder, incoming, standard), &norm->scale_shape));
    if (!wants(back, NORM_X))
        return;
    /* What would only shift or stretch a row changes nothing, and is projected out. */
    struct value *pull = scale ? times(builder, incoming, reshape_to(builder, scale, &norm->scale_shape)) : incoming;
    struct value *stretch = reduce_over(builder, REDUCE_MEAN, times(builder, pull, standard), norm->axes);
    if (norm->of_inverse)
        stretch = plus(builder, stretch, scaled(builder, times(builder, norm->of_inverse, inverse), share));
    if (!norm->uncentred)
        pull = minus(builder, pull, reduce_over(builder, REDUCE_MEAN, pull, norm->axes));
    give_reshaped(back, NORM_X, times(builder, minus(builder, pull, times(builder, standard, stretch)), inverse));
    if (norm->of_mean && !norm->uncentred)
        give(back, NORM_X, scaled(builder, norm->of_mean, share));
}

static void layer_norm_gradient(const struct backward *back) {
    const struct node *node = back->node;
    const struct layer_norm_attrs *attrs = node->attrs;
    const assay_shape *x = &back->x->type.shape;
    struct standardization norm = {
        .shape = *x,
        .scale_shape = node_input(node, NORM_SCALE) ? *input_shape(node, NORM_SCALE) : *x,
        .bias_shape = node_input(node, NORM_BIAS) ? *input_shape(node, NORM_BIAS) : *x,
        .axes = UINT32_MAX << resolve_axis(attrs->first_axis, x->rank),
        .epsilon = attrs->epsilon,
        .uncentred = attrs->uncentred,
        .of_mean = node->output_count > 1 ? back->totals[node->outputs[1]->id] : NULL,
        .of_inverse = node->output_count > 2 ? back->totals[node->outputs[2]->id] : NULL,
    };
    standardization_gradient(back, &norm);
}

static assay_shape grouped_shape(enum layout layout, int64_t images, int64_t groups, int64_t channels, int64_t pixels) {
    return layout == CHANNELS_FIRST ? (assay_shape){4, {images, groups, channels / groups, pixels}}
                                    : (assay_shape){4, {images, pixels, groups, channels / groups}};
}

static void group_norm_gradient(const struct backward *back) {
    const struct group_norm_attrs *attrs = back->node->attrs;
    const assay_shape *x = &back->x->type.shape;
    int64_t channels = x->dims[channel_axis(attrs->layout, x->rank)], groups = attrs->groups ? attrs->groups : channels;
    int64_t pixels = (int64_t)shape_span(x, 1, x->rank) / channels;
    struct standardization norm = {
        .shape = grouped_shape(attrs->layout, x->dims[0], groups, channels, pixels),
        .scale_shape = grouped_shape(attrs->layout, 1, groups, input_shape(back->node, NORM_SCALE)->dims[0], 1),
        .bias_shape = grouped_shape(attrs->layout, 1, groups, input_shape(back->node, NORM_BIAS)->dims[0], 1),
        .axes = 1 << 3 | 1 << (attrs->layout == CHANNELS_FIRST ? 2 : 1),
        .epsilon = attrs->epsilon,
    };
    standardization_gradient(back, &norm);
}

/* ---- Local response normalisation ---- */

/* The mean over a window of channels, of which `before` precede the cell's own. */
static struct value *local_mean(const struct backward *back, struct value *x, int32_t before) {
    const struct lrn_attrs *attrs = back->node->attrs;
    struct axis_split split = split_at_axis(&back->x->type.shape, attrs->axis);
    assay_shape rows = {3, {(int64_t)split.outer, (int64_t)split.length, (int64_t)split.inner}};
    struct pool_attrs pool = {
        .kind = POOL_AVERAGE, .window = UNIT_WINDOW, .layout = CHANNELS_LAST, .count_padding = true};
    pool.window.size[0] = attrs->size;
    pool.window.pad_begin[0] = before;
    pool.window.pad_end[0] = attrs->size - 1 - before;
    struct value *means = BUILD(back->builder, &op_pool, &pool, reshape_to(back->builder, x, &rows));
    return reshape_to(back->builder, means, &back->x->type.shape);
}

/* base^-beta. The usual exponents need only roots, which have kernels. */
static struct value *damping(struct builder *builder, struct value *base, float beta) {
    if (beta != 0.5F && beta != 0.75F)
        return compose_with_scalar(builder, BINARY_POW, base, -beta);
    struct value *root = compose_unary(builder, UNARY_RSQRT, base);
    return beta == 0.5F ? root : times(builder, root, compose_unary(builder, UNARY_SQRT, root));
}

static void lrn_gradient(const struct backward *back) {
    struct builder *builder = back->builder;
    const struct lrn_attrs *attrs = back->node->attrs;
    struct value *energy = local_mean(back, squared(builder, back->x), (attrs->size - 1) / 2);
    struct value *base = shifted(builder, scaled(builder, energy, attrs->alpha), attrs->bias);
    struct value *direct = times(builder, back->incoming, damping(builder, base, attrs->beta));
    struct value *felt =
        local_mean(back, over(builder, times(builder, back->incoming, back->y), base), attrs->size / 2);
    give(back, 0,
         plus(builder, direct, times(builder, back->x, scaled(builder, felt, -2.0 * attrs->alpha * attrs->beta))));
}

const struct gradient_rule NORMALIZATION_GRADIENTS[] = {
    {&op_batch_norm, batch_norm_gradient},
    {&op_layer_norm, layer_norm_gradient},
    {&op_group_norm, group_norm_gradient},
    {&op_lrn, lrn_gradient},
    {0},
};
