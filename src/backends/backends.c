#include "backends/backends.h"

#include "backends/gpu/opencl/opencl.h"

#include <string.h>

/* Programs are found by their back end's address, so there is one for each device and host, as long as the process. */
static assay_status select_opencl(const char *choice, const struct backend *host, const struct backend **backend,
                                  assay_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct known_backend {
        struct backend backend;
        struct known_backend *next;
    } * all;
    struct device *device;
    TRY(opencl_open(choice, &device, error));
    pthread_mutex_lock(&lock);
    struct known_backend *known = all;
    while (known && (known->backend.device != device || known->backend.kernels != host->kernels))
        known = known->next;
    if (!known && (known = memory_allocate(&system_allocator, sizeof *known))) {
        *known = (struct known_backend){gpu_backend("opencl", device, host), all};
        all = known;
    }
    pthread_mutex_unlock(&lock);
    if (!known)
        return fail_no_memory(error);
    *backend = &known->backend;
    return ASSAY_OK;
}

assay_status backend_select(const char *name, const char *isa_cap, const char *device, const struct backend **backend,
                            assay_error *error) {
    name = name ? name : "cpu";
    if (strcmp(name, "opencl") == 0) {
        const struct backend *host;
        TRY(cpu_backend_select(isa_cap, &host, error));
        return select_opencl(device, host, backend, error);
    }
    if (strcmp(name, "cuda") == 0)
        return FAIL(error, ASSAY_UNSUPPORTED,
                    "this build has no CUDA driver; use the back end opencl, which runs on NVIDIA's cards too");
    bool is_cpu = strcmp(name, "cpu") == 0;
    if (!is_cpu && strcmp(name, "reference") != 0)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "this build has no back end \"%s\"; it has cpu, opencl and reference",
                    name);
    if (device && *device)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "a device needs the back end opencl, not %s", name);
    if (is_cpu)
        return cpu_backend_select(isa_cap, backend, error);
    *backend = &reference_backend;
    return ASSAY_OK;
}
