/* From texts to the kernels of one device. */
#ifndef BACKENDS_GPU_OPENCL_COMPILER_H
#define BACKENDS_GPU_OPENCL_COMPILER_H

#include "backends/gpu/opencl/survey.h"
#include "base/map.h"

#include <pthread.h>

struct opencl_compiler {
    const struct opencl_candidate *target;
    struct opencl_context *context;
    const char *dialect, *options;
    const char *cache_folder; /* or NULL */
    pthread_mutex_t lock;     /* over what follows */
    struct arena arena;
    struct map programs_by_text;
};

/* On failure there is nothing to release. */
MUST_USE assay_status opencl_compiler_start(struct opencl_compiler *compiler, const struct opencl_candidate *target,
                                            assay_error *error);

/* As a device's find_kernel. */
MUST_USE assay_status opencl_compile(struct opencl_compiler *compiler, const char *text, const char *entry,
                                     const struct device_kernel **kernel, assay_error *error);

#endif
