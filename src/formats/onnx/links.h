/* Works out from names alone how the nodes of a parsed graph depend on each other and on outer graphs. */
#ifndef FORMATS_ONNX_LINKS_H
#define FORMATS_ONNX_LINKS_H

#include "formats/onnx/parse.h"

/* Drops the inputs that have an initializer, fills in captures and free names, and sorts the nodes. The subgraphs must
 * have been linked. False if memory has run out. */
MUST_USE bool onnx_link_graph(struct onnx_graph *graph, struct arena *arena);

#endif
