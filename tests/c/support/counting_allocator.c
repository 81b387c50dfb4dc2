#include "support/counting_allocator.h"

#include "base/arithmetic.h"
#include "base/memory.h"
#include "support/check.h"

#include <string.h>

/* Lies just before the memory that is handed out. */
struct header {
    void *block;
    size_t bytes;
};

static void *allocate(void *user, size_t bytes, size_t alignment) {
    struct counting_allocator *counter = user;
    if (++counter->requests == counter->refused_request)
        return NULL;
    size_t offset = max_size(alignment, sizeof(struct header));
    char *block = system_allocator.allocate(NULL, offset + bytes, offset);
    if (!block)
        return NULL;
    ((struct header *)(block + offset))[-1] = (struct header){block, bytes};
    counter->live_blocks++;
    counter->live_bytes += bytes;
    return memset(block + offset, 0xff, bytes); /* NaNs, for whoever counts on fresh memory being zero */
}

static void release(void *user, void *memory) {
    struct counting_allocator *counter = user;
    struct header header = ((struct header *)memory)[-1];
    counter->live_blocks--;
    counter->live_bytes -= header.bytes;
    system_allocator.release(NULL, header.block);
}

void counting_allocator_start(struct counting_allocator *counter) {
    *counter = (struct counting_allocator){.allocator = {allocate, release, counter}};
}

void refuse_next_request(struct counting_allocator *counter) {
    counter->refused_request = counter->requests + ++counter->turn;
}

bool met_refusal(struct counting_allocator *counter, assay_status status) {
    bool met = counter->requests >= counter->refused_request;
    counter->refused_request = 0;
    if (met)
        ASSERT_FAILS(status, ASSAY_NO_RESOURCES, "memory");
    else
        ASSERT_OK(status);
    assert_true(met || counter->turn > 1);
    return met;
}
