/* From the bytes of a TFLite or Circle file to a struct tflite_model. */
#include "formats/flatbuffer.h"
#include "formats/limits.h"
#include "formats/tflite/archive.h"
#include "formats/tflite/schema.h"

struct operator_code {
    int32_t code, version;
    const char *custom_name;
};

struct parser {
    struct flat_reader reader;
    struct tflite_model *model;
    struct operator_code *codes;
    size_t code_count, node_count;
};

/* Room for an item for each table. After a failure there is none, and no table is left to read. */
static void *allocate_items(struct flat_tables *tables, size_t item_size) {
    void *items = flat_allocate(tables->reader, tables->count, item_size);
    if (!items)
        tables->count = 0;
    return items;
}

static bool check_index(struct flat_reader *reader, int64_t index, size_t count, const char *what) {
    if (index < 0 || (uint64_t)index >= count)
        flat_fail(reader, "the file refers to %s %lld, but has only %zu", what, (long long)index, count);
    return reader->status == ASSAY_OK;
}

static uint32_t read_index(const struct flat_table *table, size_t slot, size_t count, const char *what) {
    uint32_t index = (uint32_t)flat_unsigned(table, slot, 4);
    return check_index(table->reader, index, count, what) ? index : 0;
}

static struct int32_vector read_ints(const struct flat_table *table, size_t slot) {
    struct int32_vector vector;
    vector.items = flat_numbers(table, slot, sizeof *vector.items, &vector.count);
    return vector;
}

static struct float_vector read_floats(const struct flat_table *table, size_t slot) {
    struct float_vector vector;
    vector.items = flat_numbers(table, slot, sizeof *vector.items, &vector.count);
    return vector;
}

static struct int32_vector read_tensor_indices(const struct flat_table *table, size_t slot, size_t tensor_count,
                                               bool optional) {
    struct int32_vector indices = read_ints(table, slot);
    for (size_t i = 0; i < indices.count; i++)
        if (!optional || indices.items[i] != -1)
            check_index(table->reader, indices.items[i], tensor_count, "tensor");
    return indices;
}

/* A model too large for a FlatBuffer keeps its data after it. An offset of 1 is a writer's placeholder. */
static struct bytes read_data(const struct flat_table *table, size_t data_slot, size_t offset_slot, size_t size_slot) {
    uint64_t offset = flat_unsigned(table, offset_slot, 8);
    if (offset > 1)
        return flat_range(table->reader, offset, flat_unsigned(table, size_slot, 8));
    return flat_bytes(table, data_slot);
}

static void read_buffers(struct tflite_model *model, struct flat_tables tables) {
    size_t count = tables.count ? tables.count : 1;
    model->buffers.items = flat_allocate(tables.reader, count, sizeof(struct bytes));
    if (!model->buffers.items)
        return;
    model->buffers.count = model->buffers.capacity = count;
    for (size_t i = 1; i < count; i++) {
        struct flat_table table = flat_item(&tables, i);
        model->buffers.items[i] = read_data(&table, BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE);
    }
}

static struct operator_code read_code(const struct flat_table *table, enum tflite_dialect dialect) {
    int32_t narrow = (int32_t)flat_signed(table, CODE_BYTE, 1, 0);
    int32_t wide = (int32_t)flat_signed(table, CODE_NUMBER, 4, 0);
    /* Old files have only the byte. Circle's own codes are negative there, so the larger of the two would not do. */
    bool is_narrow = dialect == DIALECT_CIRCLE ? narrow != 0 && narrow != CODE_IS_WIDE : narrow > wide;
    struct operator_code code = {is_narrow ? narrow : wide, (int32_t)flat_signed(table, CODE_VERSION, 4, 1), NULL};
    if (dialect == DIALECT_TFLITE && (narrow < 0 || wide < 0))
        flat_fail(table->reader, "an operator has a negative code, which only Circle allows");
    if (code.code == TFLITE_CUSTOM)
        code.custom_name = flat_string(table, CODE_CUSTOM_NAME, "CUSTOM");
    return code;
}

static void read_codes(struct parser *parser, struct flat_tables tables) {
    parser->codes = allocate_items(&tables, sizeof *parser->codes);
    parser->code_count = tables.count;
    for (size_t i = 0; i < tables.count; i++) {
        struct flat_table table = flat_item(&tables, i);
        parser->codes[i] = read_code(&table, parser->model->dialect);
    }
}

static const char *unsupported_storage(const struct flat_table *tensor, const struct flat_table *quantization,
                                       enum tflite_dialect dialect) {
    if (flat_has(tensor, TENSOR_SPARSITY))
        return "sparse storage";
    if (flat_children(tensor, TENSOR_VARIANTS).count > 0)
        return "nested tensors";
    if (flat_unsigned(quantization, QUANTIZATION_DETAILS_TAG, 1))
        return "custom or blockwise quantisation";
    if (dialect == DIALECT_CIRCLE)
        return flat_unsigned(tensor, TENSOR_STORAGE, 1) ? "compressed storage" : NULL;
    return flat_unsigned(tensor, TENSOR_STORAGE, 4) ? "data in another file" : NULL;
}

static void read_tensor(const struct tflite_model *model, const struct flat_table *table,
                        struct tflite_tensor *tensor) {
    tensor->name = flat_string(table, TENSOR_NAME, "");
    tensor->type = (int32_t)flat_signed(table, TENSOR_TYPE, 1, 0);
    tensor->shape = read_ints(table, TENSOR_SHAPE);
    tensor->shape_signature = read_ints(table, TENSOR_SHAPE_SIGNATURE);
    tensor->has_rank = flat_unsigned(table, TENSOR_HAS_RANK, 1) != 0;
    tensor->is_variable = flat_unsigned(table, TENSOR_IS_VARIABLE, 1) != 0;
    tensor->buffer = read_index(table, TENSOR_BUFFER, model->buffers.count, "buffer");

    struct flat_table quantization = flat_child(table, TENSOR_QUANTIZATION);
    tensor->min = read_floats(&quantization, QUANTIZATION_MIN);
    tensor->max = read_floats(&quantization, QUANTIZATION_MAX);
    tensor->scales = read_floats(&quantization, QUANTIZATION_SCALES);
    tensor->zero_points.items =
        flat_numbers(&quantization, QUANTIZATION_ZERO_POINTS, sizeof(int64_t), &tensor->zero_points.count);
    tensor->quantized_dimension = (int32_t)flat_signed(&quantization, QUANTIZATION_DIMENSION, 4, 0);
    tensor->unsupported = unsupported_storage(table, &quantization, model->dialect);
}

static struct tflite_option read_option(const struct flat_table *table, size_t slot, enum option_kind kind) {
    struct tflite_option option = {.present = kind != OPTION_RETIRED && flat_has(table, slot)};
    size_t width = tflite_option_width(kind);
    if (width)
        option.integer = flat_signed(table, slot, width, tflite_option_default(kind));
    else if (kind == OPTION_FLOAT)
        option.real = flat_float(table, slot);
    else if (kind == OPTION_INTS)
        option.integers = read_ints(table, slot);
    else if (kind == OPTION_TEXT)
        option.text = flat_string(table, slot, NULL);
    return option;
}

static void read_options(const struct flat_table *table, struct tflite_operator *op) {
    /* As in TFLite, a table that belongs to another operator counts as none. */
    uint64_t tag = flat_unsigned(table, OPERATOR_OPTIONS_TAG, 1);
    struct flat_table options = {.reader = table->reader};
    if (tag != 0 && tag == tflite_options_tag(op->code))
        options = flat_child(table, OPERATOR_OPTIONS);
    op->has_options = options.at != 0;

    size_t slot = 0;
    for (; tflite_option_kind(op->code, slot) != OPTION_UNKNOWN; slot++)
        op->options[slot] = read_option(&options, slot, tflite_option_kind(op->code, slot));
    bool has_more = flat_unsigned(table, OPERATOR_SECOND_OPTIONS_TAG, 1) != 0;
    for (; slot < options.slot_count; slot++)
        has_more |= flat_has(&options, slot);
    if (has_more)
        op->unsupported = "an option that Assay does not know";
}

static void read_operator(const struct parser *parser, const struct flat_table *table, size_t tensor_count,
                          struct tflite_operator *op) {
    uint32_t index = read_index(table, OPERATOR_CODE_INDEX, parser->code_count, "operator code");
    if (parser->reader.status != ASSAY_OK)
        return;
    op->code = parser->codes[index].code;
    op->version = parser->codes[index].version;
    op->custom_name = parser->codes[index].custom_name;
    op->inputs = read_tensor_indices(table, OPERATOR_INPUTS, tensor_count, true);
    op->outputs = read_tensor_indices(table, OPERATOR_OUTPUTS, tensor_count, false);
    op->intermediates = read_tensor_indices(table, OPERATOR_INTERMEDIATES, tensor_count, false);
    op->custom_options = read_data(table, OPERATOR_CUSTOM_OPTIONS, OPERATOR_CUSTOM_OFFSET, OPERATOR_CUSTOM_SIZE);
    read_options(table, op);
}

static void read_subgraph(struct parser *parser, const struct flat_table *table, struct tflite_subgraph *subgraph) {
    subgraph->name = flat_string(table, SUBGRAPH_NAME, "");
    struct flat_tables tensors = flat_children(table, SUBGRAPH_TENSORS);
    subgraph->tensors.items = allocate_items(&tensors, sizeof(struct tflite_tensor));
    subgraph->tensors.count = subgraph->tensors.capacity = tensors.count;
    for (size_t i = 0; i < tensors.count; i++) {
        struct flat_table tensor = flat_item(&tensors, i);
        read_tensor(parser->model, &tensor, &subgraph->tensors.items[i]);
    }
    subgraph->inputs = read_tensor_indices(table, SUBGRAPH_INPUTS, tensors.count, false);
    subgraph->outputs = read_tensor_indices(table, SUBGRAPH_OUTPUTS, tensors.count, false);

    struct flat_tables operators = flat_children(table, SUBGRAPH_OPERATORS);
    parser->node_count += operators.count;
    if (parser->reader.status == ASSAY_OK)
        parser->reader.status = check_node_count(parser->node_count, parser->reader.error);
    subgraph->operators.items = allocate_items(&operators, sizeof(struct tflite_operator));
    subgraph->operators.count = subgraph->operators.capacity = operators.count;
    for (size_t i = 0; i < operators.count; i++) {
        struct flat_table op = flat_item(&operators, i);
        read_operator(parser, &op, tensors.count, &subgraph->operators.items[i]);
    }
}

static void read_subgraphs(struct parser *parser, struct flat_tables tables) {
    struct tflite_model *model = parser->model;
    if (tables.count == 0)
        flat_fail(&parser->reader, "the model has no graph");
    model->subgraphs.items = allocate_items(&tables, sizeof(struct tflite_subgraph));
    model->subgraphs.count = model->subgraphs.capacity = tables.count;
    for (size_t i = 0; i < tables.count; i++) {
        struct flat_table table = flat_item(&tables, i);
        read_subgraph(parser, &table, &model->subgraphs.items[i]);
    }
}

static struct tflite_named_indices read_named_indices(struct flat_tables tables, size_t count, const char *what) {
    struct tflite_named_index *items = allocate_items(&tables, sizeof *items);
    for (size_t i = 0; i < tables.count; i++) {
        struct flat_table table = flat_item(&tables, i);
        items[i].name = flat_string(&table, NAMED_NAME, "");
        items[i].index = read_index(&table, NAMED_INDEX, count, what);
    }
    return (struct tflite_named_indices){items, tables.count, tables.count};
}

static void read_signatures(struct tflite_model *model, struct flat_tables tables) {
    model->signatures.items = allocate_items(&tables, sizeof(struct tflite_signature));
    model->signatures.count = model->signatures.capacity = tables.count;
    for (size_t i = 0; i < tables.count; i++) {
        struct flat_table table = flat_item(&tables, i);
        struct tflite_signature *signature = &model->signatures.items[i];
        signature->key = flat_string(&table, SIGNATURE_KEY, "");
        signature->subgraph = read_index(&table, SIGNATURE_SUBGRAPH, model->subgraphs.count, "subgraph");
        size_t tensor_count = model->subgraphs.items[signature->subgraph].tensors.count;
        signature->inputs = read_named_indices(flat_children(&table, SIGNATURE_INPUTS), tensor_count, "tensor");
        signature->outputs = read_named_indices(flat_children(&table, SIGNATURE_OUTPUTS), tensor_count, "tensor");
    }
}

bool tflite_recognise(struct bytes file) {
    return flat_has_identifier(file, tflite_identifier(DIALECT_TFLITE)) ||
           flat_has_identifier(file, tflite_identifier(DIALECT_CIRCLE));
}

assay_status tflite_parse(struct bytes file, struct arena *arena, struct tflite_model *model, assay_error *error) {
    if (!tflite_recognise(file))
        return FAIL(error, ASSAY_BAD_FILE, "not a TFLite or Circle file");
    bool is_circle = flat_has_identifier(file, tflite_identifier(DIALECT_CIRCLE));
    *model = (struct tflite_model){.dialect = is_circle ? DIALECT_CIRCLE : DIALECT_TFLITE};
    struct parser parser = {.reader = flat_reader_start(file, arena, error), .model = model};

    struct flat_table root = flat_root(&parser.reader);
    uint32_t version = (uint32_t)flat_unsigned(&root, MODEL_VERSION, 4);
    if (version > TFLITE_SCHEMA_VERSION)
        return FAIL(error, ASSAY_UNSUPPORTED, "version %u of the %s format is not supported", (unsigned)version,
                    tflite_dialect_name(model->dialect));
    model->description = flat_string(&root, MODEL_DESCRIPTION, "");
    read_buffers(model, flat_children(&root, MODEL_BUFFERS));
    read_codes(&parser, flat_children(&root, MODEL_CODES));
    read_subgraphs(&parser, flat_children(&root, MODEL_SUBGRAPHS));
    model->metadata = read_named_indices(flat_children(&root, MODEL_METADATA), model->buffers.count, "buffer");
    read_signatures(model, flat_children(&root, MODEL_SIGNATURES));
    model->appended_archive = archive_find(file);
    return parser.reader.status;
}
