/* The faults that the probe has found, each as a network that must verify on every instruction set. */
#include "ops/gradients.h"
#include "ops/recurrent.h"
#include "support/layers.h"
#include "support/sessions.h"

static const float SCALE = 0.0114219F;
static const int64_t ZERO_POINT = -3;
static const struct quantization QUANTIZATION = {1, 0, &SCALE, &ZERO_POINT};
static const struct type BYTES = {.dtype = ASSAY_INT8, .quantization = &QUANTIZATION};

static void assert_network_verifies(struct network *network, struct value *output) {
    network_finish(network, output);
    assert_verifies_on_every_isa(network);
    network_close(network);
}

static struct value *on_bytes(struct network *network, struct node_spec spec) {
    spec.result = &BYTES;
    return network_node(network, NULL, &spec)->outputs[0];
}

static struct value *quantized(struct network *network, struct value *x) {
    return on_bytes(network, (struct node_spec){.op = &op_quantize, .inputs = &x, .input_count = 1});
}

static struct value *dequantized(struct network *network, struct value *x) {
    x->type.quantization = &QUANTIZATION;
    return NODE(network, NULL, &op_dequantize, &(struct cast_attrs){ASSAY_FLOAT32}, x);
}

static void an_activation_is_not_fused_into_a_node_that_would_ignore_it(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(2, 3, 4));
    struct conv_attrs conv = {.window = UNIT_WINDOW, .groups = 1};
    conv.window.size[0] = 1;
    struct value *gradient = NODE(&network, NULL, &op_filter_gradient, &conv, x, x);
    network_output(&network, add_unary(&network, NULL, UNARY_SIGMOID, gradient));
    struct value *square = network_weights(&network, SHAPE(4, 4), 1), *bias = network_weights(&network, SHAPE(4), 1);
    struct value *hidden = network_weights(&network, SHAPE(2, 4), 1);
    struct value *states =
        NODE(&network, NULL, &op_rnn, &(struct cell_attrs){.candidate = CELL_TANH}, x, square, square, bias, hidden);
    assert_network_verifies(&network, add_unary(&network, NULL, UNARY_SIGMOID, states));
}

static void a_resize_of_short_floats_that_changes_nothing_keeps_them(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *x = add_relu(&network, NULL, network_input(&network, ASSAY_FLOAT16, SHAPE(40)));
    assert_network_verifies(&network, NODE(&network, NULL, &op_resize, NULL, x, NULL, FLOATS(&network, 1)));
}

static void a_first_element_that_is_an_outlier_does_not_blur_the_mean(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1, 1, 9001));
    *(float *)network.inputs[0].data = 123456.7F;
    struct value *one = FLOATS(&network, 1), *zero = FLOATS(&network, 0);
    network_output(&network,
                   NODE(&network, NULL, &op_group_norm, &(struct group_norm_attrs){.epsilon = 1e-5F}, x, one, zero));
    struct layer_norm_attrs attrs = {.first_axis = -1, .epsilon = 1e-5F};
    assert_network_verifies(&network, NODE(&network, NULL, &op_layer_norm, &attrs, x));
}

/* Half of these averages are ties, which the float step and the integer step may each round in their own way. */
static void a_fused_step_is_not_held_to_an_output_that_it_does_not_read(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *x = dequantized(&network, network_input(&network, ASSAY_INT8, SHAPE(1, 2, 20, 20)));
    struct value *average = add_pool(&network, NULL, POOL_AVERAGE, x, square_window(2, 1));
    network_output(&network, average);
    assert_network_verifies(&network, quantized(&network, average));
}

static void a_quantised_product_of_constants_is_folded_as_written(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    const double codes[] = {47, -3, 116, 1, -73, 29, 90, -128, 55};
    struct value *a = dequantized(&network, network_constant(&network, ASSAY_INT8, SHAPE(3, 3), codes));
    struct value *b = dequantized(&network, network_constant(&network, ASSAY_INT8, SHAPE(3, 3), codes));
    assert_network_verifies(&network, NODE(&network, NULL, &op_matmul, NULL, a, b));
}

static void the_quantised_mean_of_nothing_is_that_of_the_floats(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *x = dequantized(&network, network_input(&network, ASSAY_INT8, SHAPE(2, 0)));
    struct value *mean =
        NODE(&network, NULL, &op_reduce, &(struct reduce_attrs){.kind = REDUCE_MEAN}, x, INTEGERS(&network, 1));
    assert_network_verifies(&network, quantized(&network, mean));
}

static void a_quantised_resize_keeps_its_layout(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *inputs[] = {network_input(&network, ASSAY_INT8, SHAPE(1, 2, 3, 4)), NULL, NULL,
                              INTEGERS(&network, 1, 4, 6, 4)};
    inputs[0]->type.quantization = &QUANTIZATION;
    struct resize_attrs resize = {.mode = RESIZE_LINEAR};
    struct pool_attrs pool = {.kind = POOL_MAX, .window = square_window(1, 1)};
    struct node_spec spec = {
        .op = &op_pool, .attrs = &pool, .inputs = inputs, .input_count = 1, .rounding = ROUNDING_DOUBLE};
    inputs[0] = on_bytes(&network, spec);
    spec = (struct node_spec){
        .op = &op_resize, .attrs = &resize, .inputs = inputs, .input_count = 4, .rounding = ROUNDING_DOUBLE};
    assert_network_verifies(&network, on_bytes(&network, spec));
}

static void interpolated_integers_keep_their_ties_after_a_convolution(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1, 2, 1, 2));
    struct value *zeros = network_weights(&network, SHAPE(2, 2, 1, 1), 0);
    struct conv_attrs conv = {.window = UNIT_WINDOW, .groups = 1};
    x = NODE(&network, NULL, &op_conv, &conv, x, zeros, FLOATS(&network, -1, -2));
    x = NODE(&network, NULL, &op_cast, &(struct cast_attrs){ASSAY_INT32}, x);
    struct resize_attrs attrs = {.mode = RESIZE_LINEAR, .coordinates = COORDINATES_ALIGN_CORNERS};
    assert_network_verifies(&network,
                            NODE(&network, NULL, &op_resize, &attrs, x, NULL, FLOATS(&network, 1, 1.5, 1, 2)));
}

/* The picture is so narrow that the filter's first weight meets only padding, but Winograd mixes it in all the same. */
static void an_outlier_may_blur_the_whole_sum_over_a_tiles_channels(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1, 256, 20, 1));
    struct value *filter = network_weights(&network, SHAPE(16, 256, 3, 3), 1e-4);
    for (size_t output = 0; output < 16; output++)
        ((float *)filter->data)[output * 256 * 9] = 100;
    struct conv_attrs attrs = {.window = square_window(3, 1), .groups = 1};
    attrs.window.pad_begin[1] = 2;
    assert_network_verifies(&network, NODE(&network, NULL, &op_conv, &attrs, x, filter));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_activation_is_not_fused_into_a_node_that_would_ignore_it),
        cmocka_unit_test(a_resize_of_short_floats_that_changes_nothing_keeps_them),
        cmocka_unit_test(a_first_element_that_is_an_outlier_does_not_blur_the_mean),
        cmocka_unit_test(a_fused_step_is_not_held_to_an_output_that_it_does_not_read),
        cmocka_unit_test(a_quantised_product_of_constants_is_folded_as_written),
        cmocka_unit_test(the_quantised_mean_of_nothing_is_that_of_the_floats),
        cmocka_unit_test(a_quantised_resize_keeps_its_layout),
        cmocka_unit_test(interpolated_integers_keep_their_ties_after_a_convolution),
        cmocka_unit_test(an_outlier_may_blur_the_whole_sum_over_a_tiles_channels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
