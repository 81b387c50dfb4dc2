#include "support/sessions.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

const struct backend *cpu_backend(void) {
    const struct backend *backend;
    ASSERT_OK(cpu_backend_select(NULL, &backend, &test_error));
    return backend;
}

const struct backend *const *cpu_backends(void) {
    static const char *const CAPS[MAX_CPU_BACKENDS] = {"scalar", "avx2", "avx512", "neon"};
    static const struct backend *backends[MAX_CPU_BACKENDS + 1];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(CAPS); i++) {
        const struct backend *backend;
        if (cpu_backend_select(CAPS[i], &backend, NULL) == ASSAY_OK && strcmp(backend->isa, CAPS[i]) == 0)
            backends[count++] = backend;
    }
    assert_true(count > 0 && backends[count - 1] == cpu_backend());
    return backends;
}

assay_session *open_session(const struct network *network, const struct backend *backend,
                            assay_session_options options) {
    options.threads = options.threads ? options.threads : 1;
    assay_session *session;
    ASSERT_OK(session_create(network->model, backend, &options, &session, &test_error));
    for (size_t i = 0; i < network->model->info.input_count; i++)
        if (network->inputs[i].data)
            ASSERT_OK(assay_session_set_input(session, i, &network->inputs[i], &test_error));
    return session;
}

assay_session *open_cpu_session(const struct network *network) {
    return open_session(network, cpu_backend(), (assay_session_options){0});
}

const assay_tensor *run_session(assay_session *session) {
    ASSERT_OK(assay_session_run(session, &test_error));
    return assay_session_output(session, 0);
}

assay_report *verify_session(assay_session *session, const assay_verify_options *options) {
    assay_report *report;
    ASSERT_OK(assay_verify(session, options, &report, &test_error));
    return report;
}

assay_profile *describe_plan(assay_session *session) {
    assay_profile *profile;
    ASSERT_OK(assay_session_profile(session, 0, &profile, &test_error));
    return profile;
}

void assert_verifies(assay_session *session, size_t uncovered) {
    assay_report *report = verify_session(session, NULL);
    print_faults(report);
    assert_int_equal(report->fault_count, 0);
    assert_int_equal(report->uncovered_count, uncovered);
    assay_report_free(report);
}

void assert_verifies_on_every_isa(const struct network *network) {
    for (const struct backend *const *backend = cpu_backends(); *backend; backend++) {
        assay_session *session = open_session(network, *backend, (assay_session_options){0});
        assert_verifies(session, 0);
        assay_session_close(session);
    }
}

void print_faults(const assay_report *report) {
    for (size_t i = 0; i < report->step_count; i++) {
        const assay_step_info *step = report->steps[i]->step;
        const assay_difference *difference = report->steps[i]->difference;
        const assay_wrong_element *worst = &difference->worst[0];
        if (!difference->agrees)
            fprintf(stderr, "%s [%s]: %" PRIu64 " of %" PRIu64 " differ, %s; %.9g in place of %.9g +- %.3g\n",
                    step ? step_nodes(step).text : "the result", step ? step->kernel : "", difference->differing,
                    difference->count, difference->where, worst->actual, worst->expected, worst->allowed);
    }
}

static void append(struct text *list, const char *separator, const char *item) {
    size_t used = strlen(list->text), room = sizeof list->text - used;
    assert_in_range(snprintf(list->text + used, room, "%s%s", used ? separator : "", item), 0, room - 1);
}

struct text step_nodes(const assay_step_info *step) {
    struct text list = {""};
    for (size_t i = 0; i < step->node_count; i++)
        append(&list, " ", step->nodes[i]->name);
    return step->node_count ? list : (struct text){"(layout)"};
}

struct text blamed_nodes(const assay_report *report) {
    struct text list = {""};
    for (size_t i = 0; i < report->step_count; i++)
        if (!report->steps[i]->difference->agrees)
            append(&list, " | ", step_nodes(report->steps[i]->step).text);
    return list;
}

struct text planned_nodes(assay_session *session) {
    assay_profile *profile = describe_plan(session);
    struct text list = {""};
    for (size_t i = 0; i < profile->step_count; i++)
        append(&list, " | ", step_nodes(profile->steps[i]->step).text);
    assay_profile_free(profile);
    return list;
}

struct text blamed_on(const struct network *network, const struct backend *backend) {
    assay_session *session = open_session(network, backend, (assay_session_options){0});
    assay_report *report = verify_session(session, NULL);
    struct text blamed = blamed_nodes(report);
    assay_report_free(report);
    assay_session_close(session);
    return blamed;
}
