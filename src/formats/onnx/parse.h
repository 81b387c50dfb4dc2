/* An ONNX graph as its file states it: names, nodes and attributes, not yet given any meaning. */
#ifndef FORMATS_ONNX_PARSE_H
#define FORMATS_ONNX_PARSE_H

#include "formats/import.h"
#include "formats/onnx/functions.h"

/* The numbers are ONNX's. */
enum attribute_type {
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTS = 7,
    ATTRIBUTE_STRINGS = 8,
    ATTRIBUTE_SPARSE_TENSOR = 11,
    ATTRIBUTE_TYPE = 13
};

struct onnx_value {
    assay_value_info *info;  /* without a dtype if none is declared, or it is unsupported */
    const char *unsupported; /* why its type is, or NULL */
};

struct onnx_attribute {
    const char *name;
    uint64_t type; /* an attribute_type, or one that nothing reads */
    float real;
    int64_t integer;
    struct bytes bytes; /* of a string or a tensor */
    struct onnx_graph *graph;
    struct onnx_value declared; /* of a type */
    struct LIST_OF(float) reals;
    struct LIST_OF(int64_t) integers;
    struct LIST_OF(struct bytes) strings;
    bool was_read;
};

struct onnx_node {
    struct source_node *source;       /* its op_type carries any domain but the default one */
    struct name_list inputs, outputs; /* "" for one that is left out */
    struct LIST_OF(struct onnx_attribute) attributes;
    int64_t opset;             /* of its domain */
    struct name_list captures; /* what its subgraphs use and do not define */
    /* If it calls a function of the model: a copy of the body, with this call's attributes filled in. It has an input
     * for each of the node's that is not left out. */
    struct onnx_graph *function;
    const char *prefix; /* of the names that the body's nodes and tensors are reported by */
    const assay_custom_operator *custom;
};

struct onnx_initializer {
    const char *name;
    struct bytes tensor;
    bool is_sparse;
};

struct onnx_value_list LIST_OF(struct onnx_value);
struct onnx_node_list LIST_OF(struct onnx_node *);

struct onnx_graph {
    struct onnx_node_list nodes; /* producers before consumers, where there is such an order */
    struct LIST_OF(struct onnx_initializer) initializers;
    struct onnx_value_list inputs, outputs; /* without the inputs that have an initializer */
    struct name_list free_names;            /* used here or in a subgraph, and not defined here */
};

struct onnx_parser {
    struct imported_model *model; /* gets the source nodes; names and value infos go in its arena */
    struct arena *scratch;        /* all else */
    assay_error *error;
    struct onnx_functions *functions;
    const struct onnx_call *call; /* whose body is being read; outside functions, one that stands for the model */
    int depth;
    bool is_expanding; /* within a call, at whatever depth */
};

MUST_USE assay_status onnx_parse_graph(const struct onnx_parser *parser, struct bytes message,
                                       struct onnx_graph *graph);

#endif
