#include "base/watch.h"

#include "base/threads.h"

#include <math.h>
#include <time.h>

enum stop_cause { NOT_STOPPED, CANCELLED, TIMED_OUT, INTERRUPTED };

static const double SECONDS_BETWEEN_POLLS = 0.1;

static _Thread_local struct {
    assay_poll_fn *function;
    void *user;
    double due;
} own_poll;

void assay_set_thread_poll(assay_poll_fn *function, void *user) {
    own_poll.function = function;
    own_poll.user = user;
    own_poll.due = 0;
}

/* Lags by a few milliseconds, and takes a few nanoseconds. */
static double coarse_seconds(void) {
#ifdef CLOCK_MONOTONIC_COARSE
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
#else
    return monotonic_seconds();
#endif
}

static void stop(struct watch *watch, enum stop_cause cause) {
    atomic_compare_exchange_strong(&watch->cause, &(int){NOT_STOPPED}, cause);
}

assay_status watch_set_timeout(struct watch *watch, double seconds, assay_error *error) {
    if (!(seconds >= 0))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "a timeout cannot be %g seconds", seconds);
    watch->timeout = seconds;
    return ASSAY_OK;
}

void watch_cancel(struct watch *watch) {
    stop(watch, CANCELLED);
}

void watch_begin(struct watch *watch) {
    watch->deadline = watch->timeout > 0 ? monotonic_seconds() + watch->timeout : INFINITY;
    watch->reads_clock = watch->timeout > 0 || own_poll.function;
}

assay_status watch_end(struct watch *watch, assay_status status) {
    watch->reads_clock = false;
    int cause = watch->cause;
    if (cause != NOT_STOPPED && (status == ASSAY_CANCELLED || cause != CANCELLED))
        watch->cause = NOT_STOPPED;
    return status;
}

static void read_clock(struct watch *watch) {
    double now = coarse_seconds();
    if (now >= watch->deadline) {
        stop(watch, TIMED_OUT);
    } else if (own_poll.function && now >= own_poll.due) {
        own_poll.due = INFINITY; /* the function may itself run a model */
        if (own_poll.function(own_poll.user))
            stop(watch, INTERRUPTED);
        own_poll.due = coarse_seconds() + SECONDS_BETWEEN_POLLS;
    }
}

static enum stop_cause cause_of(const struct watch *watch) {
    return watch ? atomic_load_explicit(&watch->cause, memory_order_relaxed) : NOT_STOPPED;
}

bool pool_is_stopped(struct thread_pool *pool) {
    struct watch *watch = pool_watch(pool);
    if (watch && watch->reads_clock && cause_of(watch) == NOT_STOPPED)
        read_clock(watch);
    return cause_of(watch) != NOT_STOPPED;
}

assay_status pool_check(struct thread_pool *pool, assay_error *error) {
    const struct watch *watch = pool_watch(pool);
    enum stop_cause cause = cause_of(watch);
    if (cause == NOT_STOPPED)
        return ASSAY_OK;
    if (cause == TIMED_OUT)
        return FAIL(error, ASSAY_CANCELLED, "timed out after %g s", watch->timeout);
    return FAIL(error, ASSAY_CANCELLED, cause == CANCELLED ? "cancelled" : "interrupted");
}
