/* Narrowing down with a back end of our own as the other runtime, so that either side can be made the wrong one. */
#include "support/counting_allocator.h"
#include "support/faults.h"
#include "support/layers.h"
#include "support/sessions.h"

static assay_status run_on(void *backend, const assay_model *model, const assay_tensor *const *inputs,
                           assay_tensor **outputs, assay_error *error) {
    assay_session *session = NULL;
    const assay_session_options options = {.size = sizeof options, .threads = 1};
    assay_status status = session_create(model, backend, &options, &session, error);
    for (size_t i = 0; status == ASSAY_OK && i < model->info.input_count; i++)
        status = assay_session_set_input(session, i, inputs[i], error);
    if (status == ASSAY_OK)
        status = assay_session_run(session, error);
    size_t taken = 0;
    while (status == ASSAY_OK && taken < model->info.output_count)
        if ((status = assay_session_take_output(session, taken, &outputs[taken], error)) == ASSAY_OK)
            taken++;
    while (status != ASSAY_OK && taken > 0)
        assay_tensor_free(outputs[--taken]);
    assay_session_close(session);
    return status;
}

/* A network of one input and one output, which both sides have run. */
struct sides {
    assay_session *ours, *theirs;
    const assay_tensor *input, *output;
    assay_narrow_options options;
};

static void start_sides(struct sides *sides, const struct network *network, const struct backend *ours,
                        const struct backend *theirs) {
    sides->ours = open_session(network, ours, (assay_session_options){0});
    sides->theirs = open_session(network, theirs, (assay_session_options){0});
    run_session(sides->ours);
    sides->input = network->inputs;
    sides->output = run_session(sides->theirs);
    sides->options =
        (assay_narrow_options){sizeof sides->options, &sides->input, &sides->output, run_on, .user = (void *)theirs};
}

static void close_sides(struct sides *sides, struct network *network) {
    assay_session_close(sides->ours);
    assay_session_close(sides->theirs);
    network_close(network);
}

static void the_reference_tells_which_side_is_right(void **state) {
    (void)state;
    for (assay_side right = ASSAY_NEITHER_SIDE; right <= ASSAY_THEIR_SIDE; right++) {
        struct fault raised = {"pool", .kind = FAULT_MOVED, .at = {ALL, 5, ALL, ALL}, .amount = 1}, lowered = raised;
        lowered.amount = -1;
        struct faulty_backend ours, theirs;
        struct network network = residual_network(FILL_SIGNED, FILL_SIGNED, NULL);
        struct sides sides;
        start_sides(&sides, &network, cpu_with_fault(&ours, right == ASSAY_OUR_SIDE ? NULL : &raised),
                    cpu_with_fault(&theirs, right == ASSAY_THEIR_SIDE ? NULL : &lowered));
        assay_narrowing *narrowing;
        ASSERT_OK(assay_narrow(sides.ours, &sides.options, &narrowing, &test_error));
        assert_int_equal(narrowing->fault_count, 1);
        assert_int_equal(narrowing->faults[0]->right_side, right);
        assert_string_equal(step_nodes(narrowing->steps[narrowing->faults[0]->step]->step).text, "pool");
        assert_null(narrowing->gap);
        assay_narrowing_free(narrowing);

        sides.options.max_runs = 1;
        ASSERT_OK(assay_narrow(sides.ours, &sides.options, &narrowing, &test_error));
        assert_false(narrowing->is_rounding);
        ASSERT_CONTAINS(narrowing->gap, "limit");
        assay_narrowing_free(narrowing);
        sides.options.run = NULL;
        ASSERT_FAILS(assay_narrow(sides.ours, &sides.options, &narrowing, &test_error), ASSAY_BAD_ARGUMENT, "runner");
        close_sides(&sides, &network);
    }
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    struct network network = network_start(1, &counter.allocator);
    struct value *x = add_relu(&network, "relu", network_input(&network, ASSAY_FLOAT32, SHAPE(2, 2)));
    network_finish(&network, NODE(&network, "softmax", &op_softmax, &(struct softmax_attrs){.axis = 1}, x));
    struct faulty_backend faulty;
    struct fault fault = {"softmax", .kind = FAULT_NAN};
    struct sides sides;
    start_sides(&sides, &network, cpu_backend(), cpu_with_fault(&faulty, &fault));
    assay_narrowing *narrowing;
    ASSERT_OK(assay_narrow(sides.ours, &sides.options, &narrowing, &test_error)); /* the model caches a program */
    assay_narrowing_free(narrowing);
    size_t blocks = counter.live_blocks;
    assay_status status;
    do {
        refuse_next_request(&counter);
        status = assay_narrow(sides.ours, &sides.options, &narrowing, &test_error);
        assay_narrowing_free(narrowing);
        assert_int_equal(counter.live_blocks, blocks);
    } while (met_refusal(&counter, status));
    close_sides(&sides, &network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_tells_which_side_is_right),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
