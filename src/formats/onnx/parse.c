#include "formats/onnx/parse.h"

#include "formats/onnx/fields.h"
#include "formats/onnx/links.h"
#include "formats/onnx/tensor.h"
#include "formats/protobuf.h"

#include <string.h>

enum { MAX_NESTING = 32 };
_Static_assert(ASSAY_MAX_RANK == 12, "a message below names the limit");

static assay_status check_memory(const struct onnx_parser *parser, bool succeeded) {
    return succeeded ? ASSAY_OK : fail_no_memory(parser->error);
}

static assay_status copy_text(const struct onnx_parser *parser, struct bytes bytes, const char **text) {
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

static assay_status parse_type(const struct onnx_parser *parser, struct bytes message, struct onnx_value *value) {
    static const char *const REFUSALS[] = {
        [TYPE_SEQUENCE] = "sequences are not supported",
        [TYPE_MAP] = "maps are not supported",
        [TYPE_SPARSE_TENSOR] = "sparse tensors are not supported",
        [TYPE_OPTIONAL] = "optional values are not supported",
    };
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (protobuf_is(&reader, &field, TYPE_TENSOR, WIRE_BYTES))
            TRY(parse_tensor_type(parser, field.bytes, value));
        else if (field.number < COUNT_OF(REFUSALS) && REFUSALS[field.number])
            value->unsupported = REFUSALS[field.number];
    }
    return protobuf_check(&reader, "a type", parser->error);
}

static assay_status parse_value(const struct onnx_parser *parser, struct bytes message, struct onnx_value_list *list) {
    struct onnx_value value = {.info = ARENA_NEW(parser->model->arena, assay_value_info)};
    if (!value.info)
        return fail_no_memory(parser->error);
    value.info->shape = OPEN_SHAPE;
    struct bytes type;
    TRY(find_text(parser, message, VALUE_NAME, "an input or output", &value.info->name));
    TRY(protobuf_find(message, VALUE_TYPE, &type, "an input or output", parser->error));
    TRY(parse_type(parser, type, &value));
    return check_memory(parser, LIST_PUSH(parser->scratch, list, value));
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

static assay_status parse_subgraph(struct onnx_parser *parser, struct bytes message, struct onnx_graph **graph) {
    if (parser->depth == MAX_NESTING)
        return FAIL(parser->error, ASSAY_UNSUPPORTED, "subgraphs are nested more than %d deep", MAX_NESTING);
    *graph = ARENA_NEW(parser->scratch, struct onnx_graph);
    if (!*graph)
        return fail_no_memory(parser->error);
    parser->depth++;
    assay_status status = onnx_parse_graph(parser, message, *graph);
    parser->depth--;
    return status;
}

static assay_status parse_attribute(struct onnx_parser *parser, struct bytes message, struct onnx_node *node) {
    struct onnx_attribute attribute = {0};
    uint64_t evident_type = 0; /* the oldest files declare none */
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (field.number > ATTRIBUTE_FLOAT && field.number <= ATTRIBUTE_STRINGS + 1)
            evident_type = field.number - 1;
        if (protobuf_is(&reader, &field, ATTRIBUTE_DECLARED_TYPE, WIRE_VARINT))
            attribute.type = field.scalar;
        else if (protobuf_is(&reader, &field, ATTRIBUTE_FLOAT + 1, WIRE_FIXED32))
            attribute.real = protobuf_float(field.scalar);
        else if (protobuf_is(&reader, &field, ATTRIBUTE_INT + 1, WIRE_VARINT))
            attribute.integer = (int64_t)field.scalar;
        else if (protobuf_is(&reader, &field, ATTRIBUTE_STRING + 1, WIRE_BYTES) ||
                 protobuf_is(&reader, &field, ATTRIBUTE_TENSOR + 1, WIRE_BYTES) ||
                 protobuf_is(&reader, &field, ATTRIBUTE_SPARSE, WIRE_BYTES))
            attribute.bytes = field.bytes;
        else if (protobuf_is(&reader, &field, ATTRIBUTE_STRINGS + 1, WIRE_BYTES))
            TRY(check_memory(parser, LIST_PUSH(parser->scratch, &attribute.strings, field.bytes)));
        else if (protobuf_is(&reader, &field, ATTRIBUTE_GRAPH + 1, WIRE_BYTES))
            TRY(parse_subgraph(parser, field.bytes, &attribute.graph));
    }
    TRY(protobuf_check(&reader, "an attribute", parser->error));
    attribute.type = attribute.type ? attribute.type : evident_type;
    TRY(find_text(parser, message, ATTRIBUTE_NAME, "an attribute", &attribute.name));
    TRY(parse_lists(parser, message, &attribute));
    return check_memory(parser, LIST_PUSH(parser->scratch, &node->attributes, attribute));
}

static assay_status push_name(const struct onnx_parser *parser, struct bytes bytes, struct name_list *list) {
    const char *name;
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
    node->opset = onnx_opset_of(parser->opsets, domain);
    if (!onnx_is_default_domain(domain))
        info->op_type = arena_format(parser->model->arena, "%s.%s", domain, info->op_type);
    return check_memory(parser, info->op_type != NULL);
}

static assay_status parse_node(struct onnx_parser *parser, struct bytes message, struct onnx_graph *graph) {
    struct imported_model *model = parser->model;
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
        else if (protobuf_is(&reader, &field, NODE_ATTRIBUTE, WIRE_BYTES))
            TRY(parse_attribute(parser, field.bytes, node));
    }
    TRY(protobuf_check(&reader, "a node", parser->error));
    return describe_node(parser, message, node);
}

assay_status onnx_parse_graph(struct onnx_parser *parser, struct bytes message, struct onnx_graph *graph) {
    *graph = (struct onnx_graph){0};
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
