/* The thread pool. cmocka's assertions belong to the main thread. */
#include "base/arithmetic.h"
#include "base/processors.h"
#include "base/threads.h"
#include "support/check.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

enum { MAX_TASKS = 300, MAX_POOL = 7 };

struct job {
    size_t threads;
    int runs[MAX_TASKS]; /* not atomic, so that ThreadSanitizer checks the pool's own ordering */
    atomic_bool is_busy[MAX_POOL], broke_a_promise;
};

static void record_task(void *context, size_t task, size_t thread) {
    struct job *job = context;
    if (task >= MAX_TASKS || thread >= job->threads || atomic_exchange(&job->is_busy[thread], true)) {
        job->broke_a_promise = true;
        return;
    }
    job->runs[task]++;
    job->is_busy[thread] = false;
}

static void check_job(struct thread_pool *pool, size_t count) {
    struct job job = {.threads = pool_size(pool)};
    pool_run(pool, record_task, &job, count);
    assert_false(job.broke_a_promise);
    for (size_t task = 0; task < MAX_TASKS; task++)
        assert_int_equal(job.runs[task], task < count);
}

static void every_task_runs_once(void **state) {
    (void)state;
    check_job(NULL, 5);
    for (size_t threads = 1; threads <= MAX_POOL; threads++) {
        struct thread_pool *pool;
        ASSERT_OK(pool_create(&system_allocator, threads, &pool, &test_error));
        assert_int_equal(pool_size(pool), threads);
        for (size_t count = 0; count < MAX_TASKS; count++)
            check_job(pool, count);
        pool_destroy(pool);
    }
}

static void meet(void *context, size_t task, size_t thread) {
    (void)task, (void)thread;
    pthread_barrier_wait(context);
}

/* Tasks that wait for one another can finish only if every thread takes one. */
static void sleeping_threads_wake_up(void **state) {
    (void)state;
    enum { THREADS = 4 };
    unsigned started = (unsigned)min_size(THREADS, processors_in_affinity());
    struct thread_pool *pool;
    ASSERT_OK(pool_create(&system_allocator, THREADS, &pool, &test_error));
    pthread_barrier_t barrier;
    assert_int_equal(pthread_barrier_init(&barrier, NULL, started), 0);
    for (int round = 0; round < 3; round++) {
        pool_run(pool, meet, &barrier, started);
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL); /* long enough for them to stop spinning */
        check_job(pool, MAX_TASKS);
    }
    pthread_barrier_destroy(&barrier);
    pool_destroy(pool);
}

struct meeting {
    pthread_barrier_t barrier;
    cpu_set_t allowed;
    atomic_bool is_confined;
};

static void note_affinity(void *context, size_t task, size_t thread) {
    struct meeting *meeting = context;
    cpu_set_t own;
    if (sched_getaffinity(0, sizeof own, &own) != 0 || !CPU_EQUAL(&own, &meeting->allowed))
        meeting->is_confined = true;
    meet(&meeting->barrier, task, thread);
}

static void working_threads_may_use_every_processor_of_the_caller(void **state) {
    (void)state;
    struct meeting meeting = {.is_confined = false};
    assert_int_equal(sched_getaffinity(0, sizeof meeting.allowed, &meeting.allowed), 0);
    unsigned started = (unsigned)min_size(2, processors_in_affinity());
    assert_int_equal(pthread_barrier_init(&meeting.barrier, NULL, started), 0);
    struct thread_pool *pool;
    ASSERT_OK(pool_create(&system_allocator, 2, &pool, &test_error));
    for (int round = 0; round < 3; round++) {
        pool_run(pool, note_affinity, &meeting, started);
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    }
    assert_false(meeting.is_confined);
    pool_destroy(pool);
    pthread_barrier_destroy(&meeting.barrier);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once),
        cmocka_unit_test(sleeping_threads_wake_up),
        cmocka_unit_test(working_threads_may_use_every_processor_of_the_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
