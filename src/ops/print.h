/* A graph as text or for Graphviz. */
#ifndef OPS_PRINT_H
#define OPS_PRINT_H

#include "graph/graph.h"

void graph_print(const struct graph *graph, assay_graph_style style, assay_write_fn *write, void *user);

#endif
