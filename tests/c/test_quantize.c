/* assay_quantize from C: both kinds of samples, either layout, and a lack of memory. */
#include "support/check.h"
#include "support/counting_allocator.h"
#include "support/scratch_file.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

enum { SAMPLES = 3, SIDE = 4, ELEMENTS = SIDE * SIDE * SIDE };

static const assay_session_options ONE_THREAD = {.size = sizeof ONE_THREAD, .threads = 1};
static float pixels[SAMPLES][ELEMENTS];
static assay_tensor tensors[SAMPLES];
static const assay_samples ARRAYS = {.size = sizeof ARRAYS, .count = SAMPLES, .tensors = tensors};

static assay_model *build(assay_layout layout, const assay_allocator *allocator) {
    const assay_network_options options = {.size = sizeof options, .allocator = allocator};
    const assay_conv_options conv = {.size = sizeof conv, .layout = layout, .kernel = {2, 2}};
    assay_network *net;
    assay_model *model;
    ASSERT_OK(assay_network_create(&options, &net, &test_error));
    assay_value *x = assay_network_input(net, "x", ASSAY_FLOAT32, &tensors[0].shape);
    x = assay_network_unary(net, NULL, ASSAY_UNARY_RELU, assay_network_conv_layer(net, "conv", x, 4, &conv));
    x = assay_network_dense_layer(net, "dense", x, 5, NULL);
    ASSERT_OK(assay_network_finish(net, &x, 1, &model, &test_error));
    assay_network_close(net);
    return model;
}

static void both_layouts_stay_close(void **state) {
    (void)state;
    const assay_layout layouts[] = {ASSAY_CHANNELS_FIRST, ASSAY_CHANNELS_LAST};
    const assay_quantize_options options = {.size = sizeof options, .session = &ONE_THREAD};
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        assay_model *model = build(layouts[i], NULL);
        assay_quantization *result;
        ASSERT_OK(assay_quantize(model, &ARRAYS, scratch_path, &options, &result, &test_error));
        assert_true(result->outputs[0]->relative_error > 0 && result->outputs[0]->relative_error < 0.03);
        assay_quantization_free(result);
        assay_model_close(model);
    }
}

static assay_status fail_on_the_last(void *user, size_t sample, assay_tensor *inputs, assay_error *error) {
    (void)user;
    inputs[0] = tensors[sample];
    return sample + 1 < SAMPLES ? ASSAY_OK : FAIL(error, ASSAY_BAD_FILE, "the camera is off");
}

static void bad_samples_are_reported(void **state) {
    (void)state;
    assay_model *model = build(ASSAY_CHANNELS_FIRST, NULL);
    assay_samples samples = {.size = sizeof samples, .read = fail_on_the_last};
    ASSERT_FAILS(assay_quantize(model, &samples, scratch_path, NULL, NULL, &test_error), ASSAY_BAD_ARGUMENT,
                 "one sample");
    samples.count = SAMPLES;
    ASSERT_FAILS(assay_quantize(model, &samples, scratch_path, NULL, NULL, &test_error), ASSAY_BAD_FILE,
                 "sample 2: the camera");
    assay_model_close(model);
}

static void refuse_each_allocation(const char *destination, const assay_quantize_options *options) {
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    assay_status status;
    do {
        assay_model *model = build(ASSAY_CHANNELS_FIRST, &counter.allocator);
        refuse_next_request(&counter);
        status = assay_quantize(model, &ARRAYS, destination, options, NULL, &test_error);
        assay_model_close(model);
        assert_int_equal(counter.live_blocks, 0);
    } while (met_refusal(&counter, status));
}

static void each_allocation_may_fail(void **state) {
    (void)state;
    const assay_quantize_options options = {
        .size = sizeof options, .calibration = ASSAY_CALIBRATION_PERCENTILE, .session = &ONE_THREAD, .budget = 0.5};
    refuse_each_allocation(scratch_path, &options);
}

static void each_allocation_for_tflite_may_fail(void **state) {
    (void)state;
    const assay_quantize_options options = {.size = sizeof options, .session = &ONE_THREAD, .integer_io = true};
    char destination[64];
    snprintf(destination, sizeof destination, "%s.tflite", scratch_path);
    refuse_each_allocation(destination, &options);
    assert_int_equal(unlink(destination), 0);
}

static int set_up(void **state) {
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        for (size_t i = 0; i < ELEMENTS; i++)
            pixels[sample][i] = sinf((float)(sample * ELEMENTS + i));
        tensors[sample] = (assay_tensor){ASSAY_FLOAT32, {4, {1, SIDE, SIDE, SIDE}}, pixels[sample]};
    }
    return make_scratch_file(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_layouts_stay_close),
        cmocka_unit_test(bad_samples_are_reported),
        cmocka_unit_test(each_allocation_may_fail),
        cmocka_unit_test(each_allocation_for_tflite_may_fail),
    };
    return cmocka_run_group_tests(tests, set_up, remove_scratch_file);
}
