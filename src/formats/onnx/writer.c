#include "formats/onnx/writer.h"

#include "formats/onnx/fields.h"
#include "formats/onnx/parse.h"
#include "formats/onnx/tensor.h"
#include "passes/rewrite.h"

#include <string.h>

static bool allocated(struct onnx_writer *writer, bool succeeded) {
    if (!succeeded)
        builder_fail(writer->builder, ASSAY_NO_RESOURCES, "out of memory");
    return succeeded;
}

static struct protobuf_message new_message(const struct onnx_writer *writer) {
    return (struct protobuf_message){.arena = writer->builder->arena};
}

struct symbol *writer_refuse(struct onnx_writer *writer, const char *format, ...) {
    struct builder *builder = writer->builder;
    if (builder->status != ASSAY_OK)
        return NULL;
    builder->status = ASSAY_UNSUPPORTED;
    va_list arguments;
    va_start(arguments, format);
    error_set_v(builder->error, builder->status, format, arguments);
    va_end(arguments);
    error_append(builder->error, " cannot be written as ONNX");
    if (writer->node)
        error_name_node(builder->error, writer->node);
    return NULL;
}

static const char *take_name(struct onnx_writer *writer, struct map *taken, const char *wish) {
    struct arena *arena = writer->builder->arena;
    const char *stem = wish && *wish ? wish : "tensor", *name = stem;
    for (size_t serial = taken->count; name && map_get(taken, name, strlen(name)); serial++)
        name = arena_format(arena, "%s_%zu", stem, serial);
    return allocated(writer, name && map_put(taken, arena, name, strlen(name), taken)) ? name : "";
}

const char *writer_new_name(struct onnx_writer *writer, const char *wish) {
    return take_name(writer, &writer->names->tensors, wish);
}

/* The types are numbered in the order in which opsets brought them. */
static void check_dtype(struct onnx_writer *writer, assay_dtype dtype) {
    _Static_assert(WRITTEN_OPSET == 22, "int4 is the last type that it has");
    if (dtype > ASSAY_INT4)
        writer_refuse(writer, "a rewritten model with %s values", assay_dtype_name(dtype));
}

/* ---- Operands ---- */

void writer_bind(struct onnx_writer *writer, const struct value *value, struct symbol *symbol) {
    allocated(writer,
              map_put(&writer->symbols, writer->builder->arena, (const void *)&value, sizeof(struct value *), symbol));
}

static struct symbol *add_initializer(struct onnx_writer *writer, const struct value *constant) {
    struct symbol *symbol = builder_allocate(writer->builder, 1, sizeof *symbol);
    if (!symbol)
        return NULL;
    symbol->name = writer_new_name(writer, constant->name ? constant->name : "constant");
    struct protobuf_message tensor = new_message(writer);
    protobuf_put_string(&tensor, TENSOR_NAME, symbol->name);
    check_dtype(writer, constant->type.dtype);
    onnx_put_tensor(&tensor, &constant->type, constant->data);
    protobuf_put_message(&writer->graph, GRAPH_INITIALIZER, &tensor);
    writer_bind(writer, constant, symbol);
    return symbol;
}

struct symbol *writer_value(struct onnx_writer *writer, const struct value *value) {
    struct symbol *symbol = map_get(&writer->symbols, (const void *)&value, sizeof(struct value *));
    return !symbol && value && value->data ? add_initializer(writer, value) : symbol;
}

struct symbol *writer_input(struct onnx_writer *writer, size_t index) {
    return writer_value(writer, node_input(writer->node, index));
}

struct symbol *writer_integers(struct onnx_writer *writer, const int64_t *values, size_t count) {
    return writer_value(writer, builder_integers(writer->builder, values, count));
}

struct symbol *writer_list_input(struct onnx_writer *writer, size_t index) {
    const struct value *list = node_input(writer->node, index);
    struct integer_list items;
    if (!list)
        return NULL;
    if (list->data && read_integers(list, "list", &items, NULL) == ASSAY_OK)
        return writer_integers(writer, items.items, (size_t)items.count);
    struct symbol *symbol = writer_value(writer, list);
    if (list->type.dtype != ASSAY_INT64)
        symbol = emit_cast(writer, symbol, ASSAY_INT64);
    return list->type.shape.rank == 1 ? symbol
                                      : EMIT(writer, "Reshape", symbol, writer_integers(writer, &(int64_t){-1}, 1));
}

struct symbol *writer_scalar(struct onnx_writer *writer, double value) {
    return writer_value(writer, builder_scalar(writer->builder, writer->node->inputs[0]->type.dtype, value));
}

struct symbol *writer_transposed(struct onnx_writer *writer, struct value *value,
                                 const struct permutation *permutation) {
    if (!value || !value->data || permutation_is_identity(permutation))
        return emit_transpose(writer, writer_value(writer, value), permutation);
    struct transpose_attrs attrs = {*permutation};
    struct value *folded = value_fold(writer->builder, BUILD(writer->builder, &op_transpose, &attrs, value));
    if (folded)
        folded->name = value->name;
    return writer_value(writer, folded);
}

/* ---- Nodes ---- */

struct symbol *writer_emit(struct onnx_writer *writer, const char *op_type, struct symbol *const *inputs,
                           size_t input_count, size_t output_count) {
    struct builder *builder = writer->builder;
    struct written_node *node = builder_allocate(builder, 1, sizeof *node);
    struct symbol **own_inputs = builder_allocate(builder, input_count, sizeof(struct symbol *));
    struct symbol *outputs = builder_allocate(builder, output_count, sizeof *outputs);
    if (!node || !own_inputs || !outputs)
        return NULL;
    while (input_count > 0 && !inputs[input_count - 1])
        input_count--;
    for (size_t i = 0; i < input_count; i++)
        own_inputs[i] = inputs[i];
    *node = (struct written_node){op_type, own_inputs, outputs, input_count, output_count, new_message(writer)};
    return allocated(writer, LIST_PUSH(builder->arena, &writer->pending, node)) ? outputs : NULL;
}

struct symbol *writer_emit_alike(struct onnx_writer *writer, const char *op_type) {
    const struct node *node = writer->node;
    struct symbol **inputs = builder_allocate(writer->builder, node->input_count, sizeof(struct symbol *));
    if (!inputs)
        return NULL;
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = writer_input(writer, i);
    return writer_emit(writer, op_type, inputs, node->input_count, node->output_count);
}

struct symbol *emit_cast(struct onnx_writer *writer, struct symbol *x, assay_dtype dtype) {
    struct symbol *y = EMIT(writer, "Cast", x);
    check_dtype(writer, dtype);
    set_int(writer, "to", dtype);
    if (dtype_is_narrow(dtype) && dtype_is_float(dtype))
        set_int(writer, "saturate", 0);
    return y;
}

struct symbol *emit_transpose(struct onnx_writer *writer, struct symbol *x, const struct permutation *permutation) {
    if (!x || permutation_is_identity(permutation))
        return x;
    struct symbol *y = EMIT(writer, "Transpose", x);
    set_ints(writer, "perm", permutation->axes, permutation->rank);
    return y;
}

static void set_attribute(struct onnx_writer *writer, const char *name, enum attribute_type type,
                          struct protobuf_message *attribute) {
    if (writer->builder->status != ASSAY_OK)
        return;
    protobuf_put_string(attribute, ATTRIBUTE_NAME, name);
    protobuf_put_integer(attribute, ATTRIBUTE_DECLARED_TYPE, type);
    protobuf_put_message(&writer->pending.items[writer->pending.count - 1]->fields, NODE_ATTRIBUTE, attribute);
}

void set_int(struct onnx_writer *writer, const char *name, int64_t value) {
    struct protobuf_message attribute = new_message(writer);
    protobuf_put_integer(&attribute, ATTRIBUTE_INT + 1, value);
    set_attribute(writer, name, ATTRIBUTE_INT, &attribute);
}

void set_float(struct onnx_writer *writer, const char *name, float value) {
    struct protobuf_message attribute = new_message(writer);
    protobuf_put_float(&attribute, ATTRIBUTE_FLOAT + 1, value);
    set_attribute(writer, name, ATTRIBUTE_FLOAT, &attribute);
}

void set_string(struct onnx_writer *writer, const char *name, const char *value) {
    struct protobuf_message attribute = new_message(writer);
    protobuf_put_string(&attribute, ATTRIBUTE_STRING + 1, value);
    set_attribute(writer, name, ATTRIBUTE_STRING, &attribute);
}

void set_ints(struct onnx_writer *writer, const char *name, const int32_t *values, int count) {
    struct protobuf_message attribute = new_message(writer);
    for (int i = 0; i < count; i++)
        protobuf_put_integer(&attribute, ATTRIBUTE_INTS + 1, values[i]);
    set_attribute(writer, name, ATTRIBUTE_INTS, &attribute);
}

void set_graph(struct onnx_writer *writer, const char *name, const struct protobuf_message *graph) {
    struct protobuf_message attribute = new_message(writer);
    protobuf_put_message(&attribute, ATTRIBUTE_GRAPH + 1, graph);
    set_attribute(writer, name, ATTRIBUTE_GRAPH, &attribute);
}

/* The pending node that gets the name of the user's node: the first product or of the same operator, or else the last.
 */
static const struct written_node *find_heir(const struct onnx_writer *writer) {
    const struct source_node *source = writer->node ? writer->node->source : NULL;
    for (size_t n = 0; source && n < writer->pending.count; n++)
        if (n + 1 == writer->pending.count || strcmp(writer->pending.items[n]->op_type, source->info.op_type) == 0 ||
            strcmp(writer->pending.items[n]->op_type, "MatMul") == 0)
            return writer->pending.items[n];
    return NULL;
}

/* Of the nodes that one of the user's became, the last has its name, and the others are named after it. */
static const char *inherited_name(struct onnx_writer *writer, const struct written_node *heir) {
    const char *name = writer->node->source->info.name;
    if (!writer->is_last_part)
        name = arena_format(writer->builder->arena, "%s/%s", name, heir->op_type);
    return allocated(writer, name != NULL) ? name : "";
}

void writer_flush(struct onnx_writer *writer) {
    const struct written_node *heir = find_heir(writer);
    for (size_t n = 0; n < writer->pending.count; n++) {
        struct written_node *node = writer->pending.items[n];
        for (size_t i = 0; i < node->input_count; i++)
            protobuf_put_string(&node->fields, NODE_INPUT, node->inputs[i] ? node->inputs[i]->name : "");
        for (size_t i = 0; i < node->output_count; i++) {
            if (!node->outputs[i].name)
                node->outputs[i].name = writer_new_name(writer, node->op_type);
            protobuf_put_string(&node->fields, NODE_OUTPUT, node->outputs[i].name);
        }
        const char *wish = node == heir ? inherited_name(writer, heir) : node->outputs[0].name;
        protobuf_put_string(&node->fields, NODE_NAME, take_name(writer, &writer->names->nodes, wish));
        protobuf_put_string(&node->fields, NODE_OP_TYPE, node->op_type);
        protobuf_put_message(&writer->graph, GRAPH_NODE, &node->fields);
    }
    writer->pending.count = 0;
}

void writer_declare(struct onnx_writer *writer, uint32_t field, const assay_value_info *info) {
    check_dtype(writer, info->dtype);
    onnx_put_declaration(&writer->graph, field, info);
}
