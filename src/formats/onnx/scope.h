/* Builds Assay's graph from a parsed one: binds names to values, and hands each node to its operator's importer. */
#ifndef FORMATS_ONNX_SCOPE_H
#define FORMATS_ONNX_SCOPE_H

#include "formats/onnx/external.h"
#include "formats/onnx/node.h"

/* What all the graphs of one file share. */
struct onnx_importer {
    struct imported_model *model;
    struct external_files files;
    struct arena *scratch;
    size_t stand_in_uses; /* how often a stand-in for an unsupported value was looked up */
    assay_error *error;
};

MUST_USE assay_status onnx_import_main_graph(struct onnx_importer *importer, const struct onnx_graph *graph);

/* The graph in an attribute of the node. Its inputs are those that it declares, which take these types, and then the
 * node's captured values. NULL if the builder has failed. */
const struct graph *onnx_import_subgraph(struct node_import *node, const struct onnx_graph *graph,
                                         const struct type *input_types, size_t input_count);

#endif
