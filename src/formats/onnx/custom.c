#include "formats/onnx/custom.h"

#include "graph/list.h"

#include <string.h>

/* A copy that lasts as long as the model, with a zero after it. */
static assay_tensor kept_tensor(struct builder *builder, assay_dtype dtype, int32_t rank, const void *items,
                                size_t count) {
    void *data = builder_allocate(builder, count + 1, assay_dtype_size(dtype));
    if (data && count > 0)
        memcpy(data, items, count * assay_dtype_size(dtype));
    return (assay_tensor){dtype, {rank, {(int64_t)count}}, data};
}

static struct tensor string_tensor(struct bytes text) {
    return (struct tensor){{.dtype = ASSAY_UINT8, .shape = {1, {(int64_t)text.length}}}, (void *)text.data};
}

static assay_tensor list_of_strings(struct builder *builder, const struct bytes *strings, size_t count) {
    size_t words = EMPTY_LIST_WORDS;
    for (size_t i = 0; i < count; i++) {
        struct tensor item = string_tensor(strings[i]);
        words += list_item_words(&item.type);
    }
    void *data = builder_allocate(builder, words, assay_dtype_size(ASSAY_LIST));
    if (!data)
        return (assay_tensor){0};
    struct list_writer writer = list_writer_start(data, count);
    for (size_t i = 0; i < count; i++) {
        struct tensor item = string_tensor(strings[i]);
        list_writer_add(&writer, &item);
    }
    return (assay_tensor){ASSAY_LIST, list_type(words).shape, data};
}

/* Without a dtype for a graph, a type and the like, which stay unread and so refuse the node. */
static assay_tensor value_of(struct node_import *node, const struct onnx_attribute *attribute) {
    struct builder *builder = node->builder;
    switch (attribute->type) {
    case ATTRIBUTE_FLOAT:
        return kept_tensor(builder, ASSAY_FLOAT32, 0, &attribute->real, 1);
    case ATTRIBUTE_INT:
        return kept_tensor(builder, ASSAY_INT64, 0, &attribute->integer, 1);
    case ATTRIBUTE_STRING:
        return kept_tensor(builder, ASSAY_UINT8, 1, attribute->bytes.data, attribute->bytes.length);
    case ATTRIBUTE_FLOATS:
        return kept_tensor(builder, ASSAY_FLOAT32, 1, attribute->reals.items, attribute->reals.count);
    case ATTRIBUTE_INTS:
        return kept_tensor(builder, ASSAY_INT64, 1, attribute->integers.items, attribute->integers.count);
    case ATTRIBUTE_STRINGS:
        return list_of_strings(builder, attribute->strings.items, attribute->strings.count);
    default: {
        struct value *constant =
            attribute->type == ATTRIBUTE_TENSOR ? onnx_tensor_constant(node, attribute->name) : NULL;
        builder_align(builder, constant);
        return constant ? (assay_tensor){constant->type.dtype, constant->type.shape, (void *)constant->data}
                        : (assay_tensor){0};
    }
    }
}

static struct value *import_custom(struct node_import *node) {
    struct custom_node custom = {.definition = node->parsed->custom,
                                 .inputs = node->inputs,
                                 .input_count = node->input_count,
                                 .output_count = node->output_count};
    for (size_t i = 0; i < node->parsed->attributes.count; i++) {
        struct onnx_attribute *parsed = &node->parsed->attributes.items[i];
        assay_attribute attribute = {parsed->name, value_of(node, parsed)};
        parsed->was_read |= attribute.value.dtype != ASSAY_NO_DTYPE;
        if (attribute.value.dtype && !LIST_PUSH(node->builder->arena, &custom.attributes, attribute))
            node->builder->status = fail_no_memory(node->builder->error);
    }
    for (size_t i = 0; i < node->input_count; i++) /* its shape function may see constants */
        builder_align(node->builder, node->inputs[i]);
    custom_build(node->builder, &custom, node->outputs);
    return node->outputs[0];
}

const struct onnx_operator ONNX_CUSTOM = {"custom", import_custom, 0, 0, ONNX_VARIADIC, 0};
