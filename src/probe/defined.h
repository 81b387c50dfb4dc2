/* Where the formats' specifications leave a result open, runtimes differ without a fault. */
#ifndef PROBE_DEFINED_H
#define PROBE_DEFINED_H

#include "graph/op.h"

/* Whether all runtimes owe the same result for a node. `tensors` has those of its graph, by value id. */
bool result_is_defined(const struct node *node, const assay_tensor *tensors);

#endif
