/* An allocator that keeps count, and that can refuse one request. Safe to share between threads. */
#ifndef SUPPORT_COUNTING_ALLOCATOR_H
#define SUPPORT_COUNTING_ALLOCATOR_H

#include <assay/base.h>
#include <stdatomic.h>

struct counting_allocator {
    assay_allocator allocator;
    atomic_size_t requests, live_blocks, live_bytes;
    size_t refused_request; /* counting from 1; 0 for none */
};

/* The allocator must not move afterwards. */
void counting_allocator_start(struct counting_allocator *counter);

#endif
