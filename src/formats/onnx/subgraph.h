/* The graphs in a node's attributes. An importer starts one, adds its inputs, imports the file's graph into it, adds
 * its outputs and finishes it; it may build nodes of its own at any point. */
#ifndef FORMATS_ONNX_SUBGRAPH_H
#define FORMATS_ONNX_SUBGRAPH_H

#include "formats/onnx/contents.h"

/* Inherits a failure of `outer`. */
struct builder subgraph_start(const struct builder *outer);
/* Shapes stay open: a branch that is never taken need not make sense for the shapes at hand. */
struct value *subgraph_input(struct node_import *node, struct builder *inner, struct contents contents);
/* An input that holds what `outer` does. */
struct value *subgraph_input_like(struct node_import *node, struct builder *inner, const struct value *outer);
/* The graph's own inputs are `arguments`; the node's captured values become further inputs of `inner`. Returns the
 * values of the graph's outputs, which must be `result_count`; NULL if the builder has failed. */
struct value **subgraph_import(struct node_import *node, struct builder *inner, const struct onnx_graph *graph,
                               struct value *const *arguments, size_t argument_count, size_t result_count);
/* Imports a graph of one input and one output straight into the node's own, and returns its result. */
struct value *subgraph_inline(struct node_import *node, const struct onnx_graph *graph, struct value *argument);
/* Passes a failure on to `outer`. */
const struct graph *subgraph_finish(struct builder *outer, const struct builder *inner);

/* Starts a loop's body, with its first two inputs. */
enum { BODY_ITERATION, BODY_CONDITION, BODY_FIRST_CARRIED };
struct builder subgraph_start_body(struct node_import *node, const struct builder *outer);
/* NULL if the builder has failed. */
struct value *subgraph_argument(const struct builder *inner, size_t index);
/* Gives the last outputs of a body the shapes that the file declares for those of `graph`, and leaves the rest open. */
void subgraph_declare_shapes(struct builder *inner, const struct onnx_graph *graph);

#endif
