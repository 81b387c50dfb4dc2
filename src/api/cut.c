/* From the outline of a piece to a model: through a file of the same format, or else as a copy of part of the graph. */
#include "api/recording.h"
#include "formats/built.h"
#include "graph/trace.h"

#include <string.h>

static assay_status cut_file(const struct imported_model *whole, const struct cut *cut, struct arena *scratch,
                             assay_model *piece, assay_error *error) {
    struct bytes file;
    TRY((whole->tflite ? tflite_cut : onnx_cut)(whole, cut, scratch, &file, error));
    void *own = arena_data(&piece->arena, file.length);
    if (!own)
        return fail_no_memory(error);
    file.data = memcpy(own, file.data, file.length);
    piece->imported.custom_operators = whole->custom_operators;
    return import_model(file, NULL, &piece->imported, error);
}

struct copying {
    struct builder builder;
    struct imported_model *piece;
    struct value **values;              /* by id in the whole */
    const struct source_node **sources; /* by index in the whole */
};

static struct value *copy_operand(struct copying *copying, const struct value *value) {
    if (!value || copying->values[value->id])
        return value ? copying->values[value->id] : NULL;
    if (!value->data) {
        builder_fail(&copying->builder, ASSAY_UNSUPPORTED, "state can be cut out only of a model as its file has it");
        return NULL;
    }
    copying->builder.source = NULL;
    struct value *copy = copying->values[value->id] = builder_constant(&copying->builder, &value->type, value->data);
    if (copy)
        copy->name = value->name;
    copying->piece->weight_bytes += type_bytes(&value->type);
    return copy;
}

static void copy_node(struct copying *copying, const struct node *node) {
    struct builder *builder = &copying->builder;
    if (node->subgraphs[0])
        builder_fail(builder, ASSAY_UNSUPPORTED, "a subgraph can be cut out only of a model as its file has it");
    struct value **inputs = builder_allocate(builder, node->input_count, sizeof(struct value *));
    for (size_t i = 0; inputs && i < node->input_count; i++)
        inputs[i] = copy_operand(copying, node->inputs[i]);
    const struct source_node *source = node->source;
    if (source && !copying->sources[source->index])
        copying->sources[source->index] =
            built_add_source(copying->piece, builder, source->info.name, source->info.op_type);
    builder->source = source ? copying->sources[source->index] : NULL;
    struct node_spec spec = node_spec_of(node, inputs);
    const struct node *copy = builder_node(builder, &spec);
    for (size_t i = 0; copy && i < node->output_count; i++) {
        copy->outputs[i]->name = node->outputs[i]->name;
        copying->values[node->outputs[i]->id] = copy->outputs[i];
    }
}

static void copy_edges(struct copying *copying, const struct cut *cut, const struct cut_tensors *edges,
                       struct trace *trace) {
    struct builder *builder = &copying->builder;
    for (size_t i = 0; i < edges->count; i++) {
        const struct cut_tensor *edge = &edges->items[i];
        bool is_frozen = edges == &cut->frozen;
        struct type type = edge->value->type;
        type.shape = is_frozen ? edge->tensor->shape : cut_shape(cut, edge);
        void *data = NULL;
        struct value *copy =
            is_frozen ? builder_new_constant(builder, &type, &data) : builder_input(builder, NULL, &type);
        if (!copy)
            return;
        if (data && type_bytes(&type))
            memcpy(data, edge->tensor->data, type_bytes(&type));
        copy->name = edge->name;
        copying->values[edge->value->id] = copy;
        trace->held[edge->value->id] = KNOW_DATA;
    }
}

static assay_status cut_graph(const struct imported_model *whole, const struct cut *cut, struct arena *scratch,
                              assay_model *piece, assay_error *error) {
    struct copying copying = {
        .builder = builder_start(&piece->arena, error),
        .piece = &piece->imported,
        .values = ARENA_ARRAY(scratch, struct value *, whole->graph->values.count),
        .sources = ARENA_ARRAY(scratch, const struct source_node *, whole->nodes.count),
    };
    struct trace trace;
    if (!copying.values || !copying.sources || !trace_start(&trace, scratch, whole->graph))
        return fail_no_memory(error);
    copying.builder.shares_data = true;
    copy_edges(&copying, cut, &cut->inputs, &trace);
    copy_edges(&copying, cut, &cut->frozen, &trace);
    for (size_t i = 0; i < cut->outputs.count; i++)
        if (!trace_value(&trace, cut->outputs.items[i].value))
            return fail_no_memory(error);
    trace_sort(&trace);
    for (size_t i = 0; i < trace.nodes.count; i++)
        copy_node(&copying, trace.nodes.items[i]);
    for (size_t i = 0; i < cut->outputs.count; i++)
        builder_output(&copying.builder, copy_operand(&copying, cut->outputs.items[i].value));
    piece->imported.roundings_flip = whole->roundings_flip;
    return built_finish(&piece->imported, &copying.builder, whole->format);
}

static assay_status fill_piece(const assay_recording *recording, const assay_cut_options *options, struct cut *cut,
                               struct arena *scratch, assay_model *piece, assay_error *error) {
    const assay_model *model = recording->model;
    const struct imported_model *whole = &model->imported;
    TRY(cut_outline(recording, options, scratch, cut, error));
    bool is_as_in_file = (whole->onnx.data || whole->tflite) && !model->parent;
    if (!is_as_in_file || whole->custom_operators.count > 0)
        piece->lender = model_retain(model);
    piece->imported.rounding = whole->rounding;
    TRY((is_as_in_file ? cut_file : cut_graph)(whole, cut, scratch, piece, error));
    TRY(model_finish(piece, error));
    return model_check_supported(piece, error);
}

assay_status recording_cut(const assay_recording *recording, const assay_cut_options *options, bool leaves_sizes_open,
                           assay_model **created, assay_error *error) {
    assay_model *piece;
    TRY(model_create(&recording->model->allocator, &piece, error));
    struct arena scratch = {.allocator = &recording->model->allocator};
    struct cut cut = {.leaves_sizes_open = leaves_sizes_open};
    assay_status status = fill_piece(recording, options, &cut, &scratch, piece, error);
    arena_release(&scratch);
    if (status != ASSAY_OK)
        assay_model_close(piece);
    else
        *created = piece;
    return status;
}

assay_status assay_model_cut(const assay_recording *recording, const assay_cut_options *given, assay_model **piece,
                             assay_error *error) {
    if (piece)
        *piece = NULL;
    if (!recording || !piece)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_model_cut needs a recording and a place for the piece");
    assay_cut_options options;
    TRY(options_copy(&options, sizeof options, given, error));
    return recording_cut(recording, &options, false, piece, error);
}
