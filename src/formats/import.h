/* From a model file to a graph. */
#ifndef FORMATS_IMPORT_H
#define FORMATS_IMPORT_H

#include "base/file.h"
#include "graph/graph.h"
#include "ops/custom.h"

/* The reasons given for a node that a custom operator could stand in for. */
#define UNKNOWN_OPERATOR "unknown operator"
#define UNKNOWN_CUSTOM_OPERATOR "unknown custom operator"

/* Random values are uniform in [low, low + width), rounded down for an integer type. */
struct value_range {
    double low, width;
};

struct name_list LIST_OF(const char *);

/* A node of the file's main graph, with the tensors that the file gives it. Those that are left out are not listed. */
struct wired_node {
    const struct source_node *source;
    struct name_list inputs, outputs; /* constants and what its subgraphs capture included */
    bool has_state;
};

struct wiring LIST_OF(struct wired_node);

/* The caller sets the first five members and zeroes the rest. Constants borrow from the file's bytes and from
 * `mappings`. */
struct imported_model {
    struct arena *arena;
    assay_rounding rounding;
    const char *signature;
    const char *init_net;
    struct custom_operators custom_operators;
    struct mapping_list mappings; /* the import adds the files that it maps, for the owner to unmap */

    /* NULL if any node is unsupported; the members below are filled in all the same. Its inputs and outputs, state
     * apart, match the two lists. Every tensor that has a name in the file is a value of that name: a node that passes
     * a tensor on under a new name becomes an op_identity. */
    struct graph *graph;
    const char *format, *producer;
    struct LIST_OF(const assay_value_info *) inputs;
    struct LIST_OF(const assay_value_info *) outputs;
    struct LIST_OF(const struct source_node *) nodes;
    struct wiring wiring; /* producers first; empty where the graph shows all that a node reads */
    uint64_t weight_bytes;
    /* For a format that declares no shapes, or NULL: what each input probably has, where the user does not say. */
    const assay_shape *likely_shapes;
    /* For a graph that does not show how its inputs are used, or NULL: the random values that suit each. */
    const struct value_range *input_ranges;
    bool roundings_flip; /* as in assay_model_info */

    /* The file as its format sees it, for a writer of the same family. At most one is set. */
    const struct tflite_model *tflite;
    size_t tflite_subgraph;      /* that the graph was made of */
    const size_t *tflite_values; /* by tensor of that subgraph: the id of its value, or SIZE_MAX if it has none */
    struct bytes onnx;
    const char *onnx_path; /* which locates its external data; NULL for a model in memory */
};

/* Whether it is an ELF file, as a compiled library is. */
bool is_machine_code(struct bytes file);

/* Recognises the format by content, or says what else the bytes are. `path` locates external data, and is NULL for a
 * model in memory. Unsupported nodes are no failure: they are marked in `nodes`. */
MUST_USE assay_status import_model(struct bytes file, const char *path, struct imported_model *model,
                                   assay_error *error);

#endif
