/* The outermost message of an ONNX file. */
#include "formats/onnx/onnx.h"

#include "formats/onnx/fields.h"
#include "formats/onnx/scope.h"
#include "formats/protobuf.h"
#include "ops/quantized/integer_ops.h"

#include <inttypes.h>
#include <string.h>

/* The first version of the format in which a model must name its opset. */
enum { IR_WITH_OPSETS = 3 };

static bool belongs_in_model(const struct protobuf_field *field) {
    bool is_number = field->number == MODEL_IR_VERSION || field->number == MODEL_VERSION;
    return field->number == 0 || field->number > MODEL_OPSET_IMPORT ||
           field->wire == (is_number ? WIRE_VARINT : WIRE_BYTES);
}

/* Protobuf has no magic number. A model's fields have the right wire types, and it starts with its IR version or is
 * whole and has a graph. */
bool onnx_recognise(struct bytes file) {
    struct protobuf_reader reader = protobuf_open(file);
    struct protobuf_field field;
    bool has_graph = false;
    while (protobuf_next(&reader, &field) && belongs_in_model(&field))
        has_graph |= field.number == MODEL_GRAPH;
    if (!belongs_in_model(&field))
        return false;
    if (file.length && file.data[0] == (MODEL_IR_VERSION << 3 | WIRE_VARINT))
        return has_graph || reader.fault != PROTOBUF_MALFORMED;
    return has_graph && !reader.fault;
}

struct header {
    uint64_t ir_version;
    struct map opsets;
    bool has_opsets;
    struct bytes producer_name, producer_version, graph;
};

static assay_status read_header(struct bytes file, struct arena *scratch, struct header *header, assay_error *error) {
    struct protobuf_reader reader = protobuf_open(file);
    struct protobuf_field field;
    while (protobuf_next(&reader, &field)) {
        if (protobuf_is(&reader, &field, MODEL_IR_VERSION, WIRE_VARINT))
            header->ir_version = field.scalar;
        else if (protobuf_is(&reader, &field, MODEL_PRODUCER_NAME, WIRE_BYTES))
            header->producer_name = field.bytes;
        else if (protobuf_is(&reader, &field, MODEL_PRODUCER_VERSION, WIRE_BYTES))
            header->producer_version = field.bytes;
        else if (protobuf_is(&reader, &field, MODEL_GRAPH, WIRE_BYTES))
            header->graph = field.bytes;
        else if (protobuf_is(&reader, &field, MODEL_OPSET_IMPORT, WIRE_BYTES))
            TRY(onnx_read_opset(field.bytes, scratch, &header->opsets, error));
        header->has_opsets |= field.number == MODEL_OPSET_IMPORT;
    }
    if (reader.fault == PROTOBUF_CUT_SHORT && field.number == MODEL_GRAPH && field.scalar > file.length)
        return FAIL(error, ASSAY_BAD_FILE,
                    "the file is truncated: it has %zu bytes, but its graph alone takes %" PRIu64, file.length,
                    field.scalar);
    if (reader.fault == PROTOBUF_CUT_SHORT)
        return FAIL(error, ASSAY_BAD_FILE, "the file is truncated: it ends in the middle of a field");
    TRY(protobuf_check(&reader, "the model", error));
    if (!header->graph.data)
        return FAIL(error, ASSAY_BAD_FILE, "the model has no graph; the file may be truncated");
    if (!header->has_opsets && header->ir_version >= IR_WITH_OPSETS)
        return FAIL(error, ASSAY_BAD_FILE, "the model names no opset; the file may be truncated");
    return ASSAY_OK;
}

static const char *short_text(struct arena *arena, struct bytes text) {
    return text.length ? arena_string(arena, (const char *)text.data, text.length < 200 ? text.length : 200) : "";
}

static assay_status describe(const struct header *header, struct imported_model *model, assay_error *error) {
    const char *name = short_text(model->arena, header->producer_name);
    const char *version = short_text(model->arena, header->producer_version);
    if (name && version)
        model->producer = arena_format(model->arena, "%s%s%s", name, *name && *version ? " " : "", version);
    model->format = arena_format(model->arena, "ONNX opset %" PRId64, onnx_opset_of(&header->opsets, ""));
    return model->producer && model->format ? ASSAY_OK : fail_no_memory(error);
}

/* Narrow weights alone flip nothing: every runtime widens them alike. */
static bool rounds_coarsely(const struct node *node) {
    assay_dtype result = node->output_count ? node->outputs[0]->type.dtype : ASSAY_NO_DTYPE;
    bool is_coarse = node->op == &op_quantize || node->op == &op_dynamic_quantize || node->rounding != ROUNDING_NONE ||
                     (dtype_is_float(result) && assay_dtype_size(result) < sizeof(float));
    for (size_t i = 0; i < node->input_count && is_coarse; i++)
        if (node->inputs[i] && !node->inputs[i]->data)
            return true;
    return false;
}

static assay_status import_file(struct bytes file, const char *path, struct imported_model *model,
                                struct arena *scratch, assay_error *error) {
    struct header header = {0};
    TRY(read_header(file, scratch, &header, error));
    TRY(describe(&header, model, error));
    model->onnx = file;
    model->onnx_path = path ? arena_string(model->arena, path, strlen(path)) : NULL;
    if (path && !model->onnx_path)
        return fail_no_memory(error);

    struct onnx_functions functions;
    TRY(onnx_read_functions(file, scratch, &functions, error));
    struct onnx_call outermost = {.prefix = "", .opsets = header.opsets};
    struct onnx_parser parser = {
        .model = model, .scratch = scratch, .error = error, .functions = &functions, .call = &outermost};
    struct onnx_importer importer = {
        .model = model, .files = {.model = model, .model_path = path}, .scratch = scratch, .error = error};
    struct onnx_graph graph;
    TRY(onnx_parse_graph(&parser, header.graph, &graph));
    TRY(onnx_import_main_graph(&importer, &graph));
    model->roundings_flip |= model->graph && graph_find_node(model->graph, rounds_coarsely);
    return ASSAY_OK;
}

assay_status onnx_import(struct bytes file, const char *path, struct imported_model *model, assay_error *error) {
    struct arena scratch = {.allocator = model->arena->allocator};
    assay_status status = import_file(file, path, model, &scratch, error);
    arena_release(&scratch);
    return status;
}
