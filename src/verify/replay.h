/* Evaluates traced nodes of an imported graph in double precision, with bounds, from tensors tapped in a run. */
#ifndef VERIFY_REPLAY_H
#define VERIFY_REPLAY_H

#include "verify/journal.h"

/* A tensor of a run, as a value of the imported graph: `layout` takes the value to the tensor. */
struct binding {
    const struct tensor *tensor;
    struct permutation layout;
};

/* What is known of one value of the imported graph. */
struct known_value {
    struct type type;
    struct binding lasting;
    int channel_axis; /* -1 if unknown */
    /* For the step in hand. */
    struct binding passing;
    struct wide_tensor *wide;
    bool is_folded; /* it went into a constant input of the step */
};

struct replay {
    const struct journal_routine *routine;
    struct known_value *values; /* by id */
    struct arena *arena;        /* for the step in hand */
    struct LIST_OF(struct known_value *) touched;
    struct thread_pool *pool;
    struct rounding_model rounding;
    /* Without bounds each node's result is rounded to its type, as on the reference back end. */
    bool with_bounds;
    bool step_is_fixed; /* it does work that could have been folded */
    assay_error *error;
};

MUST_USE assay_status replay_bind(struct replay *replay, const struct value *source, struct binding binding);
MUST_USE assay_status replay_mark_folded(struct replay *replay, const struct value *source);
MUST_USE assay_status replay_trace(struct replay *replay);
/* The data of a constant, a bound value or the result of a node just replayed. */
MUST_USE assay_status replay_value(struct replay *replay, const struct value *source, struct wide_tensor **wide);
/* Forgets all that was for the step in hand. */
void replay_finish(struct replay *replay);

/* The binding's tensor in the layout of the imported graph. NULL if memory has run out. */
struct wide_tensor *widen_binding(struct arena *arena, struct binding binding);
/* The reverse, into the binding's own tensor. */
MUST_USE bool narrow_into_binding(struct arena *arena, const struct wide_tensor *wide, struct binding binding);

#endif
