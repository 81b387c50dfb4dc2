/* A compiled model runs to its end. */
#include "base/threads.h"

bool pool_is_stopped(struct thread_pool *pool) {
    (void)pool;
    return false;
}
