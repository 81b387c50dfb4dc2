/* A pool of threads that stay awake between the steps of a run and sleep between runs. */
#ifndef BASE_THREADS_H
#define BASE_THREADS_H

#include "base/memory.h"
#include "base/processors.h"

struct thread_pool;
struct watch; /* not included, since compiled models take this header and must do without atomics */

/* `thread` is below the pool's size, and no two tasks run under the same one at once. */
typedef void task_fn(void *context, size_t task, size_t thread);

double monotonic_seconds(void);

/* Work is divided for `size` threads, of which the caller is one. No more are started than can run at once. */
MUST_USE assay_status pool_create(const assay_allocator *allocator, size_t size, struct thread_pool **pool,
                                  assay_error *error);
void pool_destroy(struct thread_pool *pool);
size_t pool_size(const struct thread_pool *pool);
/* NULL for a NULL pool. */
struct watch *pool_watch(struct thread_pool *pool);

/* Runs tasks 0 to count - 1 and waits for them. Each thread starts on its own contiguous share, in order, and then
 * helps the others. A NULL pool is the calling thread alone. */
void pool_run(struct thread_pool *pool, task_fn *function, void *context, size_t count);

/* Long work asks this now and then, from any thread, and may leave its results unfinished if so. A NULL pool is never
 * stopped. */
bool pool_is_stopped(struct thread_pool *pool);
/* Fails if the pool has been found stopped, or has been cancelled. It reads no clock. */
MUST_USE assay_status pool_check(struct thread_pool *pool, assay_error *error);

#endif
