/* A plan is one stage of a program, specialised to the shapes of its inputs: steps, and where everything lies. */
#ifndef PLAN_PLAN_H
#define PLAN_PLAN_H

#include "plan/program.h"

struct plan {
    struct arena arena; /* which holds the plan itself */
    const struct stage *stage;
    const struct graph *graph;          /* its inputs and outputs are the stage's; an input by content is a constant */
    struct step *steps;                 /* one for each node */
    const struct embedding *embeddings; /* by value id; NULL if every value is dense */
    size_t *output_number;              /* by value id, counting from 1; 0 for none */
    size_t arena_bytes;
    size_t absorbed_bytes; /* more at the arena's end, if absorbed steps are to run */
    bool host_needs_arena; /* even if a device runs the plan and nobody observes it */
    size_t thread_scratch_bytes;
    size_t max_step_operands;         /* the most inputs and outputs that a step has */
    struct device_holding *on_device; /* constants that are its own */
    struct plan *next;                /* in a cache */
};

/* `inputs` match the stage's. */
MUST_USE assay_status plan_create(struct program *program, const struct routine *routine, const struct stage *stage,
                                  const struct tensor *inputs, struct thread_pool *pool, struct plan **plan,
                                  assay_error *error);
void plan_destroy(struct plan *plan);
/* And all that follow it in its list. */
void plans_destroy(struct plan *plan);
bool plan_suits(const struct plan *plan, const struct tensor *inputs);

/* Finds the values that can lie within others, from steps lowered for dense ones. False if memory has run out. */
MUST_USE bool plan_embeddings(struct plan *plan);
/* Gives every value and every step's scratch memory its place. False if memory has run out. */
MUST_USE bool plan_memory(struct plan *plan);

#endif
