/* PyTorch's exporter stores equal weights once, and gives the others their names back through Identity nodes. Each is
 * imported as a constant of its own, on the same data, so that training can move them apart. */
#ifndef FORMATS_ONNX_MERGED_H
#define FORMATS_ONNX_MERGED_H

#include "formats/onnx/scope.h"

/* Whether some layers start as copies of others. The graph's initializers must be bound. */
bool onnx_has_cloned_layers(struct onnx_scope *scope, const struct onnx_graph *graph);
/* Whether this Identity node stands for a weight of its own. */
bool onnx_is_merged_weight(struct onnx_scope *scope, const struct onnx_node *identity);

#endif
