/* The graph: values in single-assignment form, and nodes in an order in which they can run. It lives in an arena. */
#ifndef GRAPH_GRAPH_H
#define GRAPH_GRAPH_H

#include "base/memory.h"
#include "graph/type.h"

#include <assay/model.h>

/* A node of the user's file. An importer may turn it into several nodes of the graph, or into a constant. */
struct source_node {
    assay_node_info info;
    size_t index; /* in the file's order, subgraphs included */
    /* The node as its file encodes it, so that a writer of that format can give back what a composition came from. */
    const void *encoding;
    size_t encoding_length;
    /* The file's nodes that only supply this one with constants, which the importer may have turned into attributes. */
    const struct source_node *const *absorbed;
    size_t absorbed_count;
};

/* For a description that belongs to a model. */
static inline size_t source_index_of(const assay_node_info *info) {
    return ((const struct source_node *)info)->index;
}

/* "This value holds `source`, a value of the imported graph, with its axes permuted by `layout`." Rewrites keep these
 * claims and the verifier tests them. The nodes that a step covers follow from them (graph/trace.h). */
struct origin {
    const struct value *source;
    struct permutation layout;
    const struct origin *next;
};

/* What the author of a built model has declared a constant to be. Without a claim, a trainer goes by its uses. */
enum weight_claim { CLAIM_NONE, CLAIM_PARAMETER, CLAIM_CONSTANT };

struct value {
    size_t id;        /* its place in graph->values */
    const char *name; /* in the user's file; NULL inside a composition */
    /* The dtype is always known. The shape is open where it depends on inputs that have not been seen yet; only a
     * graph input keeps a partly known one, as its file declares it. */
    struct type type;
    const void *data;        /* of a constant; otherwise NULL. Aligned for its type, but see value_is_misaligned */
    bool data_is_shared;     /* the data outlives every plan, so its address can identify it */
    enum weight_claim claim; /* of a constant */
    struct node *producer;   /* NULL for inputs and constants */
    const struct source_node *source; /* the file's node that made it, if any */

    /* Kept by passes; unused in an imported graph. */
    const struct origin *origins;
    size_t use_count; /* node inputs and graph outputs */
    struct value *replacement;
};

/* How a node on quantised tensors takes an integer from one scale to another. docs/quantization.md has the formulas. */
enum rounding {
    ROUNDING_NONE,      /* the node is no integer recipe: it takes its inputs as the plain numbers that they are */
    ROUNDING_DOUBLE,    /* a fixed-point product, then a shift with ties away from zero */
    ROUNDING_DOUBLE_UP, /* the same, with the shift's ties towards infinity */
    ROUNDING_SINGLE,    /* a fixed-point product that is rounded once */
    ROUNDING_FLOAT,     /* a product in float32, with ties to even */
    ROUNDING_REAL,      /* a product in double, with ties away from zero */
    /* ROUNDING_DOUBLE, with a factor that is worked out from the scales in double throughout */
    ROUNDING_DOUBLE_PRECISE,
};

enum { MAX_SUBGRAPHS = 2 };

struct node {
    size_t id; /* its place in graph->nodes */
    const struct op *op;
    const void *attrs;      /* the operator's own struct (ops/ops.h) */
    enum rounding rounding; /* any but ROUNDING_NONE selects the operator's quantised recipe */
    size_t input_count, output_count;
    struct value **inputs; /* NULL for an optional input that is left out */
    struct value **outputs;
    /* Subgraphs are closed: all that they use is a constant of their own or an input of theirs. */
    const struct graph *subgraphs[MAX_SUBGRAPHS];
    const struct source_node *source; /* for messages */
};

struct value_list LIST_OF(struct value *);
struct node_list LIST_OF(struct node *);

struct graph {
    struct value_list values, inputs, outputs;
    struct node_list nodes;
    /* State: the last state.count inputs are variables, which start as these constants. After each run they take the
     * values of the last state.count outputs. */
    struct value_list state;
    /* Of a loop's body, or NULL: the shape that its file declares for each output, which may be partly open. */
    const assay_shape *declared_shapes;
};

/* A large float32 matrix or filter stays where its file has it, even at an odd address, since it is only packed or
 * looked up in as a rule. Read it with load_float, cells_load or memcpy, or have builder_align copy it. */
static inline bool value_is_misaligned(const struct value *value) {
    return value->type.dtype == ASSAY_FLOAT32 && (uintptr_t)value->data % sizeof(float) != 0;
}

/* Optional inputs may be NULL or cut off the end. */
static inline struct value *node_input(const struct node *node, size_t index) {
    return index < node->input_count ? node->inputs[index] : NULL;
}

static inline bool node_has_subgraphs(const struct node *node) {
    return node->subgraphs[0] != NULL;
}

/* The node that made the value, if it is of operator `op`. */
static inline struct node *value_made_by(const struct value *value, const struct op *op) {
    return value && value->producer && value->producer->op == op ? value->producer : NULL;
}

bool graph_has_output(const struct graph *graph, const struct value *value);

/* The first node that matches, subgraphs included, or NULL. */
const struct node *graph_find_node(const struct graph *graph, bool (*matches)(const struct node *));

/* Marks, by id, the values that follow from constants and shapes alone. */
void graph_find_fixed_values(const struct graph *graph, bool *is_fixed);

/* Element `index` of a constant of any type. */
double constant_real(const struct value *constant, size_t index);
/* Likewise; a float is truncated. */
int64_t constant_integer(const struct value *constant, size_t index);

/* Puts the node's name in the user's file before the message. */
void error_name_node(assay_error *error, const struct node *node);
/* Takes that name off, if it is there: the builder names the node in only some of its messages. */
void error_unname_node(assay_error *error, const struct source_node *source);

/* Checks what every pass relies on and must keep: order, arity, producers. A failure is a bug of ours. */
MUST_USE assay_status graph_check(const struct graph *graph, assay_error *error);

#endif
