/* The quantised operators on a device, where the families of test_kernels_integer.c do not reach. */
#include "backends/gpu/integers.h"
#include "backends/gpu/kernels/integer/products_params.h"
#include "ops/recurrent.h"
#include "support/devices.h"
#include "support/quantized_cases.h"
#include "support/sessions.h"

#include <stdlib.h>

static assay_dtype random_code_type(struct network *network) {
    return random_one_in(&network->random, 3) ? ASSAY_INT16 : random_byte_type(network);
}

static struct type with_scale(struct network *network, assay_dtype dtype, float scale, int64_t zero_point) {
    struct type type = quantized_type(network, dtype, 1, 1, true);
    *(float *)type.quantization->scales = scale;
    *(int64_t *)type.quantization->zero_points = zero_point;
    return type;
}

static struct value *apply_to(struct network *network, const struct op *op, const void *attrs,
                              struct value *const *inputs, size_t count, struct type result) {
    return apply_recipe(network, (struct node_spec){.op = op, .attrs = attrs, .inputs = inputs, .input_count = count},
                        result);
}

/* An input of up to 150 times `typical`, and often a whole number of halves of it. */
static struct value *wild_floats(struct network *network, assay_shape shape, double typical) {
    struct random *random = &network->random;
    struct value *x = network_input(network, ASSAY_FLOAT32, shape);
    float *data = input_data(network, x);
    for (size_t i = 0; i < shape_count(&shape); i++)
        data[i] = (float)(typical * (random_one_in(random, 2) ? random_int(random, -300, 300) / 2.0
                                                              : random_magnitude(random, 1e-3, 150)));
    return x;
}

static double wild_size(struct network *network) {
    return ldexp(random_real(&network->random, 1, 2), ONE_OF(&network->random, -146, -135, -128, -120, -7, 0, 0, 100));
}

static struct value *bytes_or_none(struct network *network, assay_dtype dtype, assay_shape shape) {
    int choice = random_int(&network->random, 0, 3);
    return choice == 0   ? NULL
           : choice == 1 ? random_integers(network, (struct type){.dtype = dtype}, shape, 128)
                         : network_input(network, dtype, choice == 2 ? SCALAR : shape);
}

static struct value *integer_product(struct network *network, const struct op *op, const void *attrs,
                                     const assay_shape shapes[4], int64_t channels) {
    struct value *inputs[INTEGER_INPUT_COUNT] = {0};
    for (size_t i = 0; i < 2; i++) {
        assay_dtype dtype = random_byte_type(network);
        inputs[i] = i == 1 && random_one_in(&network->random, 2)
                        ? random_integers(network, (struct type){.dtype = dtype}, shapes[i], 128)
                        : network_input(network, dtype, shapes[i]);
        inputs[INTEGER_X_ZERO_POINT + i] = bytes_or_none(network, dtype, shapes[2 + i]);
    }
    double size = wild_size(network);
    for (size_t i = INTEGER_SCALES; i < INTEGER_INPUT_COUNT && !random_one_in(&network->random, 3); i++)
        inputs[i] = wild_floats(network, random_one_in(&network->random, 2) ? SCALAR : SHAPE(channels), size / 1024);
    return network_apply(network, NULL, op, attrs, inputs, INTEGER_INPUT_COUNT);
}

static struct value *integer_matmuls(struct network *network) {
    struct random *random = &network->random;
    int64_t rows = random_extent(network, 140), depth = random_extent(network, 300);
    int64_t columns = random_extent(network, 140), outer = random_int(random, 1, 2), inner = random_int(random, 1, 3);
    bool is_batched = random_one_in(random, 2);
    const assay_shape shapes[] = {SHAPE(outer, 1, rows, depth),
                                  is_batched ? SHAPE(inner, depth, columns) : SHAPE(depth, columns), SHAPE(rows),
                                  is_batched && outer == 1 ? SHAPE(inner, 1, columns) : SHAPE(columns)};
    return integer_product(network, &op_integer_matmul, NULL, shapes, columns);
}

static struct value *integer_convolutions(struct network *network) {
    struct random *random = &network->random;
    int64_t extents[MAX_SPATIAL] = {0};
    int rank = random_int(random, 1, 3);
    bool is_depthwise = random_one_in(random, 3);
    struct conv_attrs attrs = {random_window(network, rank, extents), random_int(random, 1, is_depthwise ? 20 : 2),
                               .layout = CHANNELS_LAST};
    int64_t inputs = is_depthwise ? 1 : random_extent(network, 20);
    int64_t outputs = (int64_t)attrs.groups * (is_depthwise ? 1 : random_extent(network, 40));
    const int64_t sizes[] = {attrs.window.size[0], attrs.window.size[1], attrs.window.size[2]};
    const assay_shape shapes[] = {spatial_shape(2, attrs.groups * inputs, rank, extents, CHANNELS_LAST),
                                  spatial_shape(outputs, inputs, rank, sizes, CHANNELS_FIRST), SCALAR, SHAPE(outputs)};
    return integer_product(network, &op_integer_conv, &attrs, shapes, outputs);
}

/* Products of 255 * 255 and nearly so, whose odd sums a float32 stops holding after 258 terms. */
static struct value *largest_sums(struct network *network) {
    int64_t depth = ONE_OF(&network->random, 256, 257, 300, 513, 2000), rows = ONE_OF(&network->random, 1, 5, 70);
    struct value *x = network_input(network, ASSAY_UINT8, SHAPE(rows, depth));
    struct value *weights = network_input(network, ASSAY_UINT8, SHAPE(depth, 5));
    for (size_t i = 0; i < 2; i++)
        for (size_t j = 0; j < shape_count(&network->inputs[i].shape); j++)
            ((uint8_t *)network->inputs[i].data)[j] = random_one_in(&network->random, 200) ? 254 : 255;
    return NODE(network, NULL, &op_integer_matmul, NULL, x, weights);
}

static struct value *transposed_convolutions(struct network *network) {
    struct random *random = &network->random;
    struct conv_attrs attrs = {UNIT_WINDOW, random_int(random, 1, 2), CHANNELS_LAST,
                               .activation = random_clip(network)};
    attrs.filter_layout = ONE_OF(random, CHANNELS_FIRST, CHANNELS_LAST);
    int64_t sizes[MAX_SPATIAL] = {0}, extents[MAX_SPATIAL] = {0};
    for (int i = 0; i < 2; i++) {
        sizes[i] = attrs.window.size[i] = random_int(random, 1, 4);
        attrs.window.stride[i] = random_int(random, 1, 3);
        attrs.window.dilation[i] = random_int(random, 1, 2);
        attrs.window.pad_begin[i] = random_int(random, 0, 1);
        extents[i] = random_int(random, 2, 7);
    }
    int64_t inputs = attrs.groups * (int64_t)random_extent(network, 20), outputs = random_extent(network, 20);
    assay_dtype dtype = random_byte_type(network);
    struct value *operands[] = {quantized_input(network, dtype, spatial_shape(2, inputs, 2, extents, CHANNELS_LAST)),
                                random_integers(network, quantized_type(network, dtype, 1, 0.01, false),
                                                spatial_shape(inputs, outputs, 2, sizes, attrs.filter_layout), 128)};
    return apply_to(network, &op_conv_transpose, &attrs, operands, 2, quantized_type(network, dtype, 1, 1, false));
}

static struct value *pairs(struct network *network) {
    struct random *random = &network->random;
    assay_dtype dtype = random_code_type(network);
    struct binary_attrs attrs = {.kind = ONE_OF(random, BINARY_ADD, BINARY_SUB, BINARY_MUL)};
    if (dtype != ASSAY_INT16 && random_one_in(random, 2))
        attrs.kind = ONE_OF(random, BINARY_DIV, BINARY_MAX, BINARY_PRELU, BINARY_SQUARED_DIFFERENCE, BINARY_LESS);
    assay_shape shape = random_shape(network, random_int(random, 0, 5), 4000);
    struct value *inputs[2];
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        inputs[i] =
            quantized_input(network, dtype, random_one_in(random, 2) ? shape : random_narrowing(network, shape));
    double scale = attrs.kind != BINARY_MUL ? 0.2 : dtype == ASSAY_INT16 ? 300 : 1;
    return apply_to(network, &op_binary, &attrs, inputs, 2, quantized_type(network, dtype, 1, scale, false));
}

/* 3 * (1 / 6 in double) is just below a half, but rounds to one. */
static struct value *ties_in_double(struct network *network) {
    struct value *inputs[2];
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        inputs[i] = network_input(network, ASSAY_INT8, i ? SHAPE(60, 1) : SHAPE(60));
        inputs[i]->type.quantization = with_scale(network, ASSAY_INT8, 1, 0).quantization;
    }
    struct type result = with_scale(network, ASSAY_INT16, (float)(2 * random_int(&network->random, 3, 60)), 0);
    struct node_spec spec = {
        &op_binary,       &(struct binary_attrs){.kind = BINARY_MUL}, inputs, 2, .rounding = ROUNDING_REAL,
        .result = &result};
    return network_node(network, NULL, &spec)->outputs[0];
}

static struct value *concatenations(struct network *network) {
    assay_dtype dtype = random_code_type(network);
    assay_shape shape = random_shape(network, 3, 600);
    struct axis_attrs attrs = {random_int(&network->random, 0, 2)};
    struct value *parts[3];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        shape.dims[attrs.axis] = random_int(&network->random, i == 0, 5);
        parts[i] = quantized_input(network, dtype, shape);
    }
    struct value *whole = apply_to(network, &op_concat, &attrs, parts, COUNT_OF(parts), parts[1]->type);
    return apply_to(network, &op_unary, &(struct unary_attrs){.kind = UNARY_LEAKY_RELU, .alpha = 0.3F}, &whole, 1,
                    quantized_type(network, dtype, 1, 0.1, false));
}

static struct value *resizes(struct network *network) {
    struct random *random = &network->random;
    assay_shape shape = random_shape(network, 4, 3000);
    struct resize_attrs attrs = {.mode = ONE_OF(random, RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_LINEAR)};
    int centred = attrs.mode == RESIZE_NEAREST ? COORDINATES_TF_HALF_PIXEL_FOR_NEAREST : COORDINATES_HALF_PIXEL;
    attrs.coordinates = ONE_OF(random, centred, COORDINATES_ALIGN_CORNERS, COORDINATES_ASYMMETRIC);
    int64_t height = random_int(random, 1, 12), width = random_int(random, 1, 12);
    struct value *x = quantized_input(network, random_code_type(network), shape);
    struct value *inputs[] = {x, NULL, NULL, INTEGERS(network, height, width), INTEGERS(network, 1, 2)};
    return apply_to(network, &op_resize, &attrs, inputs, COUNT_OF(inputs), x->type);
}

static struct value *pools(struct network *network) {
    struct random *random = &network->random;
    int64_t extents[MAX_SPATIAL] = {0};
    int rank = random_int(random, 1, 3);
    struct pool_attrs attrs = {.window = random_window(network, rank, extents), .layout = CHANNELS_LAST};
    attrs.kind = ONE_OF(random, POOL_MAX, POOL_AVERAGE, POOL_AVERAGE);
    if (random_one_in(random, 4)) {
        attrs.window = UNIT_WINDOW;
        for (int i = 0; i < rank; i++)
            extents[i] = attrs.window.size[i] = random_int(random, 1, 9);
    }
    assay_dtype dtype = random_code_type(network);
    struct value *x =
        quantized_input(network, dtype, spatial_shape(2, random_extent(network, 40), rank, extents, CHANNELS_LAST));
    struct type result = quantized_type(network, dtype, 1, 0.1, false);
    struct node_spec spec = {&op_pool, &attrs, &x, 1, .result = &result};
    spec.rounding = ONE_OF(random, ROUNDING_DOUBLE, ROUNDING_FLOAT);
    attrs.count_padding = spec.rounding == ROUNDING_FLOAT && random_one_in(random, 2);
    return network_node(network, NULL, &spec)->outputs[0];
}

static struct value *reductions(struct network *network) {
    assay_dtype dtype = random_code_type(network);
    struct reduce_attrs attrs = {.kind = random_int(&network->random, REDUCE_SUM, REDUCE_MIN)};
    struct value *x = quantized_input(network, dtype, random_shape(network, 3, 9000));
    int64_t axis = random_axis(network, 3);
    struct type result = attrs.kind > REDUCE_MEAN ? x->type : quantized_type(network, dtype, 1, 0.3, false);
    return apply_to(network, &op_reduce, &attrs, (struct value *[]){x, INTEGERS(network, axis)}, 2, result);
}

static struct value *conversions(struct network *network) {
    struct random *random = &network->random;
    assay_shape shape = random_shape(network, 3, 4000);
    int32_t axis = random_int(random, 0, 2);
    double size = wild_size(network);
    size_t channels = random_one_in(random, 2) ? 1 : (size_t)shape.dims[axis];
    struct type codes = quantized_type(network, random_code_type(network), channels, size, false);
    ((struct quantization *)codes.quantization)->axis = axis;
    struct value *x = wild_floats(network, shape, codes.quantization->scales[0]);
    ((float *)network->inputs[0].data)[0] = (const float[]){0, NAN, INFINITY, -INFINITY}[random_int(random, 0, 3)];
    struct quantize_attrs attrs = {random_one_in(random, 2)};
    x = network_node(network, NULL, &(struct node_spec){&op_quantize, &attrs, &x, 1, .result = &codes})->outputs[0];
    network_output(network, x);
    return NODE(network, NULL, &op_dequantize, &(struct cast_attrs){ASSAY_FLOAT32}, x);
}

static struct value *dynamic_quantizations(struct network *network) {
    assay_shape shape = random_one_in(&network->random, 8) ? SHAPE(70000) : random_shape(network, 2, 3000);
    struct value *x = wild_floats(network, shape, random_one_in(&network->random, 8) ? 0 : wild_size(network));
    struct node *node = network_node(
        network, NULL, &(struct node_spec){&op_dynamic_quantize, NULL, &x, 1, .output_count = DYNAMIC_OUTPUT_COUNT});
    network_output(network, node->outputs[DYNAMIC_CODES]);
    network_output(network, node->outputs[DYNAMIC_ZERO_POINT]);
    return node->outputs[DYNAMIC_SCALE];
}

static struct value *state_input(struct network *network, struct type type, assay_shape shape) {
    struct value *state = network_input(network, type.dtype, shape);
    state->type.quantization = type.quantization;
    return state;
}

static struct value *lstms(struct network *network) {
    struct random *random = &network->random;
    int64_t batches = random_int(random, 1, 3), steps = random_int(random, 1, 4);
    int64_t features = random_extent(network, 40), cells = random_extent(network, 70);
    struct type hidden = with_scale(network, ASSAY_INT8, 1.0F / 128, random_int(random, -9, 9));
    struct lstm_attrs attrs = {.cell = {.gate = CELL_SIGMOID, .candidate = CELL_TANH},
                               .output = CELL_TANH,
                               .gated_scale = scale_of(&hidden, 0),
                               .gated_zero_point = (int32_t)zero_point_of(&hidden, 0)};
    attrs.cell.time_major = random_one_in(random, 2);
    attrs.cell_clip = (float)random_int(random, 0, 1);
    struct value *inputs[LSTM_INPUT_COUNT] = {0};
    inputs[LSTM_X] = quantized_input(
        network, ASSAY_INT8, attrs.cell.time_major ? SHAPE(steps, batches, features) : SHAPE(batches, steps, features));
    bool has_peepholes = random_one_in(random, 2);
    for (int gate = random_one_in(random, 3) ? GATE_FORGET : GATE_INPUT; gate < GATE_COUNT; gate++) {
        struct type weights = quantized_type(network, ASSAY_INT8, 1, 0.001, true);
        inputs[LSTM_WEIGHTS + gate] = random_integers(network, weights, SHAPE(cells, features), 127);
        inputs[LSTM_RECURRENT + gate] = random_integers(network, weights, SHAPE(cells, cells), 127);
        inputs[LSTM_BIASES + gate] = random_integers(network, (struct type){.dtype = ASSAY_INT32}, SHAPE(cells), 9000);
        if (has_peepholes && gate != GATE_OUTPUT)
            inputs[LSTM_PEEPHOLES + gate] =
                random_integers(network, quantized_type(network, ASSAY_INT16, 1, 1e-5, true), SHAPE(cells), INT16_MAX);
    }
    inputs[LSTM_HIDDEN] = state_input(network, hidden, SHAPE(batches, cells));
    struct type cell = with_scale(network, ASSAY_INT16, ldexpf(1, random_int(random, -15, -9)), 0);
    inputs[LSTM_CELL] = state_input(network, cell, SHAPE(batches, cells));
    size_t outputs = (size_t)ONE_OF(random, 1, 3, 3);
    struct value *y = apply_recipe(
        network, (struct node_spec){&op_lstm, &attrs, inputs, LSTM_NORMS, .output_count = outputs}, hidden);
    for (size_t i = 1; i < outputs; i++)
        network_output(network, y->producer->outputs[i]);
    return y;
}

static void assert_same_outputs(const struct network *network, const struct backend *backend, size_t seed) {
    assay_session *sessions[] = {open_session(network, &reference_backend, (assay_session_options){0}),
                                 open_session(network, backend, (assay_session_options){0})};
    for (size_t i = 0; i < COUNT_OF(sessions); i++)
        run_session(sessions[i]);
    for (size_t i = 0; i < network->model->imported.outputs.count; i++)
        if (!same_bits(assay_session_output(sessions[0], i), assay_session_output(sessions[1], i)))
            FAIL_TEST("case %zu: output %zu has other bits than the reference's", seed, i);
    for (size_t i = 0; i < COUNT_OF(sessions); i++)
        assay_session_close(sessions[i]);
}

/* The verifier would excuse a tie, so this compares bits. */
static void a_device_with_loose_floats_gives_the_same_bits(void **state) {
    (void)state;
    struct value *(*const builders[])(struct network *) = {conversions, dynamic_quantizations, integer_matmuls, pools};
    struct watched_device loose;
    watched_device_start(&loose);
    loose.device.limits.divides_exactly = loose.device.limits.keeps_denormals = false;
    for (size_t seed = 0; seed < (getenv("ASSAY_TEST_CASES") ? 4 : 120 * test_effort()); seed++) {
        struct network network = network_start(seed, NULL);
        network_finish(&network, builders[seed % COUNT_OF(builders)](&network));
        assert_same_outputs(&network, &loose.backend, seed);
        network_close(&network);
    }
}

static bool lower_with_ties_up(struct lowering *lowering) {
    bool is_lowered = device_backends()[0]->lower(lowering);
    if (lowering->step->launches.count > 0)
        ((struct byte_product_params *)lowering->step->launches.items[0].params)->form.rule = RULE_DOUBLE_UP;
    return is_lowered;
}

static void a_wrong_rule_in_the_fused_rescaling_is_caught(void **state) {
    (void)state;
    struct backend faulty = *device_backends()[0];
    faulty.lower = lower_with_ties_up;
    struct network network = network_start(1, NULL);
    struct type unit = with_scale(&network, ASSAY_INT8, 1, 0), result = with_scale(&network, ASSAY_INT8, 4, 0);
    struct value *inputs[] = {state_input(&network, unit, SHAPE(20, 3)),
                              random_integers(&network, unit, SHAPE(3, 20), 1)};
    struct node_spec spec = {&op_matmul, NULL, inputs, 2, .rounding = ROUNDING_DOUBLE, .result = &result};
    network_finish(&network, network_node(&network, NULL, &spec)->outputs[0]);
    assay_session *session = open_session(&network, &faulty, (assay_session_options){0});
    assay_report *report = verify_session(session, NULL);
    assert_int_equal(report->fault_count, 1);
    assay_report_free(report);
    assay_session_close(session);
    network_close(&network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DEVICE_FAMILY(integer_matmuls, .cases = 40, .kernels = "matmul_int8"),
        DEVICE_FAMILY(integer_convolutions, .cases = 30, .kernels = "conv_direct_int8 conv_depthwise_int8"),
        DEVICE_FAMILY(largest_sums, .cases = 12, .kernels = "matmul_int8"),
        DEVICE_FAMILY(transposed_convolutions, .cases = 20, .kernels = "conv_transposed_int8"),
        DEVICE_FAMILY(pairs, .cases = 50, .kernels = "add_int8 add_int16 mul_int8 mul_int16 look_up_pairs_int8"),
        DEVICE_FAMILY(ties_in_double, .cases = 30, .kernels = "mul_int8"),
        DEVICE_FAMILY(concatenations, .cases = 12, .kernels = "concat_int8 concat_int16 look_up_int16"),
        DEVICE_FAMILY(resizes, .cases = 40, .kernels = "resize_int8 resize_int16"),
        DEVICE_FAMILY(pools, .cases = 40, .kernels = "max_pool_int8 average_pool_int8 average_pool_int16"),
        DEVICE_FAMILY(reductions, .cases = 40, .kernels = "reduce_int8 reduce_int16"),
        DEVICE_FAMILY(conversions, .cases = 30, .kernels = "quantize dequantize"),
        DEVICE_FAMILY(dynamic_quantizations, .cases = 24, .kernels = "dynamic_quantize"),
        DEVICE_FAMILY(lstms, .cases = 30, .kernels = "lstm_int8"),
        cmocka_unit_test(a_device_with_loose_floats_gives_the_same_bits),
        cmocka_unit_test(a_wrong_rule_in_the_fused_rescaling_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
