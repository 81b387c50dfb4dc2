/* Cutting a piece out of a model, to run it on its own: here or in another runtime. */
#ifndef ASSAY_CUT_H
#define ASSAY_CUT_H

#include <assay/session.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A node of the file's main graph and its tensors, under the names that a session knows them by. */
typedef struct assay_node_links {
    const assay_node_info *node;
    size_t input_count;
    /* The model's inputs and other nodes' outputs that it reads, in its subgraphs too, but no stored constants. */
    const char *const *inputs;
    size_t output_count;
    const char *const *outputs;
    bool makes_constants; /* its outputs do not depend on the model's inputs, as with a weight's DequantizeLinear */
} assay_node_links;

typedef struct assay_topology {
    size_t node_count;
    const assay_node_links *const *nodes; /* producers before consumers */
} assay_topology;

/* Valid until the model is closed. Nodes that lead to no output are left out; a compiled library has none. */
ASSAY_API const assay_topology *assay_model_topology(const assay_model *model);

/* Every tensor of one run of a model. */
typedef struct assay_recording assay_recording;

/* Runs the model with all its tensors as outputs, so with nothing fused. `inputs` has one for each of the model's, and
 * is borrowed. Of `options`, which may be NULL, the outputs are ignored. Free the recording before the model closes. */
ASSAY_API assay_status assay_model_record(const assay_model *model, const assay_tensor *const *inputs,
                                          const assay_session_options *options, assay_recording **recording,
                                          assay_error *error);
/* An input of the model or an output of a node of its topology; NULL for any other name. */
ASSAY_API const assay_tensor *assay_recording_find(const assay_recording *recording, const char *name);
ASSAY_API void assay_recording_free(assay_recording *recording);

/* Give nodes, outputs or both. */
typedef struct assay_cut_options {
    size_t size;
    /* Of the model's description. One inside a subgraph or a function stands for the node that holds it. */
    const assay_node_info *const *nodes;
    size_t node_count;
    /* By default, what the nodes make for the rest of the model, or as its outputs. Nodes that these do not need are
     * dropped. */
    const char *const *outputs;
    size_t output_count;
    /* Without nodes, the piece is all that the outputs need, back to these tensors or the model's inputs. */
    const char *const *inputs;
    size_t input_count;
} assay_cut_options;

/* A piece of the recorded model, as a model of the same format. Its operators, attributes, names and quantisation are
 * the file's own, and assay_model_write gives them back. Constants stay constants, and the nodes that make them come
 * along; a tensor from outside that follows from shapes alone becomes one too. A sequence is not cut through: its
 * makers and readers come along. Inputs and outputs have the names and shapes that they have in the recording, which so
 * feeds the piece. A piece of a Caffe2 net is written as ONNX, TFLite or Circle, like the net. It may outlive the
 * recording and the model. */
ASSAY_API assay_status assay_model_cut(const assay_recording *recording, const assay_cut_options *options,
                                       assay_model **piece, assay_error *error);

#ifdef __cplusplus
}
#endif

#endif
