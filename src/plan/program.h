/* A program is a model made ready for one back end and one choice of outputs, but for no shapes in particular. It is
 * shared by sessions, and only the packed weights change once it is built. */
#ifndef PLAN_PROGRAM_H
#define PLAN_PROGRAM_H

#include "plan/backend.h"

#include <pthread.h>

struct stage_input {
    struct value *value;
    bool by_content; /* it settles a shape, so a plan is made for its content and not just for its type */
};

/* A stretch of nodes that one plan can cover; or, alone, a node whose shapes depend on data. */
struct stage {
    size_t index; /* among all stages of the program */
    struct node *const *nodes;
    size_t node_count;
    struct LIST_OF(struct stage_input) inputs;
    struct value_list outputs; /* what later stages or the caller need */

    struct step dynamic; /* has a node only in the second case */
    const struct routine *bodies[MAX_SUBGRAPHS];
};

/* The main graph or a subgraph. */
struct routine {
    size_t index; /* among all routines of the program */
    const struct graph *source;
    const struct graph *graph; /* after the back end's model passes */
    bool *settles_shape;       /* by value id */
    struct LIST_OF(struct stage) stages;
};

struct program {
    const struct backend *backend;
    struct value_list outputs; /* of the imported graph, less its state */
    struct arena arena;
    const struct routine *main;
    size_t routine_count, stage_count;
    struct packed_weights *weights; /* the cache's */
    struct program *next;
};

/* The programs of one model. */
struct program_cache {
    const assay_allocator *allocator;
    pthread_mutex_t lock;
    struct program *programs;
    struct packed_weights weights;
};

void program_cache_start(struct program_cache *cache, const assay_allocator *allocator,
                         const struct mapping_list *files);
void program_cache_release(struct program_cache *cache);
/* Keeps the packed weights, so none of them may come from a constant that a program has made. */
void program_cache_drop_programs(struct program_cache *cache);

/* Finds or builds the program, which lives as long as the cache. Constants are folded on `pool`, which may be NULL. */
MUST_USE assay_status program_cache_get(struct program_cache *cache, const struct graph *source,
                                        const struct backend *backend, const struct value_list *outputs,
                                        struct thread_pool *pool, struct program **program, assay_error *error);

/* Divides the routine's graph into stages. False if memory has run out. */
MUST_USE bool routine_divide(struct routine *routine, struct arena *arena);

#endif
