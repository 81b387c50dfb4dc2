/* Random gradients and optimiser steps on every instruction set, and faults planted in them. */
#include "base/arithmetic.h"
#include "ops/gradients.h"
#include "ops/window.h"
#include "support/faults.h"
#include "support/random_cases.h"
#include "support/sessions.h"

struct layer {
    struct conv_attrs attrs;
    int rank;
    int64_t batch, inputs, outputs; /* the channels of one group */
    int64_t extents[MAX_SPATIAL];
};

struct convolved {
    struct value *x, *filter;
    assay_shape result;
};

/* Of a node that is built aside, and so is no part of the network. */
static assay_shape result_shape(struct network *network, const struct op *op, const void *attrs, const struct value *x,
                                const struct value *filter) {
    struct builder aside = builder_start(network->builder.arena, &test_error);
    struct value *inputs[] = {builder_input(&aside, "x", &x->type),
                              filter ? builder_input(&aside, "filter", &filter->type) : NULL};
    struct value *y = builder_apply(&aside, op, attrs, inputs, filter ? 2 : 1);
    ASSERT_OK(aside.status);
    return y->type.shape;
}

static struct convolved convolve(struct network *network, const struct layer *layer) {
    const struct conv_attrs *attrs = &layer->attrs;
    const int64_t sizes[] = {attrs->window.size[0], attrs->window.size[1], attrs->window.size[2]};
    struct convolved conv;
    conv.x = float_input(network, spatial_shape(layer->batch, attrs->groups * layer->inputs, layer->rank,
                                                layer->extents, attrs->layout));
    conv.filter = float_input(network, spatial_shape(attrs->groups * layer->outputs, layer->inputs, layer->rank, sizes,
                                                     attrs->filter_layout));
    conv.result = result_shape(network, &op_conv, attrs, conv.x, conv.filter);
    return conv;
}

/* Makes the input's gradient an output, and returns the filter's. */
static struct value *add_gradients(struct network *network, const struct layer *layer, const struct convolved *conv,
                                   struct value *incoming) {
    struct value *filter = NODE(network, "filter", &op_filter_gradient, &layer->attrs, conv->x, incoming);
    struct window_geometry geometry = window_geometry(filter->producer);
    struct conv_attrs back = layer->attrs;
    for (int i = 0; i < layer->rank; i++) {
        const struct window_axis *axis = &geometry.axes[MAX_SPATIAL - layer->rank + i];
        int64_t padded = axis->input + axis->pad_begin + axis->pad_end;
        back.output_padding[i] = (int32_t)((padded - (axis->size - 1) * axis->dilation - 1) % axis->stride);
    }
    network_output(network, NODE(network, "input", &op_conv_transpose, &back, incoming, conv->filter));
    return filter;
}

static struct value *build_gradients(struct network *network, struct layer layer) {
    struct convolved conv = convolve(network, &layer);
    return add_gradients(network, &layer, &conv, float_input(network, conv.result));
}

static struct layer random_layer(struct network *network, int rank) {
    struct random *random = &network->random;
    struct layer layer = {.rank = rank, .batch = random_int(random, 1, 3)};
    do
        layer.attrs.window = random_window(network, rank, layer.extents);
    while (layer.attrs.window.padding != PADDING_EXPLICIT);
    layer.attrs.groups = ONE_OF(random, 1, 1, 1, 2, 3);
    layer.attrs.layout = ONE_OF(random, CHANNELS_FIRST, CHANNELS_LAST);
    layer.attrs.filter_layout = ONE_OF(random, CHANNELS_FIRST, CHANNELS_LAST);
    layer.inputs = random_one_in(random, 3) ? ONE_OF(random, 1, 3) : random_extent(network, 18);
    layer.outputs = random_extent(network, 18);
    network->input_fill = ONE_OF(random, FILL_SIGNED, FILL_SIGNED, FILL_SIGNED, FILL_POSITIVE, FILL_ONES);
    return layer;
}

static struct value *direct_gradients(struct network *network) {
    return build_gradients(network, random_layer(network, ONE_OF(&network->random, 1, 2, 2, 3)));
}

/* Enough channels or pixels for several tasks, or for several stretches in a block. */
static struct value *pointwise_gradients(struct network *network) {
    static const int64_t SIZES[][3] = {{260, 7, 3}, {5, 200, 4}, {3, 5, 70}, {17, 20, 17}}; /* in, out, extent */
    const int64_t *sizes = SIZES[random_int(&network->random, 0, COUNT_OF(SIZES) - 1)];
    struct conv_attrs attrs = {square_window(1, ONE_OF(&network->random, 1, 1, 2)), .groups = 1};
    return build_gradients(network, (struct layer){attrs, 2, 1, sizes[0], sizes[1], {sizes[2], sizes[2]}});
}

static struct value *depthwise_gradients(struct network *network) {
    struct layer layer = random_layer(network, ONE_OF(&network->random, 1, 2, 2, 3));
    layer.attrs.groups = 1 + random_extent(network, 69);
    layer.inputs = layer.outputs = 1;
    return build_gradients(network, layer);
}

static struct value *winograd_gradients(struct network *network) {
    struct layer layer = {{square_window(3, 1), .groups = 1}, 2, 1, .inputs = ONE_OF(&network->random, 16, 33), 17};
    for (int i = 0; i < 2; i++) {
        layer.attrs.window.pad_begin[i] = random_int(&network->random, 0, 2);
        layer.extents[i] = random_int(&network->random, 12, 20);
    }
    return build_gradients(network, layer);
}

static const struct unary_attrs CLIP = {UNARY_CLIP, 0, 0.9F};

static struct value *add_pool_gradient(struct network *network, const struct pool_attrs *attrs, struct value *x,
                                       bool clips) {
    struct value *incoming = float_input(network, result_shape(network, &op_pool, attrs, x, NULL));
    struct value *gradient = NODE(network, "pool", &op_pool_gradient, attrs, x, incoming);
    return clips ? NODE(network, "clip", &op_clip_gradient, &CLIP, x, gradient) : gradient;
}

static struct value *build_pooled(struct network *network, struct layer layer, struct window window, bool clips) {
    struct convolved conv = convolve(network, &layer);
    struct pool_attrs pool = {POOL_MAX, window, .layout = layer.attrs.layout};
    return add_gradients(network, &layer, &conv,
                         add_pool_gradient(network, &pool, float_input(network, conv.result), clips));
}

static struct value *gradients_behind_pools(struct network *network) {
    struct random *random = &network->random;
    struct layer layer = random_layer(network, ONE_OF(random, 1, 2, 2, 2));
    struct window pool = UNIT_WINDOW;
    layer.attrs.groups = 1;
    layer.batch = ONE_OF(random, 1, 2, 5, 11);
    pool.ceil_mode = random_one_in(random, 2);
    for (int i = 0; i < layer.rank; i++) {
        struct window *window = &layer.attrs.window;
        pool.size[i] = random_int(random, 2, 3);
        pool.stride[i] = pool.size[i] + ONE_OF(random, 0, 0, 0, 0, 1, -1);
        window->size[i] = (int32_t)min_int(window->size[i], 4);
        window->stride[i] = ONE_OF(random, 1, 1, 2);
        window->dilation[i] = 1;
        layer.extents[i] = window->size[i] + window->stride[i] * random_int(random, 2, 5);
    }
    return build_pooled(network, layer, pool, random_one_in(random, 2));
}

static struct value *pool_gradients(struct network *network) {
    struct random *random = &network->random;
    int rank = ONE_OF(random, 1, 2, 2, 3);
    int64_t extents[MAX_SPATIAL] = {0};
    struct pool_attrs attrs = {.kind = ONE_OF(random, POOL_MAX, POOL_AVERAGE)};
    attrs.window = random_window(network, rank, extents);
    attrs.layout = ONE_OF(random, CHANNELS_FIRST, CHANNELS_LAST);
    attrs.count_padding = random_one_in(random, 2);
    for (int i = 0; i < rank; i++) { /* every window must meet the input */
        attrs.window.pad_begin[i] /= 2;
        attrs.window.pad_end[i] /= 2;
        extents[i] = max_int(extents[i], (int64_t)attrs.window.size[i] * attrs.window.dilation[i]);
    }
    int64_t batch = random_int(random, 1, 2), channels = random_extent(network, 40);
    struct value *x = float_input(network, spatial_shape(batch, channels, rank, extents, attrs.layout));
    float *data = network->inputs[0].data;
    const float frequent[] = {0, 0.5F, NAN, -INFINITY}; /* for ties */
    for (size_t i = 0, which = random_bits(random) % COUNT_OF(frequent); i < shape_count(&x->type.shape); i++)
        data[i] = random_one_in(random, 3) ? frequent[which] : data[i];
    return add_pool_gradient(network, &attrs, x, random_one_in(random, 2));
}

static struct value *build_descent(struct network *network, const struct op *op, int64_t count) {
    struct value *state = float_input(network, SHAPE(op == &op_sgd ? SGD_ROWS : ADAMW_ROWS, count));
    struct value *gradient = float_input(network, SHAPE(count));
    float *data = network->inputs[0].data;
    data[0] = 0;
    for (int64_t i = 2 * count; op == &op_adamw && i < ADAMW_ROWS * count; i++)
        data[i] *= data[i];
    return NODE(network, "descent", op, NULL, state, gradient,
                FLOATS(network, 0.05, 0.9, 0.01, 0.02, 0.999, 1e-8, 3.7, 333));
}

static struct value *descents(struct network *network) {
    const struct op *op = random_one_in(&network->random, 2) ? &op_sgd : &op_adamw;
    return build_descent(network, op, random_one_in(&network->random, 4) ? 9001 : random_extent(network, 70));
}

/* ---- Planted faults ---- */

static void assert_caught(struct network *network, struct value *output, struct fault fault, const char *kernel,
                          const char *guilty) {
    network_finish(network, output);
    struct faulty_backend faulty;
    assay_session *session = open_session(network, cpu_with_fault(&faulty, &fault), (assay_session_options){0});
    assay_report *report = verify_session(session, NULL);
    assert_string_equal(blamed_nodes(report).text, guilty);
    for (size_t i = 0; i < report->step_count; i++)
        if (!report->steps[i]->difference->agrees)
            ASSERT_CONTAINS(report->steps[i]->step->kernel, kernel);
    assay_report_free(report);
    assay_session_close(session);
    network_close(network);
}

static struct fault one_element_of(const char *tensor) {
    return (struct fault){tensor, .kind = FAULT_MOVED, .at = {1, 0, 1, 2}, .amount = 1e-3};
}

static void faults_in_products_are_caught(void **state) {
    (void)state;
    static const struct {
        int32_t size, stride, groups, channels;
        bool is_pooled;
        const char *filter_kernel, *input_kernel;
    } CASES[] = {
        {5, 2, 1, 16, false, "filter_gradient", "conv_transposed"},
        {3, 1, 1, 32, false, "filter_gradient", "conv_winograd"},
        {3, 2, 20, 1, false, "filter_gradient_depthwise", "conv_transposed_depthwise"},
        {5, 1, 1, 16, true, "filter_gradient_sparse", "conv_transposed_sparse"},
    };
    struct window pool = {.size = {3, 3}, .stride = {3, 3}, .dilation = {1, 1}};
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct conv_attrs attrs = {square_window(CASES[i].size, CASES[i].stride), .groups = CASES[i].groups};
        struct layer layer = {attrs, 2, 2, CASES[i].channels, CASES[i].channels, {12, 12}};
        const struct fault faults[] = {one_element_of("filter"),
                                       one_element_of("input"),
                                       {"filter", .kind = FAULT_SHIFTED_PADDING, .at = {1, 0, ALL, 0}}};
        for (const struct fault *fault = faults; fault < faults + COUNT_OF(faults); fault++) {
            struct network network = network_start(i, NULL);
            struct value *output =
                CASES[i].is_pooled ? build_pooled(&network, layer, pool, true) : build_gradients(&network, layer);
            assert_caught(&network, output, *fault,
                          fault == &faults[1] ? CASES[i].input_kernel : CASES[i].filter_kernel, fault->tensor);
        }
    }
}

static void faults_in_fused_steps_are_caught(void **state) {
    (void)state;
    struct network network = network_start(0, NULL);
    struct pool_attrs pool = {POOL_MAX, .window = square_window(3, 2)};
    struct value *gradient = add_pool_gradient(&network, &pool, float_input(&network, SHAPE(2, 9, 7, 7)), true);
    assert_caught(&network, gradient, one_element_of("clip"), "max_pool_gradient", "pool clip");
    for (int i = 0; i < 2; i++) {
        const struct op *op = i ? &op_adamw : &op_sgd;
        network = network_start(0, NULL);
        struct fault fault = {"descent", .kind = FAULT_MOVED, .at = {0, 5}, .amount = 1e-5};
        assert_caught(&network, build_descent(&network, op, 20), fault, op->name, "descent");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FAMILY(direct_gradients, .cases = 60, .kernels = "filter_gradient conv_transposed conv_direct"),
        FAMILY(pointwise_gradients, .cases = 12, .kernels = "filter_gradient conv_pointwise"),
        FAMILY(depthwise_gradients, .cases = 40,
               .kernels = "filter_gradient_depthwise conv_transposed_depthwise conv_depthwise"),
        FAMILY(winograd_gradients, .cases = 6, .kernels = "conv_winograd_4x4"),
        FAMILY(gradients_behind_pools, .cases = 50, .kernels = "filter_gradient_sparse conv_transposed_sparse"),
        FAMILY(pool_gradients, .cases = 60, .kernels = "max_pool_gradient average_pool_gradient clip_gradient"),
        FAMILY(descents, .cases = 20, .kernels = "sgd adamw"),
        cmocka_unit_test(faults_in_products_are_caught),
        cmocka_unit_test(faults_in_fused_steps_are_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
