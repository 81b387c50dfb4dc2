/* What a service does for months leaves memory, descriptors and mappings as they were. */
#include "support/counting_allocator.h"
#include "support/layers.h"
#include "support/scratch_file.h"
#include "support/sessions.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { RUNS = 100000, LOADS = 1000, BATCHES = 25, RUNS_PER_BATCH = 100 };

static struct network open_network(const assay_allocator *allocator) {
    struct network network = network_start(1, allocator);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(ASSAY_OPEN, 2));
    network_finish(&network, add_relu(&network, NULL, add_dense(&network, NULL, x, 2)));
    network.inputs[0] = network_data(&network, SHAPE(BATCHES, 2));
    return network;
}

static void take_output_and_verify(assay_session *session) {
    assay_tensor *output;
    ASSERT_OK(assay_session_take_output(session, 0, &output, &test_error));
    assay_tensor_free(output);
    assert_verifies(session, 0);
}

/* There are more shapes than the session keeps plans for, so each round makes all of them anew. */
static void a_hundred_thousand_runs(void **state) {
    (void)state;
    enum { ROUND = BATCHES * RUNS_PER_BATCH };
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    struct network network = open_network(&counter.allocator);
    assay_session *session = open_cpu_session(&network);
    size_t settled = 0;
    for (int run = 1; run <= RUNS; run++) {
        assay_tensor input = network.inputs[0];
        input.shape.dims[0] = 1 + run / RUNS_PER_BATCH % BATCHES;
        ASSERT_OK(assay_session_set_input(session, 0, &input, &test_error));
        run_session(session);
        if (run % ROUND != 0)
            continue;
        take_output_and_verify(session);
        if (run <= 2 * ROUND)
            settled = counter.live_bytes;
        assert_int_equal(counter.live_bytes, settled);
    }
    assert_true(counter.requests > RUNS / RUNS_PER_BATCH);
    assay_session_close(session);
    network_close(&network);
    assert_int_equal(counter.live_blocks, 0);
}

static void a_thousand_sessions(void **state) {
    (void)state;
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    struct network network = open_network(&counter.allocator);
    size_t settled = 0;
    for (int i = 0; i < LOADS; i++) {
        network.inputs[0].shape.dims[0] = 1 + i % BATCHES;
        assay_session *session = open_cpu_session(&network);
        run_session(session);
        assay_session_close(session);
        if (i < BATCHES)
            settled = counter.live_bytes;
        assert_int_equal(counter.live_bytes, settled);
    }
    network_close(&network);
}

static size_t count_descriptors(void) {
    DIR *listing = opendir("/proc/self/fd");
    if (!listing)
        FAIL_TEST("cannot list the descriptors");
    size_t count = 0;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

static size_t count_mappings(const char *path) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        FAIL_TEST("cannot list the mappings");
    size_t count = 0;
    for (char line[2 * PATH_MAX]; fgets(line, sizeof line, maps);)
        count += strstr(line, path) != NULL;
    (void)fclose(maps);
    return count;
}

static void load_and_run(const char *path, const assay_allocator *allocator, bool counts_mappings) {
    const assay_model_options options = {.size = sizeof options, .allocator = allocator};
    struct network network = {.inputs[0] = {ASSAY_FLOAT32, SHAPE(1, 2), (float[]){1, 2}}};
    ASSERT_OK(assay_model_open(path, &options, &network.model, &test_error));
    assay_session *session = open_cpu_session(&network);
    run_session(session);
    assert_true(!counts_mappings || count_mappings(path) == 1);
    assay_session_close(session);
    assay_model_close(network.model);
}

static void a_thousand_loads(void **state) {
    (void)state;
    static const char *const FORMATS[] = {"onnx", "tflite", "circle"};
    struct network network = open_network(NULL);
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    size_t descriptors = count_descriptors();
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        const assay_write_options options = {.size = sizeof options, .format = FORMATS[i]};
        ASSERT_OK(assay_model_write(network.model, scratch_path, &options, &test_error));
        for (int load = 0; load < LOADS; load++)
            load_and_run(scratch_path, &counter.allocator, load == 0);
        assert_int_equal(counter.live_blocks, 0);
        assert_int_equal(count_mappings(scratch_path), 0);
        assert_int_equal(count_descriptors(), descriptors);
    }
    network_close(&network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hundred_thousand_runs),
        cmocka_unit_test(a_thousand_sessions),
        cmocka_unit_test(a_thousand_loads),
    };
    return cmocka_run_group_tests(tests, make_scratch_file, remove_scratch_file);
}
