/* Which constants of a graph are its weights. */
#ifndef TRAIN_WEIGHTS_H
#define TRAIN_WEIGHTS_H

#include "graph/graph.h"

enum weight_role {
    ROLE_MULTIPLIER, /* a filter, a matrix or a table */
    ROLE_BIAS,
    ROLE_SCALE, /* of a normalisation, as is the next */
    ROLE_SHIFT,
    ROLE_SLOPE,
    ROLE_UNKNOWN, /* a declared parameter in any other use */
    ROLE_MEAN,    /* this and the next are running statistics */
    ROLE_VARIANCE
};

struct weight {
    const struct value *constant; /* named, and of float32 */
    const struct node *layer;     /* the first that uses it */
    enum weight_role role;
    size_t count, fan_in;
    bool is_frozen;
    float *data;   /* where its present value lies */
    size_t offset; /* among the trained weights, or among the statistics */
};

struct weights {
    struct LIST_OF(struct weight) list; /* in the order of first use */
    size_t trained_floats, statistic_floats;
};

static inline bool weight_is_statistic(const struct weight *weight) {
    return weight->role >= ROLE_MEAN;
}

static inline bool weight_is_trained(const struct weight *weight) {
    return !weight->is_frozen && !weight_is_statistic(weight);
}

/* Marks the nodes that the graph's first output depends on, by id. NULL if memory has run out. */
bool *find_trained_nodes(const struct graph *graph, struct arena *arena);

/* Lists the weights of those nodes, freezes those that match a pattern, and gives the rest their offsets. */
MUST_USE assay_status weights_find(const struct graph *graph, const char *const *frozen, size_t frozen_count,
                                   struct arena *arena, struct weights *weights, assay_error *error);
/* NULL if there is none of that name. */
struct weight *weights_look_up(const struct weights *weights, const char *name);
/* Starts all afresh that are not frozen and have a known role. */
void weights_redraw(const struct weights *weights, uint64_t seed);

#endif
