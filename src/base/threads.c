#include "base/threads.h"

#include "base/arithmetic.h"
#include "base/watch.h"

#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

/* Longer than the gap between two steps, yet short enough for an idle session to cost nothing. With more threads than
 * the quota pays for, spinning only takes time from another of ours. Yielding is no middle way: beside a busy process,
 * each yield gives up a whole time slice. */
static const double SPIN_SECONDS = 500e-6, OVER_QUOTA_SPIN_SECONDS = 2e-6;
enum { SPINS_BETWEEN_CLOCKS = 64, NO_PROCESSOR = -1 };

/* Where threads sleep until something has changed. */
struct waiting_room {
    pthread_mutex_t mutex;
    pthread_cond_t change;
    atomic_size_t sleepers;
};

/* A scheduler may start or wake a worker on the caller's processor while others are idle, as those of virtual machines
 * like to, and take milliseconds to part the two. So a worker does without that processor while it is not running. */
#ifdef __GLIBC__
struct detour {
    bool is_taken;
    cpu_set_t allowed, narrowed;
};

static int current_processor(void) {
    return sched_getcpu();
}

/* For the calling thread, or with `unborn` for one that it is about to start. */
static void detour_take(struct detour *detour, int avoided, pthread_attr_t *unborn) {
    detour->is_taken = false;
    if (avoided < 0 || sched_getaffinity(0, sizeof(cpu_set_t), &detour->allowed) != 0 ||
        CPU_COUNT(&detour->allowed) < 2)
        return;
    detour->narrowed = detour->allowed;
    CPU_CLR(avoided, &detour->narrowed);
    detour->is_taken = (unborn ? pthread_attr_setaffinity_np(unborn, sizeof(cpu_set_t), &detour->narrowed)
                               : sched_setaffinity(0, sizeof(cpu_set_t), &detour->narrowed)) == 0;
}

/* An affinity that someone else has set meanwhile stays. */
static void detour_end(const struct detour *detour) {
    cpu_set_t now;
    if (detour->is_taken && sched_getaffinity(0, sizeof now, &now) == 0 && CPU_EQUAL(&now, &detour->narrowed))
        (void)sched_setaffinity(0, sizeof detour->allowed, &detour->allowed);
}
#else
struct detour {
    bool is_taken;
};

static int current_processor(void) {
    return NO_PROCESSOR;
}

static void detour_take(struct detour *detour, int avoided, pthread_attr_t *unborn) {
    (void)avoided, (void)unborn;
    detour->is_taken = false;
}

static void detour_end(const struct detour *detour) {
    (void)detour;
}
#endif

struct worker {
    /* The tasks still unclaimed in this thread's share: first in the low half, end in the high half. */
    alignas(CACHE_LINE) _Atomic uint64_t share;
    struct thread_pool *pool;
    pthread_t thread;
};

/* A job is over when its tasks are done, not when every thread has checked in: a thread that the system has put aside
 * holds up no one. A thread reads the job only after claiming a task, which keeps that job from ending. */
struct thread_pool { // NOLINT(clang-analyzer-optin.performance.Padding): the padding keeps hot counters apart
    const assay_allocator *allocator;
    size_t size, threads, started;
    double spin_seconds;
    struct watch watch;
    atomic_int caller_processor; /* as last seen */
    struct detour first_detour;
    struct waiting_room for_job, for_completion;
    atomic_bool closing;
    alignas(CACHE_LINE) atomic_size_t job_serial;
    task_fn *function;
    void *context;
    size_t first_task;
    alignas(CACHE_LINE) atomic_size_t unfinished;
    struct worker workers[];
};

double monotonic_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void room_open(struct waiting_room *room) {
    pthread_mutex_init(&room->mutex, NULL);
    pthread_cond_init(&room->change, NULL);
}

static void room_close(struct waiting_room *room) {
    pthread_cond_destroy(&room->change);
    pthread_mutex_destroy(&room->mutex);
}

/* That the counter has the value or, if not `equal`, has any other. */
struct awaited {
    const atomic_size_t *counter;
    size_t value;
    bool equal;
};

static bool has_come(struct awaited awaited) {
    return (*awaited.counter == awaited.value) == awaited.equal;
}

/* Gives up early in a worker that is keeping the caller from its processor. */
static bool spin_until(const struct thread_pool *pool, struct awaited awaited, bool is_worker) {
    double deadline = 0;
    for (unsigned spins = 1; !has_come(awaited); spins++) {
        relax();
        if (spins % SPINS_BETWEEN_CLOCKS != 0)
            continue;
        double now = monotonic_seconds();
        deadline = deadline > 0 ? deadline : now + pool->spin_seconds;
        int taken = is_worker ? pool->caller_processor : NO_PROCESSOR;
        if (now >= deadline || (taken != NO_PROCESSOR && taken == current_processor()))
            return false;
    }
    return true;
}

static void sleep_until(struct waiting_room *room, struct awaited awaited) {
    pthread_mutex_lock(&room->mutex);
    room->sleepers++;
    while (!has_come(awaited))
        pthread_cond_wait(&room->change, &room->mutex);
    room->sleepers--;
    pthread_mutex_unlock(&room->mutex);
}

static void wake_all(struct waiting_room *room) {
    if (room->sleepers == 0)
        return;
    pthread_mutex_lock(&room->mutex);
    pthread_mutex_unlock(&room->mutex); /* whoever was about to sleep now does */
    pthread_cond_broadcast(&room->change);
}

/* The owner works from the front and helpers from the back, so that each stays on its own data for longest. */
static bool claim(struct worker *worker, bool from_front, size_t *task) {
    uint64_t share = atomic_load_explicit(&worker->share, memory_order_relaxed);
    for (;;) {
        uint32_t first = (uint32_t)share, end = (uint32_t)(share >> 32);
        if (first >= end)
            return false;
        uint64_t rest = from_front ? share + 1 : share - ((uint64_t)1 << 32);
        if (atomic_compare_exchange_weak(&worker->share, &share, rest)) {
            *task = from_front ? first : end - 1;
            return true;
        }
    }
}

/* Tasks are reported share by share, so that the end of a job does not wait for a search that finds nothing. */
static void work(struct thread_pool *pool, size_t thread) {
    for (size_t i = 0, owner = thread; i < pool->threads; i++, owner = owner + 1 < pool->threads ? owner + 1 : 0) {
        size_t done = 0;
        for (size_t task; claim(&pool->workers[owner], i == 0, &task); done++)
            pool->function(pool->context, pool->first_task + task, thread);
        if (done && atomic_fetch_sub(&pool->unfinished, done) == done)
            wake_all(&pool->for_completion);
    }
}

static void announce_job(struct thread_pool *pool) {
    pool->job_serial++;
    wake_all(&pool->for_job);
}

static void *worker_main(void *argument) {
    struct worker *self = argument;
    struct thread_pool *pool = self->pool;
    detour_end(&pool->first_detour);
    for (;;) {
        struct awaited next_job = {&pool->job_serial, pool->job_serial, false};
        if (pool->closing)
            return NULL;
        work(pool, (size_t)(self - pool->workers));
        if (spin_until(pool, next_job, true))
            continue;
        struct detour detour;
        detour_take(&detour, pool->caller_processor, NULL);
        sleep_until(&pool->for_job, next_job);
        detour_end(&detour);
    }
}

/* Returns 0 or an error number. */
static int start_workers(struct thread_pool *pool) {
    pthread_attr_t attributes;
    int cause = pthread_attr_init(&attributes);
    if (cause != 0)
        return cause;
    detour_take(&pool->first_detour, pool->caller_processor, &attributes);
    while (cause == 0 && pool->started < pool->threads) {
        struct worker *worker = &pool->workers[pool->started];
        worker->pool = pool;
        cause = pthread_create(&worker->thread, &attributes, worker_main, worker);
        if (cause != 0) /* a sandbox may forbid setting an affinity */
            cause = pthread_create(&worker->thread, NULL, worker_main, worker);
        pool->started += cause == 0;
    }
    pthread_attr_destroy(&attributes);
    return cause;
}

assay_status pool_create(const assay_allocator *allocator, size_t size, struct thread_pool **created,
                         assay_error *error) {
    size_t threads = size > 1 ? min_size(size, processors_in_affinity()) : 1;
    size_t bytes = sizeof(struct thread_pool) + threads * sizeof(struct worker);
    struct thread_pool *pool = memory_allocate(allocator, bytes);
    if (!pool)
        return fail_no_memory(error);
    memset(pool, 0, bytes);
    pool->allocator = allocator;
    pool->size = size;
    pool->threads = threads;
    pool->started = 1;
    pool->spin_seconds = threads > 1 && threads > available_processors() ? OVER_QUOTA_SPIN_SECONDS : SPIN_SECONDS;
    pool->caller_processor = current_processor();
    room_open(&pool->for_job);
    room_open(&pool->for_completion);
    int cause = threads > 1 ? start_workers(pool) : 0;
    if (cause != 0) {
        pool_destroy(pool);
        return FAIL(error, ASSAY_NO_RESOURCES, "cannot start %zu threads: %s", threads, strerror(cause));
    }
    *created = pool;
    return ASSAY_OK;
}

void pool_destroy(struct thread_pool *pool) {
    if (!pool)
        return;
    pool->closing = true;
    announce_job(pool);
    for (size_t i = 1; i < pool->started; i++)
        pthread_join(pool->workers[i].thread, NULL);
    room_close(&pool->for_job);
    room_close(&pool->for_completion);
    memory_release(pool->allocator, pool);
}

size_t pool_size(const struct thread_pool *pool) {
    return pool ? pool->size : 1;
}

struct watch *pool_watch(struct thread_pool *pool) {
    return pool ? &pool->watch : NULL;
}

static void run_job(struct thread_pool *pool, uint64_t count) {
    /* These stores do not wait for one another, so their cache lines travel together. */
    atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
    for (size_t i = 0; i < pool->threads; i++) {
        uint64_t first = count * i / pool->threads, end = count * (i + 1) / pool->threads;
        atomic_store_explicit(&pool->workers[i].share, first | end << 32, memory_order_release);
    }
    announce_job(pool);
    work(pool, 0);
    struct awaited completion = {&pool->unfinished, 0, true};
    if (!spin_until(pool, completion, false))
        sleep_until(&pool->for_completion, completion);
}

void pool_run(struct thread_pool *pool, task_fn *function, void *context, size_t count) {
    if (!pool || pool->threads == 1 || count <= 1) {
        for (size_t task = 0; task < count; task++)
            function(context, task, 0);
        return;
    }
    int processor = current_processor();
    if (processor != pool->caller_processor)
        pool->caller_processor = processor;
    pool->function = function;
    pool->context = context;
    for (size_t first = 0; first < count; first += UINT32_MAX) { /* a share counts in 32 bits */
        pool->first_task = first;
        run_job(pool, min_size(count - first, UINT32_MAX));
    }
}
