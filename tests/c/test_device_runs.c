/* What crosses between host and device, and when; steps on the host; a device that fails; many threads on one device.
 */
#include "support/clients.h"
#include "support/counting_allocator.h"
#include "support/devices.h"
#include "support/layers.h"
#include "support/sessions.h"

/* No device has float64, so this goes back and forth: 2x, (2x)^2, and their sum. */
static struct network mixed_network(const assay_allocator *allocator) {
    struct network network = network_start(1, allocator);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(3));
    struct value *twice = add_binary(&network, "twice", BINARY_MUL, x, FLOATS(&network, 2, 2, 2));
    struct value *wide = add_cast(&network, NULL, ASSAY_FLOAT64, twice);
    struct value *square =
        add_cast(&network, NULL, ASSAY_FLOAT32, add_binary(&network, "square", BINARY_MUL, wide, wide));
    network_output(&network, square);
    network_finish(&network, add_binary(&network, "sum", BINARY_ADD, square, twice));
    static float data[] = {1, -2, 3};
    network.inputs[0].data = data;
    return network;
}

static void steps_on_the_host_get_and_give_their_operands(void **state) {
    (void)state;
    struct watched_device watched;
    watched_device_start(&watched);
    struct network network = mixed_network(NULL);
    assay_session *session = open_session(&network, &watched.backend, (assay_session_options){0});
    ASSERT_VALUES(run_session(session), 4, 16, 36);
    ASSERT_VALUES(assay_session_output(session, 1), 6, 12, 42);
    assert_int_equal(watched.launches, 2);
    assert_verifies(session, 0);
    assay_session_close(session);
    network_close(&network);
    assert_int_equal(watched.live_buffers, 0);
}

static void outputs_reach_the_callers_buffers(void **state) {
    (void)state;
    struct network network = mixed_network(NULL);
    assay_session *session = open_session(&network, device_backends()[0], (assay_session_options){0});
    float from_host[3], from_device[3];
    ASSERT_OK(assay_session_set_output_buffer(session, 0, from_host, sizeof from_host, &test_error));
    ASSERT_OK(assay_session_set_output_buffer(session, 1, from_device, sizeof from_device, &test_error));
    run_session(session);
    assert_memory_equal(from_host, ((float[]){4, 16, 36}), sizeof from_host);
    assert_memory_equal(from_device, ((float[]){6, 12, 42}), sizeof from_device);
    assay_session_close(session);
    network_close(&network);
}

static void a_planned_run_moves_only_inputs_and_outputs(void **state) {
    (void)state;
    struct watched_device watched;
    watched_device_start(&watched);
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    struct network network = residual_network(FILL_SIGNED, FILL_SIGNED, &counter.allocator);
    assay_session *session = open_session(&network, &watched.backend, (assay_session_options){0});
    run_session(session);
    size_t input_bytes = shape_count(&network.inputs[0].shape) * sizeof(float), output_bytes = 0;
    for (size_t i = 0; i < session->info.output_count; i++)
        output_bytes += shape_count(&assay_session_output(session, i)->shape) * sizeof(float);

    size_t requests = counter.requests, first_sent = watched.bytes_sent;
    watched.allocations = watched.bytes_sent = watched.bytes_fetched = 0;
    run_session(session);
    assert_int_equal(watched.bytes_sent, input_bytes);
    assert_int_equal(watched.bytes_fetched, output_bytes);
    assert_int_equal(watched.allocations, 0);
    assert_int_equal(counter.requests, requests);
    assert_null(session->executor.plan_arena.data);

    watched.bytes_sent = 0;
    assay_session *second = open_session(&network, &watched.backend, (assay_session_options){0});
    assert_true(same_bits(run_session(second), assay_session_output(session, 0)));
    assert_true(watched.bytes_sent - input_bytes < (first_sent - input_bytes) / 20); /* the weights are shared */
    assay_session_close(second);
    assay_session_close(session);
    network_close(&network);
    assert_int_equal(watched.live_buffers, 0);
}

static void a_computed_index_is_checked(void **state) {
    (void)state;
    const struct backend *backend = device_backends()[0];
    struct network network = network_start(1, NULL);
    struct value *indices = add_cast(&network, NULL, ASSAY_INT64, network_input(&network, ASSAY_FLOAT32, SHAPE(2)));
    network_finish(&network, NODE(&network, "pick", &op_gather, NULL, FLOATS(&network, 10, 20, 30), indices));
    float data[] = {2, -3};
    network.inputs[0].data = data;
    assay_session *session = open_session(&network, backend, (assay_session_options){0});
    ASSERT_VALUES(run_session(session), 30, 10);
    data[1] = 3;
    ASSERT_FAILS(assay_session_run(session, &test_error), ASSAY_BAD_INPUT, "pick");
    assay_session_close(session);
    network_close(&network);
}

static size_t count_host_steps(assay_session *session) {
    assay_profile *profile = describe_plan(session);
    size_t count = 0;
    for (size_t i = 0; i < profile->step_count; i++)
        count += profile->steps[i]->step->on_host;
    assay_profile_free(profile);
    return count;
}

static void groups_shrink_until_the_registers_suffice(void **state) {
    (void)state;
    struct watched_device watched;
    watched_device_start(&watched);
    watched.device.limits.is_cpu = false;
    for (watched.kernel_group_size = 64; watched.kernel_group_size >= 32; watched.kernel_group_size /= 2) {
        struct network network = residual_network(FILL_SIGNED, FILL_SIGNED, NULL);
        assay_session *session = open_session(&network, &watched.backend, (assay_session_options){0});
        assert_verifies(session, 0);
        assert_int_equal(count_host_steps(session) > 0, watched.kernel_group_size < LEAST_GROUP_SIZE);
        assay_session_close(session);
        network_close(&network);
    }
    assert_int_equal(watched.live_buffers, 0);
}

/* Refuses one call that takes or fills memory. */
static struct {
    struct watched_device watched;
    struct device healthy;
    size_t calls, refused_call;
} flaky;

static assay_status count_call(assay_error *error) {
    return ++flaky.calls == flaky.refused_call ? FAIL(error, ASSAY_NO_RESOURCES, "the device is full") : ASSAY_OK;
}

static assay_status flaky_allocate(struct device *device, size_t bytes, struct device_buffer **buffer,
                                   assay_error *error) {
    TRY(count_call(error));
    return flaky.healthy.allocate(device, bytes, buffer, error);
}

static assay_status flaky_write(struct device *device, struct device_address to, const void *from, size_t bytes,
                                assay_error *error) {
    TRY(count_call(error));
    return flaky.healthy.write(device, to, from, bytes, error);
}

static assay_status flaky_launch(struct device *device, const struct launch *launch,
                                 const struct device_address operands[MAX_OPERANDS], assay_error *error) {
    TRY(count_call(error));
    return flaky.healthy.launch(device, launch, operands, error);
}

static void a_session_recovers_from_any_failure_of_its_device(void **state) {
    (void)state;
    watched_device_start(&flaky.watched);
    struct device *device = &flaky.watched.device;
    flaky.healthy = *device;
    device->allocate = flaky_allocate;
    device->write = flaky_write;
    device->launch = flaky_launch;
    struct network original = residual_network(FILL_SIGNED, FILL_SIGNED, NULL);
    assay_session *unharmed = open_session(&original, &flaky.watched.backend, (assay_session_options){0});
    const assay_tensor *expected = run_session(unharmed);
    size_t calls = flaky.calls, buffers = flaky.watched.live_buffers;
    for (flaky.refused_call = 1; flaky.refused_call <= calls; flaky.refused_call++) {
        flaky.calls = 0;
        struct network network = residual_network(FILL_SIGNED, FILL_SIGNED, NULL);
        assay_session *session = open_session(&network, &flaky.watched.backend, (assay_session_options){0});
        ASSERT_FAILS(assay_session_run(session, &test_error), ASSAY_NO_RESOURCES, "the device is full");
        assert_true(same_bits(run_session(session), expected));
        assay_session_close(session);
        network_close(&network);
        assert_int_equal(flaky.watched.live_buffers, buffers);
    }
    assay_session_close(unharmed);
    network_close(&original);
}

static void several_threads_share_a_device(void **state) {
    (void)state;
    const struct backend *backend = device_backends()[0];
    struct network network = residual_network(FILL_SIGNED, FILL_SIGNED, NULL);
    struct client clients[4];
    const assay_session_options options = {.size = sizeof options, .backend = "opencl", .threads = 1};
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = (struct client){&network, options, .runs = 10};
    serve_clients(clients, COUNT_OF(clients));
    assay_session *alone = open_session(&network, backend, (assay_session_options){0});
    assert_verifies(alone, 0);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        assert_true(same_bits(assay_session_output(clients[i].session, 0), assay_session_output(alone, 0)));
        assay_session_close(clients[i].session);
    }
    assay_session_close(alone);
    network_close(&network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_on_the_host_get_and_give_their_operands),
        cmocka_unit_test(outputs_reach_the_callers_buffers),
        cmocka_unit_test(a_planned_run_moves_only_inputs_and_outputs),
        cmocka_unit_test(a_computed_index_is_checked),
        cmocka_unit_test(groups_shrink_until_the_registers_suffice),
        cmocka_unit_test(a_session_recovers_from_any_failure_of_its_device),
        cmocka_unit_test(several_threads_share_a_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
