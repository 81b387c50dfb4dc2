/* The import of one subgraph: what its tensors stand for, and the walk over its operators. */
#ifndef FORMATS_TFLITE_SCOPE_H
#define FORMATS_TFLITE_SCOPE_H

#include "formats/import.h"
#include "formats/tflite/node.h"

/* What all the subgraphs of a file share. */
struct tflite_import {
    struct imported_model *model;
    struct arena *scratch;
    assay_error *error;
    struct source_node **sources; /* by subgraph, an array with one for each operator; NULL until it is first used */
    const void **aligned_data;    /* by buffer; NULL until it is first used */
    size_t work_left;             /* in tensors and operators: subgraphs that call each other twice multiply */
};

struct tflite_binding {
    struct type type;        /* as declared */
    const char *unsupported; /* the reason that the operators which use the tensor are given */
    struct value *value;     /* NULL until an operator has made it or, for a constant, used it */
};

struct tflite_scope {
    struct tflite_import *import;
    const struct tflite_scope *caller;
    size_t index;
    const struct tflite_subgraph *subgraph;
    struct builder builder;
    struct tflite_binding *bindings; /* by tensor */
};

/* Starts an empty graph for subgraph `index`, which is checked. These functions leave failures in scope->builder. */
void tflite_scope_start(struct tflite_scope *scope, struct tflite_import *import, const struct tflite_scope *caller,
                        int64_t index);
void tflite_scope_bind(struct tflite_scope *scope, int32_t tensor, struct value *value);
/* Binds the tensor to a value that is in no graph, so that the import can go on and find all that is unsupported. */
void tflite_scope_bind_stand_in(struct tflite_scope *scope, int32_t tensor);
/* Fails for a tensor that has neither data nor a value yet. */
struct value *tflite_scope_value(struct tflite_scope *scope, int32_t tensor);
void tflite_scope_import_operators(struct tflite_scope *scope);

/* The tensor's name, or one made from its index if it has none. Never NULL. */
const char *tflite_tensor_name(struct tflite_scope *scope, int32_t tensor);
/* Fills in the binding's type, or says there why it is unsupported. */
void tflite_declare_tensor(struct tflite_scope *scope, int32_t tensor);
/* NULL, which is no failure, for a tensor that has elements but no data. */
struct value *tflite_tensor_constant(struct tflite_scope *scope, int32_t tensor);

/* Builds the operator, or gives the reason why it is unsupported. */
const char *tflite_import_operator(struct tflite_scope *scope, const struct tflite_operator *parsed);

#endif
