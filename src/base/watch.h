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

#endif
