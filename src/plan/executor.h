/* Runs a program: finds or makes the plan of each stage and walks its steps. One executor serves one session. */
#ifndef PLAN_EXECUTOR_H
#define PLAN_EXECUTOR_H

#include "plan/device_run.h"

/* Holds a tensor that crosses from one stage to another, or into or out of a routine. */
struct slot {
    struct tensor tensor;
    struct buffer owned;
    struct buffer lent; /* by the user; takes the place of `owned` */
};

struct step_event {
    const struct routine *routine;
    const struct plan *plan; /* NULL for a dynamic step */
    const struct step *step;
    const struct tensor *outputs; /* as the step has just left them, with the strides of the plan's embeddings */
    double seconds;
};

/* Watches a run without changing it. A failure ends the run. */
struct observer {
    assay_status (*enter)(struct observer *self, const struct routine *routine, const struct tensor *inputs,
                          assay_error *error);
    assay_status (*step)(struct observer *self, const struct step_event *event, assay_error *error);
    bool reads_results; /* otherwise they have no data, and absorbed steps do not run */
    /* May be NULL. It comes before the state moves on, so that a run which fails can be made again. */
    assay_status (*finish)(struct observer *self, assay_error *error);
};

struct executor {
    struct program *program;
    struct thread_pool *pool;
    size_t plans_per_stage;
    struct arena arena;
    struct frame *frames; /* by routine */
    struct plan **plans;  /* by stage, the most recently used first */
    struct slot *state;
    bool state_is_initial;
    struct buffer plan_arena, thread_scratch, step_operands; /* shared by all plans, as only one runs at a time */
    struct device_run on_device;
    struct mirror *mirrors; /* the caller's, in which inputs and lent outputs may lie */

    /* For the run in progress. */
    struct observer *observer;
    bool plans_only;
    bool stopped_early;             /* planning alone came to a stage that depends on data */
    size_t arena_bytes, slot_bytes; /* what it needed */
};

/* What one routine has in hand. Routines do not recurse, so each needs just one. */
struct frame {
    const struct routine *routine;
    struct slot **slots;          /* by value id; NULL for a value that stays within its stage */
    struct tensor *inputs;        /* filled in by the caller */
    struct tensor *stage_tensors; /* room for the inputs and outputs of any stage */
};

/* After a failure too, the executor must be released. */
MUST_USE assay_status executor_start(struct executor *executor, struct program *program, struct thread_pool *pool,
                                     size_t plans_per_stage, assay_error *error);
void executor_release(struct executor *executor);

/* The model's inputs, which the caller sets before a run. */
struct tensor *executor_inputs(const struct executor *executor);
struct slot *executor_output(const struct executor *executor, const struct routine *routine, size_t index);

/* `observer` may be NULL. */
MUST_USE assay_status executor_run(struct executor *executor, struct observer *observer, assay_error *error);
/* Makes the plans that the inputs' shapes allow, and shows their steps to the observer without running any. */
MUST_USE assay_status executor_plan(struct executor *executor, struct observer *observer, assay_error *error);

/* For control flow. */
MUST_USE assay_status executor_call(struct executor *executor, const struct routine *routine, assay_error *error);
/* Gives the slot a type and room for it, keeping the first `keep` bytes. */
MUST_USE assay_status slot_reserve(struct executor *executor, struct slot *slot, const struct type *type, size_t keep,
                                   assay_error *error);
MUST_USE assay_status slot_assign(struct executor *executor, struct slot *slot, const struct tensor *tensor,
                                  assay_error *error);
/* `inputs` are the node's, with NULL data for one that is left out. Fills the slots of the node's outputs. */
MUST_USE assay_status run_dynamic_stage(struct executor *executor, const struct frame *frame, const struct stage *stage,
                                        const struct tensor *inputs, assay_error *error);

#endif
