/* Threads that last for one run of a compiled model. Their pool lies on the caller's stack. */
#ifndef AOT_CARRIED_OWN_THREADS_H
#define AOT_CARRIED_OWN_THREADS_H

#include "base/threads.h"

#define POOL_ROOM(threads) (1024 + 128 * (threads))

struct pool_room {
    char *memory;
    size_t bytes;
};

static inline void *take_room(void *user, size_t bytes, size_t alignment) {
    const struct pool_room *room = user;
    size_t padding = -(uintptr_t)room->memory & (alignment - 1);
    return padding + bytes <= room->bytes ? room->memory + padding : NULL;
}

static inline void leave_room(void *user, void *memory) {
    (void)user, (void)memory;
}

#endif
