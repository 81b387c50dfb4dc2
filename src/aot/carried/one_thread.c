/* Takes the place of the thread pool, so that a model needs no operating system. */
#include "base/threads.h"

size_t pool_size(const struct thread_pool *pool) {
    (void)pool;
    return 1;
}

void pool_run(struct thread_pool *pool, task_fn *function, void *context, size_t count) {
    (void)pool;
    for (size_t task = 0; task < count; task++)
        function(context, task, 0);
}
