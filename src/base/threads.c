#include "base/threads.h"

#include "base/arithmetic.h"

#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Longer than the gap between two steps, yet short enough for an idle session to cost nothing. */
static const double SPIN_SECONDS = 500e-6;
enum { SPINS_BEFORE_YIELD = 256 };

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
    size_t size, started;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    atomic_size_t sleepers;
    atomic_bool closing;
    alignas(CACHE_LINE) atomic_uint job_serial;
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

/* From cgroup v2's "QUOTA PERIOD", where an unlimited quota reads "max". */
static size_t processors_in_quota(void) {
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (!file)
        return MAX_THREADS;
    char line[64];
    char *rest = fgets(line, sizeof line, file);
    (void)fclose(file);
    size_t quota = rest ? strtoul(line, &rest, 10) : 0;
    size_t period = quota ? strtoul(rest, NULL, 10) : 0;
    return period ? divide_up(quota, period) : MAX_THREADS;
}

size_t available_processors(void) {
    long count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        count = CPU_COUNT(&allowed);
#endif
    return min_size((size_t)clamp_int(count, 1, MAX_THREADS), processors_in_quota());
}

static void spin_once(unsigned spins) {
    if (spins % SPINS_BEFORE_YIELD == 0) {
        sched_yield(); /* with more threads than cores, the one we wait for may need this core */
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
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

static void work(struct thread_pool *pool, size_t thread) {
    size_t done = 0;
    for (size_t i = 0; i < pool->size; i++)
        for (size_t task; claim(&pool->workers[(thread + i) % pool->size], i == 0, &task); done++)
            pool->function(pool->context, pool->first_task + task, thread);
    if (done)
        pool->unfinished -= done;
}

static void await_job(struct thread_pool *pool, unsigned seen) {
    double deadline = monotonic_seconds() + SPIN_SECONDS;
    for (unsigned spins = 1; pool->job_serial == seen; spins++) {
        spin_once(spins);
        if (spins % SPINS_BEFORE_YIELD != 0 || monotonic_seconds() < deadline)
            continue;
        pthread_mutex_lock(&pool->mutex);
        pool->sleepers++;
        while (pool->job_serial == seen)
            pthread_cond_wait(&pool->wake, &pool->mutex);
        pool->sleepers--;
        pthread_mutex_unlock(&pool->mutex);
    }
}

static void announce_job(struct thread_pool *pool) {
    pool->job_serial++;
    if (pool->sleepers == 0)
        return;
    pthread_mutex_lock(&pool->mutex);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->mutex);
}

static void *worker_main(void *argument) {
    struct worker *self = argument;
    struct thread_pool *pool = self->pool;
    for (;;) {
        unsigned seen = pool->job_serial;
        if (pool->closing)
            return NULL;
        work(pool, (size_t)(self - pool->workers));
        await_job(pool, seen);
    }
}

assay_status pool_create(const assay_allocator *allocator, size_t threads, struct thread_pool **created,
                         assay_error *error) {
    size_t bytes = sizeof(struct thread_pool) + threads * sizeof(struct worker);
    struct thread_pool *pool = memory_allocate(allocator, bytes);
    if (!pool)
        return fail_no_memory(error);
    memset(pool, 0, bytes);
    pool->allocator = allocator;
    pool->size = threads;
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->wake, NULL);
    for (pool->started = 1; pool->started < threads; pool->started++) {
        struct worker *worker = &pool->workers[pool->started];
        worker->pool = pool;
        int cause = pthread_create(&worker->thread, NULL, worker_main, worker);
        if (cause != 0) {
            pool_destroy(pool);
            return FAIL(error, ASSAY_NO_RESOURCES, "cannot start %zu threads: %s", threads, strerror(cause));
        }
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
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->mutex);
    memory_release(pool->allocator, pool);
}

size_t pool_size(const struct thread_pool *pool) {
    return pool ? pool->size : 1;
}

static void run_job(struct thread_pool *pool, uint64_t count) {
    pool->unfinished = count;
    for (size_t i = 0; i < pool->size; i++)
        pool->workers[i].share = count * i / pool->size | count * (i + 1) / pool->size << 32;
    announce_job(pool);
    work(pool, 0);
    for (unsigned spins = 1; pool->unfinished != 0; spins++)
        spin_once(spins);
}

void pool_run(struct thread_pool *pool, task_fn *function, void *context, size_t count) {
    if (pool_size(pool) == 1 || count <= 1) {
        for (size_t task = 0; task < count; task++)
            function(context, task, 0);
        return;
    }
    pool->function = function;
    pool->context = context;
    for (size_t first = 0; first < count; first += UINT32_MAX) { /* a share counts in 32 bits */
        pool->first_task = first;
        run_job(pool, min_size(count - first, UINT32_MAX));
    }
}
