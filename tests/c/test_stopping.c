/* What a stopped run leaves behind. test_stopping.py has the runs that would never end. */
#include "support/counting_allocator.h"
#include "support/sessions.h"
#include "support/training.h"

#include <signal.h>

/* Gives the sum of all inputs so far. */
static struct network running_total(void) {
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1));
    struct value *total = builder_variable(&network.builder, "total", FLOATS(&network, 0));
    total = add_binary(&network, "sum", BINARY_ADD, total, x);
    network_output(&network, total);
    builder_output(&network.builder, total);
    network_finish(&network, NULL);
    *(float *)network.inputs[0].data = 1;
    return network;
}

static assay_session *signalled;

static void cancel_on_signal(int number) {
    (void)number;
    assay_session_cancel(signalled); // NOLINT(bugprone-signal-handler,cert-sig30-c): it promises to be safe
}

static void a_signal_handler_cancels_one_run_and_the_state_stays(void **state) {
    (void)state;
    struct network network = running_total();
    assay_session *session = signalled = open_cpu_session(&network);
    ASSERT_VALUES(run_session(session), 1);
    assert_true(signal(SIGUSR1, cancel_on_signal) != SIG_ERR && raise(SIGUSR1) == 0);
    ASSERT_FAILS(assay_session_run(session, &test_error), ASSAY_CANCELLED, "cancelled");
    assert_null(assay_session_output(session, 0));
    ASSERT_VALUES(run_session(session), 2);
    assay_session_close(session);
    network_close(&network);
}

/* Planning allocates, so an allocator can cancel at any point of it, as another thread might. */
struct canceller {
    struct counting_allocator counter;
    size_t countdown;
    assay_session *session;
    assay_trainer *trainer;
};

static void *allocate_and_cancel(void *user, size_t bytes, size_t alignment) {
    struct canceller *canceller = user;
    if (canceller->countdown > 0 && --canceller->countdown == 0) {
        assay_session_cancel(canceller->session);
        assay_trainer_cancel(canceller->trainer);
    }
    return canceller->counter.allocator.allocate(&canceller->counter, bytes, alignment);
}

static void cancelling_a_first_run_spoils_no_packed_weights(void **state) {
    (void)state;
    struct network calm = image_network(false, NULL);
    assay_session *expected = open_cpu_session(&calm);
    run_session(expected);
    struct canceller canceller = {0};
    counting_allocator_start(&canceller.counter);
    const assay_allocator allocator = {allocate_and_cancel, canceller.counter.allocator.release, &canceller};
    size_t turn = 1;
    for (bool was_cancelled = true; was_cancelled; turn += 1 + turn / 4) {
        struct network network = image_network(false, &allocator);
        canceller.session = open_cpu_session(&network);
        canceller.countdown = turn;
        assay_status status = assay_session_run(canceller.session, &test_error);
        was_cancelled = canceller.countdown == 0;
        canceller.countdown = 0;
        assert_int_equal(status, was_cancelled ? ASSAY_CANCELLED : ASSAY_OK);
        assert_true(same_bits(run_session(canceller.session), assay_session_output(expected, 0)));
        assay_session_close(canceller.session);
        network_close(&network);
        assert_int_equal(canceller.counter.live_blocks, 0);
    }
    assert_true(turn > 2);
    assay_session_close(expected);
    network_close(&calm);
}

static void a_cancelled_training_step_is_not_taken(void **state) {
    (void)state;
    struct canceller canceller = {0};
    counting_allocator_start(&canceller.counter);
    const assay_allocator allocator = {allocate_and_cancel, canceller.counter.allocator.release, &canceller};
    struct network network = image_network(true, &allocator);
    assay_dataset data = random_images(&network, 8);
    assay_trainer *calm = open_trainer(network.model, (assay_train_options){.batch_size = 2});
    train(calm, &data, 2);
    for (size_t turn = 1;; turn += 1 + turn / 4) {
        canceller.trainer = open_trainer(network.model, (assay_train_options){.batch_size = 2});
        canceller.countdown = turn;
        assay_status status = assay_trainer_run(canceller.trainer, &data, 2, NULL, &test_error);
        if (canceller.countdown > 0) {
            ASSERT_OK(status);
            assert_true(turn > 2);
            break;
        }
        assert_int_equal(status, ASSAY_CANCELLED);
        train(canceller.trainer, &data, 2 - assay_trainer_describe(canceller.trainer)->steps);
        assert_true(same_weights(canceller.trainer, calm));
        assay_trainer_close(canceller.trainer);
    }
    assay_trainer_close(canceller.trainer);
    assay_trainer_close(calm);
    network_close(&network);
}

static void a_negative_timeout_is_refused(void **state) {
    (void)state;
    struct network network = running_total();
    assay_session *session;
    const assay_session_options options = {.size = sizeof options, .timeout = -1};
    ASSERT_FAILS(assay_session_create(network.model, &options, &session, &test_error), ASSAY_BAD_ARGUMENT, "timeout");
    network_close(&network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_signal_handler_cancels_one_run_and_the_state_stays),
        cmocka_unit_test(cancelling_a_first_run_spoils_no_packed_weights),
        cmocka_unit_test(a_cancelled_training_step_is_not_taken),
        cmocka_unit_test(a_negative_timeout_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
