/* A node whose type names an operator of the user's. */
#include "formats/caffe2/node.h"

#include <string.h>

/* A copy that lasts as long as the model, with a zero after it. Without a dtype for a net, a tensor or a list of
 * strings, which stay unread and so refuse the node. */
static assay_tensor value_of(struct builder *builder, const struct caffe2_argument *argument) {
    uint32_t field = argument->field;
    if (field > ARGUMENT_INTS)
        return (assay_tensor){0};
    bool is_string = field == ARGUMENT_STRING, is_scalar = field == ARGUMENT_FLOAT || field == ARGUMENT_INT;
    bool is_float = field == ARGUMENT_FLOAT || field == ARGUMENT_FLOATS;
    assay_dtype dtype = is_string ? ASSAY_UINT8 : is_float ? ASSAY_FLOAT32 : ASSAY_INT64;
    size_t count = is_string ? argument->string.length : is_scalar ? 1 : argument->count;
    void *data = builder_allocate(builder, count + 1, assay_dtype_size(dtype));
    if (!data)
        return (assay_tensor){0};
    if (is_scalar)
        memcpy(data, is_float ? (const void *)&argument->real : &argument->integer, assay_dtype_size(dtype));
    else if (is_string)
        memcpy(data, argument->string.data, count);
    else
        caffe2_store_list(builder, argument, dtype, data);
    return (assay_tensor){dtype, {!is_scalar, {(int64_t)count}}, data};
}

static struct value *import_custom(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    struct custom_node custom = {.definition = node->custom,
                                 .inputs = node->inputs,
                                 .input_count = node->input_count,
                                 .output_count = node->output_count};
    for (size_t i = 0; i < node->op->arguments.count; i++) {
        struct caffe2_argument *argument = &node->op->arguments.items[i];
        assay_attribute attribute = {arena_format(builder->arena, "%s", argument->name), value_of(builder, argument)};
        argument->was_read = attribute.value.dtype != ASSAY_NO_DTYPE;
        if (!attribute.name || (argument->was_read && !LIST_PUSH(builder->arena, &custom.attributes, attribute)))
            builder->status = fail_no_memory(builder->error);
    }
    custom_build(builder, &custom, node->outputs);
    return node->outputs[0];
}

const struct caffe2_operator CAFFE2_CUSTOM = {"custom", import_custom, 0, ANY_COUNT, 0, 0};
