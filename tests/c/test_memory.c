/* What Assay allocates, when, and what it does if it cannot. */
#include "support/counting_allocator.h"
#include "support/layers.h"
#include "support/sessions.h"

static void a_planned_run_allocates_nothing(void **state) {
    (void)state;
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    struct network network = residual_network(FILL_SIGNED, FILL_SIGNED, &counter.allocator);
    const struct backend *backends[] = {cpu_backend(), &reference_backend};
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        assay_session *session = open_session(&network, backends[i], (assay_session_options){.threads = 2});
        size_t before_planning = counter.requests;
        ASSERT_OK(assay_session_prepare(session, &test_error));
        size_t after_planning = counter.requests;
        run_session(session);
        run_session(session);
        assert_true(after_planning > before_planning);
        assert_int_equal(counter.requests, after_planning);
        assay_session_close(session);
    }
    network_close(&network);
    assert_int_equal(counter.live_blocks, 0);
}

static assay_status use_session(assay_session *session, const assay_tensor *input) {
    TRY(assay_session_set_input(session, 0, input, &test_error));
    TRY(assay_session_run(session, &test_error));
    assay_profile *profile;
    TRY(assay_session_profile(session, 0, &profile, &test_error));
    assay_profile_free(profile);
    assay_report *report;
    TRY(assay_verify(session, NULL, &report, &test_error));
    assert_true(report->fault_count == 0 && report->uncovered_count == 0);
    assay_report_free(report);
    assay_pair_report *pair;
    TRY(assay_verify_pair(session, session->model, NULL, &pair, &test_error));
    assert_true(pair->fault_count == 0 && pair->output_error == 0);
    assay_pair_report_free(pair);
    return ASSAY_OK;
}

static assay_status use_digits(const assay_allocator *allocator) {
    static float pixels[28 * 28];
    assay_model *model;
    assay_model_options options = {.size = sizeof options, .allocator = allocator};
    TRY(assay_model_open("examples/digits/digits.onnx", &options, &model, &test_error));
    assay_session *session;
    assay_session_options session_options = {.size = sizeof session_options, .threads = 1};
    assay_status status = assay_session_create(model, &session_options, &session, &test_error);
    if (status == ASSAY_OK)
        status = use_session(session, &(assay_tensor){ASSAY_FLOAT32, SHAPE(1, 1, 28, 28), pixels});
    assay_session_close(session);
    assay_model_close(model);
    return status;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    assay_status status;
    do {
        refuse_next_request(&counter);
        status = use_digits(&counter.allocator);
        assert_int_equal(counter.live_blocks, 0);
    } while (met_refusal(&counter, status));
    assert_true(counter.turn > 10);
}

/* A convolution whose input may have any width. */
static struct network open_network(const assay_allocator *allocator) {
    struct network network = network_start(1, allocator);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1, 4, 2, ASSAY_OPEN));
    x = add_conv(&network, NULL, x, (struct conv_layer){.inputs = 4, .outputs = 8, .size = 1});
    network_finish(&network, add_relu(&network, NULL, x));
    network.inputs[0] = network_data(&network, SHAPE(1, 4, 2, 200));
    return network;
}

static void a_session_recovers_from_a_failed_allocation(void **state) {
    (void)state;
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    for (bool failed = true; failed;) {
        struct network network = open_network(&counter.allocator);
        assay_session *session = open_cpu_session(&network);
        refuse_next_request(&counter);
        failed = met_refusal(&counter, assay_session_run(session, &test_error));
        assert_verifies(session, 0);
        assay_session_close(session);
        network_close(&network);
        assert_int_equal(counter.live_blocks, 0);
    }
    assert_true(counter.turn > 3);
}

/* Returns how many allocations that took. */
static size_t run_width(assay_session *session, assay_tensor input, int64_t width, struct counting_allocator *counter) {
    size_t before = counter->requests;
    input.shape.dims[3] = width;
    ASSERT_OK(assay_session_set_input(session, 0, &input, &test_error));
    assert_int_equal(run_session(session)->shape.dims[3], width);
    return counter->requests - before;
}

static void the_plan_cache_keeps_the_most_recent_shapes(void **state) {
    (void)state;
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    struct network network = open_network(&counter.allocator);
    assay_session *session = open_session(&network, cpu_backend(), (assay_session_options){.cached_plans = 3});
    static const struct {
        int64_t width;
        bool is_cached;
    } RUNS[] = {{200, false}, {2, false}, {3, false}, {200, true}, {4, false}, {3, true}, {200, true}, {2, false}};
    for (size_t i = 0; i < COUNT_OF(RUNS); i++)
        assert_int_equal(run_width(session, network.inputs[0], RUNS[i].width, &counter) == 0, RUNS[i].is_cached);

    size_t settled = counter.live_bytes;
    for (int64_t width = 5; width < 200; width++)
        run_width(session, network.inputs[0], width, &counter);
    assert_in_range(counter.live_bytes, 0, settled + settled / 4);
    assay_session_close(session);
    network_close(&network);
}

/* Self-attention on [batch, length, WIDTH], with weights that are packed and a mask that is made from the length. */
static struct network attention_network(const assay_allocator *allocator, int64_t width) {
    struct network network = network_start(1, allocator);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(ASSAY_OPEN, ASSAY_OPEN, width));
    struct value *keys = NODE(&network, NULL, &op_matmul, NULL, x, network_weights(&network, SHAPE(width, width), 1));
    struct value *scores = NODE(&network, NULL, &op_matmul, &(struct matmul_attrs){.transpose_weights = true}, x, keys);
    struct value *length = NODE(&network, NULL, &op_shape, (&(struct shape_attrs){1, 2}), x);
    struct value *mask = NODE(&network, NULL, &op_expand, NULL, FLOATS(&network, -1), length);
    scores = add_binary(&network, NULL, BINARY_ADD, scores, mask);
    scores = NODE(&network, NULL, &op_softmax, &(struct softmax_attrs){.axis = -1}, scores);
    network_finish(&network, NODE(&network, NULL, &op_matmul, NULL, scores, x));
    return network;
}

static void memory_stays_flat_over_ten_thousand_shapes(void **state) {
    (void)state;
    enum { BATCHES = 1250, LENGTHS = 8, WIDTH = 2, SETTLED_AFTER = 100 };
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    struct network network = attention_network(&counter.allocator, WIDTH);
    assay_session *session = open_cpu_session(&network);
    assay_tensor input = network_data(&network, SHAPE(BATCHES, LENGTHS, WIDTH));
    size_t settled = 0, packed = 0;
    for (int64_t i = 0; i < (int64_t)BATCHES * LENGTHS; i++) {
        input.shape = SHAPE(BATCHES - i / LENGTHS, LENGTHS - i % LENGTHS, WIDTH);
        ASSERT_OK(assay_session_set_input(session, 0, &input, &test_error));
        /* Running them all would take minutes under emulation. */
        if (i % 97 == 0)
            run_session(session);
        else
            ASSERT_OK(assay_session_prepare(session, &test_error));
        packed = i == 0 ? session->executor.program->weights->bytes : packed;
        settled = i == SETTLED_AFTER ? counter.live_bytes : settled;
    }
    assert_true(packed > 0);
    assert_int_equal(session->executor.program->weights->bytes, packed);
    assert_in_range(counter.live_bytes, 0, settled);
    assay_session_close(session);
    network_close(&network);
}

enum { ROWS = 16, ROW_BYTES = ROWS * sizeof(float) };

/* Matmuls of ROWS rows on a back end whose kernels do nothing, so that scratch memory does not enter into it. */
static bool lower_to_nothing(struct lowering *lowering) {
    lowering->step->kernel = "nothing";
    lowering->step->overwritable = lowering->node->op == &op_binary ? ALL_INPUTS : 0;
    return true;
}

static uint64_t arena_bytes(struct network *network, struct value *output) {
    network_finish(network, output);
    struct backend backend = reference_backend;
    backend.lower = lower_to_nothing;
    assay_session *session = open_session(network, &backend, (assay_session_options){0});
    assay_profile *profile = describe_plan(session);
    uint64_t bytes = profile->arena_bytes;
    assay_profile_free(profile);
    assay_session_close(session);
    network_close(network);
    return bytes;
}

static void a_chain_needs_its_largest_pair_of_neighbours(void **state) {
    (void)state;
    static const int64_t WIDTHS[] = {10, 30, 20, 25, 5, 100}; /* the last is the output, which lies outside */
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(ROWS, 200));
    for (size_t i = 0; i < COUNT_OF(WIDTHS); i++)
        x = add_dense(&network, NULL, x, WIDTHS[i]);
    assert_int_equal(arena_bytes(&network, x), (30 + 20) * ROW_BYTES);

    network = network_start(1, NULL);
    x = network_input(&network, ASSAY_FLOAT32, SHAPE(ROWS, 8));
    for (size_t i = 0; i < 100; i++)
        x = add_dense(&network, NULL, x, 8);
    assert_int_equal(arena_bytes(&network, x), (8 + 8) * ROW_BYTES);
}

static void a_residual_block_keeps_its_input_alive(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *x = add_dense(&network, NULL, network_input(&network, ASSAY_FLOAT32, SHAPE(ROWS, 1)), 32);
    struct value *branch = add_dense(&network, NULL, add_dense(&network, NULL, x, 8), 32);
    x = add_dense(&network, NULL, add_binary(&network, NULL, BINARY_ADD, x, branch), 1);
    assert_int_equal(arena_bytes(&network, x), (32 + 8 + 32) * ROW_BYTES); /* the sum overwrites one of its terms */
}

static void views_and_overwriting_steps_need_no_memory(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *x = add_dense(&network, NULL, network_input(&network, ASSAY_FLOAT32, SHAPE(ROWS, 1)), 32);
    x = NODE(&network, NULL, &op_reshape, NULL, x, INTEGERS(&network, 32, ROWS));
    x = add_binary(&network, NULL, BINARY_MUL, x, x);
    assert_int_equal(arena_bytes(&network, add_dense(&network, NULL, x, 1)), 32 * ROW_BYTES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_planned_run_allocates_nothing),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(a_session_recovers_from_a_failed_allocation),
        cmocka_unit_test(the_plan_cache_keeps_the_most_recent_shapes),
        cmocka_unit_test(memory_stays_flat_over_ten_thousand_shapes),
        cmocka_unit_test(a_chain_needs_its_largest_pair_of_neighbours),
        cmocka_unit_test(a_residual_block_keeps_its_input_alive),
        cmocka_unit_test(views_and_overwriting_steps_need_no_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
