/* What an operator's importer works with.
 *
 * An importer reads every attribute that its opset defines, whatever else goes wrong, since one that is left unread
 * makes the node unsupported. Like the builder's, these functions carry on harmlessly after a failure. Shapes and even
 * ranks may be open; dtypes are always known. */
#ifndef FORMATS_ONNX_NODE_H
#define FORMATS_ONNX_NODE_H

#include "formats/onnx/parse.h"
#include "graph/builder.h"
#include "ops/ops.h"

struct node_import {
    struct onnx_importer *importer;
    struct onnx_scope *scope;
    struct onnx_node *parsed;
    struct builder *builder;
    int64_t opset; /* of the node's own domain */
    int variant;   /* from the operator's row */

    /* The node's own inputs, then the values, constants apart, that its subgraphs capture. */
    struct value **inputs;
    size_t input_count, captured_count;
    struct value **outputs;
    size_t output_count;
    struct LIST_OF(const struct source_node *) absorbed;
    const struct graph *loop_body; /* the last that was started for it */
    bool takes_lists;              /* set by an importer that knows what to do with sequences and optional values */
    const char *refusal;
};

enum { ONNX_VARIADIC = ANY_COUNT };

struct onnx_operator {
    const char *name;
    struct value *(*import)(struct node_import *node); /* returns the first output */
    int first_opset;                                   /* the first that is supported */
    uint32_t min_inputs, max_inputs;                   /* if variadic, none may be left out */
    int variant;
};

/* Outside the default domain the name is "domain.Type". families.c lists the tables. */
const struct onnx_operator *onnx_find_operator(const char *op_type);

/* ---- Operands ---- */

/* NULL if it is left out. */
struct value *onnx_input(const struct node_import *node, size_t index);
/* The value that this one is another name for, or else itself. It may be NULL. */
const struct value *onnx_original(const struct value *value);
/* The constant that an input is, perhaps under another name; otherwise NULL. The nodes that supply it count as
 * absorbed by this one, since what is built from its numbers need not use it. */
const struct value *onnx_constant_input(struct node_import *node, size_t index);
bool onnx_wants_output(const struct node_import *node, size_t index);
/* For the outputs after the first. */
void onnx_set_output(struct node_import *node, size_t index, struct value *value);
/* Builds a node whose outputs are this one's, and returns the first. */
struct value *onnx_build_outputs(struct node_import *node, const struct node_spec *spec);

/* Marks the node as valid but unsupported, and returns NULL. For a node that is invalid, fail the builder. */
PRINTF_LIKE(2) struct value *onnx_refuse(struct node_import *node, const char *format, ...);

/* ---- Attributes ---- */

/* NULL if it is absent. */
const struct onnx_attribute *onnx_attribute(struct node_import *node, const char *name, enum attribute_type type);
/* Likewise, but absence fails the builder. */
const struct onnx_attribute *onnx_required(struct node_import *node, const char *name, enum attribute_type type);
/* For an attribute that is known to have no effect on the result. */
void onnx_dismiss(struct node_import *node, const char *name);

int32_t onnx_int(struct node_import *node, const char *name, int32_t fallback);
int32_t onnx_required_int(struct node_import *node, const char *name);
bool onnx_flag(struct node_import *node, const char *name, bool fallback);
float onnx_float(struct node_import *node, const char *name, float fallback);
/* The place of a string attribute among `choices`, which end with NULL; the first is the default. */
int onnx_choice(struct node_import *node, const char *name, const char *const *choices);
/* An element type, or `fallback` if the attribute is absent or 0. */
assay_dtype onnx_dtype_attribute(struct node_import *node, const char *name, assay_dtype fallback);
/* Stores the first `capacity` entries of a list, and returns how many it has. */
size_t onnx_int_list(struct node_import *node, const char *name, int32_t *items, size_t capacity);

/* Attributes as constants; NULL if absent. */
struct value *onnx_ints_constant(struct node_import *node, const char *name);
struct value *onnx_floats_constant(struct node_import *node, const char *name);
struct value *onnx_tensor_constant(struct node_import *node, const char *name);
struct value *onnx_sparse_constant(struct node_import *node, const char *name);
/* A list of integers that was an attribute until `input_since`, and has been input `index` from then on. */
struct value *onnx_list_operand(struct node_import *node, const char *name, size_t index, int input_since);

#endif
