/* Gives an ONNX file back field by field, with its external data moved into it and any new weights in their places. */
#include "formats/export.h"

#include "formats/onnx/external.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/parse.h"
#include "formats/onnx/tensor.h"
#include "formats/protobuf_writer.h"

#include <string.h>

enum { MAIN_GRAPH_DEPTH = 1, MAX_DEPTH = 128, FIRST_IR_WITH_PLAIN_INITIALIZERS = 4 };

enum message_kind { IN_MODEL, IN_TRAINING, IN_FUNCTION, IN_GRAPH, IN_NODE, IN_ATTRIBUTE, IN_SPARSE, IN_TENSOR };

/* The fields that can lead to a tensor. */
static const struct nesting {
    enum message_kind outer;
    uint32_t number;
    enum message_kind inner;
} NESTINGS[] = {
    {IN_MODEL, MODEL_GRAPH, IN_GRAPH},
    {IN_MODEL, MODEL_TRAINING, IN_TRAINING},
    {IN_MODEL, MODEL_FUNCTION, IN_FUNCTION},
    {IN_TRAINING, TRAINING_INITIALIZATION, IN_GRAPH},
    {IN_TRAINING, TRAINING_ALGORITHM, IN_GRAPH},
    {IN_FUNCTION, FUNCTION_NODE, IN_NODE},
    {IN_FUNCTION, FUNCTION_ATTRIBUTE, IN_ATTRIBUTE},
    {IN_GRAPH, GRAPH_NODE, IN_NODE},
    {IN_GRAPH, GRAPH_INITIALIZER, IN_TENSOR},
    {IN_GRAPH, GRAPH_SPARSE_INITIALIZER, IN_SPARSE},
    {IN_NODE, NODE_ATTRIBUTE, IN_ATTRIBUTE},
    {IN_ATTRIBUTE, ATTRIBUTE_TENSOR + 1, IN_TENSOR},
    {IN_ATTRIBUTE, ATTRIBUTE_GRAPH + 1, IN_GRAPH},
    {IN_ATTRIBUTE, ATTRIBUTE_TENSOR_LIST, IN_TENSOR},
    {IN_ATTRIBUTE, ATTRIBUTE_GRAPH_LIST, IN_GRAPH},
    {IN_ATTRIBUTE, ATTRIBUTE_SPARSE, IN_SPARSE},
    {IN_ATTRIBUTE, ATTRIBUTE_SPARSE_LIST, IN_SPARSE},
    {IN_SPARSE, SPARSE_TENSOR_VALUES, IN_TENSOR},
    {IN_SPARSE, SPARSE_TENSOR_INDICES, IN_TENSOR},
};

static const struct nesting *find_nesting(enum message_kind outer, const struct protobuf_field *field) {
    for (const struct nesting *nesting = NESTINGS; nesting < NESTINGS + COUNT_OF(NESTINGS); nesting++)
        if (nesting->outer == outer && nesting->number == field->number && field->wire == WIRE_BYTES)
            return nesting;
    return NULL;
}

struct copying {
    struct external_files files;
    struct map initializers; /* the new weights that the main graph may hold, by name */
    struct map constants;    /* those that nodes give, by the address of the node's bytes */
    struct map sources;      /* likewise, the model's node; something else if it has several of those bytes */
    size_t weights_placed;
};

static bool holds_elements(uint32_t number) {
    return number == TENSOR_FLOAT_DATA || number == TENSOR_RAW_DATA || number == TENSOR_EXTERNAL_DATA ||
           number == TENSOR_DATA_LOCATION;
}

/* `weight` is NULL, or the tensor's new value. */
static assay_status copy_tensor(struct copying *copying, struct bytes message, const struct value *weight,
                                struct protobuf_message *copy, assay_error *error) {
    uint64_t is_external = 0;
    struct protobuf_repeated locations = protobuf_repeated(message, TENSOR_DATA_LOCATION, WIRE_VARINT);
    for (uint64_t location; protobuf_next_scalar(&locations, &location);)
        is_external = location;
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);)
        if (!(is_external || weight) || !holds_elements(field.number))
            protobuf_put_field(copy, &field);
    if (weight) {
        onnx_put_raw_data(copy, &weight->type, weight->data);
    } else if (is_external) {
        struct tensor tensor;
        TRY(onnx_read_model_tensor(message, &copying->files, copy->arena, &tensor, error));
        onnx_put_raw_data(copy, &tensor.type, tensor.data);
    }
    return protobuf_check(&reader, "a tensor", error);
}

/* The node has one attribute, of whatever form, which becomes a plain tensor. */
static assay_status renew_constant(struct bytes node, const struct value *weight, struct protobuf_message *copy,
                                   assay_error *error) {
    struct protobuf_reader reader = protobuf_open(node);
    for (struct protobuf_field field; protobuf_next(&reader, &field);)
        if (field.number != NODE_ATTRIBUTE)
            protobuf_put_field(copy, &field);
    struct protobuf_message attribute = {.arena = copy->arena}, tensor = {.arena = copy->arena};
    onnx_put_tensor(&tensor, &weight->type, weight->data);
    protobuf_put_string(&attribute, ATTRIBUTE_NAME, "value");
    protobuf_put_message(&attribute, ATTRIBUTE_TENSOR + 1, &tensor);
    protobuf_put_integer(&attribute, ATTRIBUTE_DECLARED_TYPE, ATTRIBUTE_TENSOR);
    protobuf_put_message(copy, NODE_ATTRIBUTE, &attribute);
    return protobuf_check(&reader, "a node", error);
}

/* See merged.h. */
static bool was_merged(const struct value *value) {
    return value->data && value->source && strcmp(value->source->info.op_type, "Identity") == 0;
}

/* NULL unless the message is a node, or an initializer of the main graph, that has a new value. */
static const struct value *find_weight(const struct copying *copying, enum message_kind kind, struct bytes message,
                                       int depth) {
    if (kind == IN_NODE)
        return map_get(&copying->constants, (const void *)&message.data, sizeof message.data);
    struct bytes name = {0};
    if (depth != MAIN_GRAPH_DEPTH + 1 || (kind != IN_TENSOR && kind != IN_SPARSE))
        return NULL;
    if (kind == IN_SPARSE && protobuf_find(message, SPARSE_TENSOR_VALUES, &message, "", NULL) != ASSAY_OK)
        return NULL;
    if (protobuf_find(message, TENSOR_NAME, &name, "", NULL) != ASSAY_OK || name.length == 0)
        return NULL;
    return map_get(&copying->initializers, name.data, name.length);
}

static assay_status copy_message(struct copying *copying, enum message_kind kind, struct bytes message, int depth,
                                 struct protobuf_message *copy, assay_error *error) {
    if (depth == MAX_DEPTH)
        return FAIL(error, ASSAY_UNSUPPORTED, "the model's messages are nested more than %d deep", MAX_DEPTH);
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        const struct nesting *nesting = find_nesting(kind, &field);
        if (!nesting) {
            protobuf_put_field(copy, &field);
            continue;
        }
        const struct value *weight = find_weight(copying, nesting->inner, field.bytes, depth + 1);
        copying->weights_placed += weight != NULL;
        struct protobuf_message inner = {.arena = copy->arena};
        if (nesting->inner == IN_TENSOR) {
            TRY(copy_tensor(copying, field.bytes, weight, &inner, error));
        } else if (!weight) {
            TRY(copy_message(copying, nesting->inner, field.bytes, depth + 1, &inner, error));
        } else if (nesting->inner == IN_NODE && !was_merged(weight)) {
            TRY(renew_constant(field.bytes, weight, &inner, error));
        } else { /* training has left it sparse, or equal to another, no longer */
            field.number = GRAPH_INITIALIZER;
            protobuf_put_string(&inner, TENSOR_NAME, weight->name);
            onnx_put_tensor(&inner, &weight->type, weight->data);
        }
        protobuf_put_message(copy, field.number, &inner);
    }
    return protobuf_check(&reader, "a part of the model", error);
}

/* False if memory has run out, as for the next. */
static bool index_sources(struct copying *copying, const struct imported_model *model, struct arena *arena) {
    for (size_t i = 0; i < model->nodes.count; i++) {
        const struct source_node *source = model->nodes.items[i];
        const void *key = (const void *)&source->encoding;
        bool is_repeated = map_get(&copying->sources, key, sizeof source->encoding) != NULL;
        if (!map_put(&copying->sources, arena, key, sizeof source->encoding,
                     is_repeated ? (void *)copying : (void *)source))
            return false;
    }
    return true;
}

static bool index_weight(struct copying *copying, struct value *weight, struct arena *arena) {
    if (!weight->source)
        return map_put(&copying->initializers, arena, weight->name, strlen(weight->name), weight);
    const void *const *address = &weight->source->encoding;
    /* A node in a function stands for as many as the function has calls, and so cannot hold the value of just one. */
    bool has_own_node = map_get(&copying->sources, (const void *)address, sizeof *address) == weight->source &&
                        (was_merged(weight) || strcmp(weight->source->info.op_type, "Constant") == 0);
    return !has_own_node || map_put(&copying->constants, arena, (const void *)address, sizeof *address, weight);
}

bool onnx_takes_new_initializers(struct bytes file) {
    uint64_t version = 0;
    struct protobuf_repeated versions = protobuf_repeated(file, MODEL_IR_VERSION, WIRE_VARINT);
    for (uint64_t next; protobuf_next_scalar(&versions, &next);)
        version = next;
    return version >= FIRST_IR_WITH_PLAIN_INITIALIZERS;
}

assay_status onnx_copy(const struct imported_model *model, const struct value_list *weights, struct arena *arena,
                       struct bytes *file, assay_error *error) {
    /* The model cannot change, and has not mapped the files of tensors that it does not use. */
    struct imported_model owner = {.arena = arena};
    struct copying copying = {.files = {.model = &owner, .model_path = model->onnx_path}};
    *file = (struct bytes){0};
    struct value_list placed = {0};
    for (size_t i = 0; i < weights->count; i++)
        if (!was_merged(weights->items[i]) && !LIST_PUSH(arena, &placed, weights->items[i]))
            return fail_no_memory(error);
    /* One that has kept its value must not follow its original either. */
    for (size_t i = 0; weights->count && i < model->graph->values.count; i++) {
        if (!was_merged(model->graph->values.items[i]))
            continue;
        if (!onnx_takes_new_initializers(model->onnx))
            return ASSAY_OK;
        if (!LIST_PUSH(arena, &placed, model->graph->values.items[i]))
            return fail_no_memory(error);
    }
    if (placed.count > 0 && !index_sources(&copying, model, arena))
        return fail_no_memory(error);
    for (size_t i = 0; i < placed.count; i++)
        if (!index_weight(&copying, placed.items[i], arena))
            return fail_no_memory(error);
    struct protobuf_message copy = {.arena = arena};
    assay_status status = copy_message(&copying, IN_MODEL, model->onnx, 0, &copy, error);
    if (status == ASSAY_OK && copying.weights_placed == placed.count)
        status = protobuf_finish(&copy, file, error);
    for (size_t i = 0; i < owner.mappings.count; i++)
        file_unmap(&owner.mappings.items[i]);
    return status;
}
