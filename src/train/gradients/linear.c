/* The gradients of convolutions, pooling and matrix products. */
#include "base/arithmetic.h"
#include "ops/gradients.h"
#include "ops/matmul.h"
#include "ops/window.h"
#include "train/gradients/rules.h"

static void give_addends(const struct backward *back, int channels) {
    if (wants(back, LINEAR_BIAS)) {
        uint32_t others = channels < 0 ? UINT32_MAX : ~((uint32_t)1 << channels);
        give_reshaped(back, LINEAR_BIAS, reduce_over(back->builder, REDUCE_SUM, back->incoming, others));
    }
    if (wants(back, LINEAR_RESIDUAL))
        give(back, LINEAR_RESIDUAL, back->incoming);
}

/* ---- Windows ---- */

/* The node's window with nothing left to work out. `axes` gets one entry for each of its spatial axes. */
static struct window spell_out(const struct node *node, const struct window *given, struct window_axis *axes) {
    struct window_geometry geometry = window_geometry(node);
    struct window window = UNIT_WINDOW;
    window.rank = input_shape(node, 0)->rank - 2;
    window.ceil_mode = given->ceil_mode && given->padding == PADDING_EXPLICIT;
    for (int i = 0; i < window.rank; i++) {
        axes[i] = geometry.axes[MAX_SPATIAL - window.rank + i];
        window.size[i] = (int32_t)axes[i].size;
        window.stride[i] = (int32_t)axes[i].stride;
        window.dilation[i] = (int32_t)axes[i].dilation;
        window.pad_begin[i] = (int32_t)axes[i].pad_begin;
        window.pad_end[i] = (int32_t)axes[i].pad_end;
    }
    return window;
}

/* How far the last of `windows` windows reaches past the end of `length` cells; negative if it stops short. */
static int64_t overhang(const struct window_axis *axis, int64_t windows, int64_t length) {
    return (windows - 1) * axis->stride + (axis->size - 1) * axis->dilation + 1 - axis->pad_begin - length;
}

static struct conv_attrs plain_convolution(const struct node *node, struct window_axis *axes) {
    const struct conv_attrs *attrs = node->attrs;
    struct conv_attrs plain = {.window = spell_out(node, &attrs->window, axes),
                               .groups = attrs->groups,
                               .layout = attrs->layout,
                               .filter_layout = attrs->filter_layout};
    plain.window.ceil_mode = false;
    return plain;
}

/* For the convolution `attrs` that takes something like `wide` to something like `narrow`. */
static void give_filter(const struct backward *back, const struct conv_attrs *attrs, struct value *wide,
                        struct value *narrow) {
    struct value *gradient = BUILD(back->builder, &op_filter_gradient, attrs, wide, narrow);
    if (attrs->layout != attrs->filter_layout) {
        struct permutation to_last = permutation_to_channels_last(back->x->type.shape.rank);
        gradient = compose_transpose(back->builder, gradient,
                                     attrs->layout == CHANNELS_FIRST ? to_last : permutation_inverse(&to_last));
    }
    give(back, LINEAR_WEIGHTS, gradient);
}

static void conv_gradient(const struct backward *back) {
    struct window_axis axes[MAX_SPATIAL];
    struct conv_attrs forward = plain_convolution(back->node, axes), transposed = forward;
    for (int i = 0; i < forward.window.rank; i++) {
        int64_t beyond = overhang(&axes[i], axes[i].output, axes[i].input);
        forward.window.pad_end[i] = transposed.window.pad_end[i] = (int32_t)max_int(beyond, 0);
        transposed.output_padding[i] = (int32_t)max_int(-beyond, 0);
    }
    give_addends(back, channel_axis(forward.layout, back->y->type.shape.rank));
    if (wants(back, LINEAR_WEIGHTS))
        give_filter(back, &forward, back->x, back->incoming);
    if (wants(back, LINEAR_X))
        give(back, LINEAR_X,
             BUILD(back->builder, &op_conv_transpose, &transposed, back->incoming, back->node->inputs[LINEAR_WEIGHTS]));
}

static void conv_transpose_gradient(const struct backward *back) {
    struct builder *builder = back->builder;
    struct window_axis axes[MAX_SPATIAL];
    struct conv_attrs mirror = plain_convolution(back->node, axes);
    int rank = back->y->type.shape.rank, first = mirror.layout == CHANNELS_FIRST ? 2 : 1;
    /* Cells of the result that no tap reaches are cut off, since a convolution's padding cannot be negative. */
    int64_t before[ASSAY_MAX_RANK] = {0}, after[ASSAY_MAX_RANK] = {0};
    for (int i = 0; i < mirror.window.rank; i++) {
        int64_t beyond = overhang(&axes[i], axes[i].input, axes[i].output);
        mirror.window.pad_begin[i] = (int32_t)max_int(axes[i].pad_begin, 0);
        mirror.window.pad_end[i] = (int32_t)max_int(beyond, 0);
        before[first + i] = min_int(axes[i].pad_begin, 0);
        after[first + i] = min_int(beyond, 0);
    }
    struct value *reached = pad_or_crop(builder, back->incoming, before, after);
    give_addends(back, channel_axis(mirror.layout, rank));
    if (wants(back, LINEAR_WEIGHTS))
        give_filter(back, &mirror, reached, back->x);
    if (wants(back, LINEAR_X))
        give(back, LINEAR_X, BUILD(builder, &op_conv, &mirror, reached, back->node->inputs[LINEAR_WEIGHTS]));
}

static void pool_gradient(const struct backward *back) {
    const struct pool_attrs *attrs = back->node->attrs;
    if (attrs->kind == POOL_LP) {
        refuse_gradient(back, "Lp pooling");
        return;
    }
    struct window_axis axes[MAX_SPATIAL];
    struct pool_attrs plain = {.kind = attrs->kind,
                               .window = spell_out(back->node, &attrs->window, axes),
                               .layout = attrs->layout,
                               .count_padding = attrs->count_padding};
    give(back, 0, BUILD(back->builder, &op_pool_gradient, &plain, back->x, back->incoming));
}

/* ---- Matrix products ---- */

static assay_shape stack_of(const assay_shape *batch, int batch_rank, size_t rows, size_t columns) {
    assay_shape shape = *batch;
    shape.rank = batch_rank > 0 ? batch_rank : 0;
    shape.dims[shape.rank++] = (int64_t)rows;
    shape.dims[shape.rank++] = (int64_t)columns;
    return shape;
}

/* The transpose of a, times b. */
static struct value *inner_products(struct builder *builder, struct value *a, struct value *b) {
    struct permutation swap = {.rank = a ? a->type.shape.rank : 0};
    for (int i = 0; i < swap.rank; i++)
        swap.axes[i] = i < swap.rank - 2 ? i : 2 * swap.rank - 3 - i;
    return BUILD(builder, &op_matmul, NULL, compose_transpose(builder, a, swap), b);
}

static void matmul_gradient(const struct backward *back) {
    struct builder *builder = back->builder;
    struct value *weights = back->node->inputs[LINEAR_WEIGHTS];
    const assay_shape *given_x = &back->x->type.shape, *given_weights = &weights->type.shape;
    struct matmul_geometry geometry = matmul_geometry(back->node);
    bool is_transposed = ((const struct matmul_attrs *)back->node->attrs)->transpose_weights;

    /* Vectors become matrices. A batch that shares its weights becomes one matrix, whose product sums over it. */
    bool is_stacked = shape_count(given_weights) != geometry.depth * geometry.columns;
    size_t rows = is_stacked ? geometry.rows : geometry.rows * shape_count(&geometry.batch);
    assay_shape x_shape = stack_of(given_x, is_stacked ? given_x->rank - 2 : 0, rows, geometry.depth);
    assay_shape y_shape = stack_of(&geometry.batch, is_stacked ? geometry.batch.rank : 0, rows, geometry.columns);
    assay_shape weights_shape =
        stack_of(given_weights, is_stacked ? given_weights->rank - 2 : 0,
                 is_transposed ? geometry.columns : geometry.depth, is_transposed ? geometry.depth : geometry.columns);
    struct value *incoming = reshape_to(builder, back->incoming, &y_shape);

    give_addends(back, given_weights->rank > 1 ? back->y->type.shape.rank - 1 : -1);
    if (wants(back, LINEAR_WEIGHTS)) {
        struct value *x = reshape_to(builder, back->x, &x_shape);
        struct value *each =
            is_transposed ? inner_products(builder, incoming, x) : inner_products(builder, x, incoming);
        give_reshaped(back, LINEAR_WEIGHTS, sum_to(builder, each, &weights_shape));
    }
    if (wants(back, LINEAR_X)) {
        struct matmul_attrs opposite = {.transpose_weights = !is_transposed};
        struct value *each =
            BUILD(builder, &op_matmul, &opposite, incoming, reshape_to(builder, weights, &weights_shape));
        give_reshaped(back, LINEAR_X, sum_to(builder, each, &x_shape));
    }
}

const struct gradient_rule LINEAR_GRADIENTS[] = {
    {&op_conv, conv_gradient},
    {&op_conv_transpose, conv_transpose_gradient},
    {&op_pool, pool_gradient},
    {&op_matmul, matmul_gradient},
    {0},
};
