#include "backends/gpu/opencl/opencl.h"

#include "backends/gpu/opencl/compiler.h"
#include "base/arithmetic.h"

#include <inttypes.h>

/* The most groups that NVIDIA's processors take along axes 1 and 2 of one launch. */
enum { DEEPEST_SLICE = 65535 };

struct opencl_device {
    struct device device;
    const struct opencl_api *api;
    struct opencl_queue *queue;
    pthread_mutex_t launch_lock; /* a kernel's arguments are state that all threads share */
    struct opencl_compiler compiler;
};

static struct opencl_device *opencl_of(struct device *device) {
    return (struct opencl_device *)device;
}

static assay_status allocate(struct device *device, size_t bytes, struct device_buffer **buffer, assay_error *error) {
    struct opencl_device *self = opencl_of(device);
    uint64_t largest = self->compiler.target->info.largest_buffer_bytes;
    *buffer = NULL;
    TRY(opencl_check_process(error));
    if (bytes > largest)
        return FAIL(error, ASSAY_NO_RESOURCES,
                    "out of device memory: %zu bytes are needed in one piece, but \"%s\" allows %" PRIu64, bytes,
                    device->name, largest);
    /* Left to itself, PoCL takes the memory at the buffer's first use, and aborts if there is none. */
    uint64_t flags = OPENCL_MEM_READ_WRITE | (device->limits.is_cpu ? OPENCL_MEM_ALLOC_HOST_PTR : 0);
    int32_t code;
    *buffer = self->api->CreateBuffer(self->compiler.context, flags, max_size(bytes, 1), NULL, &code);
    assay_status status = opencl_check(code, "allocate it", error);
    if (status != ASSAY_OK)
        error_prefix(error, "a buffer of %zu bytes on \"%s\"", bytes, device->name);
    return status;
}

static void release(struct device *device, struct device_buffer *buffer) {
    if (buffer && opencl_check_process(NULL) == ASSAY_OK)
        opencl_of(device)->api->ReleaseMemObject(buffer);
}

static assay_status write_bytes(struct device *device, struct device_address to, const void *from, size_t bytes,
                                assay_error *error) {
    struct opencl_device *self = opencl_of(device);
    TRY(opencl_check_process(error));
    int32_t code = self->api->EnqueueWriteBuffer(self->queue, to.buffer, true, to.offset, bytes, from, 0, NULL, NULL);
    return opencl_check(code, "send data to the device", error);
}

static assay_status read_bytes(struct device *device, void *to, struct device_address from, size_t bytes,
                               assay_error *error) {
    struct opencl_device *self = opencl_of(device);
    TRY(opencl_check_process(error));
    int32_t code = self->api->EnqueueReadBuffer(self->queue, from.buffer, true, from.offset, bytes, to, 0, NULL, NULL);
    return opencl_check(code, "fetch data from the device", error);
}

static assay_status copy_bytes(struct device *device, struct device_address to, struct device_address from,
                               size_t bytes, assay_error *error) {
    struct opencl_device *self = opencl_of(device);
    TRY(opencl_check_process(error));
    int32_t code =
        self->api->EnqueueCopyBuffer(self->queue, from.buffer, to.buffer, from.offset, to.offset, bytes, 0, NULL, NULL);
    return opencl_check(code, "copy data on the device", error);
}

static assay_status find_kernel(struct device *device, const char *text, const char *entry,
                                const struct device_kernel **kernel, assay_error *error) {
    TRY(opencl_check_process(error));
    return opencl_compile(&opencl_of(device)->compiler, text, entry, kernel, error);
}

/* If the driver does not say, a launch will. */
static size_t largest_group(struct device *device, const struct device_kernel *kernel) {
    struct opencl_device *self = opencl_of(device);
    size_t items = device->limits.group_size;
    (void)self->api->GetKernelWorkGroupInfo((struct device_kernel *)kernel, self->compiler.target->id,
                                            OPENCL_KERNEL_WORK_GROUP_SIZE, sizeof items, &items, NULL);
    return items;
}

static int32_t set_arguments(const struct opencl_api *api, struct device_kernel *kernel, const struct launch *launch,
                             const struct device_address operands[MAX_OPERANDS]) {
    int32_t code = api->SetKernelArg(kernel, 0, launch->params_size, launch->params);
    for (uint32_t i = 0; i < MAX_OPERANDS && code == OPENCL_SUCCESS; i++) {
        uint64_t offset = operands[i].offset;
        code = api->SetKernelArg(kernel, 1 + 2 * i, sizeof(struct device_buffer *), &operands[i].buffer);
        if (code == OPENCL_SUCCESS)
            code = api->SetKernelArg(kernel, 2 + 2 * i, sizeof offset, &offset);
    }
    return code;
}

static int32_t enqueue_slices(struct opencl_device *self, struct device_kernel *kernel, const struct grid *grid) {
    const size_t group_size[] = {items_in_group(grid), 1, 1};
    size_t rows = max_size(grid->groups[1], 1), layers = max_size(grid->groups[2], 1);
    int32_t code = OPENCL_SUCCESS;
    for (size_t layer = 0; layer < layers; layer += DEEPEST_SLICE)
        for (size_t row = 0; row < rows && code == OPENCL_SUCCESS; row += DEEPEST_SLICE) {
            const size_t origin[] = {0, row, layer};
            const size_t items[] = {max_size(grid->groups[0], 1) * group_size[0], min_size(rows - row, DEEPEST_SLICE),
                                    min_size(layers - layer, DEEPEST_SLICE)};
            code = self->api->EnqueueNDRangeKernel(self->queue, kernel, 3, origin, items, group_size, 0, NULL, NULL);
        }
    return code;
}

static assay_status launch_kernel(struct device *device, const struct launch *launch,
                                  const struct device_address operands[MAX_OPERANDS], assay_error *error) {
    struct opencl_device *self = opencl_of(device);
    struct device_kernel *kernel = (struct device_kernel *)launch->device_kernel;
    TRY(opencl_check_process(error));
    pthread_mutex_lock(&self->launch_lock);
    int32_t code = set_arguments(self->api, kernel, launch, operands);
    if (code == OPENCL_SUCCESS)
        code = enqueue_slices(self, kernel, launch->grid);
    pthread_mutex_unlock(&self->launch_lock);
    return opencl_check(code, "launch a kernel", error);
}

static assay_status finish(struct device *device, assay_error *error) {
    struct opencl_device *self = opencl_of(device);
    TRY(opencl_check_process(error));
    return opencl_check(self->api->Finish(self->queue), "finish the device's work", error);
}

static assay_status create_queue(struct opencl_device *self, const struct opencl_candidate *target,
                                 assay_error *error) {
    const intptr_t properties[] = {OPENCL_CONTEXT_PLATFORM, (intptr_t)target->platform, 0};
    int32_t code;
    self->compiler.context = self->api->CreateContext(properties, 1, &target->id, NULL, NULL, &code);
    if (code == OPENCL_SUCCESS) {
        self->queue = self->api->CreateCommandQueue(self->compiler.context, target->id, 0, &code);
        if (code != OPENCL_SUCCESS)
            self->api->ReleaseContext(self->compiler.context);
    }
    assay_status status = opencl_check(code, "open it", error);
    if (status != ASSAY_OK)
        error_prefix(error, "device \"%s\"", target->info.name);
    return status;
}

static assay_status open_candidate(struct opencl_candidate *target, assay_error *error) {
    struct opencl_device *self = memory_allocate(&system_allocator, sizeof *self);
    if (!self)
        return fail_no_memory(error);
    *self = (struct opencl_device){.device = {.name = target->info.name,
                                              .limits = target->limits,
                                              .allocate = allocate,
                                              .release = release,
                                              .write = write_bytes,
                                              .read = read_bytes,
                                              .copy = copy_bytes,
                                              .find_kernel = find_kernel,
                                              .largest_group = largest_group,
                                              .launch = launch_kernel,
                                              .finish = finish},
                                   .api = target->api,
                                   .launch_lock = PTHREAD_MUTEX_INITIALIZER};
    assay_status status = opencl_compiler_start(&self->compiler, target, error);
    if (status == ASSAY_OK)
        status = create_queue(self, target, error);
    if (status == ASSAY_OK) {
        target->opened = &self->device;
        return ASSAY_OK;
    }
    arena_release(&self->compiler.arena);
    memory_release(&system_allocator, self);
    return status;
}

assay_status opencl_open(const char *choice, struct device **device, assay_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct opencl_candidate *target;
    TRY(opencl_check_process(error));
    TRY(opencl_choose(choice, &target, error));
    pthread_mutex_lock(&lock);
    assay_status status = target->opened ? ASSAY_OK : open_candidate(target, error);
    *device = target->opened;
    pthread_mutex_unlock(&lock);
    return status;
}
