/* What the steps of a compiled model are written in. */
#ifndef AOT_CARRIED_STEPS_H
#define AOT_CARRIED_STEPS_H

#include "base/threads.h"
#include "plan/kernel.h"

#include <stdint.h>

#if defined(__BYTE_ORDER__) && defined(__ORDER_BIG_ENDIAN__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#error "The weights are packed for a little-endian machine."
#endif
#if defined(__FLT_EVAL_METHOD__) && __FLT_EVAL_METHOD__ == 2
#error "The kernels need each float operation rounded to float. On 32-bit x86, add -msse2 -mfpmath=sse."
#endif

struct threads {
    struct thread_pool *pool;
    char *scratch;
    size_t scratch_stride;
};

struct launch {
    kernel_fn *kernel;
    const void *params;
    const void *operands[MAX_OPERANDS];
    const struct threads *threads;
};

static inline void launch_task(void *context, size_t task, size_t thread) {
    const struct launch *launch = context;
    launch->kernel(launch->params, (void *const *)launch->operands, task,
                   launch->threads->scratch + thread * launch->threads->scratch_stride);
}

static inline void launch_tasks(struct launch *launch, size_t tasks) {
    pool_run(launch->threads->pool, launch_task, launch, tasks);
}

/* The first operand is the result. */
#define LAUNCH(threads, kernel, params, tasks, ...)                                                                    \
    launch_tasks(&(struct launch){kernel, &(params), {__VA_ARGS__}, threads}, tasks)

static inline int indices_fit(const void *indices, size_t size, size_t count, int64_t extent) {
    for (size_t i = 0; i < count; i++) {
        int64_t index = size == sizeof(int32_t) ? ((const int32_t *)indices)[i] : ((const int64_t *)indices)[i];
        if (index < -extent || index >= extent)
            return 0;
    }
    return 1;
}

static inline char *align_up(void *memory, uintptr_t alignment) {
    return (char *)memory + (-(uintptr_t)memory & (alignment - 1));
}

#endif
