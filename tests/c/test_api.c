/* The public API: its arguments, its option structs and the user's own memory. */
#include "support/layers.h"
#include "support/sessions.h"

#include <stdlib.h>

static const char DIGITS[] = "examples/digits/digits.onnx";

/* input0, of shape ?x3 > "scaled" (times 2) > "shifted" (plus 1, -2, -7) > "result" (ReLU) */
static int open_model(void **state) {
    static struct network network;
    network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(ASSAY_OPEN, 3));
    x = add_binary(&network, "scaled", BINARY_MUL, x, FLOATS(&network, 2));
    x = add_binary(&network, "shifted", BINARY_ADD, x, FLOATS(&network, 1, -2, -7));
    network_finish(&network, add_relu(&network, "result", x));
    *state = network.model;
    return 0;
}

static int close_model(void **state) {
    assay_model_close(*state);
    return 0;
}

static void set_rows(assay_session *session, int64_t rows) {
    static float data[] = {1, 2, 3, 4, 5, 6};
    ASSERT_OK(assay_session_set_input(session, 0, &(assay_tensor){ASSAY_FLOAT32, SHAPE(rows, 3), data}, &test_error));
}

static assay_session *start(const assay_model *model, assay_session_options options) {
    options.size = sizeof options;
    assay_session *session;
    ASSERT_OK(assay_session_create(model, &options, &session, &test_error));
    set_rows(session, 1);
    return session;
}

static void runs_on_both_back_ends(void **state) {
    static const char *const NAMES[] = {"cpu", "reference"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        assay_session *session = start(*state, (assay_session_options){.backend = NAMES[i], .threads = 3});
        const assay_session_info *info = assay_session_describe(session);
        assert_string_equal(info->backend, NAMES[i]);
        assert_int_equal(info->threads, 3);
        assert_int_equal(info->output_count, 1);
        assert_string_equal(info->output_names[0], "result");
        assert_null(assay_session_output(session, 0));
        ASSERT_VALUES(run_session(session), 3, 2, 0);
        assert_null(assay_session_output(session, 1));
        set_rows(session, 2);
        ASSERT_VALUES(run_session(session), 3, 2, 0, 9, 8, 5);
        ASSERT_SHAPE(&assay_session_output(session, 0)->shape, "2x3");
        assay_session_close(session);
    }
}

static void missing_arguments_are_refused(void **state) {
    assay_model *model = *state;
    assay_session *session;
    assay_report *report;
    assay_profile *profile;
    ASSERT_FAILS(assay_session_create(model, NULL, NULL, &test_error), ASSAY_BAD_ARGUMENT, "place for the session");
    ASSERT_FAILS(assay_model_print(model, ASSAY_GRAPH_TEXT, NULL, NULL, &test_error), ASSAY_BAD_ARGUMENT, "function");
    ASSERT_FAILS(assay_model_open(NULL, NULL, &model, &test_error), ASSAY_BAD_ARGUMENT, "needs a path");
    assert_null(model);
    ASSERT_FAILS(assay_model_from_memory(NULL, 4, NULL, &model, &test_error), ASSAY_BAD_ARGUMENT, "needs bytes");
    ASSERT_FAILS(assay_session_create(NULL, NULL, &session, &test_error), ASSAY_BAD_ARGUMENT, "needs a model");
    ASSERT_FAILS(assay_session_run(NULL, &test_error), ASSAY_BAD_ARGUMENT, "NULL");
    ASSERT_FAILS(assay_session_prepare(NULL, &test_error), ASSAY_BAD_ARGUMENT, "NULL");
    ASSERT_FAILS(assay_session_set_input(NULL, 0, NULL, &test_error), ASSAY_BAD_ARGUMENT, "needs a session");
    ASSERT_FAILS(assay_verify(NULL, NULL, &report, &test_error), ASSAY_BAD_ARGUMENT, "needs a session");
    ASSERT_FAILS(assay_compare(NULL, NULL, NULL, &report, &test_error), ASSAY_BAD_ARGUMENT, "two tensors");
    ASSERT_FAILS(assay_session_profile(NULL, 1, &profile, &test_error), ASSAY_BAD_ARGUMENT, "needs a session");
    assert_int_equal(assay_model_open("no/such/file", NULL, &model, NULL), ASSAY_BAD_FILE);

    assert_true(!model && !session && !report && !profile);
    assert_null(assay_model_describe(model));
    assert_null(assay_session_describe(session));
    assay_session_reset(session);
    assay_session_close(session);
    assay_report_free(report);
    assay_profile_free(profile);
    assay_model_close(model);
    assay_tensor_free(NULL);
}

static void bad_options_are_refused(void **state) {
    static const struct {
        assay_session_options options;
        const char *message;
    } CASES[] = {
        {{.backend = "abacus"}, "no back end \"abacus\""},
        {{.isa = "mmx"}, "mmx"},
        {{.threads = 100000}, "100000 threads"},
        {{.output_count = 1}, "name of output 0"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        assay_session_options options = CASES[i].options;
        options.size = sizeof options;
        assay_session *session;
        ASSERT_FAILS(assay_session_create(*state, &options, &session, &test_error), ASSAY_BAD_ARGUMENT,
                     CASES[i].message);
        assert_null(session);
    }
    assay_model *model;
    assay_model_options options = {.size = sizeof options, .allocator = &(assay_allocator){0}};
    ASSERT_FAILS(assay_model_open(DIGITS, &options, &model, &test_error), ASSAY_BAD_ARGUMENT, "allocator");
}

static void the_option_caps_the_instruction_set_before_the_environment(void **state) {
    setenv("ASSAY_ISA", "scalar", 1);
    assay_session *capped = start(*state, (assay_session_options){0});
    assay_session *best = start(*state, (assay_session_options){.isa = cpu_backend()->isa});
    unsetenv("ASSAY_ISA");
    assert_string_equal(assay_session_describe(capped)->isa, "scalar");
    assert_string_equal(assay_session_describe(best)->isa, cpu_backend()->isa);
    assay_session_close(capped);
    assay_session_close(best);
}

static void option_structs_may_be_older_or_newer(void **state) {
    assay_session *session;
    assay_session_options older = {
        .size = offsetof(assay_session_options, threads), .backend = "reference", .threads = SIZE_MAX};
    ASSERT_OK(assay_session_create(*state, &older, &session, &test_error));
    assert_string_equal(assay_session_describe(session)->backend, "reference");
    assert_int_equal(assay_session_describe(session)->threads, available_processors());
    assay_session_close(session);

    struct {
        assay_session_options known;
        size_t added;
    } newer = {{.size = sizeof newer, .threads = 2}, 0};
    ASSERT_OK(assay_session_create(*state, &newer.known, &session, &test_error));
    assert_int_equal(assay_session_describe(session)->threads, 2);
    assay_session_close(session);
    newer.added = 1;
    ASSERT_FAILS(assay_session_create(*state, &newer.known, &session, &test_error), ASSAY_UNSUPPORTED, "does not know");
    ASSERT_FAILS(assay_session_create(*state, &(assay_session_options){0}, &session, &test_error), ASSAY_BAD_ARGUMENT,
                 "`size`");
}

static void bad_inputs_are_refused(void **state) {
    assay_session *session;
    ASSERT_OK(assay_session_create(*state, NULL, &session, &test_error));
    float data[4] = {0};
    const struct {
        assay_tensor tensor;
        assay_status status;
        const char *message;
    } cases[] = {
        {{ASSAY_INT32, {2, {1, 3}}, data}, ASSAY_BAD_INPUT, "has type int32, but the model takes float32"},
        {{ASSAY_FLOAT32, {2, {1, 4}}, data}, ASSAY_BAD_INPUT, "has shape 1x4, but the model takes ?x3"},
        {{ASSAY_FLOAT32, {1, {3}}, data}, ASSAY_BAD_INPUT, "batch axis is missing"},
        {{ASSAY_FLOAT32, {2, {-5, 3}}, data}, ASSAY_BAD_INPUT, "negative"},
        {{ASSAY_FLOAT32, {2, {1, 3}}, NULL}, ASSAY_BAD_ARGUMENT, "is NULL"},
        {{ASSAY_FLOAT32, {2, {1, 3}}, (char *)data + 1}, ASSAY_BAD_ARGUMENT, "not aligned"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(assay_session_set_input(session, 0, &cases[i].tensor, &test_error), cases[i].status,
                     cases[i].message);
    ASSERT_FAILS(assay_session_set_input(session, 1, &cases[0].tensor, &test_error), ASSAY_BAD_ARGUMENT, "no input 1");
    ASSERT_FAILS(assay_session_run(session, &test_error), ASSAY_BAD_ARGUMENT, "\"input0\" has not been set");

    ASSERT_OK(assay_session_set_input(session, 0, &(assay_tensor){ASSAY_FLOAT32, SHAPE(0, 3), NULL}, &test_error));
    ASSERT_SHAPE(&run_session(session)->shape, "0x3");
    assay_session_close(session);
}

static void a_shape_that_the_model_cannot_take_is_the_inputs_fault(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(ASSAY_OPEN));
    network_finish(&network, add_binary(&network, "sum", BINARY_ADD, x, FLOATS(&network, 1, 2, 3)));
    network.inputs[0] = network_data(&network, SHAPE(2));
    assay_session *session = open_cpu_session(&network);
    assert_int_equal(assay_session_run(session, &test_error), ASSAY_BAD_INPUT);
    ASSERT_CONTAINS(test_error.message, "node \"sum\"");
    ASSERT_CONTAINS(test_error.message, "\"input0\" has shape 2");

    ASSERT_OK(
        assay_session_set_input(session, 0, &(assay_tensor){ASSAY_FLOAT32, SHAPE(1), (float[]){10}}, &test_error));
    ASSERT_VALUES(run_session(session), 11, 12, 13);
    assay_session_close(session);
    network_close(&network);
}

static void outputs_go_to_the_users_buffer(void **state) {
    assay_session *session = start(*state, (assay_session_options){0});
    float buffer[] = {-1, -1, -1, -1, -1};
    const assay_tensor whole = {ASSAY_FLOAT32, SHAPE(5), buffer};
    ASSERT_FAILS(assay_session_set_output_buffer(session, 1, buffer, 12, &test_error), ASSAY_BAD_ARGUMENT, "output 1");
    ASSERT_FAILS(assay_session_set_output_buffer(session, 0, (char *)buffer + 2, 12, &test_error), ASSAY_BAD_ARGUMENT,
                 "not aligned");
    ASSERT_OK(assay_session_set_output_buffer(session, 0, buffer + 1, 3 * sizeof(float), &test_error));
    assert_ptr_equal(run_session(session)->data, buffer + 1);
    ASSERT_VALUES(&whole, -1, 3, 2, 0, -1);

    set_rows(session, 2);
    ASSERT_FAILS(assay_session_run(session, &test_error), ASSAY_BAD_ARGUMENT,
                 "needs 24 bytes, but its buffer holds 12");
    assert_null(assay_session_output(session, 0));
    ASSERT_OK(assay_session_set_output_buffer(session, 0, NULL, 0, &test_error));
    ASSERT_VALUES(run_session(session), 3, 2, 0, 9, 8, 5);
    ASSERT_VALUES(&whole, -1, 3, 2, 0, -1);
    assay_session_close(session);
}

static void a_taken_output_outlives_its_session(void **state) {
    assay_session *session = start(*state, (assay_session_options){0});
    assay_tensor *taken, *refused;
    ASSERT_FAILS(assay_session_take_output(session, 0, &refused, &test_error), ASSAY_BAD_ARGUMENT, "no output 0");
    const void *data = run_session(session)->data;
    const assay_tensor result = *assay_session_output(session, 0);
    ASSERT_FAILS(assay_session_set_input(session, 0, &result, &test_error), ASSAY_BAD_ARGUMENT,
                 "the next run overwrites output 0");
    ASSERT_OK(assay_session_take_output(session, 0, &taken, &test_error));
    assert_ptr_equal(taken->data, data);
    assert_null(assay_session_output(session, 0));
    assert_ptr_not_equal(run_session(session)->data, data);

    float buffer[3];
    ASSERT_OK(assay_session_set_output_buffer(session, 0, buffer, sizeof buffer, &test_error));
    run_session(session);
    ASSERT_FAILS(assay_session_take_output(session, 0, &refused, &test_error), ASSAY_BAD_ARGUMENT, "a buffer of yours");
    assay_session_close(session);
    ASSERT_VALUES(taken, 3, 2, 0);
    assay_tensor_free(taken);
}

static void a_list_gives_back_its_items_and_survives_damage(void **state) {
    (void)state;
    const assay_tensor items[] = {{ASSAY_INT8, SHAPE(3), (int8_t[]){1, -2, 3}},
                                  {ASSAY_FLOAT32, SHAPE(2, 0), NULL},
                                  {ASSAY_FLOAT64, {0}, (double[]){0.5}}};
    assay_tensor *list, item;
    ASSERT_OK(assay_list_create(items, COUNT_OF(items), &list, &test_error));
    assert_int_equal(assay_list_length(list), 3);
    assert_int_equal(assay_list_length(&items[0]), 0);
    ASSERT_OK(assay_list_item(list, 0, &item, &test_error));
    ASSERT_VALUES(&item, 1, -2, 3);
    ASSERT_OK(assay_list_item(list, 1, &item, &test_error));
    ASSERT_SHAPE(&item.shape, "2x0");
    ASSERT_FAILS(assay_list_item(list, 3, &item, &test_error), ASSAY_BAD_ARGUMENT, "no item 3");

    uint64_t *words = list->data;
    const char *end = (const char *)(words + assay_tensor_count(list));
    for (size_t bit = 0; bit < 64 * assay_tensor_count(list); bit++) {
        words[bit / 64] ^= (uint64_t)1 << bit % 64;
        for (size_t i = 0; i < assay_list_length(list); i++)
            if (assay_list_item(list, i, &item, NULL) == ASSAY_OK)
                assert_true((const char *)item.data + assay_tensor_count(&item) * assay_dtype_size(item.dtype) <= end);
        words[bit / 64] ^= (uint64_t)1 << bit % 64;
    }
    assay_tensor_free(list);
}

static void any_tensor_can_be_read_by_name(void **state) {
    const char *names[] = {"shifted", "input0", "result", "scaled", "shifted"};
    assay_session *session = start(*state, (assay_session_options){.outputs = names, .output_count = COUNT_OF(names)});
    ASSERT_VALUES(run_session(session), 3, 2, -1);
    ASSERT_VALUES(assay_session_output(session, 1), 1, 2, 3);
    ASSERT_VALUES(assay_session_output(session, 2), 3, 2, 0);
    ASSERT_VALUES(assay_session_output(session, 3), 2, 4, 6);
    ASSERT_VALUES(assay_session_output(session, 4), 3, 2, -1);
    assert_verifies(session, 0);
    assay_session_close(session);

    names[0] = "shfited";
    assay_session_options options = {.size = sizeof options, .outputs = names, .output_count = 1};
    ASSERT_FAILS(assay_session_create(*state, &options, &session, &test_error), ASSAY_BAD_ARGUMENT,
                 "no tensor named \"shfited\"");
}

static void a_tensor_that_fusion_would_remove_comes_in_the_files_layout(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1, 1, 1, 3));
    struct value *filter = network_constant(&network, ASSAY_FLOAT32, SHAPE(2, 1, 1, 1), (double[]){10, -1});
    struct conv_attrs attrs = {.window = UNIT_WINDOW, .groups = 1};
    network_finish(&network, add_relu(&network, "relu", NODE(&network, "conv", &op_conv, &attrs, x, filter)));
    network.inputs[0].data = (float[]){1, 2, 3};
    assay_session *session =
        open_session(&network, cpu_backend(),
                     (assay_session_options){.outputs = (const char *[]){"conv", "relu"}, .output_count = 2});
    ASSERT_VALUES(run_session(session), 10, 20, 30, -1, -2, -3);
    ASSERT_VALUES(assay_session_output(session, 1), 10, 20, 30, 0, 0, 0);
    assay_session_close(session);
    network_close(&network);
}

static void a_model_in_memory_is_the_same_as_in_its_file(void **state) {
    (void)state;
    struct bytes file;
    ASSERT_OK(file_map(DIGITS, &file, &test_error));
    assay_model *models[2];
    ASSERT_OK(assay_model_open(DIGITS, NULL, &models[0], &test_error));
    ASSERT_OK(assay_model_from_memory(file.data, file.length, NULL, &models[1], &test_error));
    assay_tensor *input;
    ASSERT_OK(assay_model_random_input(models[0], 0, NULL, 1, &input, &test_error));
    assay_session *sessions[2];
    for (size_t i = 0; i < 2; i++) {
        const assay_model_info *info = assay_model_describe(models[i]);
        assert_string_equal(info->inputs[0]->name, "image");
        ASSERT_SHAPE(&info->inputs[0]->shape, "1x1x28x28");
        assert_string_equal(info->outputs[0]->name, "probabilities");
        ASSERT_OK(assay_session_create(models[i], NULL, &sessions[i], &test_error));
        ASSERT_OK(assay_session_set_input(sessions[i], 0, input, &test_error));
        assert_verifies(sessions[i], 0);
    }
    assert_true(same_bits(assay_session_output(sessions[0], 0), assay_session_output(sessions[1], 0)));
    for (size_t i = 0; i < 2; i++) {
        assay_session_close(sessions[i]);
        assay_model_close(models[i]);
    }
    assay_tensor_free(input);
    file_unmap(&file);
}

static void count_step(void *user, const char *task, size_t steps, size_t total) {
    assert_true(*task && total == 0);
    assert_int_equal(steps, ++*(size_t *)user);
}

static void profiles_and_verdicts_list_the_same_steps(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *x = add_dense(&network, "dense", network_input(&network, ASSAY_FLOAT32, SHAPE(2, 5)), 7);
    network_finish(&network, NODE(&network, "softmax", &op_softmax, &(struct softmax_attrs){.axis = 1}, x));
    struct backend backend = *cpu_backend();
    backend.measure_peak = NULL; /* which takes long in an emulator */
    assay_session *session = open_session(&network, &backend, (assay_session_options){0});
    assay_profile *profile;
    ASSERT_OK(assay_session_profile(session, 3, &profile, &test_error));
    size_t judged = 0;
    assay_verify_options options = {.size = sizeof options, .progress = count_step, .user = &judged};
    assay_report *report = verify_session(session, &options);
    assert_true(profile->complete && profile->step_count == 2 && report->step_count == 2 && judged == 2);
    for (size_t i = 0; i < 2; i++) {
        assert_string_equal(profile->steps[i]->step->main_node->name, i ? "softmax" : "dense");
        assert_ptr_equal(profile->steps[i]->step->main_node, report->steps[i]->step->main_node);
        ASSERT_SHAPE(&profile->steps[i]->step->output_shape, "2x7");
    }
    assert_true(profile->steps[0]->step->flops == 2 * 2 * 5 * 7);
    assert_int_equal(profile->output_bytes, sizeof(float[2][7]));
    assay_report_free(report);
    assay_profile_free(profile);
    assay_session_close(session);
    network_close(&network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_on_both_back_ends),
        cmocka_unit_test(missing_arguments_are_refused),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(the_option_caps_the_instruction_set_before_the_environment),
        cmocka_unit_test(option_structs_may_be_older_or_newer),
        cmocka_unit_test(bad_inputs_are_refused),
        cmocka_unit_test(a_shape_that_the_model_cannot_take_is_the_inputs_fault),
        cmocka_unit_test(outputs_go_to_the_users_buffer),
        cmocka_unit_test(a_taken_output_outlives_its_session),
        cmocka_unit_test(a_list_gives_back_its_items_and_survives_damage),
        cmocka_unit_test(any_tensor_can_be_read_by_name),
        cmocka_unit_test(a_tensor_that_fusion_would_remove_comes_in_the_files_layout),
        cmocka_unit_test(a_model_in_memory_is_the_same_as_in_its_file),
        cmocka_unit_test(profiles_and_verdicts_list_the_same_steps),
    };
    return cmocka_run_group_tests(tests, open_model, close_model);
}
