/* Finds the nodes of an imported graph that lie between some values and those already at hand. Applied to the origins
 * of a step's outputs and inputs, that is what the step covers: no rewrite keeps a list that could go stale. */
#ifndef GRAPH_TRACE_H
#define GRAPH_TRACE_H

#include "graph/op.h"

enum knowledge { KNOW_NOTHING, KNOW_TYPE, KNOW_DATA };

struct trace {
    struct arena *arena;
    uint8_t *held;          /* enum knowledge by value id; the caller keeps it, but constants are always held */
    uint8_t *needed;        /* enum knowledge by node id: what must be found out about its outputs */
    struct node_list nodes; /* the needed ones; in the graph's order after trace_sort */
    struct node_list pending;
};

/* These return false if memory has run out. */
MUST_USE bool trace_start(struct trace *trace, struct arena *arena, const struct graph *graph);
MUST_USE bool trace_value(struct trace *trace, const struct value *value);
void trace_sort(struct trace *trace);
/* Forgets the needed nodes. */
void trace_clear(struct trace *trace);

/* What a needed node needs of its input `index`. */
enum knowledge trace_input_need(const struct trace *trace, const struct node *node, size_t index);

#endif
