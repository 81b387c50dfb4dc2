#include "formats/onnx/node.h"

#include "formats/onnx/scope.h"
#include "formats/onnx/tensor.h"
#include "formats/refusal.h"

#include <string.h>

/* Each reader of a value walks back along its names, so a longer chain of them is not looked through. */
enum { MAX_RENAMINGS = 64 };

struct value *onnx_input(const struct node_import *node, size_t index) {
    return index < node->input_count ? node->inputs[index] : NULL;
}

static const struct value *renamed_value(const struct value *value) {
    return value_made_by(value, &op_identity) ? value->producer->inputs[0] : NULL;
}

const struct value *onnx_original(const struct value *value) {
    for (int i = 0; i < MAX_RENAMINGS && renamed_value(value); i++)
        value = renamed_value(value);
    return value;
}

const struct value *onnx_constant_input(struct node_import *node, size_t index) {
    const struct value *constant = onnx_original(onnx_input(node, index));
    if (!constant || !constant->data)
        return NULL;
    for (const struct value *value = onnx_input(node, index); value; value = renamed_value(value))
        if (value->source && !LIST_PUSH(node->builder->arena, &node->absorbed, value->source))
            node->builder->status = fail_no_memory(node->builder->error);
    return constant;
}

bool onnx_wants_output(const struct node_import *node, size_t index) {
    return index < node->output_count && *node->parsed->outputs.items[index];
}

void onnx_set_output(struct node_import *node, size_t index, struct value *value) {
    if (index < node->output_count)
        node->outputs[index] = value;
}

struct value *onnx_build_outputs(struct node_import *node, const struct node_spec *spec) {
    const struct node *built = builder_node(node->builder, spec);
    for (size_t i = 1; built && i < built->output_count; i++)
        onnx_set_output(node, i, built->outputs[i]);
    return built ? built->outputs[0] : NULL;
}

struct value *onnx_refuse(struct node_import *node, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    note_refusal(node->builder, &node->refusal, format, arguments);
    va_end(arguments);
    return NULL;
}

static struct onnx_attribute *take_attribute(struct node_import *node, const char *name) {
    for (size_t i = 0; i < node->parsed->attributes.count; i++) {
        struct onnx_attribute *attribute = &node->parsed->attributes.items[i];
        if (strcmp(attribute->name, name) == 0) {
            attribute->was_read = true;
            return attribute;
        }
    }
    return NULL;
}

const struct onnx_attribute *onnx_attribute(struct node_import *node, const char *name, enum attribute_type type) {
    static const char *const TYPE_NAMES[] = {
        [ATTRIBUTE_FLOAT] = "a float",
        [ATTRIBUTE_INT] = "an integer",
        [ATTRIBUTE_STRING] = "a string",
        [ATTRIBUTE_TENSOR] = "a tensor",
        [ATTRIBUTE_GRAPH] = "a graph",
        [ATTRIBUTE_FLOATS] = "a list of floats",
        [ATTRIBUTE_INTS] = "a list of integers",
        [ATTRIBUTE_SPARSE_TENSOR] = "a sparse tensor",
        [ATTRIBUTE_STRINGS] = "a list of strings",
        [ATTRIBUTE_TYPE] = "a type",
    };
    const struct onnx_attribute *attribute = take_attribute(node, name);
    if (!attribute || (attribute->type == type && (type != ATTRIBUTE_GRAPH || attribute->graph) &&
                       (type != ATTRIBUTE_TYPE || attribute->declared.info)))
        return attribute;
    builder_fail(node->builder, ASSAY_BAD_MODEL, "attribute \"%s\" must be %s", name, TYPE_NAMES[type]);
    return NULL;
}

const struct onnx_attribute *onnx_required(struct node_import *node, const char *name, enum attribute_type type) {
    const struct onnx_attribute *attribute = onnx_attribute(node, name, type);
    if (!attribute)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "attribute \"%s\" is missing", name);
    return attribute;
}

void onnx_dismiss(struct node_import *node, const char *name) {
    take_attribute(node, name);
}

int32_t onnx_int(struct node_import *node, const char *name, int32_t fallback) {
    const struct onnx_attribute *attribute = onnx_attribute(node, name, ATTRIBUTE_INT);
    return attribute ? narrow_setting(node->builder, "attribute", name, attribute->integer) : fallback;
}

int32_t onnx_required_int(struct node_import *node, const char *name) {
    return onnx_required(node, name, ATTRIBUTE_INT) ? onnx_int(node, name, 0) : 0;
}

bool onnx_flag(struct node_import *node, const char *name, bool fallback) {
    return onnx_int(node, name, fallback) != 0;
}

float onnx_float(struct node_import *node, const char *name, float fallback) {
    const struct onnx_attribute *attribute = onnx_attribute(node, name, ATTRIBUTE_FLOAT);
    return attribute ? attribute->real : fallback;
}

static int find_choice(struct node_import *node, const char *name, struct bytes text, const char *const *choices) {
    for (int i = 0; choices[i]; i++)
        if (strlen(choices[i]) == text.length && memcmp(choices[i], text.data, text.length) == 0)
            return i;
    onnx_refuse(node, "%s \"%.*s\" is not supported", name, text.length < 80 ? (int)text.length : 80,
                (const char *)text.data);
    return 0;
}

int onnx_choice(struct node_import *node, const char *name, const char *const *choices) {
    const struct onnx_attribute *attribute = onnx_attribute(node, name, ATTRIBUTE_STRING);
    return attribute && attribute->bytes.length ? find_choice(node, name, attribute->bytes, choices) : 0;
}

/* Turns a failure of the tensor reader into a refusal of the node, or a failure of the builder. */
static bool accept_result(struct node_import *node, const char *name, assay_status status, const assay_error *cause) {
    if (status == ASSAY_UNSUPPORTED)
        onnx_refuse(node, "%s", cause->message);
    else if (status != ASSAY_OK)
        builder_fail(node->builder, status, "attribute \"%s\": %s", name, cause->message);
    return status == ASSAY_OK;
}

assay_dtype onnx_dtype_attribute(struct node_import *node, const char *name, assay_dtype fallback) {
    int32_t number = onnx_int(node, name, 0);
    assay_dtype dtype;
    assay_error cause;
    return number && accept_result(node, name, onnx_dtype(number, &dtype, &cause), &cause) ? dtype : fallback;
}

size_t onnx_int_list(struct node_import *node, const char *name, int32_t *items, size_t capacity) {
    const struct onnx_attribute *attribute = onnx_attribute(node, name, ATTRIBUTE_INTS);
    size_t count = attribute ? attribute->integers.count : 0;
    for (size_t i = 0; i < count && i < capacity; i++)
        items[i] = narrow_setting(node->builder, "attribute", name, attribute->integers.items[i]);
    return count;
}

struct value *onnx_ints_constant(struct node_import *node, const char *name) {
    const struct onnx_attribute *attribute = onnx_attribute(node, name, ATTRIBUTE_INTS);
    return attribute ? builder_integers(node->builder, attribute->integers.items, attribute->integers.count) : NULL;
}

struct value *onnx_floats_constant(struct node_import *node, const char *name) {
    const struct onnx_attribute *attribute = onnx_attribute(node, name, ATTRIBUTE_FLOATS);
    if (!attribute)
        return NULL;
    void *data;
    struct type type = {.dtype = ASSAY_FLOAT32, .shape = {1, {(int64_t)attribute->reals.count}}};
    struct value *constant = builder_new_constant(node->builder, &type, &data);
    if (constant && attribute->reals.count)
        memcpy(data, attribute->reals.items, type_bytes(&type));
    return constant;
}

static struct value *tensor_constant(struct node_import *node, const char *name, enum attribute_type type) {
    const struct onnx_attribute *attribute = onnx_attribute(node, name, type);
    if (!attribute)
        return NULL;
    struct tensor tensor;
    assay_error cause;
    assay_status status = (type == ATTRIBUTE_TENSOR ? onnx_read_model_tensor : onnx_read_sparse_tensor)(
        attribute->bytes, &node->importer->files, node->builder->arena, &tensor, &cause);
    if (!accept_result(node, name, status, &cause))
        return NULL;
    node->importer->model->weight_bytes += type_bytes(&tensor.type);
    return builder_constant(node->builder, &tensor.type, tensor.data);
}

struct value *onnx_tensor_constant(struct node_import *node, const char *name) {
    return tensor_constant(node, name, ATTRIBUTE_TENSOR);
}

struct value *onnx_sparse_constant(struct node_import *node, const char *name) {
    return tensor_constant(node, name, ATTRIBUTE_SPARSE_TENSOR);
}

struct value *onnx_list_operand(struct node_import *node, const char *name, size_t index, int input_since) {
    if (node->opset >= input_since)
        return onnx_input(node, index);
    if (onnx_input(node, index))
        builder_fail(node->builder, ASSAY_BAD_MODEL, "\"%s\" is an attribute, not an input, before opset %d", name,
                     input_since);
    return onnx_ints_constant(node, name);
}
