/* What ends a run early: a cancellation, a timeout, or the calling thread's poll function. Each pool has a watch. */
#ifndef BASE_WATCH_H
#define BASE_WATCH_H

#include "base/error.h"

#include <stdatomic.h>

/* All zeros is a watch that nothing has stopped. */
struct watch {
    atomic_int cause; /* why the work is to end, or 0 */
    double timeout, deadline;
    bool reads_clock;
};

MUST_USE assay_status watch_set_timeout(struct watch *watch, double seconds, assay_error *error);
/* Safe in any thread, and in a signal handler. It holds until some work has ended for it. */
void watch_cancel(struct watch *watch);

/* The timeout counts between these two. The second returns `status`, the outcome of the work. */
void watch_begin(struct watch *watch);
MUST_USE assay_status watch_end(struct watch *watch, assay_status status);

struct thread_pool;

/* Long work asks this now and then, from any thread, and may leave its results unfinished if so. A NULL pool is never
 * stopped. */
bool pool_is_stopped(struct thread_pool *pool);
/* Fails if the pool has been found stopped, or has been cancelled. It reads no clock. */
MUST_USE assay_status pool_check(struct thread_pool *pool, assay_error *error);

#endif
