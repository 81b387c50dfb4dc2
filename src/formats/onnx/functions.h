/* The functions that a model defines, and what the body of one needs to know of a call. */
#ifndef FORMATS_ONNX_FUNCTIONS_H
#define FORMATS_ONNX_FUNCTIONS_H

#include "formats/onnx/opsets.h"

/* Every call gets its own copy of the body, so a small file can stand for an enormous graph. */
struct onnx_functions {
    struct map by_identity;
    struct arena *arena;
    size_t nodes_left;
    uint64_t bytes_left;
};

struct onnx_call {
    const struct onnx_call *caller;
    const char *prefix; /* of the names that the nodes of the body are reported by */
    struct bytes function;
    struct map opsets;
    struct map given, defaults; /* attributes, as struct bytes */
    struct map left_out;        /* the function's names for the inputs that this call lacks */
};

/* Reads those of a whole file. */
MUST_USE assay_status onnx_read_functions(struct bytes file, struct arena *arena, struct onnx_functions *functions,
                                          assay_error *error);
/* Sets *function to NULL if the node calls none. */
MUST_USE assay_status onnx_find_function(struct onnx_functions *functions, struct bytes node,
                                         const struct bytes **function, assay_error *error);
/* Fills in the opsets and attributes of a call, which has its caller and its function. */
MUST_USE assay_status onnx_start_call(struct onnx_functions *functions, struct bytes node, struct onnx_call *call,
                                      assay_error *error);
/* Counts what a call adds to the model against the limits. */
MUST_USE assay_status onnx_count_expansion(struct onnx_functions *functions, size_t nodes, size_t bytes,
                                           assay_error *error);

#endif
