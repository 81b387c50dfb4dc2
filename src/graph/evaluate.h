/* Running a node through its operator's reference. Its shapes must be settled. */
#ifndef GRAPH_EVALUATE_H
#define GRAPH_EVALUATE_H

#include "graph/op.h"

/* Whether any output has an element. */
bool node_has_results(const struct node *node);

/* How many entries evaluation->inputs must have. */
size_t evaluation_input_slots(const struct node *node);
/* The scratch memory of one thread. */
size_t evaluation_scratch_stride(const struct node *node);

/* Fills in the outputs' cells, and their bounds where these are not NULL. `arena` is needed only for bounds, and
 * for an operator that has `run`. */
MUST_USE assay_status evaluate_wide(const struct evaluation *evaluation, struct arena *arena);

size_t evaluation_workspace_bytes(const struct node *node, size_t threads);

/* Runs the node on tensors of their own types, with one pointer for each input and output. Allocates nothing. */
MUST_USE assay_status evaluate_node(const struct node *node, void *const *inputs, void *const *outputs, void *workspace,
                                    struct thread_pool *pool, assay_error *error);
/* Likewise, by a given reference. Compiled models come here directly, and so need nothing else of the operator. */
MUST_USE assay_status evaluate_by(assay_status (*reference)(const struct evaluation *), size_t scratch_stride,
                                  const struct node *node, void *const *inputs, void *const *outputs, void *workspace,
                                  struct thread_pool *pool, assay_error *error);

#endif
