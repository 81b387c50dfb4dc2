#include "ops/pooled_conv.h"
#include "ops/rules.h"
#include "ops/window.h"
#include "passes/linear.h"
#include "passes/passes.h"

/* The average of more terms would round more than the convolution's bound leaves room for. */
enum { MOST_TAPS = 9 };

static bool has_plain_windows(const struct window_geometry *geometry) {
    for (const struct window_axis *axis = geometry->axes; axis < geometry->axes + MAX_SPATIAL; axis++)
        if (axis->pad_begin != 0 || axis->dilation != 1 || axis->input < axis->size ||
            axis->output != (axis->input - axis->size) / axis->stride + 1)
            return false;
    return true;
}

static void rule(struct builder *builder, struct node *pool, void *state) {
    (void)state;
    const struct pool_attrs *attrs = pool->attrs;
    if (pool->op != &op_pool || attrs->kind != POOL_AVERAGE || attrs->layout != CHANNELS_LAST)
        return;
    const struct node *conv = open_linear_producer(pool->inputs[0]);
    if (!conv || conv->op != &op_conv || ((const struct conv_attrs *)conv->attrs)->layout != CHANNELS_LAST ||
        input_shape(pool, 0)->rank != 4 || shape_count(input_shape(conv, LINEAR_X)) == 0)
        return;
    struct window_geometry product = window_geometry(conv), average = window_geometry(pool);
    bool is_pointwise = window_taps(&product) == 1 && product.groups == 1 && has_plain_windows(&product) &&
                        window_input_pixels(&product) == window_output_pixels(&product);
    if (!is_pointwise || !has_plain_windows(&average) || window_taps(&average) > MOST_TAPS ||
        2 * window_output_pixels(&average) > window_input_pixels(&average))
        return;
    node_become(builder, pool, &op_pooled_conv, attrs, conv->inputs, conv->input_count > LINEAR_BIAS ? 3 : 2);
    pool->source = conv->source;
}

static void run(struct builder *builder) {
    rewrite_graph(builder, rule, NULL);
}

const struct pass pass_pool_first = {"pool_first", run};
