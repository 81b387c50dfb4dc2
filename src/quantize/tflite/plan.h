/* Which operators of a TFLite subgraph are to work on integers, and with which scales. */
#ifndef QUANTIZE_TFLITE_PLAN_H
#define QUANTIZE_TFLITE_PLAN_H

#include "formats/tflite/traits.h"
#include "quantize/scales.h"

enum treatment {
    STAYS,           /* as the file has it */
    BECOMES_INTEGER, /* on int8 */
    IS_FUSED,        /* a clip, which the integer operator before it applies */
    IS_FOLDED,       /* DEQUANTIZE of a constant */
};

struct planned_operator {
    struct tflite_operator op;
    const struct node *node; /* the last that it became in the graph, or NULL */
    enum treatment treatment;
    bool is_eligible;
};

struct planned_tensor {
    const struct value *value; /* NULL if nothing uses it */
    bool is_constant, is_port;
    bool has_range; /* it is float32, and bytes can stand for it */
    struct range range;
    bool is_mask, is_delicate; /* see plan_hazards.c */
    struct planned_operator *writer, *last_reader;
    size_t readers, integer_readers; /* being an output counts as one */

    /* Tensors that must share a scale form a tree. Its root has that scale, and the range of them all. */
    struct planned_tensor *parent;
    bool is_prescribed;
    struct byte_scale scale;
    struct range needed; /* what lies outside makes no difference to any reader */
};

struct tflite_plan {
    const struct tflite_subgraph *subgraph;
    bool integer_io;
    struct planned_operator *operators; /* as in the subgraph */
    struct planned_tensor *tensors;     /* likewise */
};

/* Everything but the scales. `keep_float` goes by operator. */
MUST_USE assay_status plan_operators(const struct quantizer *quantizer, const bool *keep_float, struct arena *arena,
                                     struct tflite_plan *plan, assay_error *error);
/* Takes eligibility from the operators that bytes would ruin, although the samples give them a range. */
void avoid_hazards(struct tflite_plan *plan);
void plan_scales(struct tflite_plan *plan);

/* The scale with which an integer operator takes one of its operands, or gives its result. */
struct byte_scale plan_operand_scale(const struct tflite_plan *plan, const struct tflite_operator *op, size_t input);
struct byte_scale plan_tensor_scale(const struct tflite_plan *plan, int32_t tensor);

static inline enum integer_form form_of(const struct tflite_operator *op) {
    return tflite_traits(op->code)->form;
}

static inline bool keeps_scale(const struct tflite_operator *op) {
    return form_of(op) == FORM_SELECTS || form_of(op) == FORM_AVERAGES;
}

static inline size_t first_operand(const struct tflite_operator *op) {
    return (size_t)__builtin_ctz(tflite_traits(op->code)->operands);
}

/* Of an operator of FORM_WEIGHTED. */
static inline size_t bias_input(const struct tflite_operator *op) {
    return op->code == TFLITE_TRANSPOSE_CONV ? 3 : 2;
}

static inline int32_t channel_axis_of_weights(const struct tflite_operator *op) {
    return op->code == TFLITE_DEPTHWISE_CONV_2D ? 3 : 0;
}

/* NULL for an input that is left out. */
static inline struct planned_tensor *plan_input(const struct tflite_plan *plan, const struct tflite_operator *op,
                                                size_t input) {
    return input < op->inputs.count && op->inputs.items[input] >= 0 ? &plan->tensors[op->inputs.items[input]] : NULL;
}

static inline struct planned_tensor *plan_output(const struct tflite_plan *plan, const struct tflite_operator *op,
                                                 size_t output) {
    return &plan->tensors[op->outputs.items[output]];
}

/* Whether it first exists as int8. */
static inline bool is_born_integer(const struct tflite_plan *plan, const struct planned_tensor *tensor) {
    if (!tensor->has_range || tensor->is_constant)
        return false;
    return tensor->writer ? tensor->writer->treatment == BECOMES_INTEGER : plan->integer_io && tensor->is_port;
}

#endif
