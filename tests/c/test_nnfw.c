/* The nnfw API: its states, statuses, shapes and layouts. */
#include "support/check.h"

#include <assay/nnfw/nnfw_experimental.h>
#include <assay/nnfw/nnfw_internal.h>

#include <stdio.h>

#define ASSERT_STATUS(call, name) assert_int_equal(call, NNFW_STATUS_##name)
#define ASSERT_DONE(call) ASSERT_STATUS(call, NO_ERROR)

/* y = Neg(x) in ONNX, both float32 of shape {n}x1x2x3. */
#define FLOAT_N_1_2_3 "\22\27\12\25\10\1\22\21\12\3\22\1n\12\2\10\1\12\2\10\2\12\2\10\3"
static uint8_t negation[] = "\10\10\102\2\20\15\72\111"    /* IR 8, opset 13, and a graph of */
                            "\12\13\12\1x\22\1y\42\3Neg"   /* a node, */
                            "\132\34\12\1x" FLOAT_N_1_2_3  /* an input */
                            "\142\34\12\1y" FLOAT_N_1_2_3; /* and an output */

static const float X[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
static const float MINUS_X[] = {-1, -2, -3, -4, -5, -6, -7, -8, -9, -10, -11, -12};
static const nnfw_tensorinfo TWO_IMAGES = {NNFW_TYPE_TENSOR_FLOAT32, 4, {2, 1, 2, 3}};
static const size_t IMAGE_BYTES = sizeof X / 2;

static nnfw_session *loaded(void) {
    nnfw_session *session;
    ASSERT_DONE(nnfw_create_session(&session));
    ASSERT_DONE(nnfw_load_circle_from_buffer(session, negation, sizeof negation - 1));
    return session;
}

static void set_buffers(nnfw_session *session, float *output, size_t output_bytes) {
    ASSERT_DONE(nnfw_set_input(session, 0, NNFW_TYPE_TENSOR_FLOAT32, X, sizeof X));
    ASSERT_DONE(nnfw_set_output(session, 0, NNFW_TYPE_TENSOR_FLOAT32, output, output_bytes));
}

static void an_empty_session_only_loads(void **state) {
    (void)state;
    nnfw_session *session;
    uint32_t count;
    char message[2048];
    ASSERT_STATUS(nnfw_create_session(NULL), UNEXPECTED_NULL);
    ASSERT_STATUS(nnfw_prepare(NULL), UNEXPECTED_NULL);
    ASSERT_DONE(nnfw_create_session(&session));
    ASSERT_STATUS(nnfw_prepare(session), INVALID_STATE);
    ASSERT_STATUS(nnfw_run(session), INVALID_STATE);
    ASSERT_STATUS(nnfw_input_size(session, &count), INVALID_STATE);
    ASSERT_STATUS(nnfw_set_available_backends(session, "cpu"), INVALID_STATE);
    ASSERT_STATUS(nnfw_load_model_from_file(session, NULL), UNEXPECTED_NULL);
    ASSERT_STATUS(nnfw_load_circle_from_buffer(session, negation, 0), ERROR);
    ASSERT_STATUS(nnfw_load_model_from_file(session, "absent.circle"), ERROR);
    ASSERT_DONE(nnfw_get_last_error_message(session, message, sizeof message));
    ASSERT_CONTAINS(message, "absent.circle");
    ASSERT_DONE(nnfw_load_model_from_modelfile(session, "examples/digits/digits.onnx"));
    ASSERT_DONE(nnfw_close_session(session));
}

static void a_loaded_session_is_described_and_configured(void **state) {
    (void)state;
    nnfw_session *session = loaded();
    nnfw_tensorinfo info;
    uint32_t number;
    char value[16];
    ASSERT_STATUS(nnfw_load_circle_from_buffer(session, negation, sizeof negation - 1), INVALID_STATE);
    ASSERT_STATUS(nnfw_set_input(session, 0, NNFW_TYPE_TENSOR_FLOAT32, X, sizeof X), INVALID_STATE);
    ASSERT_STATUS(nnfw_output_size(session, NULL), UNEXPECTED_NULL);
    ASSERT_DONE(nnfw_output_size(session, &number));
    assert_int_equal(number, 1);
    ASSERT_DONE(nnfw_output_tensorindex(session, "y", &number));
    assert_int_equal(number, 0);
    ASSERT_STATUS(nnfw_input_tensorindex(session, "y", &number), ERROR);
    ASSERT_STATUS(nnfw_input_tensorinfo(session, 1, &info), ERROR);
    ASSERT_DONE(nnfw_input_tensorinfo(session, 0, &info));
    assert_memory_equal(&info, (&(nnfw_tensorinfo){NNFW_TYPE_TENSOR_FLOAT32, 4, {1, 1, 2, 3}}), 32);

    ASSERT_DONE(nnfw_set_available_backends(session, "acl_cl;cpu"));
    ASSERT_DONE(nnfw_get_config(session, "BACKENDS", value, sizeof value));
    assert_string_equal(value, "acl_cl;cpu");
    ASSERT_STATUS(nnfw_get_config(session, "BACKENDS", value, 10), ERROR);
    ASSERT_STATUS(nnfw_set_config(session, "COLOUR", "red"), ERROR);
    ASSERT_STATUS(nnfw_set_op_backend(session, "Neg", "cpu"), DEPRECATED_API);
    ASSERT_DONE(nnfw_prepare(session));
    ASSERT_STATUS(nnfw_prepare(session), INVALID_STATE);
    ASSERT_STATUS(nnfw_set_workspace(session, "."), INVALID_STATE);
    nnfw_close_session(session);
}

static void a_shape_set_before_preparing_reaches_the_output(void **state) {
    (void)state;
    nnfw_session *session = loaded();
    nnfw_tensorinfo info = TWO_IMAGES;
    float y[12];
    info.dims[3] = 4;
    ASSERT_STATUS(nnfw_set_input_tensorinfo(session, 0, &info), ERROR);
    info.rank = NNFW_MAX_RANK + 1;
    ASSERT_STATUS(nnfw_set_input_tensorinfo(session, 0, &info), ERROR);
    ASSERT_DONE(nnfw_set_input_tensorinfo(session, 0, &TWO_IMAGES));
    ASSERT_DONE(nnfw_prepare(session));
    ASSERT_DONE(nnfw_output_tensorinfo(session, 0, &info));
    assert_memory_equal(&info, &TWO_IMAGES, sizeof info);
    set_buffers(session, y, sizeof y);
    ASSERT_DONE(nnfw_run(session));
    assert_memory_equal(y, MINUS_X, sizeof y);
    nnfw_close_session(session);
}

static void short_buffers_are_refused(void **state) {
    (void)state;
    nnfw_session *session = loaded();
    float y[12];
    ASSERT_DONE(nnfw_prepare(session));
    ASSERT_STATUS(nnfw_run(session), ERROR);
    ASSERT_STATUS(nnfw_set_input(session, 0, NNFW_TYPE_TENSOR_FLOAT32, NULL, 1), ERROR);
    set_buffers(session, y, IMAGE_BYTES);
    ASSERT_DONE(nnfw_run(session));
    ASSERT_DONE(nnfw_set_input_tensorinfo(session, 0, &TWO_IMAGES));
    ASSERT_STATUS(nnfw_run(session), INSUFFICIENT_OUTPUT_SIZE);
    set_buffers(session, y, sizeof y);
    ASSERT_DONE(nnfw_run(session));
    assert_memory_equal(y, MINUS_X, sizeof y);
    ASSERT_DONE(nnfw_set_input(session, 0, NNFW_TYPE_TENSOR_FLOAT32, X, sizeof X - 1));
    ASSERT_STATUS(nnfw_run(session), ERROR);
    nnfw_close_session(session);
}

static void buffers_may_hold_channels_first(void **state) {
    (void)state;
    nnfw_session *session = loaded();
    float y[6];
    ASSERT_DONE(nnfw_prepare(session));
    set_buffers(session, y, sizeof y);
    ASSERT_DONE(nnfw_set_input_layout(session, 0, NNFW_LAYOUT_CHANNELS_FIRST));
    ASSERT_DONE(nnfw_run(session));
    assert_memory_equal(y, ((float[]){-1, -3, -5, -2, -4, -6}), sizeof y);
    ASSERT_DONE(nnfw_set_output_layout(session, 0, NNFW_LAYOUT_CHANNELS_FIRST));
    ASSERT_DONE(nnfw_run(session));
    assert_memory_equal(y, MINUS_X, sizeof y);
    nnfw_close_session(session);
}

static void a_run_may_go_on_in_the_background(void **state) {
    (void)state;
    nnfw_session *session = loaded();
    float y[6];
    ASSERT_DONE(nnfw_prepare(session));
    set_buffers(session, y, sizeof y);
    ASSERT_STATUS(nnfw_await(session), ERROR);
    ASSERT_DONE(nnfw_run_async(session));
    ASSERT_STATUS(nnfw_run(session), INVALID_STATE);
    ASSERT_STATUS(nnfw_set_input_tensorinfo(session, 0, &TWO_IMAGES), INVALID_STATE);
    ASSERT_DONE(nnfw_await(session));
    assert_memory_equal(y, MINUS_X, sizeof y);
    ASSERT_DONE(nnfw_run_async(session));
    ASSERT_DONE(nnfw_close_session(session));
}

static void the_version_is_packed_into_a_word(void **state) {
    (void)state;
    uint32_t word;
    char version[32];
    ASSERT_DONE(nnfw_query_info_u32(NULL, NNFW_INFO_ID_VERSION, &word));
    snprintf(version, sizeof version, "%u.%u.%u", word >> 24, word >> 8 & 0xffff, word & 0xff);
    assert_string_equal(version, ASSAY_VERSION);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_session_only_loads),
        cmocka_unit_test(a_loaded_session_is_described_and_configured),
        cmocka_unit_test(a_shape_set_before_preparing_reaches_the_output),
        cmocka_unit_test(short_buffers_are_refused),
        cmocka_unit_test(buffers_may_hold_channels_first),
        cmocka_unit_test(a_run_may_go_on_in_the_background),
        cmocka_unit_test(the_version_is_packed_into_a_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
