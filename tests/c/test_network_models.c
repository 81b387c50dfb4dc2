/* A built model is like any other: it verifies, trains and is written, and building it survives a lack of memory. */
#include "support/check.h"
#include "support/counting_allocator.h"
#include "support/scratch_file.h"

#include <math.h>

enum { SAMPLES = 3, SIDE = 6, CHANNELS = 4, CLASSES = 5 };

/* The images are square, with as many channels as rows, so that one shape suits both layouts. */
static const assay_shape IMAGES = {4, {SAMPLES, SIDE, SIDE, SIDE}};

static assay_value *add_image_layers(assay_network *net, assay_value *x, assay_layout layout) {
    assay_conv_options conv = {
        .size = sizeof conv, .layout = layout, .kernel = {3, 2}, .pad_begin = {1, 0}, .pad_end = {0, 2}, .groups = 2};
    const assay_batch_norm_options norm = {.size = sizeof norm, .layout = layout};
    const assay_pool_options pool = {.size = sizeof pool, .layout = layout, .kernel = {2, 2}};
    x = assay_network_conv_layer(net, NULL, x, CHANNELS, &conv);
    x = assay_network_batch_norm_layer(net, NULL, x, &norm);
    x = assay_network_unary(net, NULL, ASSAY_UNARY_HARD_SWISH, x);
    x = assay_network_lrn(net, NULL, x, layout, 3, 0.1F, 0.75F, 1);
    x = assay_network_pool(net, NULL, ASSAY_POOL_MAX, x, &pool);
    conv = (assay_conv_options){
        .size = sizeof conv, .layout = layout, .kernel = {3, 3}, .stride = {2, 2}, .transposed = true};
    x = assay_network_conv_layer(net, NULL, x, 2, &conv);
    x = assay_network_adaptive_pool(net, NULL, ASSAY_POOL_AVERAGE, x, layout, COUNTED(int64_t, 3, 2));
    assay_value *mean = assay_network_global_pool(net, NULL, ASSAY_POOL_AVERAGE, x, layout);
    return assay_network_binary(net, NULL, ASSAY_BINARY_MUL, x, mean);
}

/* Has a layer of nearly every kind. */
static assay_status build(assay_layout layout, const assay_allocator *allocator, assay_model **model) {
    const assay_network_options options = {.size = sizeof options, .allocator = allocator};
    assay_network *net;
    TRY(assay_network_create(&options, &net, &test_error));
    assay_value *x = assay_network_input(net, "x", ASSAY_FLOAT32, &(assay_shape){4, {ASSAY_OPEN, SIDE, SIDE, SIDE}});
    x = add_image_layers(net, x, layout);
    x = assay_network_reshape(net, NULL, x, &(assay_shape){3, {0, 3, 4}});
    x = assay_network_transpose(net, NULL, x, COUNTED(int32_t, 0, 2, 1));
    assay_value *order = assay_network_constant(net, NULL, &(assay_tensor){ASSAY_INT32, {1, {2}}, (int32_t[]){3, 0}});
    assay_value *parts[] = {assay_network_gather(net, NULL, x, order, 1), NULL};
    parts[1] = assay_network_tile(net, NULL, assay_network_slice(net, NULL, x, 1, 1, 3, 1), 1, 2);
    x = assay_network_concat(net, NULL, parts, 2, 1);
    x = assay_network_layer_norm_layer(net, NULL, x, NULL);
    x = assay_network_dropout(net, NULL, x, 0.1F);
    x = assay_network_dense_layer(net, NULL, x, CLASSES, NULL);
    x = assay_network_softmax(net, "y", x, -1);
    assay_status status = assay_network_finish(net, &x, 1, model, &test_error);
    assay_network_close(net);
    return status;
}

static assay_session *run(const assay_model *model, const assay_tensor *input) {
    const assay_session_options options = {.size = sizeof options, .threads = 1};
    assay_session *session;
    ASSERT_OK(assay_session_create(model, &options, &session, &test_error));
    ASSERT_OK(assay_session_set_input(session, 0, input, &test_error));
    ASSERT_OK(assay_session_run(session, &test_error));
    return session;
}

static void assert_written_alike(const assay_model *model, const char *format, const assay_tensor *input,
                                 const assay_tensor *expected) {
    const assay_shape *shape = &input->shape;
    const assay_write_options options = {.size = sizeof options, .format = format, .input_shapes = &shape};
    assay_model *written;
    ASSERT_OK(assay_model_write(model, scratch_path, &options, &test_error));
    ASSERT_OK(assay_model_open(scratch_path, NULL, &written, &test_error));
    assay_session *session = run(written, input);
    assert_int_equal(assay_tensor_count(assay_session_output(session, 0)), assay_tensor_count(expected));
    for (size_t i = 0; i < assay_tensor_count(expected); i++)
        if (!(fabs(assay_tensor_get(assay_session_output(session, 0), i) - assay_tensor_get(expected, i)) < 1e-4))
            FAIL_TEST("as %s, element %zu differs", format, i);
    assay_session_close(session);
    assay_model_close(written);
}

static void a_model_verifies_and_is_written(void **state) {
    (void)state;
    for (assay_layout layout = ASSAY_CHANNELS_FIRST; layout <= ASSAY_CHANNELS_LAST; layout++) {
        assay_model *model;
        assay_tensor *input;
        assay_report *report;
        ASSERT_OK(build(layout, NULL, &model));
        ASSERT_OK(assay_model_random_input(model, 0, &IMAGES, 1, &input, &test_error));
        assay_session *session = run(model, input);
        assert_written_alike(model, "onnx", input, assay_session_output(session, 0));
        assert_written_alike(model, "tflite", input, assay_session_output(session, 0));
        assert_written_alike(model, "circle", input, assay_session_output(session, 0));
        ASSERT_OK(assay_verify(session, NULL, &report, &test_error));
        assert_int_equal(report->fault_count, 0);
        assay_report_free(report);
        assay_session_close(session);
        assay_tensor_free(input);
        assay_model_close(model);
    }
}

static void a_model_learns(void **state) {
    (void)state;
    for (assay_layout layout = ASSAY_CHANNELS_FIRST; layout <= ASSAY_CHANNELS_LAST; layout++) {
        assay_model *model;
        assay_tensor *input, labels = {ASSAY_INT32, {1, {SAMPLES}}, (int32_t[]){4, 0, 2}};
        assay_trainer *trainer;
        ASSERT_OK(build(layout, NULL, &model));
        ASSERT_OK(assay_model_random_input(model, 0, &IMAGES, 1, &input, &test_error));
        const assay_dataset data = {.size = sizeof data, .inputs = input, .input_count = 1, .labels = &labels};
        const assay_train_options options = {.size = sizeof options,
                                             .threads = 1,
                                             .batch_size = SAMPLES,
                                             .optimizer = ASSAY_ADAMW,
                                             .learning_rate = 0.02};
        assay_score first = {.size = sizeof first}, last = first;
        ASSERT_OK(assay_trainer_create(model, &options, &trainer, &test_error));
        ASSERT_OK(assay_trainer_run(trainer, &data, 25, &first, &test_error));
        ASSERT_OK(assay_trainer_run(trainer, &data, 10, &last, &test_error));
        assert_true(last.loss < first.loss / 2);
        assay_trainer_close(trainer);
        assay_tensor_free(input);
        assay_model_close(model);
    }
}

/* y = x * factor - offset, where the offset is trained although no layer has it, and the matrix of the product is not.
 */
static void what_is_declared_decides_what_is_trained(void **state) {
    (void)state;
    assay_network *net;
    assay_model *model, *frozen;
    ASSERT_OK(assay_network_create(NULL, &net, &test_error));
    assay_tensor x = {ASSAY_FLOAT32, {2, {1, 1}}, (float[]){3}}, target = {ASSAY_FLOAT32, x.shape, (float[]){4}};
    assay_value *y = assay_network_input(net, "x", ASSAY_FLOAT32, &x.shape);
    assay_value *factor = assay_network_constant(net, "factor", &(assay_tensor){ASSAY_FLOAT32, x.shape, (float[]){2}});
    y = assay_network_matmul(net, NULL, y, factor);
    y = assay_network_binary(net, NULL, ASSAY_BINARY_SUB, y, assay_network_parameter(net, "offset", &x.shape, NULL));
    ASSERT_OK(assay_network_finish(net, &y, 1, &model, &test_error));
    assay_network_close(net);

    const assay_dataset data = {.size = sizeof data, .inputs = &x, .input_count = 1, .labels = &target};
    const assay_train_options options = {
        .size = sizeof options, .threads = 1, .batch_size = 1, .loss = ASSAY_SQUARED_ERROR, .learning_rate = 0.25};
    /* Each step halves the error, also of a model that has been frozen. */
    for (int step = 1; step <= 2; step++) {
        assay_trainer *trainer;
        ASSERT_OK(assay_trainer_create(model, &options, &trainer, &test_error));
        ASSERT_OK(assay_trainer_run(trainer, &data, 1, NULL, &test_error));
        const assay_trainer_info *info = assay_trainer_describe(trainer);
        assert_int_equal(info->weight_count, 1);
        assert_string_equal(info->weights[0]->name, "offset");
        ASSERT_VALUES(&info->weights[0]->tensor, step == 1 ? 1 : 1.5);
        ASSERT_OK(assay_trainer_freeze(trainer, NULL, &frozen, &test_error));
        assay_trainer_close(trainer);
        assay_model_close(model);
        model = frozen;
    }
    assay_model_close(model);
}

static void each_allocation_may_fail(void **state) {
    (void)state;
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    assay_status status;
    do {
        refuse_next_request(&counter);
        assay_model *model = NULL;
        status = build(ASSAY_CHANNELS_LAST, &counter.allocator, &model);
        assay_model_close(model);
        assert_int_equal(counter.live_blocks, 0);
    } while (met_refusal(&counter, status));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_verifies_and_is_written),
        cmocka_unit_test(a_model_learns),
        cmocka_unit_test(what_is_declared_decides_what_is_trained),
        cmocka_unit_test(each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, make_scratch_file, remove_scratch_file);
}
