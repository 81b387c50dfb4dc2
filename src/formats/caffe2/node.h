/* What an operator's importer works with.
 *
 * An importer reads every argument that Caffe2 does, whatever else goes wrong, since one that is left unread makes the
 * node unsupported. Like the builder's, these functions carry on harmlessly after a failure. */
#ifndef FORMATS_CAFFE2_NODE_H
#define FORMATS_CAFFE2_NODE_H

#include "formats/caffe2/net.h"
#include "formats/compose.h"
#include "ops/custom.h"

struct caffe2_node {
    const struct caffe2_op *op;
    struct builder *builder;
    int variant;    /* from the operator's row */
    int32_t serial; /* differs from node to node */
    bool in_init_net;
    const assay_custom_operator *custom;

    struct value **inputs, **outputs;
    size_t input_count, output_count;
    const bool *is_read; /* for each output: something uses it */
    /* Shapes are open until the inputs are seen, but ranks mostly follow from the layers, and a composition that knows
     * them is shorter. ASSAY_OPEN where they do not. */
    const int32_t *input_ranks;
    int32_t rank; /* of the first output */
    const char *refusal;
};

enum operator_trait {
    KEEPS_RANK = 1,  /* the first output has the first input's */
    KEEPS_SHAPE = 3, /* and its dimensions too */
    HAS_WEIGHTS = 4  /* all inputs but the first are learnt */
};

struct caffe2_operator {
    const char *name;
    struct value *(*import)(struct caffe2_node *node); /* returns the first output */
    uint32_t min_inputs, max_inputs;
    int variant;
    unsigned traits;
};

extern const struct caffe2_operator CAFFE2_LAYERS[], CAFFE2_ELEMENTWISE[], CAFFE2_MOVEMENTS[], CAFFE2_REDUCTIONS[],
    CAFFE2_FILLS[], CAFFE2_CUSTOM;

/* NULL if there is none. */
const struct caffe2_operator *caffe2_find_operator(const char *type);
/* Builds the node, and leaves what went wrong in the builder or in its refusal. */
void caffe2_translate(struct caffe2_node *node);

/* ---- Operands ---- */

/* NULL if it is left out. */
struct value *caffe2_input(const struct caffe2_node *node, size_t index);
bool caffe2_wants_output(const struct caffe2_node *node, size_t index);
/* Builds a node whose outputs are this one's, as far as it has any, and returns the first. */
struct value *caffe2_build_outputs(struct caffe2_node *node, const struct node_spec *spec);
/* Input `index` as a matrix whose rows start at `axis`. */
struct value *caffe2_matrix(struct caffe2_node *node, size_t index, int32_t axis);

/* Marks the node as valid but unsupported, and returns NULL. For a node that is invalid, fail the builder. */
PRINTF_LIKE(2) struct value *caffe2_refuse(struct caffe2_node *node, const char *format, ...);

/* ---- Arguments ---- */

bool caffe2_has(const struct caffe2_node *node, const char *name);
/* NULL if it is absent. */
const struct caffe2_argument *caffe2_argument(struct caffe2_node *node, const char *name, enum argument_field field);
/* For an argument that is known to have no effect on the result. */
void caffe2_dismiss(struct caffe2_node *node, const char *name);

int32_t caffe2_int(struct caffe2_node *node, const char *name, int32_t fallback);
bool caffe2_flag(struct caffe2_node *node, const char *name, bool fallback);
float caffe2_float(struct caffe2_node *node, const char *name, float fallback);
/* The "order" of the axes. */
enum layout caffe2_layout(struct caffe2_node *node);
/* An element type, by its number or its name. */
assay_dtype caffe2_dtype(struct caffe2_node *node, const char *name, assay_dtype fallback);
/* Stores the first `capacity` entries of a list, and returns how many it has. */
size_t caffe2_int_list(struct caffe2_node *node, const char *name, int32_t *items, size_t capacity);
/* A list as a constant vector of int64; NULL if it is absent. */
struct value *caffe2_ints_constant(struct caffe2_node *node, const char *name);
/* The same, or else input `index`; one of them must be there. */
struct value *caffe2_list_operand(struct caffe2_node *node, const char *name, size_t index);
/* Converts all `argument->count` numbers of a list. */
void caffe2_store_list(struct builder *builder, const struct caffe2_argument *argument, assay_dtype dtype, void *data);

#endif
