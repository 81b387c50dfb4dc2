#include "formats/onnx/parse.h"

#include "formats/limits.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/links.h"
#include "formats/onnx/tensor.h"
#include "formats/protobuf.h"

#include <string.h>

enum { MAX_NESTING = 32, MAX_PREFIX_LENGTH = 256 };
_Static_assert(ASSAY_MAX_RANK == 12, "a message below names the limit");

static assay_status check_memory(const struct onnx_parser *parser, bool succeeded) {
    return succeeded ? ASSAY_OK : fail_no_memory(parser->error);
}

static assay_status copy_text(const struct onnx_parser *parser, struct bytes bytes, const char **text) {
    TRY(check_name_length(bytes.length, parser->error));
    *text = bytes.length ? arena_string(parser->model->arena, (const char *)bytes.data, bytes.length) : "";
    return check_memory(parser, *text != NULL);
}

/* "" if the field is absent. */
static assay_status find_text(const struct onnx_parser *parser, struct bytes message, uint32_t number, const char *what,
                              const char **text) {
    struct bytes bytes;
    TRY(protobuf_find(message, number, &bytes, what, parser->error));
    return copy_text(parser, bytes, text);
}

/* ---- Inputs and outputs ---- */

static assay_status set_unsupported(const struct onnx_parser *parser, struct onnx_value *value, const char *reason) {
    value->unsupported = arena_string(parser->model->arena, reason, strlen(reason));
    return check_memory(parser, value->unsupported != NULL);
}

static assay_status parse_dim(const struct onnx_parser *parser, struct bytes message, assay_value_info *info) {
    int axis = info->shape.rank++;
    info->shape.dims[axis] = ASSAY_OPEN;
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        /* Some exporters write -1 for an open dimension. */
        if (protobuf_is(&reader, &field, DIM_VALUE, WIRE_VARINT) && field.scalar <= INT64_MAX)
            info->shape.dims[axis] = (int64_t)field.scalar;
        else if (protobuf_is(&reader, &field, DIM_NAME, WIRE_BYTES) && field.bytes.length)
            TRY(copy_text(parser, field.bytes, &info->dim_names[axis]));
    }
    if (info->shape.dims[axis] != ASSAY_OPEN)
        info->dim_names[axis] = NULL;
    return protobuf_check(&reader, "a dimension", parser->error);
}

static assay_status parse_shape(const struct onnx_parser *parser, struct bytes message, struct onnx_value *value) {
    value->info->shape.rank = 0;
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (!protobuf_is(&reader, &field, SHAPE_DIM, WIRE_BYTES))
            continue;
        if (value->info->shape.rank == ASSAY_MAX_RANK) {
            value->info->shape = OPEN_SHAPE;
            return set_unsupported(parser, value, "a rank above 12 is not supported");
        }
        TRY(parse_dim(parser, field.bytes, value->info));
    }
    return protobuf_check(&reader, "a shape", parser->error);
}

static assay_status parse_tensor_type(const struct onnx_parser *parser, struct bytes message,
                                      struct onnx_value *value) {
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (protobuf_is(&reader, &field, TENSOR_TYPE_SHAPE, WIRE_BYTES))
            TRY(parse_shape(parser, field.bytes, value));
        else if (protobuf_is(&reader, &field, TENSOR_TYPE_ELEMENT, WIRE_VARINT) &&
                 onnx_dtype((int64_t)field.scalar, &value->info->dtype, parser->error) == ASSAY_UNSUPPORTED)
            TRY(set_unsupported(parser, value, parser->error->message));
    }
    return protobuf_check(&reader, "a type", parser->error);
}

static assay_status parse_type(const struct onnx_parser *parser, struct bytes message, struct onnx_value *value);

static assay_status parse_container(const struct onnx_parser *parser, struct bytes message, assay_container container,
                                    struct onnx_value *value) {
    assay_container outer = value->info->container;
    if (outer != ASSAY_PLAIN_TENSOR && (outer != ASSAY_OPTIONAL || container != ASSAY_SEQUENCE))
        return set_unsupported(parser, value, "a sequence or an optional value inside another is not supported");
    value->info->container = outer == ASSAY_OPTIONAL ? ASSAY_OPTIONAL_SEQUENCE : container;
    struct bytes item;
    TRY(protobuf_find(message, CONTAINER_ITEM_TYPE, &item, "a type", parser->error));
    return parse_type(parser, item, value);
}

static assay_status parse_type(const struct onnx_parser *parser, struct bytes message, struct onnx_value *value) {
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (protobuf_is(&reader, &field, TYPE_TENSOR, WIRE_BYTES))
            TRY(parse_tensor_type(parser, field.bytes, value));
        else if (protobuf_is(&reader, &field, TYPE_SEQUENCE, WIRE_BYTES))
            TRY(parse_container(parser, field.bytes, ASSAY_SEQUENCE, value));
        else if (protobuf_is(&reader, &field, TYPE_OPTIONAL, WIRE_BYTES))
            TRY(parse_container(parser, field.bytes, ASSAY_OPTIONAL, value));
        else if (field.number == TYPE_MAP)
            value->unsupported = "maps are not supported";
        else if (field.number == TYPE_SPARSE_TENSOR)
            value->unsupported = "sparse tensors are not supported";
    }
    return protobuf_check(&reader, "a type", parser->error);
}

static assay_status start_value(const struct onnx_parser *parser, struct bytes name, struct bytes type,
                                struct onnx_value *value) {
    *value = (struct onnx_value){.info = ARENA_NEW(parser->model->arena, assay_value_info)};
    if (!value->info)
        return fail_no_memory(parser->error);
    value->info->shape = OPEN_SHAPE;
    TRY(copy_text(parser, name, &value->info->name));
    return parse_type(parser, type, value);
}

static assay_status push_value(const struct onnx_parser *parser, struct bytes name, struct bytes type,
                               struct onnx_value_list *list) {
    struct onnx_value value;
    TRY(start_value(parser, name, type, &value));
    return check_memory(parser, LIST_PUSH(parser->scratch, list, value));
}

static assay_status parse_value(const struct onnx_parser *parser, struct bytes message, struct onnx_value_list *list) {
    struct bytes name, type;
    TRY(protobuf_find(message, VALUE_NAME, &name, "an input or output", parser->error));
    TRY(protobuf_find(message, VALUE_TYPE, &type, "an input or output", parser->error));
    return push_value(parser, name, type, list);
}

static assay_status parse_initializer(const struct onnx_parser *parser, struct bytes message, bool is_sparse,
                                      struct onnx_graph *graph) {
    struct onnx_initializer initializer = {.tensor = message, .is_sparse = is_sparse};
    if (is_sparse)
        TRY(protobuf_find(message, SPARSE_TENSOR_VALUES, &message, "a sparse tensor", parser->error));
    TRY(find_text(parser, message, TENSOR_NAME, "a tensor", &initializer.name));
    return check_memory(parser, LIST_PUSH(parser->scratch, &graph->initializers, initializer));
}

/* ---- Nodes ---- */

static assay_status parse_lists(const struct onnx_parser *parser, struct bytes message,
                                struct onnx_attribute *attribute) {
    struct protobuf_repeated reals = protobuf_repeated(message, ATTRIBUTE_FLOATS + 1, WIRE_FIXED32);
    for (uint64_t bits; protobuf_next_scalar(&reals, &bits);)
        TRY(check_memory(parser, LIST_PUSH(parser->scratch, &attribute->reals, protobuf_float(bits))));
    struct protobuf_repeated integers = protobuf_repeated(message, ATTRIBUTE_INTS + 1, WIRE_VARINT);
    for (uint64_t bits; protobuf_next_scalar(&integers, &bits);)
        TRY(check_memory(parser, LIST_PUSH(parser->scratch, &attribute->integers, (int64_t)bits)));
    TRY(protobuf_check(&reals.message, "an attribute", parser->error));
    return protobuf_check(&integers.message, "an attribute", parser->error);
}

static assay_status start_inner_graph(const struct onnx_parser *parser, struct onnx_graph **graph) {
    if (parser->depth == MAX_NESTING)
        return FAIL(parser->error, ASSAY_UNSUPPORTED, "subgraphs are nested more than %d deep, function calls included",
                    MAX_NESTING);
    *graph = ARENA_NEW(parser->scratch, struct onnx_graph);
    return *graph ? ASSAY_OK : fail_no_memory(parser->error);
}

static assay_status parse_subgraph(const struct onnx_parser *parser, struct bytes message, struct onnx_graph **graph) {
    TRY(start_inner_graph(parser, graph));
    struct onnx_parser inner = *parser;
    inner.depth++;
    return onnx_parse_graph(&inner, message, *graph);
}

static assay_status parse_attribute_value(const struct onnx_parser *parser, struct bytes message,
                                          struct onnx_attribute *attribute) {
    uint64_t evident_type = 0; /* the oldest files declare none */
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (field.number > ATTRIBUTE_FLOAT && field.number <= ATTRIBUTE_STRINGS + 1)
            evident_type = field.number - 1;
        if (protobuf_is(&reader, &field, ATTRIBUTE_DECLARED_TYPE, WIRE_VARINT))
            attribute->type = field.scalar;
        else if (protobuf_is(&reader, &field, ATTRIBUTE_FLOAT + 1, WIRE_FIXED32))
            attribute->real = protobuf_float(field.scalar);
        else if (protobuf_is(&reader, &field, ATTRIBUTE_INT + 1, WIRE_VARINT))
            attribute->integer = (int64_t)field.scalar;
        else if (protobuf_is(&reader, &field, ATTRIBUTE_STRING + 1, WIRE_BYTES) ||
                 protobuf_is(&reader, &field, ATTRIBUTE_TENSOR + 1, WIRE_BYTES) ||
                 protobuf_is(&reader, &field, ATTRIBUTE_SPARSE, WIRE_BYTES))
            attribute->bytes = field.bytes;
        else if (protobuf_is(&reader, &field, ATTRIBUTE_STRINGS + 1, WIRE_BYTES))
            TRY(check_memory(parser, LIST_PUSH(parser->scratch, &attribute->strings, field.bytes)));
        else if (protobuf_is(&reader, &field, ATTRIBUTE_GRAPH + 1, WIRE_BYTES))
            TRY(parse_subgraph(parser, field.bytes, &attribute->graph));
        else if (protobuf_is(&reader, &field, ATTRIBUTE_TYPE + 1, WIRE_BYTES))
            TRY(start_value(parser, (struct bytes){0}, field.bytes, &attribute->declared));
    }
    TRY(protobuf_check(&reader, "an attribute", parser->error));
    attribute->type = attribute->type ? attribute->type : evident_type;
    return parse_lists(parser, message, attribute);
}

/* In a function, an attribute may refer to one of the call's, which is then read where it was written. If the call
 * lacks that one and the function has no default for it, the attribute is absent. */
static assay_status resolve_attribute(const struct onnx_parser *parser, struct bytes message,
                                      struct onnx_attribute *attribute, bool *is_present) {
    struct bytes name;
    TRY(protobuf_find(message, ATTRIBUTE_REFERENCE, &name, "an attribute", parser->error));
    *is_present = name.length == 0;
    if (*is_present)
        return parse_attribute_value(parser, message, attribute);
    const struct onnx_call *call = parser->call;
    if (!call->caller)
        return FAIL(parser->error, ASSAY_BAD_MODEL, "attribute \"%s\" refers to another outside a function",
                    attribute->name);
    const struct onnx_call *writers[] = {call->caller,
                                         &(struct onnx_call){.prefix = call->prefix, .opsets = call->opsets}};
    const struct bytes *candidates[] = {map_get(&call->given, name.data, name.length),
                                        map_get(&call->defaults, name.data, name.length)};
    for (size_t i = 0; i < COUNT_OF(candidates) && !*is_present; i++) {
        if (!candidates[i])
            continue;
        struct onnx_parser outer = *parser;
        outer.call = writers[i];
        TRY(onnx_count_expansion(parser->functions, 0, candidates[i]->length, parser->error));
        TRY(resolve_attribute(&outer, *candidates[i], attribute, is_present));
    }
    if (attribute->graph && attribute->graph->free_names.count > 0)
        return FAIL(parser->error, ASSAY_UNSUPPORTED, "a graph that is passed to a function cannot capture \"%s\"",
                    attribute->graph->free_names.items[0]);
    return ASSAY_OK;
}

static assay_status parse_attribute(const struct onnx_parser *parser, struct bytes message, struct onnx_node *node) {
    struct onnx_attribute attribute = {0};
    bool is_present;
    TRY(find_text(parser, message, ATTRIBUTE_NAME, "an attribute", &attribute.name));
    TRY(resolve_attribute(parser, message, &attribute, &is_present));
    return check_memory(parser, !is_present || LIST_PUSH(parser->scratch, &node->attributes, attribute));
}

static assay_status push_name(const struct onnx_parser *parser, struct bytes bytes, struct name_list *list) {
    const char *name = "";
    if (bytes.length > 0 && !map_get(&parser->call->left_out, bytes.data, bytes.length))
        TRY(copy_text(parser, bytes, &name));
    return check_memory(parser, LIST_PUSH(parser->scratch, list, name));
}

static assay_status describe_node(const struct onnx_parser *parser, struct bytes message, struct onnx_node *node) {
    assay_node_info *info = &node->source->info;
    const char *domain;
    TRY(find_text(parser, message, NODE_NAME, "a node", &info->name));
    TRY(find_text(parser, message, NODE_OP_TYPE, "a node", &info->op_type));
    TRY(find_text(parser, message, NODE_DOMAIN, "a node", &domain));
    for (size_t i = 0; !*info->name && i < node->outputs.count; i++)
        info->name = node->outputs.items[i];
    node->opset = onnx_opset_of(&parser->call->opsets, domain);
    if (*parser->call->prefix)
        info->name = arena_format(parser->model->arena, "%s%s", parser->call->prefix, info->name);
    if (!onnx_is_default_domain(domain))
        info->op_type = arena_format(parser->model->arena, "%s.%s", domain, info->op_type);
    return check_memory(parser, info->name && info->op_type);
}

static assay_status parse_node(const struct onnx_parser *parser, struct bytes message, struct onnx_graph *graph);

static assay_status parse_function(const struct onnx_parser *parser, struct onnx_call *call, struct onnx_node *node) {
    size_t input_count = 0;
    struct protobuf_reader reader = protobuf_open(call->function);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (protobuf_is(&reader, &field, FUNCTION_OUTPUT, WIRE_BYTES))
            TRY(push_value(parser, field.bytes, (struct bytes){0}, &node->function->outputs));
        if (!protobuf_is(&reader, &field, FUNCTION_INPUT, WIRE_BYTES))
            continue;
        if (input_count < node->inputs.count && *node->inputs.items[input_count])
            TRY(push_value(parser, field.bytes, (struct bytes){0}, &node->function->inputs));
        else
            TRY(check_memory(parser,
                             map_put(&call->left_out, parser->scratch, field.bytes.data, field.bytes.length, call)));
        input_count++;
    }
    TRY(protobuf_check(&reader, "a function", parser->error));
    if (node->inputs.count > input_count || node->outputs.count > node->function->outputs.count)
        return FAIL(parser->error, ASSAY_BAD_MODEL, "node \"%s\" has more inputs or outputs than its function",
                    node->source->info.name);
    reader = protobuf_open(call->function);
    for (struct protobuf_field field; protobuf_next(&reader, &field);)
        if (protobuf_is(&reader, &field, FUNCTION_NODE, WIRE_BYTES))
            TRY(parse_node(parser, field.bytes, node->function));
    TRY(protobuf_check(&reader, "a function", parser->error));
    return check_memory(parser, onnx_link_graph(node->function, parser->scratch));
}

static assay_status parse_call(const struct onnx_parser *parser, struct bytes message, struct bytes function,
                               struct onnx_node *node) {
    const char *name = node->source->info.name;
    size_t excess = strlen(name) > MAX_PREFIX_LENGTH ? strlen(name) - MAX_PREFIX_LENGTH : 0;
    struct onnx_call call = {.caller = parser->call, .function = function};
    call.prefix = node->prefix = arena_format(parser->scratch, "%s/", name + excess);
    TRY(check_memory(parser, call.prefix != NULL));
    TRY(onnx_start_call(parser->functions, message, &call, parser->error));
    TRY(start_inner_graph(parser, &node->function));
    struct onnx_parser inner = *parser;
    inner.call = &call;
    inner.depth++;
    inner.is_expanding = true;
    return parse_function(&inner, &call, node);
}

/* The attributes of a call are read where its function refers to them. */
static assay_status parse_meaning(const struct onnx_parser *parser, struct bytes message, struct onnx_node *node) {
    const struct bytes *function = NULL;
    node->custom = custom_operator_find(&parser->model->custom_operators, node->source->info.op_type);
    if (!node->custom)
        TRY(onnx_find_function(parser->functions, message, &function, parser->error));
    if (function)
        return parse_call(parser, message, *function, node);
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);)
        if (protobuf_is(&reader, &field, NODE_ATTRIBUTE, WIRE_BYTES))
            TRY(parse_attribute(parser, field.bytes, node));
    return protobuf_check(&reader, "a node", parser->error);
}

static assay_status parse_node(const struct onnx_parser *parser, struct bytes message, struct onnx_graph *graph) {
    if (parser->is_expanding)
        TRY(onnx_count_expansion(parser->functions, 1, 0, parser->error));
    struct imported_model *model = parser->model;
    TRY(check_node_count(model->nodes.count + 1, parser->error));
    struct onnx_node *node = ARENA_NEW(parser->scratch, struct onnx_node);
    struct source_node *source = ARENA_NEW(model->arena, struct source_node);
    if (!node || !source)
        return fail_no_memory(parser->error);
    *source =
        (struct source_node){.index = model->nodes.count, .encoding = message.data, .encoding_length = message.length};
    node->source = source;
    TRY(check_memory(parser, LIST_PUSH(model->arena, &model->nodes, source) &&
                                 LIST_PUSH(parser->scratch, &graph->nodes, node)));

    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (protobuf_is(&reader, &field, NODE_INPUT, WIRE_BYTES))
            TRY(push_name(parser, field.bytes, &node->inputs));
        else if (protobuf_is(&reader, &field, NODE_OUTPUT, WIRE_BYTES))
            TRY(push_name(parser, field.bytes, &node->outputs));
    }
    TRY(protobuf_check(&reader, "a node", parser->error));
    TRY(describe_node(parser, message, node));
    return parse_meaning(parser, message, node);
}

assay_status onnx_parse_graph(const struct onnx_parser *parser, struct bytes message, struct onnx_graph *graph) {
    *graph = (struct onnx_graph){0};
    TRY(check_node_count(protobuf_count(message, GRAPH_NODE),
                         parser->error)); /* sooner than parse_node would find it */
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (protobuf_is(&reader, &field, GRAPH_NODE, WIRE_BYTES))
            TRY(parse_node(parser, field.bytes, graph));
        else if (protobuf_is(&reader, &field, GRAPH_INITIALIZER, WIRE_BYTES) ||
                 protobuf_is(&reader, &field, GRAPH_SPARSE_INITIALIZER, WIRE_BYTES))
            TRY(parse_initializer(parser, field.bytes, field.number == GRAPH_SPARSE_INITIALIZER, graph));
        else if (protobuf_is(&reader, &field, GRAPH_INPUT, WIRE_BYTES))
            TRY(parse_value(parser, field.bytes, &graph->inputs));
        else if (protobuf_is(&reader, &field, GRAPH_OUTPUT, WIRE_BYTES))
            TRY(parse_value(parser, field.bytes, &graph->outputs));
    }
    TRY(protobuf_check(&reader, "a graph", parser->error));
    return check_memory(parser, onnx_link_graph(graph, parser->scratch));
}
