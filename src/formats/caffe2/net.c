#include "formats/caffe2/net.h"

#include "formats/caffe2/text.h"
#include "formats/limits.h"
#include "formats/protobuf.h"

#include <string.h>

/* Protobuf has no magic number. A net has at most a name before its first operator, which is whole and has a type. */
static bool is_binary_net(struct bytes file) {
    struct protobuf_reader reader = protobuf_open(file);
    struct protobuf_field field;
    while (protobuf_next(&reader, &field) && field.wire == WIRE_BYTES) {
        struct bytes type;
        if (field.number == NET_OP)
            return protobuf_find(field.bytes, OPERATOR_TYPE, &type, "", NULL) == ASSAY_OK && type.length > 0;
        if (field.number != NET_NAME)
            break;
    }
    return false;
}

bool caffe2_recognise(struct bytes file) {
    return is_binary_net(file) || caffe2_is_text(file);
}

static assay_status read_name(struct bytes text, struct arena *arena, const char **name, assay_error *error) {
    TRY(check_name_length(text.length, error));
    if (text.length && memchr(text.data, 0, text.length))
        return FAIL(error, ASSAY_BAD_FILE, "the file is damaged: a name holds a zero byte");
    *name = text.length ? arena_string(arena, (const char *)text.data, text.length) : "";
    return *name ? ASSAY_OK : fail_no_memory(error);
}

static assay_status add_name(struct bytes text, struct arena *arena, struct caffe2_names *names, assay_error *error) {
    const char *name;
    TRY(read_name(text, arena, &name, error));
    return LIST_PUSH(arena, names, name) ? ASSAY_OK : fail_no_memory(error);
}

/* How many numbers a piece of a list holds, packed or not. */
static size_t count_numbers(const struct protobuf_field *field) {
    if (field->number == ARGUMENT_FLOATS)
        return field->bytes.length / sizeof(float);
    size_t count = 0;
    for (size_t i = 0; i < field->bytes.length; i++)
        count += field->bytes.data[i] < 0x80;
    return count;
}

static assay_status read_argument(struct bytes message, struct arena *arena, struct caffe2_op *op, assay_error *error) {
    struct caffe2_argument argument = {.name = "", .encoding = message};
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (protobuf_is(&reader, &field, ARGUMENT_NAME, WIRE_BYTES)) {
            TRY(read_name(field.bytes, arena, &argument.name, error));
            continue;
        }
        if (argument.field && argument.field != field.number)
            return FAIL(error, ASSAY_BAD_FILE, "argument \"%s\" has values of two kinds", argument.name);
        argument.field = field.number;
        if (field.number == ARGUMENT_FLOATS || field.number == ARGUMENT_INTS) {
            argument.count += count_numbers(&field);
        } else if (protobuf_is(&reader, &field, ARGUMENT_FLOAT, WIRE_FIXED32)) {
            argument.real = protobuf_float(field.scalar);
        } else if (protobuf_is(&reader, &field, ARGUMENT_INT, WIRE_VARINT)) {
            argument.integer = (int64_t)field.scalar;
        } else if (protobuf_is(&reader, &field, ARGUMENT_STRING, WIRE_BYTES) ||
                   protobuf_is(&reader, &field, ARGUMENT_STRINGS, WIRE_BYTES)) {
            argument.string = field.bytes;
            argument.count++;
        }
    }
    TRY(protobuf_check(&reader, "an argument", error));
    return LIST_PUSH(arena, &op->arguments, argument) ? ASSAY_OK : fail_no_memory(error);
}

static assay_status read_operator(struct bytes message, struct arena *arena, struct caffe2_net *net,
                                  assay_error *error) {
    struct caffe2_op op = {.type = "", .name = ""};
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (protobuf_is(&reader, &field, OPERATOR_INPUT, WIRE_BYTES))
            TRY(add_name(field.bytes, arena, &op.inputs, error));
        else if (protobuf_is(&reader, &field, OPERATOR_OUTPUT, WIRE_BYTES))
            TRY(add_name(field.bytes, arena, &op.outputs, error));
        else if (protobuf_is(&reader, &field, OPERATOR_NAME, WIRE_BYTES))
            TRY(read_name(field.bytes, arena, &op.name, error));
        else if (protobuf_is(&reader, &field, OPERATOR_TYPE, WIRE_BYTES))
            TRY(read_name(field.bytes, arena, &op.type, error));
        else if (protobuf_is(&reader, &field, OPERATOR_ARG, WIRE_BYTES))
            TRY(read_argument(field.bytes, arena, &op, error));
    }
    TRY(protobuf_check(&reader, "an operator", error));
    if (!*op.type)
        return FAIL(error, ASSAY_BAD_MODEL, "operator %zu has no type", net->ops.count);
    return LIST_PUSH(arena, &net->ops, op) ? ASSAY_OK : fail_no_memory(error);
}

assay_status caffe2_read_net(struct bytes file, struct arena *arena, struct caffe2_net *net, assay_error *error) {
    *net = (struct caffe2_net){0};
    if (!is_binary_net(file) && caffe2_is_text(file))
        TRY(caffe2_encode_text(file, arena, &file, error));
    TRY(check_node_count(protobuf_count(file, NET_OP), error));
    struct protobuf_reader reader = protobuf_open(file);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (protobuf_is(&reader, &field, NET_OP, WIRE_BYTES))
            TRY(read_operator(field.bytes, arena, net, error));
        else if (protobuf_is(&reader, &field, NET_EXTERNAL_INPUT, WIRE_BYTES))
            TRY(add_name(field.bytes, arena, &net->external_inputs, error));
        else if (protobuf_is(&reader, &field, NET_EXTERNAL_OUTPUT, WIRE_BYTES))
            TRY(add_name(field.bytes, arena, &net->external_outputs, error));
        else if (field.number == NET_NAME && field.wire != WIRE_BYTES)
            return FAIL(error, ASSAY_BAD_FILE, "this is not a Caffe2 net");
    }
    for (size_t i = 0; i < net->external_inputs.count; i++) {
        const char *name = net->external_inputs.items[i];
        if (!map_put(&net->declared_inputs, arena, name, strlen(name), (void *)name))
            return fail_no_memory(error);
    }
    return protobuf_check(&reader, "the net", error);
}

struct caffe2_argument *caffe2_find_argument(const struct caffe2_op *op, const char *name) {
    for (size_t i = 0; i < op->arguments.count; i++)
        if (strcmp(op->arguments.items[i].name, name) == 0)
            return &op->arguments.items[i];
    return NULL;
}

bool caffe2_declares_input(const struct caffe2_net *net, const char *name) {
    return map_get(&net->declared_inputs, name, strlen(name)) != NULL;
}
