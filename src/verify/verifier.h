/* Watches a run, and judges each step against the imported graph.
 *
 * Only outputs are tapped. A step is replayed on the copies taken when its inputs were made, so one that was wired to
 * the wrong tensor, or whose input was overwritten in the arena, is caught like one with wrong arithmetic. */
#ifndef VERIFY_VERIFIER_H
#define VERIFY_VERIFIER_H

#include "verify/replay.h"

#include <assay/verify.h>

/* A journal entry's findings. */
struct finding {
    const char *tensor;
    assay_difference difference;
};

struct verifier {
    struct observer observer;
    struct journal journal;
    assay_verify_options options;
    struct thread_pool *pool;
    size_t routine_count;
    struct verified_routine *routines;
    size_t steps_judged;
};

/* The journal and its findings go into `arena`. After a failure too, the verifier must be released. */
MUST_USE assay_status verifier_start(struct verifier *verifier, struct arena *arena, const struct executor *executor,
                                     const assay_verify_options *options, assay_error *error);
void verifier_release(struct verifier *verifier);

#endif
