/* Builds one graph from the two nets. */
#include "formats/caffe2/import.h"

#include "base/map.h"
#include "formats/caffe2/inputs.h"
#include "formats/caffe2/node.h"
#include "formats/caffe2/pair.h"
#include "formats/caffe2/picture_size.h"
#include "formats/foreign.h"
#include "formats/location.h"

#include <string.h>

struct importer {
    struct workspace *workspace;
    struct builder builder;
    struct map node_names; /* those in use */
    assay_shape *likely_shapes;
    bool has_refusals;
};

/* Operators' own names are mostly empty, and need not differ. NULL if memory has run out. */
static struct source_node *new_source(struct importer *importer, const struct step *step) {
    struct imported_model *model = importer->workspace->model;
    const struct caffe2_op *op = step->op;
    const char *name = op->name;
    if (!*name || map_get(&importer->node_names, name, strlen(name)))
        name = op->outputs.count ? step->outputs[0]->unique_name : op->type;
    struct source_node source = {
        .info = {arena_format(model->arena, "%s", name), arena_format(model->arena, "%s", op->type), NULL},
        .index = model->nodes.count};
    if (!source.info.name || !source.info.op_type ||
        !map_put(&importer->node_names, importer->workspace->scratch, name, strlen(name), importer))
        return NULL;
    return arena_copy(model->arena, &source, sizeof source);
}

static assay_status start_node(struct importer *importer, const struct step *step, struct caffe2_node *node) {
    const struct workspace *workspace = importer->workspace;
    size_t input_count = step->op->inputs.count, output_count = step->op->outputs.count;
    int32_t *ranks = ARENA_ARRAY(workspace->scratch, int32_t, input_count);
    bool *is_read = ARENA_ARRAY(workspace->scratch, bool, output_count);
    *node = (struct caffe2_node){
        .op = step->op,
        .builder = &importer->builder,
        .serial = (int32_t)(step - workspace->steps),
        .in_init_net = step->in_init_net,
        .custom = custom_operator_find(&workspace->model->custom_operators, step->op->type),
        .inputs = ARENA_ARRAY(workspace->scratch, struct value *, input_count),
        .outputs = ARENA_ARRAY(workspace->scratch, struct value *, output_count),
        .input_count = input_count,
        .output_count = output_count,
        .is_read = is_read,
        .input_ranks = ranks,
    };
    if (!ranks || !is_read || !node->inputs || !node->outputs)
        return fail_no_memory(workspace->error);
    for (size_t i = 0; i < input_count; i++) {
        node->inputs[i] = step->inputs[i]->value;
        ranks[i] = step->inputs[i]->rank;
        if (!node->inputs[i])
            return FAIL(workspace->error, ASSAY_BAD_MODEL, "the init net reads \"%s\", which is an input",
                        step->inputs[i]->name);
    }
    for (size_t i = 0; i < output_count; i++)
        is_read[i] = step->outputs[i]->is_read;
    return ASSAY_OK;
}

static void bind_blob(struct blob *blob, struct value *value, int32_t rank) {
    blob->value = value;
    if (value) {
        value->name = blob->unique_name;
        blob->rank = value->type.shape.rank == ASSAY_OPEN ? rank : value->type.shape.rank;
    }
}

/* So that one import finds every unsupported node, it goes on past each with stand-ins for its outputs. */
static struct value *new_stand_in(struct builder *builder) {
    struct value *value = builder_allocate(builder, 1, sizeof *value);
    if (value)
        value->type = (struct type){.dtype = ASSAY_FLOAT32, .shape = OPEN_SHAPE};
    return value;
}

static assay_status translate_step(struct importer *importer, const struct step *step, struct source_node *source) {
    struct builder *builder = &importer->builder;
    struct caffe2_node node;
    TRY(start_node(importer, step, &node));
    caffe2_translate(&node);

    bool is_guesswork = false, is_built = builder->status == ASSAY_OK;
    for (size_t i = 0; i < node.input_count; i++)
        is_guesswork |= step->inputs[i]->is_stand_in;
    if (!is_built)
        error_unname_node(builder->error, source);
    if (builder->status == ASSAY_UNSUPPORTED && !is_guesswork)
        caffe2_refuse(&node, "%s", builder->error->message);
    if ((node.refusal || is_guesswork) && (builder->status == ASSAY_UNSUPPORTED || builder->status == ASSAY_BAD_MODEL))
        builder->status = ASSAY_OK;
    source->info.unsupported = node.refusal;
    importer->has_refusals |= node.refusal != NULL;
    for (size_t i = 0; i < node.output_count && builder->status == ASSAY_OK; i++) {
        step->outputs[i]->is_stand_in = node.refusal || is_guesswork;
        if (is_built && !node.refusal)
            bind_blob(step->outputs[i], node.outputs[i], i == 0 ? node.rank : ASSAY_OPEN);
        else
            bind_blob(step->outputs[i], new_stand_in(builder), ASSAY_OPEN);
    }
    return builder->status;
}

static assay_status import_step(struct importer *importer, const struct step *step) {
    struct imported_model *model = importer->workspace->model;
    struct builder *builder = &importer->builder;
    const struct graph *graph = builder->graph;
    size_t first_value = graph->values.count, first_node = graph->nodes.count;
    struct source_node *source = new_source(importer, step);
    if (!source)
        return fail_no_memory(builder->error);
    builder->source = source;
    assay_status status = translate_step(importer, step, source);
    if (status != ASSAY_OK) {
        error_name_node(builder->error, &(struct node){.source = source});
        return status;
    }
    /* What merely supplies a weight is no node of the model. */
    bool is_weight = step->in_init_net && !source->info.unsupported && graph->nodes.count == first_node;
    for (size_t i = first_value; i < graph->values.count; i++) {
        struct value *value = graph->values.items[i];
        model->weight_bytes += value->name && value->data ? type_bytes(&value->type) : 0;
        value->source = is_weight ? NULL : value->source;
    }
    return is_weight || LIST_PUSH(model->arena, &model->nodes, source) ? ASSAY_OK : fail_no_memory(builder->error);
}

/* NULL if memory has run out. */
static assay_value_info *describe(struct arena *arena, const struct blob *blob) {
    assay_value_info info = {
        .name = blob->unique_name, .dtype = blob->value->type.dtype, .shape = blob->value->type.shape};
    if (info.shape.rank == ASSAY_OPEN)
        for (int32_t i = 0; i < (info.shape.rank = blob->rank); i++)
            info.shape.dims[i] = ASSAY_OPEN;
    return arena_copy(arena, &info, sizeof info);
}

static assay_status declare_inputs(struct importer *importer) {
    const struct workspace *workspace = importer->workspace;
    struct imported_model *model = workspace->model;
    assay_shape *likely = builder_allocate(&importer->builder, workspace->inputs.count, sizeof *likely);
    model->likely_shapes = importer->likely_shapes = likely;
    for (size_t i = 0; likely && i < workspace->inputs.count; i++) {
        struct blob *blob = workspace->inputs.items[i];
        struct type type;
        caffe2_guess_input(blob, &type, &likely[i]);
        bind_blob(blob, builder_input(&importer->builder, blob->unique_name, &type), ASSAY_OPEN);
        TRY(importer->builder.status);
        const assay_value_info *info = describe(model->arena, blob);
        if (!info || !LIST_PUSH(model->arena, &model->inputs, info))
            return fail_no_memory(workspace->error);
    }
    return importer->builder.status;
}

/* A net that declares no outputs gives the results that it makes no use of itself. */
static assay_status find_loose_ends(struct workspace *workspace) {
    for (size_t i = 0; i < workspace->blobs.count; i++) {
        struct blob *blob = workspace->blobs.items[i];
        if (blob->value && !blob->is_read && blob->writer && !blob->writer->in_init_net &&
            !LIST_PUSH(workspace->scratch, &workspace->outputs, blob))
            return fail_no_memory(workspace->error);
    }
    return workspace->outputs.count ? ASSAY_OK : FAIL(workspace->error, ASSAY_BAD_MODEL, "the net has no outputs");
}

static assay_status declare_outputs(struct importer *importer) {
    struct workspace *workspace = importer->workspace;
    struct imported_model *model = workspace->model;
    if (workspace->outputs.count == 0)
        TRY(find_loose_ends(workspace));
    for (size_t i = 0; i < workspace->outputs.count; i++) {
        builder_output(&importer->builder, workspace->outputs.items[i]->value);
        TRY(importer->builder.status);
        const assay_value_info *info = describe(model->arena, workspace->outputs.items[i]);
        if (!info || !LIST_PUSH(model->arena, &model->outputs, info))
            return fail_no_memory(workspace->error);
    }
    return ASSAY_OK;
}

static assay_status build_graph(struct workspace *workspace) {
    struct imported_model *model = workspace->model;
    struct importer importer = {.workspace = workspace, .builder = builder_start(model->arena, workspace->error)};
    importer.builder.shares_data = true;
    TRY(importer.builder.status);
    size_t init_count = workspace->init_net.ops.count;
    for (size_t n = 0; n < init_count; n++)
        if (caffe2_step_runs(&workspace->steps[n]))
            TRY(import_step(&importer, &workspace->steps[n]));
    TRY(declare_inputs(&importer));
    for (size_t n = init_count; n < workspace->step_count; n++)
        TRY(import_step(&importer, &workspace->steps[n]));
    TRY(declare_outputs(&importer));
    model->format = "Caffe2";
    model->producer = "";
    if (importer.has_refusals)
        return ASSAY_OK;
    model->graph = importer.builder.graph;
    return caffe2_guess_picture_size(model->graph, model->arena->allocator, importer.likely_shapes, workspace->error);
}

static assay_status read_init_net(struct workspace *workspace, const char *path, struct bytes *file) {
    TRY(file_map(path, file, workspace->error));
    if (file->length > 0)
        TRY(refuse_foreign(*file, "a Caffe2 net", workspace->error));
    workspace->has_init_net = true;
    return caffe2_read_net(*file, workspace->scratch, &workspace->init_net, workspace->error);
}

static assay_status import_nets(struct workspace *workspace, struct bytes file, const char *predict_path,
                                struct bytes *init_file) {
    TRY(caffe2_read_net(file, workspace->scratch, &workspace->predict_net, workspace->error));
    const char *init_path = workspace->model->init_net;
    if (!init_path && predict_path)
        TRY(caffe2_find_init_net(predict_path, workspace->scratch, &init_path, workspace->error));
    bool is_found = init_path && !workspace->model->init_net;
    assay_status status = is_found ? check_links(init_path, NULL, predict_path, workspace->error) : ASSAY_OK;
    if (status == ASSAY_OK && init_path)
        status = read_init_net(workspace, init_path, init_file);
    if (status != ASSAY_OK) {
        error_prefix(workspace->error, "its init net %s", init_path);
        return status;
    }
    TRY(caffe2_link_blobs(workspace));
    TRY(caffe2_find_inputs(workspace));
    TRY(caffe2_name_blobs(workspace));
    return build_graph(workspace);
}

assay_status caffe2_import(struct bytes file, const char *path, struct imported_model *model, assay_error *error) {
    struct arena scratch = {.allocator = model->arena->allocator};
    struct workspace workspace = {.model = model, .scratch = &scratch, .error = error};
    struct bytes init_file = {0};
    assay_status status = import_nets(&workspace, file, path, &init_file);
    file_unmap(&init_file);
    arena_release(&scratch);
    return status;
}
