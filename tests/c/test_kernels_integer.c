/* The 8-bit kernels give the reference's very bits, under every rounding rule and on every instruction set. */
#include "backends/cpu/lower.h"
#include "base/arithmetic.h"
#include "support/quantized_cases.h"
#include "support/sessions.h"

#include <string.h>

static struct value *apply_linear(struct network *network, const struct op *op, const void *attrs, struct value *x,
                                  assay_shape weight_shape) {
    struct random *random = &network->random;
    size_t channels = (size_t)weight_shape.dims[0];
    assay_dtype dtype = x->type.dtype;
    bool per_channel = dtype == ASSAY_INT8 && random_one_in(random, 2);
    struct type weight_type = quantized_type(network, dtype, per_channel ? channels : 1, 0.01, dtype == ASSAY_INT8);
    /* Small weights on a fine scale test the rounding, and full ones the accumulator's range. */
    int32_t limit = dtype == ASSAY_INT8 && random_one_in(random, 2) ? 2 : 128;
    struct value *inputs[] = {x, random_integers(network, weight_type, weight_shape, limit), NULL};
    if (!random_one_in(random, 4))
        inputs[LINEAR_BIAS] =
            random_integers(network, (struct type){.dtype = ASSAY_INT32}, SHAPE((int64_t)channels), 30 * limit);
    double spread = 0.001 * limit * sqrt((double)shape_span(&weight_shape, 1, weight_shape.rank));
    return apply_recipe(network, (struct node_spec){.op = op, .attrs = attrs, .inputs = inputs, .input_count = 3},
                        quantized_type(network, dtype, 1, spread, false));
}

static struct value *convolution(struct network *network, int rank, int32_t groups, int64_t inputs, int64_t outputs) {
    int64_t extents[MAX_SPATIAL] = {0};
    struct conv_attrs attrs = {.window = random_window(network, rank, extents),
                               .groups = groups,
                               .layout = CHANNELS_LAST,
                               .filter_layout = CHANNELS_LAST,
                               .activation = random_clip(network)};
    if (random_one_in(&network->random, 3)) {
        attrs.window = UNIT_WINDOW;
        attrs.window.padding = PADDING_SAME_UPPER;
        attrs.window.size[0] = attrs.window.size[1] = attrs.window.size[2] = ONE_OF(&network->random, 1, 3);
        for (int i = 0; i < rank; i++)
            extents[i] = max_int(extents[i], 1);
    }
    const int64_t sizes[] = {attrs.window.size[0], attrs.window.size[1], attrs.window.size[2]};
    assay_shape shape =
        spatial_shape(random_int(&network->random, 1, 2), groups * inputs, rank, extents, CHANNELS_LAST);
    return apply_linear(network, &op_conv, &attrs, quantized_input(network, random_byte_type(network), shape),
                        spatial_shape(groups * outputs, inputs, rank, sizes, CHANNELS_LAST));
}

static struct value *convolutions(struct network *network) {
    struct random *random = &network->random;
    int rank = ONE_OF(random, 1, 2, 2, 2, 3);
    int32_t groups = ONE_OF(random, 1, 1, 1, 2, 3);
    int64_t inputs = random_extent(network, 18);
    return convolution(network, rank, groups, inputs, random_extent(network, 66 / groups));
}

static struct value *depthwise_convolutions(struct network *network) {
    int rank = ONE_OF(&network->random, 1, 2, 2, 2);
    return convolution(network, rank, random_extent(network, 70) + 1, 1, 1);
}

static struct value *products(struct network *network) {
    int64_t rows = random_extent(network, 14), depth = random_extent(network, 700),
            columns = random_extent(network, 130);
    struct matmul_attrs attrs = {.transpose_weights = true, .activation = random_clip(network)};
    struct value *x = quantized_input(network, random_byte_type(network), SHAPE(rows, depth));
    return apply_linear(network, &op_matmul, &attrs, x, SHAPE(columns, depth));
}

/* As after a ReLU: half are zero, and few or many are large enough for a byte multiply to saturate. */
static struct value *rectified_input(struct network *network, assay_shape shape) {
    struct value *x = network_input(network, ASSAY_INT8, shape);
    static const float FINE = 0.1F, STEPS[] = {0.14F, 0.12F, 0.1F, 0.08F, 0.06F, 0.02F};
    static const int64_t ZERO = 0, LOWEST[] = {INT8_MIN, 0};
    static const struct quantization CENTRED = {1, 0, &FINE, &ZERO};
    x->type.quantization = &CENTRED;
    assay_dtype dtype = random_byte_type(network);
    struct quantization *rectified = builder_allocate(&network->builder, 1, sizeof *rectified);
    *rectified = (struct quantization){1, 0, &STEPS[random_int(&network->random, 0, COUNT_OF(STEPS) - 1)],
                                       &LOWEST[dtype == ASSAY_UINT8]};
    return apply_recipe(network, (struct node_spec){.op = &op_quantize, .inputs = &x, .input_count = 1},
                        (struct type){.dtype = dtype, .quantization = rectified});
}

static struct value *rectified_products(struct network *network) {
    int64_t rows = random_extent(network, 70), columns = random_int(&network->random, 1, 160);
    int64_t depth = random_extent(network, 40);
    depth *= ONE_OF(&network->random, 1, 8);
    struct matmul_attrs attrs = {.transpose_weights = true};
    return apply_linear(network, &op_matmul, &attrs, rectified_input(network, SHAPE(rows, depth)),
                        SHAPE(columns, depth));
}

static struct value *square_convolution(struct network *network, struct value *x, int32_t size, int32_t stride,
                                        int32_t groups, int64_t outputs) {
    struct conv_attrs attrs = {
        .window = UNIT_WINDOW, .groups = groups, .layout = CHANNELS_LAST, .filter_layout = CHANNELS_LAST};
    for (int i = 0; i < 2; i++) {
        attrs.window.size[i] = size;
        attrs.window.stride[i] = stride;
        attrs.window.pad_begin[i] = random_int(&network->random, 0, 2);
        attrs.window.pad_end[i] = random_int(&network->random, 1, 2);
    }
    return apply_linear(network, &op_conv, &attrs, x, SHAPE(outputs, size, size, x->type.shape.dims[3] / groups));
}

static struct value *depthwise_patches(struct network *network) {
    struct random *random = &network->random;
    int32_t channels = random_int(random, 2, 41), height = random_int(random, 15, 40),
            width = random_int(random, 15, 40);
    struct value *x = quantized_input(network, random_byte_type(network), SHAPE(1, height, width, channels));
    int32_t size = ONE_OF(random, 3, 3, 5);
    return square_convolution(network, x, size, ONE_OF(random, 1, 2), channels, channels);
}

/* Large enough for Winograd's algorithm, on an instruction set that uses it. */
static struct value *wide_convolutions(struct network *network) {
    struct random *random = &network->random;
    int32_t images = random_int(random, 1, 2), height = random_int(random, 12, 15), width = random_int(random, 13, 18);
    struct value *x = quantized_input(network, ASSAY_INT8, SHAPE(images, height, width, ONE_OF(random, 16, 32)));
    return square_convolution(network, x, 3, 1, 1, random_int(random, 14, 35));
}

static struct value *pools(struct network *network) {
    int64_t extents[MAX_SPATIAL] = {0};
    struct pool_attrs attrs = {.window = random_window(network, 2, extents), .layout = CHANNELS_LAST};
    attrs.kind = ONE_OF(&network->random, POOL_MAX, POOL_AVERAGE);
    attrs.window.padding = PADDING_SAME_UPPER;
    for (int i = 0; i < 2; i++) {
        attrs.window.dilation[i] = 1;
        attrs.window.pad_begin[i] = attrs.window.pad_end[i] = 0;
    }
    assay_shape shape = spatial_shape(2, random_extent(network, 40), 2, extents, CHANNELS_LAST);
    struct value *x = quantized_input(network, random_byte_type(network), shape);
    return apply_recipe(network, (struct node_spec){.op = &op_pool, .attrs = &attrs, .inputs = &x, .input_count = 1},
                        x->type);
}

static struct value *means(struct network *network) {
    assay_shape shape = random_shape(network, 4, 5000);
    struct reduce_attrs attrs = {.kind = REDUCE_MEAN, .keep_dims = random_one_in(&network->random, 2)};
    struct value *inputs[] = {quantized_input(network, random_byte_type(network), shape), INTEGERS(network, 1, 2)};
    return apply_recipe(network,
                        (struct node_spec){.op = &op_reduce, .attrs = &attrs, .inputs = inputs, .input_count = 2},
                        quantized_type(network, inputs[0]->type.dtype, 1, 0.1, false));
}

static struct value *arithmetic(struct network *network) {
    struct binary_attrs attrs = {.kind = ONE_OF(&network->random, BINARY_ADD, BINARY_SUB, BINARY_MUL)};
    attrs.activation = random_clip(network);
    assay_dtype dtype = random_byte_type(network);
    assay_shape shapes[2];
    shapes[0] = shapes[1] = random_shape(network, 3, 20000);
    int narrowed = random_int(&network->random, 0, 2);
    if (narrowed < 2)
        shapes[narrowed] = random_narrowing(network, shapes[narrowed]);
    struct value *inputs[2];
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        inputs[i] = quantized_input(network, dtype, shapes[i]);
    return apply_recipe(network,
                        (struct node_spec){.op = &op_binary, .attrs = &attrs, .inputs = inputs, .input_count = 2},
                        quantized_type(network, dtype, 1, attrs.kind == BINARY_MUL ? 1 : 0.2, false));
}

/* A fine scale spreads a row's shares, and a coarse one leaves all to its largest elements. */
static struct value *softmaxes(struct network *network) {
    assay_dtype dtype = random_byte_type(network);
    struct value *x = quantized_input(network, dtype, random_shape(network, 3, 8000));
    struct softmax_attrs attrs = {.axis = random_axis(network, 3),
                                  .beta = (float)ONE_OF(&network->random, 1, 10, 100, 3000) / 100};
    static const float SCALE = 1.0F / 256;
    static const int64_t LOWEST[] = {INT8_MIN, 0};
    static const struct quantization SHARES[] = {{1, 0, &SCALE, &LOWEST[0]}, {1, 0, &SCALE, &LOWEST[1]}};
    return apply_recipe(network, (struct node_spec){.op = &op_softmax, .attrs = &attrs, .inputs = &x, .input_count = 1},
                        (struct type){.dtype = dtype, .quantization = &SHARES[dtype == ASSAY_UINT8]});
}

/* Dequantising and then quantising more coarsely lands on ties. */
static struct value *conversions(struct network *network) {
    assay_shape shape = random_shape(network, 2, 50000);
    struct value *x = quantized_input(network, random_byte_type(network), shape);
    x = apply_recipe(network, (struct node_spec){.op = &op_quantize, .inputs = &x, .input_count = 1},
                     quantized_type(network, random_byte_type(network), 1, 0.1, false));
    x = NODE(network, NULL, &op_dequantize, &(struct cast_attrs){ASSAY_FLOAT32}, x);
    struct quantize_attrs attrs = {random_one_in(&network->random, 2)};
    struct type result = quantized_type(network, random_byte_type(network), 1, 0.2, false);
    struct node_spec spec = {.op = &op_quantize, .attrs = &attrs, .inputs = &x, .input_count = 1, .result = &result};
    return network_node(network, NULL, &spec)->outputs[0];
}

static const struct integer_kernels *integer_kernels_in(const struct backend *backend) {
    return ((const struct kernel_set *)backend->kernels)->integers;
}

/* Skips the test unless the machine has one. */
static const struct backend *backend_with_winograd(void) {
    const struct backend *const *backend = cpu_backends();
    while (*backend && !integer_kernels_in(*backend)->layout.dot_saturates)
        backend++;
    if (!*backend)
        skip();
    return *backend;
}

/* Of a network of one node, which it closes. */
static void assert_verdict(struct network *network, const struct backend *backend, const char *kernel, size_t faults) {
    assay_session *session = open_session(network, backend, (assay_session_options){0});
    assay_report *report = verify_session(session, NULL);
    assert_string_equal(report->steps[0]->step->kernel, kernel);
    assert_int_equal(report->fault_count, faults);
    assay_report_free(report);
    assay_session_close(session);
    network_close(network);
}

/* On white, weights of 127 give sums of 9 * 127 * 255 for each input, which pass 2^25 at 116 inputs. */
static void winograd_stops_where_sums_outgrow_it(void **state) {
    (void)state;
    const struct backend *backend = backend_with_winograd();
    for (int64_t inputs = 112; inputs <= 128; inputs += 16) {
        struct network network = network_start(1, NULL);
        struct value *x = quantized_input(&network, ASSAY_INT8, SHAPE(1, 15, 15, inputs));
        struct value *y = square_convolution(&network, x, 3, 1, 1, 16);
        const struct value *filter = y->producer->inputs[LINEAR_WEIGHTS];
        memset((void *)filter->data, INT8_MAX, type_bytes(&filter->type));
        memset(network.inputs[0].data, INT8_MAX, type_bytes(&x->type));
        network_finish(&network, y);
        assert_verdict(&network, backend, inputs < 116 ? "conv_winograd_int8" : "conv_direct_int8", 0);
    }
}

static bool lower_with_shifted_tiles(struct lowering *lowering) {
    bool lowered = backend_with_winograd()->lower(lowering);
    ((struct integer_winograd_params *)lowering->step->launches.items[0].params)->across.pad_begin++;
    return lowered;
}

static void a_fault_in_winograd_is_caught(void **state) {
    (void)state;
    struct backend faulty = *backend_with_winograd();
    faulty.lower = lower_with_shifted_tiles;
    struct network network = network_start(1, NULL);
    struct value *x = quantized_input(&network, ASSAY_INT8, SHAPE(1, 15, 15, 32));
    network_finish(&network, square_convolution(&network, x, 3, 1, 1, 32));
    assert_verdict(&network, &faulty, "conv_winograd_int8", 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FAMILY(convolutions, .cases = 80, .kernels = "conv_direct_int8 conv_pointwise_int8", .includes_cortex_m = true),
        FAMILY(depthwise_convolutions, .cases = 80, .kernels = "conv_depthwise_int8", .includes_cortex_m = true),
        FAMILY(products, .cases = 60, .kernels = "matmul_int8", .includes_cortex_m = true),
        FAMILY(rectified_products, .cases = 40, .kernels = "matmul_int8"),
        FAMILY(depthwise_patches, .cases = 10, .kernels = "conv_depthwise_int8"),
        FAMILY(wide_convolutions, .cases = 8, .kernels = ""),
        cmocka_unit_test(winograd_stops_where_sums_outgrow_it),
        cmocka_unit_test(a_fault_in_winograd_is_caught),
        FAMILY(pools, .cases = 40, .kernels = "max_pool_int8 average_pool_int8", .includes_cortex_m = true),
        FAMILY(means, .cases = 40, .kernels = "reduce_int8", .may_use_reference = true, .includes_cortex_m = true),
        FAMILY(arithmetic, .cases = 80, .kernels = "add_int8 mul_int8", .may_use_reference = true,
               .includes_cortex_m = true),
        FAMILY(softmaxes, .cases = 40, .kernels = "softmax_int8"),
        FAMILY(conversions, .cases = 30, .kernels = "look_up_int8 quantize dequantize"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
