/* Runs an imported graph node by node on the reference and keeps every tensor, so that any of them can be replaced and
 * what follows run again. */
#ifndef DIAGNOSE_STEPPER_H
#define DIAGNOSE_STEPPER_H

#include "verify/replay.h"

struct replaced_tensor {
    struct tensor *place;
    struct tensor tensor;
};

/* An experiment: all that is stored between its start and its end is taken back. Detours nest. */
struct detour {
    struct arena arena;
    struct LIST_OF(struct replaced_tensor) replaced;
    struct detour *outer;
};

struct stepper {
    const struct graph *graph;
    struct arena arena;
    struct tensor *tensors; /* by value id; without data until it has been worked out */
    struct known_value *known;
    struct journal_routine routine;
    struct detour *detour;
    struct thread_pool *pool;
    assay_error *error;
};

/* Moves each operand of a node to a neighbouring number of its type, at random: that shows what rounding can do. */
struct shaking {
    uint64_t state;
    bool moves_codes; /* quantised integers too, and not only floats */
};

/* A lack of memory or time says nothing about the model, so nothing goes on after it. */
static inline bool ends_all_work(assay_status status) {
    return status == ASSAY_NO_RESOURCES || status == ASSAY_CANCELLED;
}

/* After a failure too, the stepper must be released. */
MUST_USE assay_status stepper_start(struct stepper *stepper, const struct graph *graph,
                                    const assay_allocator *allocator, struct thread_pool *pool, assay_error *error);
void stepper_release(struct stepper *stepper);

static inline const struct tensor *stepper_tensor(const struct stepper *stepper, const struct value *value) {
    return &stepper->tensors[value->id];
}

/* Gives the value a new, uninitialised tensor of its own type in that shape. NULL if memory has run out. */
struct tensor *stepper_replace(struct stepper *stepper, const struct value *value, const assay_shape *shape);
/* The node's inputs must have their tensors. `shaking` may be NULL. */
MUST_USE assay_status stepper_run(struct stepper *stepper, const struct node *node, struct shaking *shaking);

void detour_start(struct stepper *stepper, struct detour *detour);
void detour_end(struct stepper *stepper);

#endif
