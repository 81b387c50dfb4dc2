#include "formats/onnx/copy.h"

#include "formats/onnx/external.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/parse.h"
#include "formats/onnx/tensor.h"
#include "formats/protobuf_writer.h"

enum { MAX_DEPTH = 128 };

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

static assay_status copy_tensor(struct external_files *files, struct bytes message, struct protobuf_message *copy,
                                assay_error *error) {
    uint64_t is_external = 0;
    struct protobuf_repeated locations = protobuf_repeated(message, TENSOR_DATA_LOCATION, WIRE_VARINT);
    for (uint64_t location; protobuf_next_scalar(&locations, &location);)
        is_external = location;
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);)
        if (!is_external || (field.number != TENSOR_EXTERNAL_DATA && field.number != TENSOR_DATA_LOCATION))
            protobuf_put_field(copy, &field);
    if (is_external) {
        struct tensor tensor;
        TRY(onnx_read_model_tensor(message, files, copy->arena, &tensor, error));
        onnx_put_raw_data(copy, &tensor.type, tensor.data);
    }
    return protobuf_check(&reader, "a tensor", error);
}

static assay_status copy_message(struct external_files *files, enum message_kind kind, struct bytes message, int depth,
                                 struct protobuf_message *copy, assay_error *error) {
    if (kind == IN_TENSOR)
        return copy_tensor(files, message, copy, error);
    if (depth == MAX_DEPTH)
        return FAIL(error, ASSAY_UNSUPPORTED, "the model's messages are nested more than %d deep", MAX_DEPTH);
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        const struct nesting *nesting = find_nesting(kind, &field);
        if (!nesting) {
            protobuf_put_field(copy, &field);
            continue;
        }
        struct protobuf_message inner = {.arena = copy->arena};
        TRY(copy_message(files, nesting->inner, field.bytes, depth + 1, &inner, error));
        protobuf_put_message(copy, field.number, &inner);
    }
    return protobuf_check(&reader, "a part of the model", error);
}

assay_status onnx_copy(const struct imported_model *model, struct arena *arena, struct bytes *file,
                       assay_error *error) {
    /* The model cannot change, and has not mapped the files of tensors that it does not use. */
    struct imported_model owner = {.arena = arena};
    struct external_files files = {.model = &owner, .model_path = model->onnx_path};
    struct protobuf_message copy = {.arena = arena};
    assay_status status = copy_message(&files, IN_MODEL, model->onnx, 0, &copy, error);
    if (status == ASSAY_OK)
        status = protobuf_finish(&copy, file, error);
    for (size_t i = 0; i < owner.mappings.count; i++)
        file_unmap(&owner.mappings.items[i]);
    return status;
}
