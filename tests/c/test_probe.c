/* The probe's cases are repeatable, and it finds a planted fault and shrinks it. */
#include "support/faults.h"
#include "support/sessions.h"

#include <stdio.h>
#include <string.h>

enum { WRONG_CHANNEL = 8, NAMED_NODES = 64 };

static assay_probe_case *generate(const assay_probe_options *options, uint64_t index) {
    assay_probe_case *generated;
    ASSERT_OK(assay_probe_generate(options, index, &generated, &test_error));
    return generated;
}

static void hash_text(void *user, const char *text, size_t length) {
    uint64_t *hash = user;
    for (size_t i = 0; i < length; i++)
        *hash = (*hash ^ (uint8_t)text[i]) * 0x100000001b3U;
}

/* Frees the case. */
static uint64_t fingerprint(assay_probe_case *subject) {
    uint64_t hash = subject->threads;
    ASSERT_OK(assay_model_print(subject->model, ASSAY_GRAPH_TEXT, hash_text, &hash, &test_error));
    for (size_t i = 0; i < subject->model->info.input_count; i++) {
        const assay_tensor *input = subject->inputs[i];
        hash_text(&hash, input->data, assay_tensor_count(input) * assay_dtype_size(input->dtype));
    }
    assay_probe_case_free(subject);
    return hash;
}

static bool never_fails(void *user, const assay_probe_case *candidate) {
    (void)user, (void)candidate;
    return false;
}

static void a_case_follows_from_its_seed_and_index_and_from_its_record(void **state) {
    (void)state;
    const assay_probe_options other = {.size = sizeof other, .seed = 1};
    for (uint64_t index = 0; index < 60; index++) {
        assay_probe_case *first = generate(NULL, index), *replayed;
        ASSERT_OK(assay_probe_shrink(first, never_fails, NULL, 3, &replayed, &test_error));
        uint64_t expected = fingerprint(first);
        assert_true(fingerprint(replayed) == expected);
        assert_true(fingerprint(generate(NULL, index)) == expected);
        assert_true(fingerprint(generate(&other, index)) != expected);
    }
}

static void bad_arguments_are_refused(void **state) {
    (void)state;
    assay_probe_case *generated;
    assay_probe_options options = {.size = sizeof options, .operators = (const char *[]){"cnov"}, .operator_count = 1};
    ASSERT_FAILS(assay_probe_generate(&options, 0, &generated, &test_error), ASSAY_BAD_ARGUMENT, "\"cnov\" is none");
    ASSERT_FAILS(assay_probe_generate(NULL, 0, NULL, &test_error), ASSAY_BAD_ARGUMENT, "needs a place");
    ASSERT_FAILS(assay_probe_shrink(NULL, never_fails, NULL, 1, &generated, &test_error), ASSAY_BAD_ARGUMENT, "needs");
    assay_probe_case_free(NULL);
}

/* On a back end whose convolutions are a little wrong just past the first eight channels. */
static bool shows_planted_fault(void *user, const assay_probe_case *subject) {
    (void)user;
    char names[NAMED_NODES][16];
    struct fault *faults = test_calloc(NAMED_NODES, sizeof *faults);
    for (int i = 0; i < NAMED_NODES; i++) {
        (void)snprintf(names[i], sizeof names[i], "conv%d", i);
        faults[i] = (struct fault){.tensor = names[i], .at = {ALL, WRONG_CHANNEL, ALL, ALL}, .amount = 1e-3};
    }
    struct faulty_backend faulty;
    faulty_backend_start(&faulty, cpu_backend(), NULL);
    faulty.faults = faults;
    faulty.fault_count = NAMED_NODES;
    assay_session *session;
    ASSERT_OK(
        session_create(subject->model, &faulty.backend, &(assay_session_options){.threads = 1}, &session, &test_error));
    for (size_t i = 0; i < subject->model->info.input_count; i++)
        ASSERT_OK(assay_session_set_input(session, i, subject->inputs[i], &test_error));
    assay_report *report;
    bool fails = assay_verify(session, NULL, &report, NULL) == ASSAY_OK && report->fault_count > 0;
    assay_report_free(report);
    assay_session_close(session);
    test_free(faults);
    return fails;
}

static void a_planted_fault_is_found_and_shrunk(void **state) {
    (void)state;
    size_t found = 0;
    for (uint64_t index = 0; index < 400 && found < 3; index++) {
        assay_probe_case *subject = generate(NULL, index), *smallest;
        if (subject->model->info.node_count >= 5 && shows_planted_fault(NULL, subject)) {
            ASSERT_OK(assay_probe_shrink(subject, shows_planted_fault, NULL, 1000, &smallest, &test_error));
            const assay_model_info *info = &smallest->model->info;
            assert_int_equal(info->node_count, 1);
            assert_string_equal(info->nodes[0]->op_type, "conv");
            assert_int_equal(shape_count(&info->outputs[0]->shape), WRONG_CHANNEL + 1);
            assert_in_range(assay_tensor_count(smallest->inputs[0]), 1, WRONG_CHANNEL + 1);
            assay_probe_case_free(smallest);
            found++;
        }
        assay_probe_case_free(subject);
    }
    assert_int_equal(found, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_case_follows_from_its_seed_and_index_and_from_its_record),
        cmocka_unit_test(bad_arguments_are_refused),
        cmocka_unit_test(a_planted_fault_is_found_and_shrunk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
