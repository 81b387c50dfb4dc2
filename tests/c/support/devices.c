#include "support/devices.h"

#include "base/arithmetic.h"
#include "support/sessions.h"

#include <stdlib.h>
#include <string.h>

static struct watched_device *watching(struct device *device) {
    return (struct watched_device *)device;
}

/* All ones are NaNs, which expose an element that a kernel leaves unwritten. */
static assay_status allocate(struct device *device, size_t bytes, struct device_buffer **buffer, assay_error *error) {
    struct device *inner = watching(device)->inner;
    TRY(inner->allocate(inner, bytes, buffer, error));
    watching(device)->live_buffers++;
    watching(device)->allocations++;
    void *poison = malloc(bytes);
    if (!poison)
        FAIL_TEST("out of memory");
    assay_status status =
        inner->write(inner, (struct device_address){*buffer, 0}, memset(poison, 0xff, bytes), bytes, error);
    free(poison);
    return status;
}

static void release(struct device *device, struct device_buffer *buffer) {
    watching(device)->live_buffers--;
    watching(device)->inner->release(watching(device)->inner, buffer);
}

static assay_status send(struct device *device, struct device_address to, const void *from, size_t bytes,
                         assay_error *error) {
    watching(device)->bytes_sent += bytes;
    return watching(device)->inner->write(watching(device)->inner, to, from, bytes, error);
}

static assay_status fetch(struct device *device, void *to, struct device_address from, size_t bytes,
                          assay_error *error) {
    watching(device)->bytes_fetched += bytes;
    return watching(device)->inner->read(watching(device)->inner, to, from, bytes, error);
}

static assay_status copy(struct device *device, struct device_address to, struct device_address from, size_t bytes,
                         assay_error *error) {
    return watching(device)->inner->copy(watching(device)->inner, to, from, bytes, error);
}

static assay_status find_kernel(struct device *device, const char *text, const char *entry,
                                const struct device_kernel **kernel, assay_error *error) {
    return watching(device)->inner->find_kernel(watching(device)->inner, text, entry, kernel, error);
}

static size_t largest_group(struct device *device, const struct device_kernel *kernel) {
    const struct watched_device *watched = watching(device);
    return watched->kernel_group_size ? watched->kernel_group_size
                                      : watched->inner->largest_group(watched->inner, kernel);
}

static assay_status start(struct device *device, const struct launch *launch,
                          const struct device_address operands[MAX_OPERANDS], assay_error *error) {
    size_t items = items_in_group(launch->grid);
    if (items > min_size(device->limits.group_size, largest_group(device, launch->device_kernel)))
        return FAIL(error, ASSAY_INTERNAL, "a group of %zu items is too large for the device", items);
    watching(device)->launches++;
    return watching(device)->inner->launch(watching(device)->inner, launch, operands, error);
}

static assay_status finish(struct device *device, assay_error *error) {
    return watching(device)->inner->finish(watching(device)->inner, error);
}

void watched_device_start(struct watched_device *watched) {
    const struct backend *opencl;
    if (backend_select("opencl", NULL, NULL, &opencl, &test_error) != ASSAY_OK) {
        if (getenv("CI"))
            FAIL_TEST("%s", test_error.message);
        print_message("Skipped: %s\n", test_error.message);
        skip();
        return;
    }
    *watched = (struct watched_device){.device = *opencl->device, .inner = opencl->device};
    struct device *device = &watched->device;
    device->allocate = allocate;
    device->release = release;
    device->write = send;
    device->read = fetch;
    device->copy = copy;
    device->find_kernel = find_kernel;
    device->largest_group = largest_group;
    device->launch = start;
    device->finish = finish;
    watched->backend = gpu_backend(opencl->name, device, cpu_backend());
}

static void pose_as_gpu(struct device *device, const char *name, size_t group_size, size_t local_bytes, size_t units) {
    device->name = name;
    device->limits.is_cpu = false;
    device->limits.group_size = min_size(device->limits.group_size, group_size);
    device->limits.local_bytes = min_size(device->limits.local_bytes, local_bytes);
    device->limits.units = units;
}

static struct watched_device guises[3];

const struct backend *const *device_backends(void) {
    static const struct backend *backends[COUNT_OF(guises) + 1];
    if (backends[0])
        return backends;
    for (size_t i = 0; i < COUNT_OF(guises); i++) {
        watched_device_start(&guises[i]);
        backends[i] = &guises[i].backend;
    }
    pose_as_gpu(&guises[1].device, "a small GPU", 64, 16 << 10, 1);
    pose_as_gpu(&guises[2].device, "a large GPU", 1024, 48 << 10, 64);
    return backends;
}

bool tests_are_on_device(void) {
    const char *chosen = getenv("ASSAY_TEST_BACKEND");
    return chosen && strcmp(chosen, "opencl") == 0;
}

size_t live_device_buffers(void) {
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(guises); i++)
        count += guises[i].live_buffers;
    return count;
}
