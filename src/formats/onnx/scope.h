/* Builds Assay's graph from a parsed one, by binding its names to values. */
#ifndef FORMATS_ONNX_SCOPE_H
#define FORMATS_ONNX_SCOPE_H

#include "formats/onnx/external.h"
#include "formats/onnx/node.h"

/* What all the graphs of one file share. */
struct onnx_importer {
    struct imported_model *model;
    struct external_files files;
    struct arena *scratch;
    size_t stand_in_uses;          /* how often a stand-in for an unsupported value was looked up */
    struct map contents;           /* of each value that is a list (contents.h) */
    uint32_t random_streams;       /* how many nodes draw random numbers so far */
    size_t loop_depth;             /* how many loops enclose the node in hand, */
    const struct graph *loop_body; /* and the body of the outermost */
    assay_error *error;
};

/* So that one import finds every unsupported node, it goes on past each with stand-ins for its outputs. A stand-in's
 * type is a guess, so the type errors of nodes that depend on one are nobody's fault, and are dropped. */
struct binding {
    struct value *value;
    bool is_stand_in;
    const char *unsupported; /* of an input or an initializer: the reason that the nodes which use it are given */
};

/* The names of one graph, or of one call of a function. */
struct onnx_scope {
    struct onnx_importer *importer;
    struct builder *builder;
    const char *prefix; /* before a name that a value takes from here */
    struct map bindings;
    /* For merged.h. The maps are sets of initializers' ids. */
    bool is_main, has_cloned_layers;
    struct map uniform, varied;
};

/* A NULL value stands for a failure of the builder. */
MUST_USE assay_status onnx_bind(struct onnx_scope *scope, const char *name, struct binding binding);
MUST_USE assay_status onnx_bind_stand_in(struct onnx_scope *scope, const char *name, const char *unsupported);
MUST_USE assay_status onnx_look_up(struct onnx_scope *scope, const char *name, const struct binding **binding);

/* The initializers and the nodes, once the inputs are bound. */
MUST_USE assay_status onnx_import_body(struct onnx_scope *scope, const struct onnx_graph *graph);
/* Hands a node to its operator's importer, and binds its outputs. */
MUST_USE assay_status onnx_translate_node(struct onnx_scope *scope, struct onnx_node *parsed);
MUST_USE assay_status onnx_import_main_graph(struct onnx_importer *importer, const struct onnx_graph *graph);

#endif
