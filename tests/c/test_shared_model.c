/* Many threads do different things with one model at once, and each gets what it would get alone. This is above all for
 * ThreadSanitizer. cmocka's assertions belong to the main thread. */
#include "base/map.h"
#include "support/clients.h"
#include "support/counting_allocator.h"
#include "support/layers.h"
#include "support/sessions.h"

#include <pthread.h>

enum action { RUN, PLAN, VERIFY, PRINT, ACTION_COUNT };
/* Errands differ in their action, back end, output, shape and threads. */
enum { RUNNERS = 8, ERRANDS = ACTION_COUNT * 2 * 2 * 3, SHAPES_PER_SESSION = 2 };

struct subject {
    const assay_model *model;
    const char *outputs[2];
    assay_shape shape;
    int open_axis; /* or -1 */
};

static void mix(void *digest, const char *bytes, size_t length) {
    *(uint64_t *)digest = *(uint64_t *)digest * 31 + hash_bytes(bytes, length);
}

static assay_status act(const assay_model *model, assay_session *session, enum action action, uint64_t *digest,
                        assay_error *error) {
    if (action == PRINT)
        return assay_model_print(model, ASSAY_GRAPH_TEXT, mix, digest, error);
    if (action == PLAN) {
        assay_profile *profile;
        TRY(assay_session_profile(session, 0, &profile, error));
        mix(digest, (const char *)&profile->arena_bytes, sizeof profile->arena_bytes);
        assay_profile_free(profile);
        return ASSAY_OK;
    }
    assay_report *report = NULL;
    TRY(action == VERIFY ? assay_verify(session, NULL, &report, error) : assay_session_run(session, error));
    size_t faults = report ? report->fault_count : 0;
    assay_report_free(report);
    const assay_tensor *output = assay_session_output(session, 0);
    mix(digest, output->data, assay_tensor_count(output) * assay_dtype_size(output->dtype));
    return faults ? FAIL(error, ASSAY_INTERNAL, "%zu steps are faulty", faults) : ASSAY_OK;
}

static assay_status do_errand(const struct subject *subject, size_t errand, uint64_t *digest, assay_error *error) {
    size_t choices = errand / ACTION_COUNT;
    const assay_session_options options = {.size = sizeof options,
                                           .backend = choices % 2 ? "reference" : "cpu",
                                           .outputs = &subject->outputs[choices / 2 % 2],
                                           .output_count = 1,
                                           .threads = 1 + choices / 4 % 2,
                                           .cached_plans = 1};
    assay_session *session;
    TRY(assay_session_create(subject->model, &options, &session, error));
    assay_status status = ASSAY_OK;
    for (size_t i = 0; i < SHAPES_PER_SESSION && status == ASSAY_OK; i++) {
        assay_shape shape = subject->shape;
        if (subject->open_axis >= 0)
            shape.dims[subject->open_axis] = (int64_t)(1 + choices / 4 + 7 * i);
        assay_tensor *input = NULL;
        status = assay_model_random_input(subject->model, 0, &shape, errand, &input, error);
        if (status == ASSAY_OK)
            status = assay_session_set_input(session, 0, input, error);
        if (status == ASSAY_OK)
            status = act(subject->model, session, (enum action)(errand % ACTION_COUNT), digest, error);
        assay_tensor_free(input);
    }
    assay_session_close(session);
    return status;
}

struct runner {
    const struct subject *subject;
    pthread_barrier_t *start;
    size_t number;
    uint64_t *digests;
    assay_status status;
    assay_error error;
};

static void *runner_main(void *argument) {
    struct runner *runner = argument;
    pthread_barrier_wait(runner->start);
    for (size_t i = runner->number; i < ERRANDS && runner->status == ASSAY_OK; i += RUNNERS) {
        size_t errand = i * 7 % ERRANDS; /* so that no runner keeps to one kind */
        runner->status = do_errand(runner->subject, errand, &runner->digests[errand], &runner->error);
    }
    return NULL;
}

/* The twin is the same model, opened again: the runners find nothing prepared. */
static void assert_same_as_alone(struct subject subject, const assay_model *twin) {
    uint64_t digests[ERRANDS] = {0};
    struct runner runners[RUNNERS];
    pthread_t threads[RUNNERS];
    pthread_barrier_t start;
    assert_int_equal(pthread_barrier_init(&start, NULL, RUNNERS), 0);
    for (size_t i = 0; i < RUNNERS; i++) {
        runners[i] = (struct runner){.subject = &subject, .start = &start, .number = i, .digests = digests};
        assert_int_equal(pthread_create(&threads[i], NULL, runner_main, &runners[i]), 0);
    }
    for (size_t i = 0; i < RUNNERS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&start);
    for (size_t i = 0; i < RUNNERS; i++)
        if (runners[i].status != ASSAY_OK)
            FAIL_TEST("%s", runners[i].error.message);
    subject.model = twin;
    for (size_t errand = 0; errand < ERRANDS; errand++) {
        uint64_t alone = 0;
        ASSERT_OK(do_errand(&subject, errand, &alone, &test_error));
        assert_int_equal(digests[errand], alone);
    }
}

/* Its width decides how the filters are packed, and its data how long the last result is. */
static struct network open_network(const assay_allocator *allocator) {
    struct network network = network_start(1, allocator);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1, 16, 6, ASSAY_OPEN));
    x = add_conv(&network, NULL, x, (struct conv_layer){.inputs = 16, .outputs = 16, .size = 3, .has_bias = true});
    x = add_relu(&network, "inner", x);
    x = add_conv(&network, NULL, x, (struct conv_layer){.inputs = 16, .outputs = 4, .size = 1});
    network_finish(&network, NODE(&network, "last", &op_non_zero, NULL, add_relu(&network, NULL, x)));
    return network;
}

static void a_model_with_open_shapes(void **state) {
    (void)state;
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    struct network shared = open_network(&counter.allocator), twin = open_network(NULL);
    assert_same_as_alone((struct subject){shared.model, {"last", "inner"}, SHAPE(1, 16, 6, 1), 3}, twin.model);
    network_close(&shared);
    network_close(&twin);
    assert_int_equal(counter.live_blocks, 0);
}

/* Pages of the file are given back while other threads read them. */
static void a_model_in_a_mapped_file(void **state) {
    (void)state;
    assay_model *models[2];
    for (size_t i = 0; i < COUNT_OF(models); i++)
        ASSERT_OK(assay_model_open("examples/digits/digits.onnx", NULL, &models[i], &test_error));
    const struct graph *graph = models[0]->imported.graph;
    const char *last = graph->outputs.items[0]->name, *inner = graph->nodes.items[0]->outputs[0]->name;
    assert_same_as_alone((struct subject){models[0], {last, inner}, SHAPE(1, 1, 28, 28), -1}, models[1]);
    assay_model_close(models[0]);
    assay_model_close(models[1]);
}

static uint64_t packed_bytes(assay_session *session) {
    assay_profile *profile = describe_plan(session);
    uint64_t bytes = profile->packed_bytes;
    assay_profile_free(profile);
    return bytes;
}

static void sessions_in_several_threads_share_packed_weights(void **state) {
    (void)state;
    struct network alone = residual_network(FILL_SIGNED, FILL_SIGNED, NULL);
    assay_session_options options = {.size = sizeof options, .isa = "scalar", .threads = 1};
    struct client first = {&alone, options, .runs = 3};
    serve_clients(&first, 1);

    struct counting_allocator counter;
    counting_allocator_start(&counter);
    struct network shared = residual_network(FILL_SIGNED, FILL_SIGNED, &counter.allocator);
    struct client clients[4];
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        options.threads = 1 + i % 2;
        clients[i] = (struct client){&shared, options, .runs = 3};
    }
    serve_clients(clients, COUNT_OF(clients));
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        assert_true(same_bits(assay_session_output(clients[i].session, 0), assay_session_output(first.session, 0)));
        assert_ptr_equal(clients[i].session->executor.program, clients[0].session->executor.program);
    }
    assert_true(packed_bytes(first.session) > 0);
    assert_int_equal(packed_bytes(clients[0].session), packed_bytes(first.session));

    for (size_t i = 0; i < COUNT_OF(clients); i++)
        assay_session_close(clients[i].session);
    network_close(&shared);
    assert_int_equal(counter.live_blocks, 0);
    assay_session_close(first.session);
    network_close(&alone);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_with_open_shapes),
        cmocka_unit_test(a_model_in_a_mapped_file),
        cmocka_unit_test(sessions_in_several_threads_share_packed_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
