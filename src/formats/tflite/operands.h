/* Shorthands for reworking operands, such as weights and lists of indices, which are mostly constants. The result is
 * then a constant too, so that shapes stay known. They accept the NULL of a builder that has failed. */
#ifndef FORMATS_TFLITE_OPERANDS_H
#define FORMATS_TFLITE_OPERANDS_H

#include "formats/compose.h"
#include "passes/rewrite.h"

#define FOLD(builder, op, attrs, ...) value_fold(builder, BUILD(builder, op, attrs, __VA_ARGS__))

static inline struct value *operand_list_of(struct builder *builder, int64_t item) {
    return builder_integers(builder, &item, 1);
}

static inline struct value *operand_widen(struct builder *builder, struct value *x) {
    return FOLD(builder, &op_cast, &(struct cast_attrs){ASSAY_INT64}, x);
}

static inline struct value *operand_flatten(struct builder *builder, struct value *x) {
    return value_fold(builder, compose_reshape(builder, x, operand_list_of(builder, -1)));
}

/* From the file's pair for each axis to all the starts, then all the ends. */
static inline struct value *operand_pad_amounts(struct builder *builder, struct value *pairs) {
    return operand_flatten(builder, FOLD(builder, &op_transpose, NULL, pairs));
}

static inline struct value *operand_binary(struct builder *builder, enum binary_kind kind, struct value *a,
                                           struct value *b) {
    return value_fold(builder, compose_binary(builder, kind, a, b));
}

static inline struct value *operand_with_scalar(struct builder *builder, enum binary_kind kind, struct value *x,
                                                double scalar) {
    return value_fold(builder, compose_with_scalar(builder, kind, x, scalar));
}

static inline struct value *operand_select(struct builder *builder, struct value *condition, struct value *if_true,
                                           struct value *if_false) {
    return FOLD(builder, &op_select, NULL, condition, if_true, if_false);
}

static inline struct value *operand_pick(struct builder *builder, struct value *list, struct value *places) {
    return FOLD(builder, &op_gather, NULL, list, places);
}

/* Float32 from float16 or from quantised integers. */
static inline struct value *operand_dequantize(struct builder *builder, struct value *x) {
    if (!x || x->type.dtype == ASSAY_FLOAT32)
        return x;
    const struct op *op = dtype_is_float(x->type.dtype) ? &op_cast : &op_dequantize;
    return FOLD(builder, op, &(struct cast_attrs){ASSAY_FLOAT32}, x);
}

/* The same integers under another quantization, or none. */
static inline struct value *operand_reinterpret(struct builder *builder, struct value *x,
                                                const struct quantization *quantization) {
    if (!x || quantization_equal(x->type.quantization, quantization))
        return x;
    struct type result = {.dtype = x->type.dtype, .quantization = quantization};
    struct node_spec spec = {.op = &op_reinterpret, .inputs = &x, .input_count = 1, .result = &result};
    const struct node *node = builder_node(builder, &spec);
    return node ? value_fold(builder, node->outputs[0]) : NULL;
}

#endif
