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
    int64_t code;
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

/* The input's own shape where at least its rank is known, and otherwise the one that the file declares. */
const assay_shape *tflite_input_shape(const struct tflite_node *node, size_t index);
/* The input, which is not left out, if it is a constant with at least one element. Otherwise refuses the node. */
const struct value *tflite_constant_input(struct tflite_node *node, size_t index, const char *what);
/* Element 0 of such an input. */
int32_t tflite_axis_input(struct tflite_node *node, size_t index);

/* Marks the option as read. */
const struct tflite_option *tflite_option(struct tflite_node *node, size_t slot);
/* The fused activation in that slot. */
struct unary_attrs tflite_activation(struct tflite_node *node, size_t slot);

int32_t tflite_integer_option(struct tflite_node *node, size_t slot);

/* Whether the value takes part in integer recipes. Wider integers with a scale are biases, or plain numbers. */
bool tflite_is_quantized(const struct value *value);
/* The node that does an operator's arithmetic. If its first input is quantised, so is it, with the type of output 0. */
struct value *tflite_compute(struct tflite_node *node, const struct op *op, const void *attrs,
                             struct value *const *inputs, size_t input_count);
#define TFLITE_COMPUTE(node, op, attrs, ...)                                                                           \
    tflite_compute(node, op, attrs, (struct value *[]){__VA_ARGS__},                                                   \
                   sizeof((struct value *[]){__VA_ARGS__}) / sizeof(struct value *))
/* A fused activation as a node of its own, for an operator that lacks the attribute. */
struct value *tflite_activate(struct tflite_node *node, struct value *x, struct unary_attrs activation);
/* Builds a node that has all the operator's outputs, and returns the first. */
struct value *tflite_build_outputs(struct tflite_node *node, struct node_spec spec);

/* Gives the variable tensor behind input `index` its next value. */
void tflite_assign_variable(struct tflite_node *node, size_t index, struct value *value);

/* Marks the node as valid but unsupported, and returns NULL. For a node that is invalid, fail the builder. */
PRINTF_LIKE(2) struct value *tflite_refuse(struct tflite_node *node, const char *format, ...);

#endif
