/* Random convolutions, matrix products and pools on every instruction set. */
#include "base/arithmetic.h"
#include "support/random_cases.h"

struct conv_case {
    const struct op *op;
    struct conv_attrs attrs;
    int rank;
    int64_t batch, inputs, outputs; /* the channels of one group */
    int64_t extents[MAX_SPATIAL];
};

/* Half of the time the result is an inner tensor. */
static struct value *add_random_ending(struct network *network, struct value *y) {
    y = add_random_epilogue(network, y);
    return random_one_in(&network->random, 2) ? add_binary(network, NULL, BINARY_MAX, y, y) : y;
}

/* Now and then the data is flat or of one sign, where rounding errors add up most. */
static void choose_fills(struct network *network) {
    network->input_fill = ONE_OF(&network->random, FILL_SIGNED, FILL_SIGNED, FILL_SIGNED, FILL_POSITIVE, FILL_ONES);
    network->weight_fill = ONE_OF(&network->random, FILL_SIGNED, FILL_SIGNED, FILL_SIGNED, FILL_POSITIVE);
}

static struct value *build_conv(struct network *network, struct conv_case conv) {
    struct conv_attrs *attrs = &conv.attrs;
    choose_fills(network);
    attrs->layout = random_one_in(&network->random, 4) ? CHANNELS_LAST : CHANNELS_FIRST;
    attrs->filter_layout = random_one_in(&network->random, 4) ? CHANNELS_LAST : CHANNELS_FIRST;
    const int64_t sizes[] = {attrs->window.size[0], attrs->window.size[1], attrs->window.size[2]};
    bool transposed = conv.op == &op_conv_transpose;
    assay_shape filter_shape =
        spatial_shape(attrs->groups * (transposed ? conv.inputs : conv.outputs),
                      transposed ? conv.outputs : conv.inputs, conv.rank, sizes, attrs->filter_layout);
    struct value *x =
        network_input(network, ASSAY_FLOAT32,
                      spatial_shape(conv.batch, attrs->groups * conv.inputs, conv.rank, conv.extents, attrs->layout));
    struct value *filter = random_operand(network, filter_shape);
    struct value *bias =
        random_one_in(&network->random, 3) ? NULL : random_operand(network, SHAPE(attrs->groups * conv.outputs));
    return add_random_ending(network, NODE(network, NULL, conv.op, attrs, x, filter, bias));
}

static struct conv_case random_conv(struct network *network, int rank) {
    struct conv_case conv = {.op = &op_conv, .rank = rank, .batch = ONE_OF(&network->random, 1, 1, 2)};
    conv.attrs.window = random_window(network, rank, conv.extents);
    conv.attrs.groups = ONE_OF(&network->random, 1, 1, 1, 2, 3);
    conv.inputs = random_extent(network, 18);
    conv.outputs = random_extent(network, 66 / conv.attrs.groups);
    return conv;
}

static struct value *direct_convolutions(struct network *network) {
    return build_conv(network, random_conv(network, ONE_OF(&network->random, 1, 2, 2, 3)));
}

static struct value *convolutions_of_few_channels(struct network *network) {
    struct conv_case conv = random_conv(network, 2);
    conv.attrs.groups = 1;
    conv.inputs = random_int(&network->random, 1, 4);
    return build_conv(network, conv);
}

/* Sums long enough to be done in several blocks. */
static struct value *deep_convolutions(struct network *network) {
    struct conv_case conv = {.op = &op_conv, .attrs.groups = 1, .rank = 2, .batch = 1, .extents = {3, 5}};
    int32_t size = ONE_OF(&network->random, 1, 2, 3);
    conv.attrs.window = square_window(size, random_int(&network->random, 1, 2));
    conv.inputs = size == 1 ? ONE_OF(&network->random, 640, 641, 1300) : ONE_OF(&network->random, 80, 161, 330, 650);
    conv.outputs = random_extent(network, 33);
    return build_conv(network, conv);
}

static struct value *pointwise_convolutions(struct network *network) {
    struct conv_case conv = random_conv(network, 2);
    conv.attrs.window = square_window(1, ONE_OF(&network->random, 1, 1, 2));
    conv.inputs = random_extent(network, 65);
    conv.outputs = random_extent(network, 130 / conv.attrs.groups);
    return build_conv(network, conv);
}

static struct value *depthwise_convolutions(struct network *network) {
    struct conv_case conv = random_conv(network, ONE_OF(&network->random, 1, 2, 2, 2, 3));
    conv.attrs.groups = random_extent(network, 70);
    conv.inputs = 1;
    conv.outputs = ONE_OF(&network->random, 1, 1, 1, 1, 2);
    return build_conv(network, conv);
}

static struct value *winograd_convolutions(struct network *network) {
    struct random *random = &network->random;
    struct conv_case conv = {.op = &op_conv, .attrs = {square_window(3, 1), .groups = 1}, .rank = 2};
    conv.batch = ONE_OF(random, 1, 1, 1, 2);
    for (int i = 0; i < 2; i++) {
        conv.attrs.window.pad_begin[i] = ONE_OF(random, 0, 1, 1, 2);
        conv.attrs.window.pad_end[i] = ONE_OF(random, 0, 1, 1, 2);
        conv.extents[i] = random_int(random, 3, 25);
    }
    conv.inputs = ONE_OF(random, 16, 17, 24, 31, 33);
    conv.outputs =
        conv.extents[0] * conv.extents[1] < 150 ? ONE_OF(random, 17, 47, 65, 130) : ONE_OF(random, 7, 16, 33);
    return build_conv(network, conv);
}

static struct value *transposed_convolutions(struct network *network) {
    struct conv_case conv = random_conv(network, ONE_OF(&network->random, 1, 2, 2, 3));
    struct window *window = &conv.attrs.window;
    conv.op = &op_conv_transpose;
    conv.inputs = random_extent(network, 9);
    conv.outputs = random_extent(network, conv.rank == 1 ? 33 : 17);
    for (int i = 0; i < conv.rank; i++) {
        conv.extents[i] = random_int(&network->random, 1, conv.rank == 1 ? 30 : 12 / conv.rank);
        window->pad_begin[i] /= 2;
        window->pad_end[i] = (int32_t)min_int(window->pad_end[i], window->size[i] - 1 - window->pad_begin[i]);
        conv.attrs.output_padding[i] = random_int(&network->random, 0, window->stride[i] - 1);
    }
    return build_conv(network, conv);
}

/* The filter is one or two strides long. */
static struct value *upsampling_convolutions(struct network *network) {
    struct random *random = &network->random;
    struct conv_case conv = {
        .op = &op_conv_transpose, .attrs = {UNIT_WINDOW, .groups = 1}, .rank = random_int(random, 1, 2)};
    struct window *window = &conv.attrs.window;
    conv.batch = random_int(random, 1, 2);
    conv.inputs = random_extent(network, 33);
    conv.outputs = random_extent(network, 19);
    for (int i = 0; i < conv.rank; i++) {
        window->stride[i] = ONE_OF(random, 1, 2, 2, 3);
        window->size[i] = window->stride[i] * random_int(random, 1, 2);
        window->pad_begin[i] = random_int(random, 0, window->size[i] - 1);
        window->pad_end[i] = random_int(random, 0, window->size[i] - 1);
        conv.extents[i] = random_int(random, 3, 9);
        conv.attrs.output_padding[i] = random_int(random, 0, window->stride[i] - 1);
    }
    return build_conv(network, conv);
}

static assay_shape with_matrix(assay_shape batch, int64_t rows, int64_t columns) {
    batch.dims[batch.rank++] = rows;
    batch.dims[batch.rank++] = columns;
    return batch;
}

static struct value *matrix_products(struct network *network) {
    struct random *random = &network->random;
    choose_fills(network);
    assay_shape batch = random_shape(network, random_int(random, 0, 2), 6);
    int64_t depth = random_extent(network, random_one_in(random, 5) ? 1300 : 65);
    int64_t rows = random_extent(network, depth > 65 ? 7 : 49), columns = random_extent(network, 130);
    struct matmul_attrs attrs = {.transpose_weights = random_one_in(random, 2)};
    assay_shape x_shape = with_matrix(random_narrowing(network, batch), rows, depth);
    assay_shape weight_shape = with_matrix(random_narrowing(network, batch), attrs.transpose_weights ? columns : depth,
                                           attrs.transpose_weights ? depth : columns);
    bool takes_vector = random_one_in(random, 10);
    struct value *x = network_input(network, ASSAY_FLOAT32, random_one_in(random, 10) ? SHAPE(depth) : x_shape);
    struct value *weights = random_operand(network, takes_vector ? SHAPE(depth) : weight_shape);
    struct value *bias = takes_vector || random_one_in(random, 2) ? NULL : random_operand(network, SHAPE(columns));
    return add_random_ending(network, NODE(network, NULL, &op_matmul, &attrs, x, weights, bias));
}

static struct value *pools(struct network *network) {
    struct random *random = &network->random;
    int rank = ONE_OF(random, 1, 2, 2, 3);
    int64_t extents[MAX_SPATIAL] = {0};
    struct pool_attrs attrs = {.window = random_window(network, rank, extents)};
    struct window *window = &attrs.window;
    attrs.kind = ONE_OF(random, POOL_MAX, POOL_AVERAGE);
    attrs.layout = ONE_OF(random, CHANNELS_FIRST, CHANNELS_LAST);
    attrs.count_padding = random_one_in(random, 2);
    window->ceil_mode = window->padding == PADDING_EXPLICIT && random_one_in(random, 2);
    for (int i = 0; i < rank; i++) { /* every window must meet the input */
        window->pad_begin[i] /= 2;
        window->pad_end[i] /= 2;
        extents[i] = max_int(extents[i], (int64_t)window->size[i] * window->dilation[i]);
    }
    int64_t batch = random_int(random, 1, 2), channels = random_extent(network, 70);
    struct value *x =
        network_input(network, ASSAY_FLOAT32, spatial_shape(batch, channels, rank, extents, attrs.layout));
    if (random_one_in(random, 4))
        ((float *)network->inputs[0].data)[random_bits(random) % shape_count(&x->type.shape)] = NAN;
    return NODE(network, NULL, &op_pool, &attrs, x);
}

static struct value *pooled_convolutions(struct network *network) {
    struct random *random = &network->random;
    choose_fills(network);
    assay_shape shape = SHAPE(1, random_extent(network, 70), 1, 1);
    struct window window = square_window(random_int(random, 2, 3), 2);
    for (int i = 0; i < 2; i++) {
        window.pad_begin[i] = random_one_in(random, 8);
        window.pad_end[i] = random_one_in(random, 8);
        shape.dims[2 + i] = random_int(random, 3, 9);
    }
    struct conv_layer layer = {.outputs = random_extent(network, 35), .size = 1};
    layer.has_bias = random_one_in(random, 2);
    struct value *y = add_conv(network, NULL, network_input(network, ASSAY_FLOAT32, shape), layer);
    return add_pool(network, NULL, POOL_AVERAGE, y, window);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FAMILY(direct_convolutions, .cases = 100, .kernels = "conv_direct"),
        FAMILY(convolutions_of_few_channels, .cases = 50, .kernels = "conv_direct"),
        FAMILY(deep_convolutions, .cases = 25, .kernels = "conv_direct conv_pointwise"),
        FAMILY(pointwise_convolutions, .cases = 50, .kernels = "conv_pointwise"),
        FAMILY(depthwise_convolutions, .cases = 80, .kernels = "conv_depthwise"),
        FAMILY(winograd_convolutions, .cases = 50, .kernels = "conv_winograd_2x2 conv_winograd_4x4"),
        FAMILY(transposed_convolutions, .cases = 70, .kernels = "conv_transposed"),
        FAMILY(upsampling_convolutions, .cases = 40, .kernels = "conv_transposed_phases"),
        FAMILY(matrix_products, .cases = 100, .kernels = "matmul"),
        FAMILY(pooled_convolutions, .cases = 30, .kernels = "conv_pooled"),
        FAMILY(pools, .cases = 80, .kernels = "max_pool average_pool"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
