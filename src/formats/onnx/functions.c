#include "formats/onnx/functions.h"

#include "formats/onnx/fields.h"
#include "formats/protobuf.h"

#include <string.h>

enum { MAX_EXPANDED_NODES = 250000, MAX_EXPANDED_MEBIBYTES = 256, MAX_EXPANSION_OF_FILE = 16 };

/* The fields that hold a domain, a name and an overload. */
enum { IDENTITY_PARTS = 3 };
static const uint32_t FUNCTION_IDENTITY[] = {FUNCTION_DOMAIN, FUNCTION_NAME, FUNCTION_OVERLOAD};
static const uint32_t NODE_IDENTITY[] = {NODE_DOMAIN, NODE_OP_TYPE, NODE_OVERLOAD};

static assay_status read_identity(struct bytes message, const uint32_t *numbers, struct arena *arena,
                                  const char **identity, assay_error *error) {
    const char *parts[IDENTITY_PARTS];
    for (size_t i = 0; i < IDENTITY_PARTS; i++) {
        struct bytes part;
        TRY(protobuf_find(message, numbers[i], &part, "a function or a node", error));
        parts[i] = part.length ? arena_string(arena, (const char *)part.data, part.length) : "";
        if (!parts[i])
            return fail_no_memory(error);
    }
    *identity = arena_format(arena, "%s::%s::%s", onnx_is_default_domain(parts[0]) ? "" : parts[0], parts[1], parts[2]);
    return *identity ? ASSAY_OK : fail_no_memory(error);
}

static assay_status put_message(struct map *map, struct arena *arena, const void *key, size_t key_length,
                                struct bytes message, assay_error *error) {
    struct bytes *kept = arena_copy(arena, &message, sizeof message);
    return kept && map_put(map, arena, key, key_length, kept) ? ASSAY_OK : fail_no_memory(error);
}

assay_status onnx_read_functions(struct bytes file, struct arena *arena, struct onnx_functions *functions,
                                 assay_error *error) {
    *functions = (struct onnx_functions){.arena = arena,
                                         .nodes_left = MAX_EXPANDED_NODES,
                                         .bytes_left = ((uint64_t)MAX_EXPANDED_MEBIBYTES << 20) +
                                                       MAX_EXPANSION_OF_FILE * (uint64_t)file.length};
    struct protobuf_reader reader = protobuf_open(file);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (!protobuf_is(&reader, &field, MODEL_FUNCTION, WIRE_BYTES))
            continue;
        const char *identity;
        TRY(read_identity(field.bytes, FUNCTION_IDENTITY, arena, &identity, error));
        if (map_get(&functions->by_identity, identity, strlen(identity)))
            return FAIL(error, ASSAY_BAD_MODEL, "function \"%s\" is defined twice", identity);
        TRY(put_message(&functions->by_identity, arena, identity, strlen(identity), field.bytes, error));
    }
    return protobuf_check(&reader, "the model", error);
}

assay_status onnx_find_function(struct onnx_functions *functions, struct bytes node, const struct bytes **function,
                                assay_error *error) {
    *function = NULL;
    if (functions->by_identity.count == 0)
        return ASSAY_OK;
    const char *identity;
    TRY(read_identity(node, NODE_IDENTITY, functions->arena, &identity, error));
    *function = map_get(&functions->by_identity, identity, strlen(identity));
    return ASSAY_OK;
}

static assay_status index_attributes(struct bytes owner, uint32_t number, struct arena *arena, struct map *by_name,
                                     assay_error *error) {
    struct protobuf_reader reader = protobuf_open(owner);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        struct bytes name = {0};
        if (protobuf_is(&reader, &field, number, WIRE_BYTES))
            TRY(protobuf_find(field.bytes, ATTRIBUTE_NAME, &name, "an attribute", error));
        if (name.length > 0)
            TRY(put_message(by_name, arena, name.data, name.length, field.bytes, error));
    }
    return protobuf_check(&reader, "a function or a node", error);
}

assay_status onnx_start_call(struct onnx_functions *functions, struct bytes node, struct onnx_call *call,
                             assay_error *error) {
    for (const struct onnx_call *outer = call->caller; outer; outer = outer->caller)
        if (outer->function.data == call->function.data)
            return FAIL(error, ASSAY_BAD_MODEL, "a function calls itself, which ONNX does not allow");
    TRY(onnx_count_expansion(functions, 0, call->function.length, error));
    struct protobuf_reader reader = protobuf_open(call->function);
    for (struct protobuf_field field; protobuf_next(&reader, &field);)
        if (protobuf_is(&reader, &field, FUNCTION_OPSET_IMPORT, WIRE_BYTES))
            TRY(onnx_read_opset(field.bytes, functions->arena, &call->opsets, error));
    TRY(protobuf_check(&reader, "a function", error));
    if (call->opsets.count == 0 && call->caller)
        call->opsets = call->caller->opsets;
    TRY(index_attributes(node, NODE_ATTRIBUTE, functions->arena, &call->given, error));
    return index_attributes(call->function, FUNCTION_ATTRIBUTE, functions->arena, &call->defaults, error);
}

assay_status onnx_count_expansion(struct onnx_functions *functions, size_t nodes, size_t bytes, assay_error *error) {
    if (nodes > functions->nodes_left)
        return FAIL(error, ASSAY_UNSUPPORTED, "the model's functions expand to more than %d nodes", MAX_EXPANDED_NODES);
    if (bytes > functions->bytes_left)
        return FAIL(error, ASSAY_UNSUPPORTED,
                    "the model's functions expand to more than %d MiB beyond %d times its size", MAX_EXPANDED_MEBIBYTES,
                    MAX_EXPANSION_OF_FILE);
    functions->nodes_left -= nodes;
    functions->bytes_left -= bytes;
    return ASSAY_OK;
}
