/* Choosing a writer, and preparing the graph that it is to write. */
#include "api/convert.h"

#include "api/session.h"
#include "formats/export.h"
#include "ops/random.h"
#include "passes/passes.h"

#include <string.h>
#include <strings.h>

static const struct target {
    const char *name;
    bool is_onnx;
    enum tflite_dialect dialect;
} TARGETS[] = {
    {.name = "onnx", .is_onnx = true},
    {.name = "tflite", .dialect = DIALECT_TFLITE},
    {.name = "circle", .dialect = DIALECT_CIRCLE},
};

static assay_status find_target(const char *format, const char *path, const struct target **target,
                                assay_error *error) {
    const char *dot = strrchr(path, '.'), *extension = dot ? dot + 1 : "";
    for (*target = TARGETS; *target < TARGETS + COUNT_OF(TARGETS); ++*target)
        if (strcasecmp(format ? format : extension, (*target)->name) == 0)
            return ASSAY_OK;
    if (format)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the format must be onnx, tflite or circle, not \"%s\"", format);
    return FAIL(error, ASSAY_BAD_ARGUMENT, "the name must end in .onnx, .tflite or .circle");
}

static const assay_shape *given_shape(const assay_write_options *options, size_t index) {
    return options->input_shapes ? options->input_shapes[index] : NULL;
}

/* Also tells whether any of them says more than the model does. */
static assay_status check_given_shapes(const assay_model *model, const assay_write_options *options, bool *settles,
                                       assay_error *error) {
    *settles = false;
    for (size_t i = 0; i < model->info.input_count; i++) {
        const assay_value_info *input = model->info.inputs[i];
        const assay_shape *shape = given_shape(options, i);
        if (!shape)
            continue;
        TRY(input_check(input, &(assay_tensor){.dtype = input->dtype, .shape = *shape}, error));
        *settles |= !shape_is_known(&input->shape);
    }
    return ASSAY_OK;
}

static bool has_channels_last_windows(const struct graph *graph) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const enum layout *layout = node_attr(graph->nodes.items[i], ATTR_LAYOUT);
        if (layout && *layout == CHANNELS_LAST)
            return true;
    }
    return false;
}

static void settle_batch(struct builder *builder, const assay_value_info *input, assay_shape *shape) {
    if (shape->rank > 0 && shape->dims[0] == ASSAY_OPEN)
        shape->dims[0] = 1;
    if (!shape_is_known(shape))
        builder_fail(builder, ASSAY_BAD_INPUT,
                     "input \"%s\" has the open shape %s, which this conversion needs settled", input->name,
                     shape_text(&input->shape).text);
}

static void copy_graph(struct builder *builder, const assay_model *model, const assay_write_options *options,
                       bool needs_shapes) {
    const struct graph *source = model->imported.graph;
    struct value **values = builder_allocate(builder, source->values.count, sizeof(struct value *));
    if (!values)
        return;
    size_t input_count = model->info.input_count;
    for (size_t i = 0; i < input_count; i++) {
        const struct value *input = source->inputs.items[i];
        struct type type = input->type;
        if (given_shape(options, i))
            type.shape = *given_shape(options, i);
        else if (model->imported.likely_shapes && (needs_shapes || type.shape.rank == ASSAY_OPEN))
            type.shape = model_default_shape(model, i);
        if (needs_shapes)
            settle_batch(builder, model->info.inputs[i], &type.shape);
        specialize_bind(builder, input, builder_input(builder, input->name, &type), values);
    }
    for (size_t i = 0; i < source->state.count; i++) {
        const struct value *variable = source->inputs.items[input_count + i];
        struct value *initial = specialize_value(builder, source->state.items[i], values);
        specialize_bind(builder, variable, builder_variable(builder, variable->name, initial), values);
    }
    specialize_nodes(builder, source->nodes.items, source->nodes.count, values, NULL);
    for (size_t i = 0; i < source->outputs.count; i++)
        builder_output(builder, specialize_value(builder, source->outputs.items[i], values));
    if (builder->status == ASSAY_OK)
        remove_dead_code(builder->graph);
}

static assay_status check_plain_tensors(const assay_value_info *const *values, size_t count, assay_error *error) {
    for (size_t i = 0; i < count; i++)
        if (values[i]->container != ASSAY_PLAIN_TENSOR)
            return FAIL(error, ASSAY_UNSUPPORTED,
                        "\"%s\" is a sequence or an optional value, which only a plain copy to ONNX keeps",
                        values[i]->name);
    return ASSAY_OK;
}

static bool is_random(const struct node *node) {
    return node->op == &op_random;
}

/* To the passes a draw is a constant, but other runtimes draw afresh on each run. */
static assay_status check_nothing_random(const struct graph *graph, assay_error *error) {
    const struct node *node = graph_find_node(graph, is_random);
    if (!node)
        return ASSAY_OK;
    error_set(error, ASSAY_UNSUPPORTED, "it draws random numbers, which only a plain copy to ONNX keeps");
    error_name_node(error, node);
    return ASSAY_UNSUPPORTED;
}

assay_status model_graph_for_writing(const assay_model *model, bool is_onnx, const assay_write_options *options,
                                     struct arena *arena, const struct graph **graph, assay_error *error) {
    TRY(model_check_graph(model, "converted", error));
    TRY(check_plain_tensors(model->info.inputs, model->info.input_count, error));
    TRY(check_plain_tensors(model->info.outputs, model->info.output_count, error));
    TRY(check_nothing_random(model->imported.graph, error));
    struct builder builder = builder_start(arena, error);
    builder.shares_data = true; /* or scales would not be folded into weights */
    copy_graph(&builder, model, options, !is_onnx || has_channels_last_windows(model->imported.graph));
    const struct pass *const passes[] = {
        &pass_fold_constants,
        &pass_simplify,
        &pass_recognize_activations,
        &pass_fold_affine,
        is_onnx ? &pass_channels_first : &pass_channels_last,
        &pass_absorb_transposes,
        &pass_common_subexpressions,
        NULL,
    };
    *graph = builder.graph;
    return passes_run(&builder, passes);
}

/* Leaves the file without data if the model has to be written anew. */
static assay_status copy_file(const assay_model *model, const struct target *target, struct arena *arena,
                              struct bytes *file, assay_error *error) {
    const struct imported_model *imported = &model->imported;
    struct value_list weights;
    TRY(model_new_weights(model, arena, &weights, error));
    if (target->is_onnx && imported->onnx.data)
        return onnx_copy(imported, &weights, arena, file, error);
    if (!target->is_onnx && imported->tflite)
        return tflite_copy(imported, &weights, target->dialect, arena, file, error);
    return ASSAY_OK;
}

assay_status model_encode(const assay_model *model, const char *path, const assay_write_options *options,
                          struct arena *arena, struct bytes *file, assay_error *error) {
    const struct imported_model *imported = &model->imported;
    const struct target *target;
    bool settles_shapes;
    TRY(find_target(options->format, path, &target, error));
    TRY(check_given_shapes(model, options, &settles_shapes, error));
    *file = (struct bytes){0};
    if (!options->optimize && !settles_shapes)
        TRY(copy_file(model, target, arena, file, error));
    if (!file->data) {
        const struct graph *graph;
        TRY(model_graph_for_writing(model, target->is_onnx, options, arena, &graph, error));
        TRY(target->is_onnx ? onnx_export(imported, graph, arena, file, error)
                            : tflite_export(imported, graph, target->dialect, arena, file, error));
    }
    return ASSAY_OK;
}

assay_status assay_model_write(const assay_model *model, const char *path, const assay_write_options *options,
                               assay_error *error) {
    if (!model || !path)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_model_write needs a model and a path");
    assay_write_options ours;
    TRY(options_copy(&ours, sizeof ours, options, error));
    struct arena arena = {.allocator = &model->allocator};
    struct bytes file;
    assay_status status = model_encode(model, path, &ours, &arena, &file, error);
    if (status == ASSAY_OK)
        status = file_write(path, &file, 1, error);
    arena_release(&arena);
    if (status != ASSAY_OK)
        error_prefix(error, "%s", path);
    return model_explain(model, "writing", status, error);
}
