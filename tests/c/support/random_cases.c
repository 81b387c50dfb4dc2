#include "support/random_cases.h"

#include "aot/target.h"
#include "base/arithmetic.h"
#include "support/counting_allocator.h"
#include "support/cross_packing.h"
#include "support/devices.h"
#include "support/sessions.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int32_t random_extent(struct network *network, int32_t limit) {
    return choose_extent(&(struct choices){.random = &network->random}, limit);
}

assay_shape random_shape(struct network *network, int rank, int32_t limit) {
    return choose_shape(&(struct choices){.random = &network->random}, rank, limit);
}

assay_shape random_narrowing(struct network *network, assay_shape shape) {
    return choose_narrowing(&(struct choices){.random = &network->random}, shape);
}

int32_t random_axis(struct network *network, int rank) {
    return choose_axis(&(struct choices){.random = &network->random}, rank);
}

struct unary_attrs random_activation(struct network *network) {
    enum unary_kind kind = random_int(&network->random, UNARY_CLIP, UNARY_LAST_ACTIVATION);
    if (random_one_in(&network->random, 3))
        return RELU;
    return (struct unary_attrs){kind, kind == UNARY_CLIP ? -0.25f : 0.2f, 0.5f};
}

struct value *random_operand(struct network *network, assay_shape shape) {
    return random_one_in(&network->random, 4) ? network_input(network, ASSAY_FLOAT32, shape)
                                              : network_weights(network, shape, 1);
}

static void draw_indices(struct network *network, const struct type *type, char *data, const int64_t *extents,
                         size_t period) {
    for (size_t i = 0; i < shape_count(&type->shape); i++) {
        union cell index = {.integer = random_int(&network->random, -extents[i % period], extents[i % period] - 1)};
        cells_store(type->dtype, &index, 1, data + i * assay_dtype_size(type->dtype));
    }
}

struct value *random_index_input(struct network *network, assay_shape shape, const int64_t *extents, size_t period) {
    struct value *indices = network_input(network, ONE_OF(&network->random, ASSAY_INT32, ASSAY_INT64), shape);
    draw_indices(network, &indices->type, input_data(network, indices), extents, period);
    return indices;
}

struct value *random_index_constant(struct network *network, assay_shape shape, const int64_t *extents, size_t period) {
    struct type type = {.dtype = ONE_OF(&network->random, ASSAY_INT32, ASSAY_INT64), .shape = shape};
    void *data;
    struct value *indices = builder_new_constant(&network->builder, &type, &data);
    ASSERT_OK(network->builder.status);
    draw_indices(network, &type, data, extents, period);
    return indices;
}

/* The residual is an inner tensor, so that the kernel may overwrite it. */
struct value *add_random_epilogue(struct network *network, struct value *y) {
    if (random_one_in(&network->random, 2)) {
        struct value *residual = float_input(network, y->type.shape);
        y = add_binary(network, NULL, BINARY_ADD, y, add_unary(network, NULL, UNARY_NEG, residual));
    }
    struct unary_attrs activation = random_activation(network);
    return random_one_in(&network->random, 4) ? y : NODE(network, NULL, &op_unary, &activation, y);
}

struct window random_window(struct network *network, int rank, int64_t extents[MAX_SPATIAL]) {
    static const int32_t LONGEST[] = {0, 60, 13, 5};
    struct window window = choose_window(&(struct choices){.random = &network->random}, rank);
    for (int i = 0; i < rank; i++) {
        int32_t needed = (window.size[i] - 1) * window.dilation[i] + 1 - window.pad_begin[i] - window.pad_end[i];
        extents[i] = max_int(random_extent(network, LONGEST[rank]), needed);
    }
    return window;
}

struct trial {
    const struct case_family *family;
    const struct network *network;
    const struct backend *backend;
    size_t seed;
};

static void write_to_stderr(void *user, const char *text, size_t length) {
    (void)user;
    fwrite(text, 1, length, stderr);
}

void print_network(const struct network *network) {
    ASSERT_OK(assay_model_print(network->model, ASSAY_GRAPH_TEXT, write_to_stderr, NULL, &test_error));
}

_Noreturn static void fail_trial(const struct trial *trial, const char *complaint) {
    print_network(trial->network);
    const struct backend *backend = trial->backend;
    FAIL_TEST("case %zu on %s: %s", trial->seed, backend->device ? backend->device->name : backend->isa, complaint);
}

/* Blanks the word out, if the list has it. */
static void strike_out(char *list, const char *word) {
    size_t length = strlen(word);
    for (char *at = list; *at; at += strspn(at, " ")) {
        size_t span = strcspn(at, " ");
        if (span == length && strncmp(at, word, length) == 0)
            memset(at, ' ', length);
        at += span;
    }
}

static void check_verdict(const struct trial *trial, assay_session *session, struct text *unseen_kernels) {
    assay_report *report = verify_session(session, NULL);
    print_faults(report);
    if (report->fault_count || report->uncovered_count)
        fail_trial(trial, report->fault_count ? "a step is wrong" : "a node is not covered");
    for (size_t i = 0; i < report->step_count; i++) {
        const assay_step_info *step = report->steps[i]->step;
        if (!step->on_reference)
            strike_out(unseen_kernels->text, step->kernel);
        else if (!trial->family->may_use_reference)
            fail_trial(trial, "a step has no fast kernel");
    }
    assay_report_free(report);
}

static void check_on_device(const struct trial *trial, const assay_session *session) {
    for (size_t stage = 0; stage < session->executor.program->stage_count; stage++)
        for (const struct plan *plan = session->executor.plans[stage]; plan; plan = plan->next)
            for (size_t i = 0; i < plan->graph->nodes.count; i++)
                if (plan->steps[i].is_on_host && !trial->family->may_use_reference) {
                    fprintf(stderr, "on the host: %s\n", plan->steps[i].kernel);
                    fail_trial(trial, "a step has no kernel on the device");
                }
}

static void check_same_bits(const struct trial *trial, const assay_session *single, size_t threads) {
    assay_session *session = open_session(trial->network, trial->backend, (assay_session_options){.threads = threads});
    run_session(session);
    for (size_t i = 0; i < session->info.output_count; i++)
        if (!same_bits(assay_session_output(session, i), assay_session_output(single, i)))
            fail_trial(trial, "the bits depend on the number of threads");
    assay_session_close(session);
}

/* The verifier sees each result as its step leaves it, and would miss one that is overwritten afterwards. */
static void check_end_results(const struct trial *trial, const assay_session *session) {
    assay_session *reference = open_session(trial->network, &reference_backend, (assay_session_options){0});
    run_session(reference);
    for (size_t i = 0; i < session->info.output_count; i++) {
        assay_report *report;
        ASSERT_OK(assay_compare(assay_session_output(session, i), assay_session_output(reference, i), NULL, &report,
                                &test_error));
        print_faults(report);
        if (report->fault_count)
            fail_trial(trial, "an output differs from the reference back end's");
        assay_report_free(report);
    }
    assay_session_close(reference);
}

static void check_trial(const struct trial *trial, struct text *unseen_kernels) {
    assay_session *session = open_session(trial->network, trial->backend, (assay_session_options){0});
    check_verdict(trial, session, unseen_kernels);
    check_same_bits(trial, session, 2);
    if (trial->backend->device) {
        check_on_device(trial, session);
    } else {
        check_same_bits(trial, session, 5);
        if (trial->seed % 4 == 0 && !packs_alike_across(trial->network, trial->backend))
            fail_trial(trial, "another machine would pack other bytes");
    }
    if (trial->family->is_continuous)
        check_end_results(trial, session);
    assay_session_close(session);
}

size_t test_effort(void) {
    const char *setting = getenv("ASSAY_TEST_EFFORT");
    return setting ? max_size(strtoul(setting, NULL, 10), 1) : 1;
}

/* With `unseen_kernels` for each back end, or for them all. */
static void run_cases(const struct case_family *family, const struct backend *const *backends,
                      struct text *unseen_kernels, bool for_each) {
    const char *only = getenv("ASSAY_TEST_FAMILY"), *cap = getenv("ASSAY_TEST_CASES");
    if (only && (!family->name || strcmp(only, family->name) != 0))
        skip();
    size_t cases = cap ? min_size(family->cases, strtoul(cap, NULL, 10)) : family->cases * test_effort();
    size_t buffers = live_device_buffers();
    /* This allocator fills fresh memory with NaNs, which exposes an element that a kernel leaves unwritten. */
    static struct counting_allocator counter;
    counting_allocator_start(&counter);
    for (size_t seed = 0; seed < cases; seed++) {
        struct network network = network_start(seed, &counter.allocator);
        network_finish(&network, family->build(&network));
        for (size_t i = 0; backends[i]; i++)
            check_trial(&(struct trial){family, &network, backends[i], seed}, &unseen_kernels[for_each ? i : 0]);
        network_close(&network);
    }
    assert_int_equal(counter.live_blocks, 0);
    assert_int_equal(live_device_buffers(), buffers);
    for (size_t i = 0; backends[i] && !cap; i++) {
        const char *unseen = unseen_kernels[for_each ? i : 0].text;
        unseen += strspn(unseen, " ");
        if (*unseen)
            FAIL_TEST("no case on %s used: %s", for_each ? backends[i]->isa : backends[i]->name, unseen);
    }
}

void test_device_family(void **state) {
    const struct case_family *family = *state;
    struct text unseen_kernels = {0};
    strncpy(unseen_kernels.text, family->kernels, sizeof unseen_kernels.text - 1);
    run_cases(family, device_backends(), &unseen_kernels, false);
}

void test_family(void **state) {
    const struct case_family *family = *state;
    if (tests_are_on_device()) {
        run_cases(family, device_backends(), &(struct text){""}, false);
        return;
    }
    const struct backend *backends[MAX_CPU_BACKENDS + 2] = {0};
    size_t count = 0;
    for (const struct backend *const *own = cpu_backends(); *own; own++)
        backends[count++] = *own;
    if (family->includes_cortex_m) {
        struct target target;
        ASSERT_OK(target_find("cortex-m", NULL, &target, &test_error));
        backends[count] = target.backend;
    }
    struct text unseen_kernels[COUNT_OF(backends)] = {0};
    for (size_t i = 0; backends[i]; i++)
        strncpy(unseen_kernels[i].text, family->kernels, sizeof unseen_kernels[i].text - 1);
    run_cases(family, backends, unseen_kernels, true);
}
