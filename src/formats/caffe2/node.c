#include "formats/caffe2/node.h"

#include "formats/protobuf.h"
#include "formats/refusal.h"

#include <string.h>
#include <strings.h>

struct value *caffe2_input(const struct caffe2_node *node, size_t index) {
    return index < node->input_count ? node->inputs[index] : NULL;
}

bool caffe2_wants_output(const struct caffe2_node *node, size_t index) {
    return index < node->output_count && node->is_read[index];
}

struct value *caffe2_build_outputs(struct caffe2_node *node, const struct node_spec *spec) {
    const struct node *built = builder_node(node->builder, spec);
    for (size_t i = 1; built && i < built->output_count && i < node->output_count; i++)
        node->outputs[i] = built->outputs[i];
    return built ? built->outputs[0] : NULL;
}

struct value *caffe2_matrix(struct caffe2_node *node, size_t index, int32_t axis) {
    if (node->input_ranks[index] == 2 && (axis == 1 || axis == -1))
        return node->inputs[index];
    return BUILD(node->builder, &op_flatten, &(struct axis_attrs){axis}, node->inputs[index]);
}

struct value *caffe2_refuse(struct caffe2_node *node, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    note_refusal(node->builder, &node->refusal, format, arguments);
    va_end(arguments);
    return NULL;
}

bool caffe2_has(const struct caffe2_node *node, const char *name) {
    return caffe2_find_argument(node->op, name) != NULL;
}

/* Caffe2 lets an argument be repeated, with the same value. */
void caffe2_dismiss(struct caffe2_node *node, const char *name) {
    const struct caffe2_argument *first = caffe2_find_argument(node->op, name);
    for (size_t i = 0; first && i < node->op->arguments.count; i++) {
        struct caffe2_argument *other = &node->op->arguments.items[i];
        other->was_read |=
            other == first || (other->encoding.length == first->encoding.length &&
                               memcmp(other->encoding.data, first->encoding.data, first->encoding.length) == 0);
    }
}

const struct caffe2_argument *caffe2_argument(struct caffe2_node *node, const char *name, enum argument_field field) {
    static const char *const KINDS[] = {
        [ARGUMENT_FLOAT] = "a float",           [ARGUMENT_INT] = "an integer",
        [ARGUMENT_STRING] = "a string",         [ARGUMENT_FLOATS] = "a list of floats",
        [ARGUMENT_INTS] = "a list of integers", [ARGUMENT_STRINGS] = "a list of strings"};
    const struct caffe2_argument *argument = caffe2_find_argument(node->op, name);
    caffe2_dismiss(node, name);
    if (!argument || argument->field == field || (!argument->field && field >= ARGUMENT_FLOATS))
        return argument;
    builder_fail(node->builder, ASSAY_BAD_MODEL, "argument \"%s\" must be %s", name, KINDS[field]);
    return NULL;
}

static bool holds(const struct caffe2_node *node, const char *name, enum argument_field field) {
    const struct caffe2_argument *argument = caffe2_find_argument(node->op, name);
    return argument && argument->field == field;
}

int32_t caffe2_int(struct caffe2_node *node, const char *name, int32_t fallback) {
    const struct caffe2_argument *argument = caffe2_argument(node, name, ARGUMENT_INT);
    return argument ? narrow_setting(node->builder, "argument", name, argument->integer) : fallback;
}

bool caffe2_flag(struct caffe2_node *node, const char *name, bool fallback) {
    return caffe2_int(node, name, fallback) != 0;
}

float caffe2_float(struct caffe2_node *node, const char *name, float fallback) {
    if (holds(node, name, ARGUMENT_INT))
        return (float)caffe2_int(node, name, 0);
    const struct caffe2_argument *argument = caffe2_argument(node, name, ARGUMENT_FLOAT);
    return argument ? argument->real : fallback;
}

static bool spells(const struct caffe2_argument *argument, const char *word) {
    return argument->string.length == strlen(word) &&
           strncasecmp((const char *)argument->string.data, word, argument->string.length) == 0;
}

enum layout caffe2_layout(struct caffe2_node *node) {
    const struct caffe2_argument *order = caffe2_argument(node, "order", ARGUMENT_STRING);
    if (order && spells(order, "NHWC"))
        return CHANNELS_LAST;
    if (order && !spells(order, "NCHW"))
        builder_fail(node->builder, ASSAY_BAD_MODEL, "argument \"order\" must be NCHW or NHWC");
    return CHANNELS_FIRST;
}

assay_dtype caffe2_dtype(struct caffe2_node *node, const char *name, assay_dtype fallback) {
    static const struct {
        const char *name;
        int32_t number;
        assay_dtype dtype;
    } TYPES[] = {{"FLOAT", 1, ASSAY_FLOAT32},  {"INT32", 2, ASSAY_INT32},  {"BOOL", 5, ASSAY_BOOL},
                 {"UINT8", 6, ASSAY_UINT8},    {"INT8", 7, ASSAY_INT8},    {"UINT16", 8, ASSAY_UINT16},
                 {"INT16", 9, ASSAY_INT16},    {"INT64", 10, ASSAY_INT64}, {"FLOAT16", 12, ASSAY_FLOAT16},
                 {"DOUBLE", 13, ASSAY_FLOAT64}};
    bool by_name = holds(node, name, ARGUMENT_STRING);
    const struct caffe2_argument *argument = caffe2_argument(node, name, by_name ? ARGUMENT_STRING : ARGUMENT_INT);
    for (size_t i = 0; argument && i < COUNT_OF(TYPES); i++)
        if (by_name ? spells(argument, TYPES[i].name) : argument->integer == TYPES[i].number)
            return TYPES[i].dtype;
    if (argument)
        caffe2_refuse(node, "the element type in \"%s\" is not supported", name);
    return fallback;
}

void caffe2_store_list(struct builder *builder, const struct caffe2_argument *argument, assay_dtype dtype, void *data) {
    bool are_floats = argument->field == ARGUMENT_FLOATS;
    struct protobuf_repeated list =
        protobuf_repeated(argument->encoding, argument->field, are_floats ? WIRE_FIXED32 : WIRE_VARINT);
    size_t count = 0, size = assay_dtype_size(dtype);
    for (uint64_t scalar; count < argument->count && protobuf_next_scalar(&list, &scalar); count++) {
        if (are_floats && dtype == ASSAY_FLOAT32) { /* nearly every weight */
            ((float *)data)[count] = protobuf_float(scalar);
            continue;
        }
        union cell cell = {.integer = (int64_t)scalar};
        if (are_floats || dtype_is_float(dtype))
            cell = cell_from_real(dtype, are_floats ? (double)protobuf_float(scalar) : (double)cell.integer);
        cells_store(dtype, &cell, 1, (char *)data + count * size);
    }
    if (count < argument->count)
        builder_fail(builder, ASSAY_BAD_FILE, "the file is damaged: argument \"%s\" is malformed", argument->name);
}

struct value *caffe2_ints_constant(struct caffe2_node *node, const char *name) {
    const struct caffe2_argument *argument = caffe2_argument(node, name, ARGUMENT_INTS);
    if (!argument)
        return NULL;
    void *data;
    struct type type = {.dtype = ASSAY_INT64, .shape = {1, {(int64_t)argument->count}}};
    struct value *constant = builder_new_constant(node->builder, &type, &data);
    if (constant)
        caffe2_store_list(node->builder, argument, ASSAY_INT64, data);
    return constant;
}

size_t caffe2_int_list(struct caffe2_node *node, const char *name, int32_t *items, size_t capacity) {
    const struct caffe2_argument *argument = caffe2_argument(node, name, ARGUMENT_INTS);
    if (!argument)
        return 0;
    struct protobuf_repeated list = protobuf_repeated(argument->encoding, ARGUMENT_INTS, WIRE_VARINT);
    size_t count = 0;
    for (uint64_t scalar; protobuf_next_scalar(&list, &scalar); count++)
        if (count < capacity)
            items[count] = narrow_setting(node->builder, "argument", name, (int64_t)scalar);
    return count;
}

struct value *caffe2_list_operand(struct caffe2_node *node, const char *name, size_t index) {
    struct value *list = caffe2_ints_constant(node, name), *input = caffe2_input(node, index);
    if (!list && !input)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "argument \"%s\" is missing", name);
    return input ? compose_cast(node->builder, input, ASSAY_INT64) : list;
}
