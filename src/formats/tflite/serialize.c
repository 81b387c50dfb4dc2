/* From a struct tflite_model to the bytes of a TFLite or Circle file. */
#include "base/arithmetic.h"
#include "base/map.h"
#include "formats/flatbuffer_writer.h"
#include "formats/tflite/archive.h"
#include "formats/tflite/schema.h"

#include <string.h>

enum { BUFFER_ALIGNMENT = 16 };

struct serializer {
    struct flat_writer writer;
    const struct tflite_model *model;
    enum tflite_dialect dialect;
    struct LIST_OF(const struct tflite_operator *) codes; /* the first operator with each code, version and name */
    struct LIST_OF(uint32_t) code_indices;                /* of every operator, in the file's order */
    size_t operators_written;
};

static bool has_text(const char *text) {
    return text && *text;
}

static assay_status check_operator(const struct tflite_operator *op, enum tflite_dialect dialect, assay_error *error) {
    enum { WEIGHTS_FORMAT_SLOT = 1, CIRCLE_SHUFFLED_FLOATS = 127 };
    const char *name = tflite_operator_name(op);
    if (op->unsupported)
        return FAIL(error, ASSAY_UNSUPPORTED, "%s cannot be written: it has %s", name, op->unsupported);
    if (dialect == DIALECT_CIRCLE)
        return ASSAY_OK;
    if (op->code < 0)
        return FAIL(error, ASSAY_UNSUPPORTED, "TFLite cannot express %s, which is an operator of Circle alone", name);
    if (op->code == TFLITE_FULLY_CONNECTED && op->options[WEIGHTS_FORMAT_SLOT].integer == CIRCLE_SHUFFLED_FLOATS)
        return FAIL(error, ASSAY_UNSUPPORTED, "TFLite cannot express %s with Circle's shuffled weights", name);
    return ASSAY_OK;
}

static assay_status check_subgraph(const struct tflite_subgraph *subgraph, enum tflite_dialect dialect,
                                   assay_error *error) {
    for (size_t i = 0; i < subgraph->operators.count; i++)
        TRY(check_operator(&subgraph->operators.items[i], dialect, error));
    for (size_t i = 0; i < subgraph->tensors.count; i++) {
        const struct tflite_tensor *tensor = &subgraph->tensors.items[i];
        if (tensor->unsupported)
            return FAIL(error, ASSAY_UNSUPPORTED, "tensor '%s' cannot be written: it has %s", tensor->name,
                        tensor->unsupported);
        if (!tflite_dialect_has_type(dialect, tensor->type))
            return FAIL(error, ASSAY_UNSUPPORTED, "%s cannot express tensor '%s' of %s", tflite_dialect_name(dialect),
                        tensor->name, tflite_type_name(tensor->type));
    }
    return ASSAY_OK;
}

/* `known` maps each code to its index. False if memory has run out. */
static bool number_code(struct serializer *serializer, struct map *known, struct arena *arena,
                        const struct tflite_operator *op) {
    char *key =
        arena_format(arena, "%d %d %s", (int)op->code, (int)op->version, op->custom_name ? op->custom_name : "");
    if (!key)
        return false;
    uint32_t *index = map_get(known, key, strlen(key));
    if (!index) {
        index = ARENA_NEW(arena, uint32_t);
        if (!index || !map_put(known, arena, key, strlen(key), index) || !LIST_PUSH(arena, &serializer->codes, op))
            return false;
        *index = (uint32_t)serializer->codes.count - 1;
    }
    return LIST_PUSH(arena, &serializer->code_indices, *index);
}

static void write_ints(struct flat_writer *writer, struct flat_link link, struct int32_vector vector) {
    flat_write_numbers(writer, link, vector.items, vector.count, sizeof *vector.items);
}

static void write_floats(struct flat_writer *writer, struct flat_link link, struct float_vector vector) {
    flat_write_numbers(writer, link, vector.items, vector.count, sizeof *vector.items);
}

static void write_code(struct flat_writer *writer, struct flat_link link, const struct tflite_operator *op) {
    struct flat_field fields[CODE_SLOTS] = {
        [CODE_BYTE] = flat_scalar(1, op->code < INT8_MIN ? CODE_IS_WIDE : min_int(op->code, CODE_IS_WIDE), 0),
        [CODE_CUSTOM_NAME] = flat_offset(op->custom_name != NULL),
        [CODE_VERSION] = flat_scalar(4, op->version, 1),
        [CODE_NUMBER] = flat_scalar(4, op->code, 0),
    };
    flat_write_table(writer, link, fields, CODE_SLOTS);
    flat_write_string(writer, fields[CODE_CUSTOM_NAME].link, op->custom_name);
}

static void write_quantization(struct flat_writer *writer, struct flat_link link, const struct tflite_tensor *tensor) {
    struct flat_field fields[QUANTIZATION_SLOTS] = {
        [QUANTIZATION_MIN] = flat_offset(tensor->min.items != NULL),
        [QUANTIZATION_MAX] = flat_offset(tensor->max.items != NULL),
        [QUANTIZATION_SCALES] = flat_offset(tensor->scales.items != NULL),
        [QUANTIZATION_ZERO_POINTS] = flat_offset(tensor->zero_points.items != NULL),
        [QUANTIZATION_DIMENSION] = flat_scalar(4, tensor->quantized_dimension, 0),
    };
    flat_write_table(writer, link, fields, QUANTIZATION_SLOTS);
    write_floats(writer, fields[QUANTIZATION_MIN].link, tensor->min);
    write_floats(writer, fields[QUANTIZATION_MAX].link, tensor->max);
    write_floats(writer, fields[QUANTIZATION_SCALES].link, tensor->scales);
    flat_write_numbers(writer, fields[QUANTIZATION_ZERO_POINTS].link, tensor->zero_points.items,
                       tensor->zero_points.count, sizeof(int64_t));
}

static void write_tensor(struct flat_writer *writer, struct flat_link link, const struct tflite_tensor *tensor) {
    struct flat_field fields[TENSOR_SLOTS] = {
        [TENSOR_SHAPE] = flat_offset(tensor->shape.items != NULL),
        [TENSOR_TYPE] = flat_scalar(1, tensor->type, 0),
        [TENSOR_BUFFER] = flat_scalar(4, tensor->buffer, 0),
        [TENSOR_NAME] = flat_offset(true),
        [TENSOR_QUANTIZATION] =
            flat_offset(tensor->min.items || tensor->max.items || tensor->scales.items || tensor->zero_points.items),
        [TENSOR_IS_VARIABLE] = flat_scalar(1, tensor->is_variable, false),
        [TENSOR_SHAPE_SIGNATURE] = flat_offset(tensor->shape_signature.items != NULL),
        [TENSOR_HAS_RANK] = flat_scalar(1, tensor->has_rank, false),
    };
    flat_write_table(writer, link, fields, TENSOR_SLOTS);
    write_ints(writer, fields[TENSOR_SHAPE].link, tensor->shape);
    flat_write_string(writer, fields[TENSOR_NAME].link, tensor->name);
    write_quantization(writer, fields[TENSOR_QUANTIZATION].link, tensor);
    write_ints(writer, fields[TENSOR_SHAPE_SIGNATURE].link, tensor->shape_signature);
}

static struct flat_field option_field(const struct tflite_option *option, enum option_kind kind) {
    if (!option->present)
        return (struct flat_field){0};
    if (kind == OPTION_FLOAT) {
        uint32_t bits;
        memcpy(&bits, &option->real, sizeof bits);
        return flat_scalar(sizeof bits, bits, 0);
    }
    if (kind == OPTION_INTS || kind == OPTION_TEXT)
        return flat_offset(true);
    return flat_scalar(tflite_option_width(kind), option->integer, tflite_option_default(kind));
}

static void write_options(struct flat_writer *writer, struct flat_link link, const struct tflite_operator *op) {
    struct flat_field fields[TFLITE_MAX_OPTIONS];
    for (size_t slot = 0; slot < TFLITE_MAX_OPTIONS; slot++)
        fields[slot] = option_field(&op->options[slot], tflite_option_kind(op->code, slot));
    flat_write_table(writer, link, fields, TFLITE_MAX_OPTIONS);
    for (size_t slot = 0; slot < TFLITE_MAX_OPTIONS; slot++) {
        enum option_kind kind = tflite_option_kind(op->code, slot);
        if (kind == OPTION_INTS)
            write_ints(writer, fields[slot].link, op->options[slot].integers);
        else if (kind == OPTION_TEXT)
            flat_write_string(writer, fields[slot].link, op->options[slot].text);
    }
}

static void write_operator(struct serializer *serializer, struct flat_link link, const struct tflite_operator *op) {
    struct flat_writer *writer = &serializer->writer;
    uint8_t tag = op->has_options ? tflite_options_tag(op->code) : 0;
    struct flat_field fields[OPERATOR_SLOTS] = {
        [OPERATOR_CODE_INDEX] = flat_scalar(4, serializer->code_indices.items[serializer->operators_written], 0),
        [OPERATOR_INPUTS] = flat_offset(true),
        [OPERATOR_OUTPUTS] = flat_offset(true),
        [OPERATOR_OPTIONS_TAG] = flat_scalar(1, tag, 0),
        [OPERATOR_OPTIONS] = flat_offset(tag != 0),
        [OPERATOR_CUSTOM_OPTIONS] = flat_offset(op->custom_options.data != NULL),
        [OPERATOR_INTERMEDIATES] = flat_offset(op->intermediates.items != NULL),
    };
    serializer->operators_written++;
    flat_write_table(writer, link, fields, OPERATOR_SLOTS);
    write_ints(writer, fields[OPERATOR_INPUTS].link, op->inputs);
    write_ints(writer, fields[OPERATOR_OUTPUTS].link, op->outputs);
    write_options(writer, fields[OPERATOR_OPTIONS].link, op);
    flat_write_bytes(writer, fields[OPERATOR_CUSTOM_OPTIONS].link, op->custom_options, BUFFER_ALIGNMENT);
    write_ints(writer, fields[OPERATOR_INTERMEDIATES].link, op->intermediates);
}

static void write_subgraph(struct serializer *serializer, struct flat_link link,
                           const struct tflite_subgraph *subgraph) {
    struct flat_writer *writer = &serializer->writer;
    struct flat_field fields[SUBGRAPH_SLOTS] = {
        [SUBGRAPH_TENSORS] = flat_offset(true),
        [SUBGRAPH_INPUTS] = flat_offset(true),
        [SUBGRAPH_OUTPUTS] = flat_offset(true),
        [SUBGRAPH_OPERATORS] = flat_offset(true),
        [SUBGRAPH_NAME] = flat_offset(has_text(subgraph->name)),
    };
    flat_write_table(writer, link, fields, SUBGRAPH_SLOTS);
    flat_write_string(writer, fields[SUBGRAPH_NAME].link, subgraph->name);
    write_ints(writer, fields[SUBGRAPH_INPUTS].link, subgraph->inputs);
    write_ints(writer, fields[SUBGRAPH_OUTPUTS].link, subgraph->outputs);
    struct flat_link tensors = flat_write_links(writer, fields[SUBGRAPH_TENSORS].link, subgraph->tensors.count);
    for (size_t i = 0; i < subgraph->tensors.count; i++)
        write_tensor(writer, flat_nth_link(tensors, i), &subgraph->tensors.items[i]);
    struct flat_link operators = flat_write_links(writer, fields[SUBGRAPH_OPERATORS].link, subgraph->operators.count);
    for (size_t i = 0; i < subgraph->operators.count; i++)
        write_operator(serializer, flat_nth_link(operators, i), &subgraph->operators.items[i]);
}

static void write_named_indices(struct flat_writer *writer, struct flat_link link,
                                const struct tflite_named_indices *list) {
    struct flat_link first = flat_write_links(writer, link, list->count);
    for (size_t i = 0; i < list->count; i++) {
        struct flat_field fields[NAMED_SLOTS] = {
            [NAMED_NAME] = flat_offset(true),
            [NAMED_INDEX] = flat_scalar(4, list->items[i].index, 0),
        };
        flat_write_table(writer, flat_nth_link(first, i), fields, NAMED_SLOTS);
        flat_write_string(writer, fields[NAMED_NAME].link, list->items[i].name);
    }
}

static void write_signature(struct flat_writer *writer, struct flat_link link,
                            const struct tflite_signature *signature) {
    struct flat_field fields[SIGNATURE_SLOTS] = {
        [SIGNATURE_INPUTS] = flat_offset(true),
        [SIGNATURE_OUTPUTS] = flat_offset(true),
        [SIGNATURE_KEY] = flat_offset(true),
        [SIGNATURE_SUBGRAPH] = flat_scalar(4, signature->subgraph, 0),
    };
    flat_write_table(writer, link, fields, SIGNATURE_SLOTS);
    flat_write_string(writer, fields[SIGNATURE_KEY].link, signature->key);
    write_named_indices(writer, fields[SIGNATURE_INPUTS].link, &signature->inputs);
    write_named_indices(writer, fields[SIGNATURE_OUTPUTS].link, &signature->outputs);
}

static void write_buffer(struct flat_writer *writer, struct flat_link link, struct bytes data) {
    struct flat_field fields[BUFFER_SLOTS] = {[BUFFER_DATA] = flat_offset(data.length > 0)};
    flat_write_table(writer, link, fields, BUFFER_SLOTS);
    flat_write_bytes(writer, fields[BUFFER_DATA].link, data, BUFFER_ALIGNMENT);
}

/* The weights come last, so that a reader finds the whole structure in the first few pages. */
static void write_model(struct serializer *serializer) {
    struct flat_writer *writer = &serializer->writer;
    const struct tflite_model *model = serializer->model;
    int version = serializer->dialect == DIALECT_CIRCLE ? CIRCLE_SCHEMA_VERSION : TFLITE_SCHEMA_VERSION;
    struct flat_field fields[MODEL_SLOTS] = {
        [MODEL_VERSION] = flat_scalar(4, version, 0),
        [MODEL_CODES] = flat_offset(true),
        [MODEL_SUBGRAPHS] = flat_offset(true),
        [MODEL_DESCRIPTION] = flat_offset(has_text(model->description)),
        [MODEL_BUFFERS] = flat_offset(true),
        [MODEL_METADATA] = flat_offset(model->metadata.count > 0),
        [MODEL_SIGNATURES] = flat_offset(model->signatures.count > 0),
    };
    serializer->operators_written = 0;
    flat_write_table(writer, flat_write_header(writer, tflite_identifier(serializer->dialect)), fields, MODEL_SLOTS);
    flat_write_string(writer, fields[MODEL_DESCRIPTION].link, model->description);
    write_named_indices(writer, fields[MODEL_METADATA].link, &model->metadata);

    struct flat_link first = flat_write_links(writer, fields[MODEL_SIGNATURES].link, model->signatures.count);
    for (size_t i = 0; i < model->signatures.count; i++)
        write_signature(writer, flat_nth_link(first, i), &model->signatures.items[i]);
    first = flat_write_links(writer, fields[MODEL_CODES].link, serializer->codes.count);
    for (size_t i = 0; i < serializer->codes.count; i++)
        write_code(writer, flat_nth_link(first, i), serializer->codes.items[i]);
    first = flat_write_links(writer, fields[MODEL_SUBGRAPHS].link, model->subgraphs.count);
    for (size_t i = 0; i < model->subgraphs.count; i++)
        write_subgraph(serializer, flat_nth_link(first, i), &model->subgraphs.items[i]);
    first = flat_write_links(writer, fields[MODEL_BUFFERS].link, model->buffers.count);
    for (size_t i = 0; i < model->buffers.count; i++)
        write_buffer(writer, flat_nth_link(first, i), model->buffers.items[i]);
}

assay_status tflite_serialize(const struct tflite_model *model, enum tflite_dialect dialect, struct arena *arena,
                              struct bytes *file, assay_error *error) {
    struct serializer serializer = {.model = model, .dialect = dialect};
    struct map known_codes = {0};
    for (size_t i = 0; i < model->subgraphs.count; i++) {
        const struct tflite_subgraph *subgraph = &model->subgraphs.items[i];
        TRY(check_subgraph(subgraph, dialect, error));
        for (size_t j = 0; j < subgraph->operators.count; j++)
            if (!number_code(&serializer, &known_codes, arena, &subgraph->operators.items[j]))
                return fail_no_memory(error);
    }

    write_model(&serializer);
    size_t length = serializer.writer.length + model->appended_archive.length;
    if (length >= INT32_MAX)
        return FAIL(error, ASSAY_UNSUPPORTED, "the model takes %zu bytes, and Assay writes %s files of up to 2 GiB",
                    length, tflite_dialect_name(dialect));
    uint8_t *data = arena_data(arena, length);
    if (!data)
        return fail_no_memory(error);
    serializer.writer.data = memset(data, 0, length);
    write_model(&serializer);
    archive_append(model->appended_archive, data, serializer.writer.length);
    *file = (struct bytes){data, length};
    return ASSAY_OK;
}
