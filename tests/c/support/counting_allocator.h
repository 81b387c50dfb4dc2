/* An allocator that keeps count, and that can refuse one request. Safe to share between threads. */
#ifndef SUPPORT_COUNTING_ALLOCATOR_H
#define SUPPORT_COUNTING_ALLOCATOR_H

#include <assay/base.h>
#include <stdatomic.h>
#include <stdbool.h>

struct counting_allocator {
    assay_allocator allocator;
    atomic_size_t requests, live_blocks, live_bytes;
    size_t refused_request; /* counting from 1; 0 for none */
    size_t turn;            /* how often refuse_next_request has been called */
};

/* The allocator must not move afterwards. */
void counting_allocator_start(struct counting_allocator *counter);

/* For a loop around a job. The first call refuses the first request from then on, the second the second, and so on. */
void refuse_next_request(struct counting_allocator *counter);
/* Ends a turn, and tells whether the job met the refusal. If so it must have failed for lack of memory, and described
 * that in test_error. If not it must have succeeded, and not in the first turn. */
bool met_refusal(struct counting_allocator *counter, assay_status status);

#endif
