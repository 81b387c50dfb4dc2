/* The public graph builder: what its operators compute, the shapes that it tells, and what it refuses. */
#include "graph/type.h"
#include "support/check.h"

#include <math.h>

#define SHAPE(...) (&(assay_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define FLOATS(shape, ...) constant(ASSAY_FLOAT32, shape, (float[]){__VA_ARGS__})
#define ASSERT_SHAPE_OF(value, text) ASSERT_SHAPE(shape_of(value), text)
#define ASSERT_GIVES(value, shape, ...) check_result(__LINE__, value, shape, COUNTED(double, __VA_ARGS__))
#define ASSERT_REFUSED(value, part) check_refusal(__LINE__, value, part)

/* The last two assertions end this network and start another. */
static assay_network *net;

static int start(void **state) {
    (void)state;
    return assay_network_create(NULL, &net, &test_error);
}

static int stop(void **state) {
    (void)state;
    assay_network_close(net);
    return 0;
}

static void restart(void) {
    assay_network_close(net);
    ASSERT_OK(assay_network_create(NULL, &net, &test_error));
}

static assay_value *constant(assay_dtype dtype, const assay_shape *shape, void *data) {
    return assay_network_constant(net, NULL, &(assay_tensor){dtype, *shape, data});
}

static assay_value *input(const assay_shape *shape) {
    return assay_network_input(net, NULL, ASSAY_FLOAT32, shape);
}

/* 1, 2, 3 ... */
static assay_value *counting(const assay_shape *shape) {
    float numbers[32];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = (float)i + 1;
    return constant(ASSAY_FLOAT32, shape, numbers);
}

static const assay_shape *shape_of(const assay_value *value) {
    ASSERT_OK(assay_network_status(net, &test_error));
    return &assay_value_describe(value)->shape;
}

static void check_result(int line, assay_value *value, const char *shape, const double *expected, size_t count) {
    assay_model *model;
    assay_session *session;
    check_status(__FILE__, line, assay_network_finish(net, &value, 1, &model, &test_error), ASSAY_OK);
    ASSERT_SHAPE_OF(value, shape);
    restart();
    const assay_session_options options = {.size = sizeof options, .threads = 1};
    ASSERT_OK(assay_session_create(model, &options, &session, &test_error));
    ASSERT_OK(assay_session_run(session, &test_error));
    const assay_tensor *result = assay_session_output(session, 0);
    ASSERT_SHAPE(&result->shape, shape);
    assert_int_equal(assay_tensor_count(result), count);
    for (size_t i = 0; i < count; i++)
        if (!(fabs(assay_tensor_get(result, i) - expected[i]) <= 1e-5))
            fail_at(__FILE__, line, "element %zu is %.9g, not %.9g", i, assay_tensor_get(result, i), expected[i]);
    assay_session_close(session);
    assay_model_close(model);
}

static void check_refusal(int line, const assay_value *value, const char *part) {
    if (value || assay_network_status(net, &test_error) == ASSAY_OK)
        fail_at(__FILE__, line, "it is accepted");
    check_contains(__FILE__, line, test_error.message, part);
    restart();
}

static void convolutions(void **state) {
    (void)state;
    /* Padded, the image is 0 0 0 / 1 2 0 / 3 4 0. */
    assay_conv_options conv = {.size = sizeof conv, .pad_begin = {1, 0}, .pad_end = {0, 1}};
    ASSERT_GIVES(assay_network_conv(net, NULL, counting(SHAPE(1, 1, 2, 2)), counting(SHAPE(1, 1, 2, 2)),
                                    FLOATS(SHAPE(1), 0.5F), &conv),
                 "1x1x2x2", 11.5, 6.5, 30.5, 14.5);
    conv = (assay_conv_options){.size = sizeof conv, .layout = ASSAY_CHANNELS_LAST};
    ASSERT_GIVES(assay_network_conv(net, NULL, counting(SHAPE(1, 3, 2)), counting(SHAPE(1, 2, 2)), NULL, &conv),
                 "1x2x1", 30, 50);
    conv.groups = conv.dilation[0] = 2;
    ASSERT_GIVES(assay_network_conv(net, NULL, counting(SHAPE(1, 3, 2)), counting(SHAPE(2, 2, 1)), NULL, &conv),
                 "1x1x2", 11, 30);
    conv = (assay_conv_options){.size = sizeof conv, .stride = {2}, .padding = ASSAY_PADDING_SAME};
    ASSERT_GIVES(assay_network_conv(net, NULL, counting(SHAPE(1, 1, 3)), counting(SHAPE(1, 1, 2)), NULL, &conv),
                 "1x1x2", 5, 3);
    conv = (assay_conv_options){.size = sizeof conv, .stride = {2}, .transposed = true, .output_padding = {1}};
    ASSERT_GIVES(assay_network_conv(net, NULL, counting(SHAPE(1, 1, 2)), counting(SHAPE(1, 1, 3)), NULL, &conv),
                 "1x1x6", 1, 2, 5, 4, 6, 0);
    conv = (assay_conv_options){.size = sizeof conv, .layout = ASSAY_CHANNELS_LAST, .transposed = true};
    ASSERT_GIVES(assay_network_conv(net, NULL, counting(SHAPE(1, 2, 1)), counting(SHAPE(1, 2, 2)), NULL, &conv),
                 "1x3x2", 1, 2, 5, 8, 6, 8);
}

static void pools(void **state) {
    (void)state;
    assay_pool_options pool = {.size = sizeof pool, .kernel = {2, 2}, .stride = {2, 2}, .ceil_mode = true};
    ASSERT_GIVES(assay_network_pool(net, NULL, ASSAY_POOL_MAX, counting(SHAPE(1, 1, 3, 3)), &pool), "1x1x2x2", 5, 6, 8,
                 9);
    pool = (assay_pool_options){.size = sizeof pool, .layout = ASSAY_CHANNELS_LAST, .kernel = {2}, .pad_begin = {1}};
    ASSERT_GIVES(assay_network_pool(net, NULL, ASSAY_POOL_AVERAGE, counting(SHAPE(1, 2, 1)), &pool), "1x2x1", 1, 1.5);
    pool.count_padding = true;
    ASSERT_GIVES(assay_network_pool(net, NULL, ASSAY_POOL_AVERAGE, counting(SHAPE(1, 2, 1)), &pool), "1x2x1", 0.5, 1.5);
    ASSERT_GIVES(
        assay_network_global_pool(net, NULL, ASSAY_POOL_AVERAGE, counting(SHAPE(1, 2, 2, 2)), ASSAY_CHANNELS_LAST),
        "1x1x1x2", 4, 5);
    ASSERT_GIVES(
        assay_network_global_pool(net, NULL, ASSAY_POOL_MAX, counting(SHAPE(1, 2, 2, 2)), ASSAY_CHANNELS_FIRST),
        "1x2x1x1", 4, 8);
    /* Rows 0-1 and 2-3; columns 0-1, 1-3 and 3-4. */
    ASSERT_GIVES(assay_network_adaptive_pool(net, NULL, ASSAY_POOL_AVERAGE, counting(SHAPE(1, 1, 4, 5)),
                                             ASSAY_CHANNELS_FIRST, COUNTED(int64_t, 2, 3)),
                 "1x1x2x3", 4, 5.5, 7, 14, 15.5, 17);
    ASSERT_GIVES(assay_network_adaptive_pool(net, NULL, ASSAY_POOL_MAX, counting(SHAPE(1, 2, 1)), ASSAY_CHANNELS_LAST,
                                             COUNTED(int64_t, 3)),
                 "1x3x1", 1, 2, 2);
}

static void products_and_normalizations(void **state) {
    (void)state;
    ASSERT_GIVES(assay_network_dense(net, NULL, counting(SHAPE(1, 2, 2)), counting(SHAPE(4, 2)), counting(SHAPE(2))),
                 "1x2", 51, 62);
    ASSERT_GIVES(assay_network_matmul(net, NULL, counting(SHAPE(2, 1, 2)), counting(SHAPE(2, 2))), "2x1x2", 7, 10, 15,
                 22);
    const assay_batch_norm_options batch = {.size = sizeof batch, .layout = ASSAY_CHANNELS_LAST, .epsilon = 1};
    ASSERT_GIVES(assay_network_batch_norm(net, NULL, counting(SHAPE(1, 2, 2)), FLOATS(SHAPE(2), 4, 6),
                                          FLOATS(SHAPE(2), 10, 20), FLOATS(SHAPE(2), 1, 0), FLOATS(SHAPE(2), 3, 8),
                                          &batch),
                 "1x2x2", 10, 24, 14, 28);
    ASSERT_GIVES(assay_network_batch_norm_layer(net, NULL, counting(SHAPE(1, 2)), &batch), "1x2", sqrt(0.5), sqrt(2));
    const assay_layer_norm_options layer = {.size = sizeof layer, .axis_count = 2, .epsilon = 2.75F};
    ASSERT_GIVES(assay_network_layer_norm_layer(net, NULL, counting(SHAPE(1, 2, 2)), &layer), "1x2x2", -0.75, -0.25,
                 0.25, 0.75);
    ASSERT_GIVES(
        assay_network_layer_norm(net, NULL, FLOATS(SHAPE(2, 2), 0, 20, 50, 10), NULL, counting(SHAPE(2)), NULL), "2x2",
        0, 3, 2, 1);
    ASSERT_GIVES(assay_network_lrn(net, NULL, counting(SHAPE(1, 1, 3)), ASSAY_CHANNELS_LAST, 3, 6, 1, 2), "1x1x3",
                 1.0 / 12, 2.0 / 30, 3.0 / 28);
}

static void elementwise(void **state) {
    (void)state;
    const double x = 1.5, sigmoid = 1 / (1 + exp(-x)), gauss = (1 + erf(x / sqrt(2))) / 2;
    const double of_minus_and_plus_x[][2] = {
        [ASSAY_UNARY_RELU] = {0, x},
        [ASSAY_UNARY_SIGMOID] = {1 - sigmoid, sigmoid},
        [ASSAY_UNARY_TANH] = {-tanh(x), tanh(x)},
        [ASSAY_UNARY_SILU] = {-x * (1 - sigmoid), x * sigmoid},
        [ASSAY_UNARY_GELU] = {-x * (1 - gauss), x * gauss},
        [ASSAY_UNARY_ELU] = {expm1(-x), x},
        [ASSAY_UNARY_SOFTPLUS] = {log1p(exp(-x)), log1p(exp(x))},
        [ASSAY_UNARY_HARD_SIGMOID] = {0.25, 0.75},
        [ASSAY_UNARY_HARD_SWISH] = {-x * 0.25, x * 0.75},
        [ASSAY_UNARY_EXP] = {exp(-x), exp(x)},
        [ASSAY_UNARY_LOG] = {NAN, log(x)},
        [ASSAY_UNARY_SQRT] = {NAN, sqrt(x)},
        [ASSAY_UNARY_NEG] = {x, -x},
        [ASSAY_UNARY_ABS] = {x, x},
    };
    for (size_t kind = 0; kind < COUNT_OF(of_minus_and_plus_x); kind++)
        for (int i = isnan(of_minus_and_plus_x[kind][0]) ? 1 : 0; i < 2; i++)
            ASSERT_GIVES(assay_network_unary(net, NULL, (assay_unary)kind, FLOATS(SHAPE(1), (float)(i ? x : -x))), "1",
                         of_minus_and_plus_x[kind][i]);
    const double with_two[][2] = {
        [ASSAY_BINARY_ADD] = {-1, 6},   [ASSAY_BINARY_SUB] = {-5, 2},   [ASSAY_BINARY_MUL] = {-6, 8},
        [ASSAY_BINARY_DIV] = {-1.5, 2}, [ASSAY_BINARY_MAX] = {2, 4},    [ASSAY_BINARY_MIN] = {-3, 2},
        [ASSAY_BINARY_POW] = {9, 16},   [ASSAY_BINARY_PRELU] = {-6, 4},
    };
    for (size_t kind = 0; kind < COUNT_OF(with_two); kind++)
        ASSERT_GIVES(
            assay_network_binary(net, NULL, (assay_binary)kind, FLOATS(SHAPE(2, 1), -3, 4), FLOATS(SHAPE(1), 2)), "2x1",
            with_two[kind][0], with_two[kind][1]);
    ASSERT_GIVES(assay_network_leaky_relu(net, NULL, FLOATS(SHAPE(2), -2, 2), 0.25F), "2", -0.5, 2);
    ASSERT_GIVES(assay_network_clip(net, NULL, counting(SHAPE(3)), 1.5F, 2.5F), "3", 1.5, 2, 2.5);
    ASSERT_GIVES(assay_network_dropout(net, NULL, counting(SHAPE(3)), 0.5F), "3", 1, 2, 3);
    ASSERT_GIVES(assay_network_cast(net, NULL, FLOATS(SHAPE(2), -1.5F, 2.75F), ASSAY_INT32), "2", -1, 2);
}

static void reductions(void **state) {
    (void)state;
    ASSERT_GIVES(assay_network_softmax(net, NULL, FLOATS(SHAPE(2, 1), 0, logf(3)), 0), "2x1", 0.25, 0.75);
    ASSERT_GIVES(assay_network_log_softmax(net, NULL, FLOATS(SHAPE(1, 2), 0, logf(3)), -1), "1x2", log(0.25),
                 log(0.75));
    const double of_rows[][2] = {[ASSAY_REDUCE_SUM] = {6, 15},
                                 [ASSAY_REDUCE_MEAN] = {2, 5},
                                 [ASSAY_REDUCE_MAX] = {3, 6},
                                 [ASSAY_REDUCE_MIN] = {1, 4}};
    for (size_t kind = 0; kind < COUNT_OF(of_rows); kind++)
        ASSERT_GIVES(
            assay_network_reduce(net, NULL, (assay_reduction)kind, counting(SHAPE(2, 3)), COUNTED(int32_t, -1), false),
            "2", of_rows[kind][0], of_rows[kind][1]);
    ASSERT_GIVES(assay_network_reduce(net, NULL, ASSAY_REDUCE_SUM, counting(SHAPE(2, 3)), NULL, 0, true), "1x1", 21);
}

static void movements(void **state) {
    (void)state;
    ASSERT_GIVES(assay_network_reshape(net, NULL, counting(SHAPE(2, 1, 2)), SHAPE(0, ASSAY_OPEN)), "2x2", 1, 2, 3, 4);
    ASSERT_GIVES(assay_network_transpose(net, NULL, counting(SHAPE(1, 2, 3)), COUNTED(int32_t, -1, 0, 1)), "3x1x2", 1,
                 4, 2, 5, 3, 6);
    ASSERT_GIVES(
        assay_network_concat(net, NULL, COUNTED(assay_value *, counting(SHAPE(2, 1)), counting(SHAPE(2, 2))), 1), "2x3",
        1, 1, 2, 2, 3, 4);
    ASSERT_GIVES(assay_network_slice(net, NULL, counting(SHAPE(1, 5)), 1, -1, INT64_MIN, -2), "1x3", 5, 3, 1);
    ASSERT_GIVES(assay_network_tile(net, NULL, counting(SHAPE(2, 1)), -1, 2), "2x2", 1, 1, 2, 2);
    ASSERT_GIVES(
        assay_network_gather(net, NULL, counting(SHAPE(2, 3)), constant(ASSAY_INT64, SHAPE(2), (int64_t[]){2, 0}), 1),
        "2x2", 3, 1, 6, 4);
}

static assay_value *drawn(const assay_shape *shape, size_t fan_in) {
    const assay_parameter_options options = {.size = sizeof options, .fan_in = fan_in};
    return assay_network_parameter(net, NULL, shape, &options);
}

/* The numbers are those of C++'s std::mt19937 with uniform_real_distribution<double>, which is how Glow draws. */
static void parameters_start_from_glows_stream(void **state) {
    (void)state;
    ASSERT_GIVES(drawn(SHAPE(3), 25), "3", -0.252548933, 0.232100755, 0.324841112);

    /* Draws 0 to 49 go to the filter, none to its bias, and 50 to 52 to the dense layer. */
    const assay_conv_options conv = {.size = sizeof conv, .layout = ASSAY_CHANNELS_LAST, .kernel = {5, 5}};
    float first_pixel[25] = {1};
    ASSERT_GIVES(assay_network_conv_layer(net, NULL, constant(ASSAY_FLOAT32, SHAPE(1, 5, 5, 1), first_pixel), 2, &conv),
                 "1x1x1x2", -0.252548933 + 0.1, 0.166725308 + 0.1);
    assay_network_conv_layer(net, NULL, counting(SHAPE(1, 5, 5, 1)), 2, &conv);
    const assay_dense_options dense = {.size = sizeof dense, .no_bias = true};
    ASSERT_GIVES(assay_network_dense_layer(net, NULL, FLOATS(SHAPE(3, 3), 1, 0, 0, 0, 1, 0, 0, 0, 1), 1, &dense), "3x1",
                 0.411548495, -0.994363129, 0.421407759);

    assay_network_close(net);
    const assay_network_options options = {.size = sizeof options, .seed = 7};
    ASSERT_OK(assay_network_create(&options, &net, &test_error));
    ASSERT_GIVES(drawn(SHAPE(3), 25), "3", -0.18890503, -0.125419721, 0.331322551);

    assay_parameter_options given = {.size = sizeof given, .values = (float[]){3, 4}};
    ASSERT_GIVES(assay_network_parameter(net, NULL, SHAPE(2), &given), "2", 3, 4);
    given = (assay_parameter_options){.size = sizeof given, .fill = 2};
    ASSERT_GIVES(assay_network_parameter(net, NULL, SHAPE(2), &given), "2", 2, 2);
    ASSERT_GIVES(assay_network_parameter(net, NULL, SHAPE(2), NULL), "2", 0, 0);
}

static void shapes_are_known_at_once(void **state) {
    (void)state;
    const assay_conv_options conv = {.size = sizeof conv, .stride = {2, 1}, .pad_begin = {1, 2}, .pad_end = {3, 4}};
    assay_value *x = input(SHAPE(ASSAY_OPEN, 3, 9, 9)), *filter = input(SHAPE(4, 3, 3, 2));
    assay_value *y = assay_network_conv(net, "y", x, filter, NULL, &conv);
    ASSERT_SHAPE_OF(y, "?x4x6x14");
    ASSERT_SHAPE_OF(assay_network_transpose(net, NULL, y, COUNTED(int32_t, 1, 2, 0, 3)), "4x6x?x14");
    ASSERT_SHAPE_OF(assay_network_reshape(net, NULL, y, SHAPE(ASSAY_OPEN, 14)), "?x14");
    ASSERT_SHAPE_OF(assay_network_slice(net, NULL, y, 0, 0, 1, 1), "1x4x6x14");
    ASSERT_SHAPE_OF(assay_network_slice(net, NULL, y, 0, 0, 2, 1), "?x4x6x14");
    assay_value *mean = assay_network_reduce(net, NULL, ASSAY_REDUCE_MEAN, y, COUNTED(int32_t, 0, 1), false);
    ASSERT_SHAPE_OF(assay_network_dense_layer(net, NULL, mean, 5, NULL), "6x5");

    assay_model *model;
    ASSERT_OK(assay_network_finish(net, COUNTED(assay_value *, y, mean), &model, &test_error));
    const assay_model_info *info = assay_model_describe(model);
    assert_string_equal(info->outputs[0]->name, "y");
    ASSERT_SHAPE(&info->outputs[0]->shape, "?x4x6x14");
    ASSERT_SHAPE(&info->outputs[1]->shape, "6x14");
    assert_string_equal(info->inputs[0]->dim_names[0], info->outputs[0]->dim_names[0]);
    assert_null(info->inputs[1]->dim_names[0]);
    assert_int_equal(info->weight_bytes, (14 * 5 + 5) * sizeof(float));
    assay_model_close(model);
}

static void the_first_failure_is_kept(void **state) {
    (void)state;
    const assay_pool_options pool = {.size = sizeof pool, .kernel = {5, 5}};
    assay_value *x = input(SHAPE(ASSAY_OPEN, 1, 4, 4)), *y = assay_network_pool(net, "big", ASSAY_POOL_MAX, x, &pool);
    assert_null(assay_value_describe(y));
    assert_null(assay_network_dense_layer(net, "next", y, 3, NULL));
    assert_null(assay_network_softmax(net, "sound", x, 1));
    assay_model *model;
    ASSERT_FAILS(assay_network_finish(net, &x, 1, &model, &test_error), ASSAY_BAD_MODEL,
                 "node \"big\" (MaxPool): a window of 5 does not fit");
    assert_null(model);
    assert_null(assay_network_input(NULL, "x", ASSAY_FLOAT32, SHAPE(1)));
    ASSERT_FAILS(assay_network_finish(NULL, &x, 1, &model, &test_error), ASSAY_BAD_ARGUMENT, "the network is NULL");
}

static void wrong_tensors_and_names_are_refused(void **state) {
    (void)state;
    ASSERT_REFUSED(assay_network_input(net, "x", ASSAY_FLOAT32, SHAPE(1, ASSAY_OPEN)), "input \"x\": only the first");
    ASSERT_REFUSED(assay_network_input(net, "x", ASSAY_FLOAT32, &(assay_shape){.rank = ASSAY_OPEN}), "input \"x\"");
    ASSERT_REFUSED(assay_network_input(net, "x", ASSAY_LIST, SHAPE(1)), "not an element type");
    ASSERT_REFUSED(assay_network_input(net, "", ASSAY_FLOAT32, SHAPE(1)), "cannot be empty");
    ASSERT_REFUSED(constant(ASSAY_FLOAT32, SHAPE(2), NULL), "has no data");
    ASSERT_REFUSED(assay_network_parameter(net, "w", SHAPE(ASSAY_OPEN), NULL), "parameter \"w\"");
    const assay_parameter_options both = {.size = sizeof both, .fan_in = 1, .fill = 1};
    ASSERT_REFUSED(assay_network_parameter(net, "w", SHAPE(1), &both), "only one of");
    ASSERT_REFUSED(assay_network_softmax(net, "w", assay_network_parameter(net, "w", SHAPE(1), NULL), 0), "is taken");
    ASSERT_REFUSED(
        assay_network_dense_layer(net, "fc", assay_network_parameter(net, "fc.bias", SHAPE(1, 1), NULL), 1, NULL),
        "node \"fc\" (Dense): the name \"fc.bias\" is taken");

    assay_network *other;
    ASSERT_OK(assay_network_create(NULL, &other, &test_error));
    assay_value *foreign = assay_network_input(other, "x", ASSAY_FLOAT32, SHAPE(1));
    ASSERT_REFUSED(assay_network_softmax(net, NULL, foreign, 0), "\"x\" belongs to another network");
    assay_model *model;
    ASSERT_FAILS(assay_network_finish(net, &foreign, 1, &model, &test_error), ASSAY_BAD_ARGUMENT, "output 0 is no");
    ASSERT_OK(assay_network_finish(other, &foreign, 1, &model, &test_error));
    assay_model_close(model);
    assert_null(assay_network_softmax(other, NULL, foreign, 0));
    ASSERT_FAILS(assay_network_status(other, &test_error), ASSAY_BAD_ARGUMENT, "finished already");
    assay_network_close(other);
}

static void wrong_layers_are_refused(void **state) {
    (void)state;
    assay_conv_options conv = {.size = sizeof conv, .kernel = {3}};
    ASSERT_REFUSED(assay_network_conv_layer(net, "c", input(SHAPE(1, 4, 5, 5)), 4, &conv), "\"c\" (Conv): the kernel");
    ASSERT_REFUSED(assay_network_conv_layer(net, "c", input(SHAPE(1, 4)), 4, &conv), "not a batch, channels");
    conv.kernel[1] = conv.groups = 3;
    ASSERT_REFUSED(assay_network_conv_layer(net, "c", input(SHAPE(1, 4, 5, 5)), 3, &conv), "into 3 groups");
    ASSERT_REFUSED(assay_network_conv_layer(net, "c", input(SHAPE(1, 3, 5)), 3, &conv), "more spatial axes");
    conv.size = 0;
    ASSERT_REFUSED(assay_network_conv_layer(net, "c", input(SHAPE(1, 3, 5, 5)), 3, &conv), "`size`");
    ASSERT_REFUSED(assay_network_conv(net, "c", input(SHAPE(ASSAY_OPEN, 3, 5)), input(SHAPE(1, 2, 1)), NULL, NULL),
                   "the input has 3 channels, but the filter takes 2");
    ASSERT_REFUSED(assay_network_binary(net, "sum", ASSAY_BINARY_ADD, input(SHAPE(ASSAY_OPEN, 3)), input(SHAPE(2, 3))),
                   "for the open batch size");
    assay_value *turned = assay_network_transpose(net, NULL, input(SHAPE(ASSAY_OPEN, 3)), COUNTED(int32_t, 1, 0));
    ASSERT_REFUSED(assay_network_dense_layer(net, "fc", turned, 2, NULL), "axis 1 of the input, of shape 3x?");
    ASSERT_REFUSED(assay_network_unary(net, "f", (assay_unary)99, input(SHAPE(1))), "there is no kind 99");
    ASSERT_REFUSED(assay_network_softmax(net, "s", NULL, 0), "operand 0 is NULL");
    ASSERT_REFUSED(assay_network_softmax(net, "s", input(SHAPE(ASSAY_OPEN)), 1), "\"s\" (Softmax): axis 1");
    ASSERT_REFUSED(assay_network_dropout(net, "d", input(SHAPE(1)), 1), "below 1");
    ASSERT_REFUSED(assay_network_transpose(net, "t", input(SHAPE(1, 2)), COUNTED(int32_t, 1, 1)), "\"t\" (Transpose)");
    ASSERT_REFUSED(assay_network_concat(net, "j", NULL, 0, 0), "\"j\" (Concat)");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(convolutions, start, stop),
        cmocka_unit_test_setup_teardown(pools, start, stop),
        cmocka_unit_test_setup_teardown(products_and_normalizations, start, stop),
        cmocka_unit_test_setup_teardown(elementwise, start, stop),
        cmocka_unit_test_setup_teardown(reductions, start, stop),
        cmocka_unit_test_setup_teardown(movements, start, stop),
        cmocka_unit_test_setup_teardown(parameters_start_from_glows_stream, start, stop),
        cmocka_unit_test_setup_teardown(shapes_are_known_at_once, start, stop),
        cmocka_unit_test_setup_teardown(the_first_failure_is_kept, start, stop),
        cmocka_unit_test_setup_teardown(wrong_tensors_and_names_are_refused, start, stop),
        cmocka_unit_test_setup_teardown(wrong_layers_are_refused, start, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
