/* A piece of an ONNX file: its nodes and initializers byte for byte, between new inputs and outputs. */
#include "formats/cut.h"

#include "base/map.h"
#include "formats/export.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/tensor.h"

#include <string.h>

/* The name of an initializer, an input or an output; empty for any other field of a graph. */
static struct bytes field_name(const struct protobuf_field *field) {
    struct bytes message = field->bytes, name = {0};
    bool is_sparse = field->number == GRAPH_SPARSE_INITIALIZER;
    bool is_declaration = field->number == GRAPH_INPUT || field->number == GRAPH_OUTPUT;
    if (field->wire != WIRE_BYTES || !(is_sparse || is_declaration || field->number == GRAPH_INITIALIZER))
        return name;
    if (is_sparse && protobuf_find(message, SPARSE_TENSOR_VALUES, &message, "", NULL) != ASSAY_OK)
        return name;
    return protobuf_find(message, is_declaration ? VALUE_NAME : TENSOR_NAME, &name, "", NULL) == ASSAY_OK
               ? name
               : (struct bytes){0};
}

static void copy_declaration(struct protobuf_message *graph, struct bytes original, uint32_t number, const char *name) {
    struct protobuf_reader reader = protobuf_open(original);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        struct bytes found = field.number == number ? field_name(&field) : (struct bytes){0};
        if (found.length && found.length == strlen(name) && memcmp(found.data, name, found.length) == 0) {
            protobuf_put_field(graph, &field);
            return;
        }
    }
    struct protobuf_message untyped = {.arena = graph->arena};
    protobuf_put_string(&untyped, VALUE_NAME, name);
    protobuf_put_message(graph, number, &untyped);
}

/* Only the file knows what a list holds. */
static void declare(struct protobuf_message *graph, struct bytes original, uint32_t number, const struct cut *cut,
                    const struct cut_tensors *edges) {
    for (size_t i = 0; i < edges->count; i++) {
        const struct cut_tensor *edge = &edges->items[i];
        assay_value_info info = {.name = edge->name, .dtype = edge->tensor->dtype, .shape = cut_shape(cut, edge)};
        if (info.dtype == ASSAY_LIST)
            copy_declaration(graph, original, number, edge->name);
        else
            onnx_put_declaration(graph, number, &info);
    }
}

/* The names that the nodes read, and that nothing else supplies. False if memory has run out. */
static bool find_initializers(const struct cut *cut, struct arena *arena, struct map *names) {
    for (size_t i = 0; i < cut->nodes.count; i++) {
        const struct name_list *inputs = &cut->nodes.items[i]->inputs;
        for (size_t k = 0; k < inputs->count; k++)
            if (!map_put(names, arena, inputs->items[k], strlen(inputs->items[k]), names))
                return false;
    }
    for (size_t i = 0; i < cut->inputs.count; i++)
        if (!map_put(names, arena, cut->inputs.items[i].name, strlen(cut->inputs.items[i].name), NULL))
            return false;
    return true;
}

/* An initializer that the file lists among its inputs stays there: runtimes do not take it for a constant. */
static void copy_initializers(struct protobuf_message *graph, struct bytes original, const struct map *names) {
    struct protobuf_reader reader = protobuf_open(original);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        struct bytes name = field.number == GRAPH_OUTPUT ? (struct bytes){0} : field_name(&field);
        if (name.length && map_get(names, name.data, name.length))
            protobuf_put_field(graph, &field);
    }
}

static void put_frozen(struct protobuf_message *graph, const struct cut_tensor *frozen, bool is_input_too) {
    const assay_tensor *tensor = frozen->tensor;
    struct protobuf_message initializer = {.arena = graph->arena};
    protobuf_put_string(&initializer, TENSOR_NAME, frozen->name);
    onnx_put_tensor(&initializer, &(struct type){tensor->dtype, tensor->shape, NULL}, tensor->data);
    protobuf_put_message(graph, GRAPH_INITIALIZER, &initializer);
    if (is_input_too)
        onnx_put_declaration(graph, GRAPH_INPUT,
                             &(assay_value_info){.name = frozen->name, .dtype = tensor->dtype, .shape = tensor->shape});
}

static assay_status put_graph(struct bytes file, const struct cut *cut, struct protobuf_message *model,
                              assay_error *error) {
    struct bytes original;
    TRY(protobuf_find(file, MODEL_GRAPH, &original, "the model", error));
    struct map initializers = {0};
    if (!find_initializers(cut, model->arena, &initializers))
        return fail_no_memory(error);
    struct protobuf_message graph = {.arena = model->arena};
    protobuf_put_string(&graph, GRAPH_NAME, "piece");
    for (size_t i = 0; i < cut->nodes.count; i++) {
        const struct source_node *source = cut->nodes.items[i]->source;
        protobuf_put_bytes(&graph, GRAPH_NODE, (struct bytes){source->encoding, source->encoding_length});
    }
    declare(&graph, original, GRAPH_INPUT, cut, &cut->inputs);
    declare(&graph, original, GRAPH_OUTPUT, cut, &cut->outputs);
    copy_initializers(&graph, original, &initializers);
    for (size_t i = 0; i < cut->frozen.count; i++)
        put_frozen(&graph, &cut->frozen.items[i], !onnx_takes_new_initializers(file));
    protobuf_put_message(model, MODEL_GRAPH, &graph);
    return ASSAY_OK;
}

assay_status onnx_cut(const struct imported_model *model, const struct cut *cut, struct arena *arena,
                      struct bytes *file, assay_error *error) {
    struct protobuf_message message = {.arena = arena};
    struct protobuf_reader reader = protobuf_open(model->onnx);
    for (struct protobuf_field field; protobuf_next(&reader, &field);)
        if (field.number != MODEL_GRAPH && field.number != MODEL_TRAINING)
            protobuf_put_field(&message, &field);
    TRY(put_graph(model->onnx, cut, &message, error));
    struct imported_model piece = {.onnx_path = model->onnx_path};
    TRY(protobuf_finish(&message, &piece.onnx, error));
    return onnx_copy(&piece, &(struct value_list){0}, arena, file, error); /* which takes external data in */
}
