#include "formats/refusal.h"
#include "formats/tflite/operands.h"
#include "formats/tflite/scope.h"

#include <inttypes.h>
#include <math.h>

struct value *tflite_input(const struct tflite_node *node, size_t index) {
    return index < node->input_count ? node->inputs[index] : NULL;
}

static const struct type *declared_type(const struct tflite_node *node, struct int32_vector tensors, size_t index) {
    return index < tensors.count && tensors.items[index] >= 0 ? &node->scope->bindings[tensors.items[index]].type
                                                              : NULL;
}

const struct type *tflite_input_type(const struct tflite_node *node, size_t index) {
    return declared_type(node, node->parsed->inputs, index);
}

const struct type *tflite_output_type(const struct tflite_node *node, size_t index) {
    return declared_type(node, node->parsed->outputs, index);
}

const struct type *tflite_intermediate_type(const struct tflite_node *node, size_t index) {
    return declared_type(node, node->parsed->intermediates, index);
}

const assay_shape *tflite_input_shape(const struct tflite_node *node, size_t index) {
    const assay_shape *own = &node->inputs[index]->type.shape;
    return own->rank != ASSAY_OPEN ? own : &tflite_input_type(node, index)->shape;
}

const struct value *tflite_constant_input(struct tflite_node *node, size_t index, const char *what) {
    const struct value *input = node->inputs[index];
    if (!input->data)
        return tflite_refuse(node, "the %s must be a constant", what);
    return shape_count(&input->type.shape) ? input : tflite_refuse(node, "the %s cannot be empty", what);
}

int32_t tflite_axis_input(struct tflite_node *node, size_t index) {
    const struct value *axis = tflite_constant_input(node, index, "axis");
    return axis ? narrow_setting(node->builder, "input", "axis", constant_integer(axis, 0)) : 0;
}

const struct tflite_option *tflite_option(struct tflite_node *node, size_t slot) {
    node->options_read |= 1U << slot;
    return &node->parsed->options[slot];
}

int32_t tflite_integer_option(struct tflite_node *node, size_t slot) {
    return (int32_t)tflite_option(node, slot)->integer;
}

struct unary_attrs tflite_activation(struct tflite_node *node, size_t slot) {
    static const struct unary_attrs BY_CODE[] = {
        {UNARY_IDENTITY, 0, 0}, {UNARY_CLIP, 0, INFINITY}, {UNARY_CLIP, -1, 1}, {UNARY_CLIP, 0, 6}, {UNARY_TANH, 0, 0},
    };
    int32_t code = tflite_integer_option(node, slot);
    if (code >= 0 && (size_t)code < COUNT_OF(BY_CODE))
        return BY_CODE[code];
    tflite_refuse(node, "fused activation %" PRId32 " is not supported", code);
    return BY_CODE[0];
}

bool tflite_is_quantized(const struct value *value) {
    return value && value->type.quantization && assay_dtype_size(value->type.dtype) <= 2;
}

struct value *tflite_compute(struct tflite_node *node, const struct op *op, const void *attrs,
                             struct value *const *inputs, size_t input_count) {
    struct node_spec spec = {.op = op, .attrs = attrs, .inputs = inputs, .input_count = input_count};
    if (tflite_is_quantized(inputs[0])) {
        spec.rounding = node->rounding;
        spec.result = tflite_output_type(node, 0);
    }
    const struct node *built = builder_node(node->builder, &spec);
    return built ? built->outputs[0] : NULL;
}

struct value *tflite_activate(struct tflite_node *node, struct value *x, struct unary_attrs activation) {
    return activation.kind == UNARY_IDENTITY ? x : TFLITE_COMPUTE(node, &op_unary, &activation, x);
}

struct value *tflite_build_outputs(struct tflite_node *node, struct node_spec spec) {
    spec.output_count = node->output_count;
    const struct node *built = builder_node(node->builder, &spec);
    for (size_t i = 0; built && i < node->output_count; i++)
        node->outputs[i] = built->outputs[i];
    return node->outputs[0];
}

void tflite_assign_variable(struct tflite_node *node, size_t index, struct value *value) {
    const struct type *type = tflite_input_type(node, index);
    if (!value || !type)
        return;
    int32_t tensor = node->parsed->inputs.items[index];
    if (node->scope->subgraph->tensors.items[tensor].is_variable)
        node->scope->bindings[tensor].value = operand_reinterpret(node->builder, value, type->quantization);
}

struct value *tflite_refuse(struct tflite_node *node, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    note_refusal(node->builder, &node->refusal, format, arguments);
    va_end(arguments);
    return NULL;
}
