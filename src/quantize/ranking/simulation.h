/* Runs a float graph with some of its tensors and weights rounded. It moves through the graph once, holding each
 * sample's live tensors, so that a trial runs only the nodes that are left; and all trials share the packed weights. */
#ifndef QUANTIZE_RANKING_SIMULATION_H
#define QUANTIZE_RANKING_SIMULATION_H

#include "plan/executor.h"
#include "quantize/ranking/scheme.h"

struct simulation {
    const struct graph *graph;
    const assay_allocator *allocator;
    struct backend backend;
    struct thread_pool *pool;
    struct program_cache programs;
    size_t sample_count;
    size_t position;      /* the nodes that have run */
    size_t *last_use;     /* by value id: the last node that reads it, or the number of nodes for an output */
    struct tensor **held; /* by value id, then by sample; NULL where nothing is held */
};

/* `inputs` has the graph's for each sample in turn, and is borrowed. Release the simulation after a failure too. */
MUST_USE assay_status simulation_start(struct simulation *simulation, const struct graph *graph,
                                       const assay_session *like, const struct tensor *inputs, size_t sample_count,
                                       struct arena *arena, assay_error *error);
void simulation_release(struct simulation *simulation);

/* Runs on, in float, up to that node. Position 0 goes back to the start. */
MUST_USE assay_status simulation_move(struct simulation *simulation, size_t position, assay_error *error);

typedef void outputs_fn(void *user, size_t sample, const struct tensor *outputs);

/* Runs the rest of the graph with these grids in force, none of which may start before the present position. */
MUST_USE assay_status simulation_try(struct simulation *simulation, struct integer_grid *const *grids,
                                     size_t grid_count, outputs_fn *take, void *user, assay_error *error);

#endif
