/* A program at fixed shapes, as one straight list of what to do and where everything lies. */
#ifndef AOT_SCHEDULE_H
#define AOT_SCHEDULE_H

#include "plan/plan.h"

/* A tensor between plans. Its place is a constant, an input or output of the model, or SPACE_SCRATCH for room `index`.
 */
struct located {
    struct type type;
    struct place place;
    const void *content; /* if it is known already */
};

/* Memory for a tensor, in the part of the arena that outlasts a plan. */
struct room {
    size_t bytes, offset;
    size_t start, end; /* the actions that need it */
};

enum action_kind {
    ACTION_STEP,
    ACTION_COPY,     /* `from` to `to` */
    ACTION_TAKE_ROW, /* row `counter` of `from` to `to` */
    ACTION_PUT_ROW,  /* `from` to row `counter` of `to` */
    ACTION_IF,       /* `from` holds; then ACTION_ELSE and ACTION_END */
    ACTION_ELSE,
    ACTION_LOOP, /* `counter` counts from 0 while below `from`, and while `to` holds; either may be SPACE_NONE */
    ACTION_END,
    ACTION_FAIL /* a branch that cannot run at these shapes */
};

struct action {
    enum action_kind kind;
    const struct plan *plan;
    const struct step *step;
    const struct located *plan_inputs, *plan_outputs; /* what the step's SPACE_INPUT and SPACE_OUTPUT stand for */
    struct located from, to, counter;
};

struct schedule {
    struct arena *arena;
    struct LIST_OF(struct action) actions;
    struct LIST_OF(struct room) rooms;
    struct plan *plans;
    struct type *outputs;
    struct LIST_OF(struct located) state; /* each one's content is its initial value */
    size_t work_bytes, kept_bytes, thread_scratch_bytes;
};

/* Plans the program for the pool's number of threads. After a failure too, the schedule must be released. */
MUST_USE assay_status schedule_create(struct schedule *schedule, struct program *program, const struct type *inputs,
                                      struct thread_pool *pool, struct arena *arena, assay_error *error);
void schedule_release(struct schedule *schedule);

/* Where a place of the action's step lies. */
struct place action_place(const struct action *action, struct place place);

#endif
