/* What a quantised model rounds, told in terms of its float original. */
#ifndef QUANTIZE_RANKING_SCHEME_H
#define QUANTIZE_RANKING_SCHEME_H

#include "api/model.h"
#include "graph/builder.h"

struct node_info_list LIST_OF(const assay_node_info *);

/* Unless the list has it. False if memory has run out. */
MUST_USE bool node_info_list_add(struct node_info_list *list, const assay_node_info *node, struct arena *arena);

/* The op_type of a layer that is an input of the model. */
extern const char INPUT_LAYER[];

/* One set of steps, with all that is rounded to it. Tensors that only pass each other's values on under the same scale
 * share a grid, since to spare one of them gains nothing. */
struct integer_grid {
    struct type stored;
    struct value_list values;        /* of the scheme's graph: results; or weights, and perhaps their bias */
    const float *rounded[2];         /* what becomes of those constants; NULL for results */
    const struct value *subject;     /* the one of `values` that settles the scale */
    const assay_node_info *layer;    /* to blame */
    struct node_info_list readers;   /* with the writers: the nodes that must all be in float for the grid to go */
    struct node_info_list bypassers; /* nodes of the quantised model that read the floats before they are rounded */
    size_t start;                    /* the first node that it can affect */
};

struct scheme {
    const struct graph *graph; /* the float model's, folded as far as the quantised one is. Its variables are inputs */
    struct LIST_OF(struct integer_grid *) grids; /* by `start` */
    size_t unmatched_count;
};

/* A value of the float model's imported graph, and the type that the quantised model keeps it in. */
struct stored_value {
    const struct value *value;
    struct type stored;
    struct node_info_list bypassers;
};
struct stored_values LIST_OF(struct stored_value);

MUST_USE assay_status scheme_read(const assay_model *model, const assay_model *quantized,
                                  const struct stored_values *results, struct arena *arena, struct scheme *scheme,
                                  assay_error *error);

/* Adds a grid, without its nodes, for each constant of the scheme's graph that is a quantised one in `quantized`. */
MUST_USE bool scheme_find_weights(struct scheme *scheme, const struct graph *quantized, struct arena *arena);

static inline bool is_of_weights(const struct integer_grid *grid) {
    return grid->rounded[0] != NULL;
}

/* Whether a reader of the grid's values gets them unrounded, as a float residual beside an integer product does. */
bool grid_is_bypassed(const struct integer_grid *grid, const struct node *reader);

/* How many nodes have run when the value comes to be. */
static inline size_t value_birth(const struct value *value) {
    return value->producer ? value->producer->id + 1 : 0;
}

#endif
