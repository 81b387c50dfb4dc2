/* What only a real driver can show of ours. test_opencl_driver.py has the failures that need a fake. */
#include "support/devices.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define PARAMS "struct params { int value; };\n"

static struct device *real_device(void) {
    static struct watched_device watched;
    watched_device_start(&watched);
    return watched.inner;
}

static void a_failed_build_tells_why(void **state) {
    (void)state;
    struct device *device = real_device();
    const struct device_kernel *kernel;
    const char *text = PARAMS "KERNEL(faulty, struct params) { OPERAND(int, 0)[0] = never_declared; }";
    ASSERT_FAILS(device->find_kernel(device, text, "faulty", &kernel, &test_error), ASSAY_INTERNAL, "never_declared");
}

static void warnings_stay_off_the_terminal(void **state) {
    (void)state;
    struct device *device = real_device();
    const struct device_kernel *kernel;
    const char *text = PARAMS "#warning unheard\nKERNEL(loud, struct params) { p.value == 1; }";
    FILE *heard = tmpfile();
    int terminal = dup(STDERR_FILENO);
    assert_true(heard && terminal >= 0 && dup2(fileno(heard), STDERR_FILENO) >= 0);
    assay_status status = device->find_kernel(device, text, "loud", &kernel, &test_error);
    assert_true(dup2(terminal, STDERR_FILENO) >= 0 && close(terminal) == 0);
    ASSERT_OK(status);
    assert_int_equal(lseek(fileno(heard), 0, SEEK_END), 0);
    fclose(heard);
}

enum { THREADS = 4, LAUNCHES = 100 };

struct worker {
    struct device *device;
    const struct device_kernel *kernel;
    int32_t first_value, results[LAUNCHES];
    assay_status status;
};

static assay_status store_values(struct worker *worker, struct device_buffer *buffer) {
    struct device *device = worker->device;
    const char *text = PARAMS "KERNEL(store, struct params) { OPERAND(int, 5)[0] = p.value; }";
    TRY(device->find_kernel(device, text, "store", &worker->kernel, NULL));
    for (int32_t i = 0; i < LAUNCHES; i++) {
        const int32_t value = worker->first_value + i;
        const struct launch launch = {.params = &value,
                                      .params_size = sizeof value,
                                      .device_kernel = worker->kernel,
                                      .grid = &(struct grid){{1}, {1}}};
        const struct device_address operands[MAX_OPERANDS] = {[5] = {buffer, i * sizeof value}};
        TRY(device->launch(device, &launch, operands, NULL));
    }
    return device->read(device, worker->results, (struct device_address){buffer, 0}, sizeof worker->results, NULL);
}

static void *work(void *context) {
    struct worker *worker = context;
    struct device_buffer *buffer;
    worker->status = worker->device->allocate(worker->device, sizeof worker->results, &buffer, NULL);
    if (worker->status == ASSAY_OK) {
        worker->status = store_values(worker, buffer);
        worker->device->release(worker->device, buffer);
    }
    return NULL;
}

static void threads_share_a_kernel_but_not_its_arguments(void **state) {
    (void)state;
    struct worker workers[THREADS];
    pthread_t threads[THREADS];
    struct device *device = real_device();
    for (int32_t i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.device = device, .first_value = 1000 * i};
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int32_t i = 0; i < THREADS; i++) {
        assert_int_equal(workers[i].status, ASSAY_OK);
        assert_ptr_equal(workers[i].kernel, workers[0].kernel);
        for (int32_t k = 0; k < LAUNCHES; k++)
            assert_int_equal(workers[i].results[k], 1000 * i + k);
    }
}

static void a_deep_grid_has_each_of_its_groups(void **state) {
    (void)state;
    enum { DEPTH = 70000, COUNT = 2 * DEPTH };
    static int32_t numbers[COUNT];
    struct device *device = real_device();
    const char *text = PARAMS "KERNEL(number, struct params) {\n"
                              "    int group = GROUP(2) * p.value + GROUP(1);\n"
                              "    OPERAND(int, 0)[group] += group;\n"
                              "}";
    struct launch launch = {.params_size = sizeof(int32_t)};
    struct device_address operands[MAX_OPERANDS] = {0};
    ASSERT_OK(device->find_kernel(device, text, "number", &launch.device_kernel, &test_error));
    ASSERT_OK(device->allocate(device, sizeof numbers, &operands[0].buffer, &test_error));
    ASSERT_OK(device->write(device, operands[0], numbers, sizeof numbers, &test_error));
    const struct grid grids[] = {{{1, DEPTH, 2}, {1}}, {{1, 2, DEPTH}, {1}}};
    for (size_t i = 0; i < COUNT_OF(grids); i++) {
        const int32_t rows = (int32_t)grids[i].groups[1];
        launch.grid = &grids[i];
        launch.params = &rows;
        ASSERT_OK(device->launch(device, &launch, operands, &test_error));
    }
    ASSERT_OK(device->read(device, numbers, operands[0], sizeof numbers, &test_error));
    device->release(device, operands[0].buffer);
    for (int32_t i = 0; i < COUNT; i++)
        assert_int_equal(numbers[i], 2 * i);
}

static void a_buffer_can_be_too_large(void **state) {
    (void)state;
    struct device *device = real_device();
    struct device_buffer *buffer;
    ASSERT_FAILS(device->allocate(device, SIZE_MAX, &buffer, &test_error), ASSAY_NO_RESOURCES, "out of device memory");
}

#ifndef ASSAY_SANITIZE /* whose allocator does not survive such a limit */
static void a_processor_reports_at_once_that_memory_has_run_out(void **state) {
    (void)state;
    struct device *device = real_device();
    if (!device->limits.is_cpu)
        skip();
    struct rlimit usual;
    struct device_buffer *buffer;
    assert_int_equal(getrlimit(RLIMIT_AS, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){1, usual.rlim_max}), 0);
    assay_status status = device->allocate(device, 128 << 20, &buffer, &test_error);
    assert_int_equal(setrlimit(RLIMIT_AS, &usual), 0);
    ASSERT_FAILS(status, ASSAY_NO_RESOURCES, "cannot allocate it");
}
#endif

int main(void) {
    setenv("ASSAY_NO_CACHE", "1", 1);
    setenv("POCL_KERNEL_CACHE", "0", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_build_tells_why),
        cmocka_unit_test(warnings_stay_off_the_terminal),
        cmocka_unit_test(threads_share_a_kernel_but_not_its_arguments),
        cmocka_unit_test(a_deep_grid_has_each_of_its_groups),
        cmocka_unit_test(a_buffer_can_be_too_large),
#ifndef ASSAY_SANITIZE
        cmocka_unit_test(a_processor_reports_at_once_that_memory_has_run_out),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
