/* What a TFLite operator's importer works with. Like the builder's, these functions carry on harmlessly after a
 * failure. Dtypes and the ranks that the file declares are known; the shapes of values may be open. */
#ifndef FORMATS_TFLITE_NODE_H
#define FORMATS_TFLITE_NODE_H

#include "formats/tflite/codes.h"
#include "formats/tflite/model.h"
#include "graph/builder.h"
#include "ops/ops.h"

struct tflite_node {
    struct tflite_scope *scope;
    const struct tflite_operator *parsed;
    struct builder *builder;
    int variant;            /* from the operator's row */
    enum rounding rounding; /* that the user's choice means for this operator */

    struct value **inputs; /* NULL for one that is left out; a variable's present value */
    size_t input_count;
    struct value **outputs;
    size_t output_count;
    uint32_t options_read; /* by slot. One that differs from its default and was not read refuses the node. */
    const char *refusal;
};

struct tflite_importer {
    int32_t code;
    struct value *(*import)(struct tflite_node *node); /* returns the first output, and sets any others */
    uint32_t min_inputs, max_inputs;                   /* the first min_inputs cannot be left out */
    int variant;
    const char *custom_name; /* of a custom operator */
};

/* A table for each family, ended by a row without a function. */
extern const struct tflite_importer TFLITE_LAYERS[], TFLITE_ELEMENTWISE[], TFLITE_MOVEMENTS[], TFLITE_CONTROL[],
    TFLITE_RECURRENT[], TFLITE_SPECIAL[];

/* NULL if it is left out. */
struct value *tflite_input(const struct tflite_node *node, size_t index);
/* As the file declares them, with their quantization and the shapes that it lists. */
const struct type *tflite_input_type(const struct tflite_node *node, size_t index);
const struct type *tflite_output_type(const struct tflite_node *node, size_t index);
/* NULL if the operator has no such intermediate. */
const struct type *tflite_intermediate_type(const struct tflite_node *node, size_t index);

/* Marks the option as read. */
const struct tflite_option *tflite_option(struct tflite_node *node, size_t slot);
/* The fused activation in that slot. */
struct unary_attrs tflite_activation(struct tflite_node *node, size_t slot);

/* Gives the variable tensor behind input `index` its next value. */
void tflite_assign_variable(struct tflite_node *node, size_t index, struct value *value);

/* Marks the node as valid but unsupported, and returns NULL. For a node that is invalid, fail the builder. */
PRINTF_LIKE(2) struct value *tflite_refuse(struct tflite_node *node, const char *format, ...);

#endif
