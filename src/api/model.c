#include "api/model.h"

#include "base/budget.h"
#include "base/map.h"
#include "formats/caffe2/pair.h"
#include "formats/nnpackage.h"
#include "ops/print.h"
#include "plan/program.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *assay_version(void) {
    return ASSAY_VERSION;
}

static assay_status settle_allocator(const assay_allocator **allocator, assay_error *error) {
    if (!*allocator)
        *allocator = &system_allocator;
    if (!(*allocator)->allocate || !(*allocator)->release)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "an allocator needs both of its functions");
    return ASSAY_OK;
}

assay_status model_create(const assay_allocator *allocator, assay_model **created, assay_error *error) {
    TRY(settle_allocator(&allocator, error));
    assay_model *model = memory_allocate(allocator, sizeof *model);
    if (!model)
        return fail_no_memory(error);
    *model = (assay_model){.allocator = *allocator, .holders = 1};
    model->arena.allocator = &model->allocator;
    model->imported.arena = &model->arena;
    model->programs = ARENA_NEW(&model->arena, struct program_cache);
    if (!model->programs) {
        assay_model_close(model);
        return fail_no_memory(error);
    }
    program_cache_start(model->programs, &model->allocator, &model->imported.mappings);
    *created = model;
    return ASSAY_OK;
}

assay_status model_explain(const assay_model *model, const char *activity, assay_status status, assay_error *error) {
    return model ? budget_explain(&model->allocator, activity, status, error) : status;
}

const assay_model *model_retain(const assay_model *model) {
    atomic_fetch_add(&((assay_model *)model)->holders, 1);
    return model;
}

assay_status model_twin(const assay_model *model, assay_model **created, assay_error *error) {
    TRY(model_create(&model->allocator, created, error));
    assay_model *twin = *created;
    twin->lender = model_retain(model);
    twin->imported.graph = model->imported.graph;
    twin->info = model->info;
    twin->hints = model->hints;
    return ASSAY_OK;
}

static void model_destroy(assay_model *model) {
    if (model->programs)
        program_cache_release(model->programs);
    for (size_t i = 0; i < model->imported.mappings.count; i++)
        file_unmap(&model->imported.mappings.items[i]);
    library_unload(&model->library);
    arena_release(&model->arena);
    assay_allocator allocator = model->allocator;
    memory_release(&allocator, model);
}

void assay_model_close(assay_model *model) {
    while (model && atomic_fetch_sub(&model->holders, 1) == 1) {
        assay_model *parent = (assay_model *)(model->parent ? model->parent : model->lender);
        model_destroy(model);
        model = parent;
    }
}

assay_status model_finish_for_running(assay_model *model, assay_error *error) {
    const struct imported_model *imported = &model->imported;
    const assay_node_info **nodes = ARENA_ARRAY(&model->arena, const assay_node_info *, imported->nodes.count);
    if (!nodes)
        return fail_no_memory(error);
    for (size_t i = 0; i < imported->nodes.count; i++)
        nodes[i] = &imported->nodes.items[i]->info;
    model->info = (assay_model_info){
        .format = imported->format,
        .producer = imported->producer,
        .input_count = imported->inputs.count,
        .inputs = imported->inputs.items,
        .output_count = imported->outputs.count,
        .outputs = imported->outputs.items,
        .node_count = imported->nodes.count,
        .nodes = nodes,
        .weight_bytes = imported->weight_bytes,
        .stateful = imported->graph && imported->graph->state.count > 0,
        .roundings_flip = imported->roundings_flip,
    };
    return imported->graph ? graph_check(imported->graph, error) : ASSAY_OK;
}

assay_status model_finish(assay_model *model, assay_error *error) {
    TRY(model_finish_for_running(model, error));
    TRY(input_hints_find(&model->imported, &model->hints, error));
    return model->imported.graph && !model->library.handle ? model_find_topology(model, error) : ASSAY_OK;
}

assay_shape model_default_shape(const assay_model *model, size_t input) {
    return model->imported.likely_shapes ? model->imported.likely_shapes[input] : model->info.inputs[input]->shape;
}

struct refusal {
    const assay_node_info *first;
    size_t count;
};

assay_status model_check_supported(const assay_model *model, assay_error *error) {
    if (model->imported.graph)
        return ASSAY_OK;
    struct arena arena = {.allocator = &model->allocator};
    struct map by_cause = {0};
    struct refusal *refusals = ARENA_ARRAY(&arena, struct refusal, model->info.node_count);
    size_t count = 0;
    bool has_memory = refusals;
    for (size_t i = 0; has_memory && i < model->info.node_count; i++) {
        const assay_node_info *node = model->info.nodes[i];
        const char *cause = node->unsupported ? arena_format(&arena, "%s %s", node->op_type, node->unsupported) : NULL;
        struct refusal *refusal = cause ? map_get(&by_cause, cause, strlen(cause)) : NULL;
        if (refusal)
            refusal->count++;
        else if (cause && map_put(&by_cause, &arena, cause, strlen(cause), &refusals[count]))
            refusals[count++] = (struct refusal){node, 1};
        else
            has_memory = !node->unsupported;
    }
    error_set(error, ASSAY_UNSUPPORTED, "the model has unsupported operators:");
    bool any_unknown = false;
    for (size_t i = 0; i < count; i++) {
        const assay_node_info *node = refusals[i].first;
        any_unknown |=
            strcmp(node->unsupported, UNKNOWN_OPERATOR) == 0 || strcmp(node->unsupported, UNKNOWN_CUSTOM_OPERATOR) == 0;
        error_append(error, "\n  %s: %s (node \"%.60s\"", node->op_type, node->unsupported, node->name);
        if (refusals[i].count > 1)
            error_append(error, " and %zu more", refusals[i].count - 1);
        error_append(error, ")");
    }
    if (any_unknown)
        error_append(error, "\nhint: a custom operator can be registered through the C API (assay/custom.h)");
    arena_release(&arena);
    return has_memory ? ASSAY_UNSUPPORTED : fail_no_memory(error);
}

assay_status model_check_graph(const assay_model *model, const char *treated, assay_error *error) {
    if (model->library.handle)
        return FAIL(error, ASSAY_UNSUPPORTED,
                    "a compiled library cannot be %s: start from the model that it was made of", treated);
    return model_check_supported(model, error);
}

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* Points *path at the model's own file, by a name that lies in the arena. */
static assay_status find_file(const char **path, struct arena *arena, assay_error *error) {
    bool is_file = !is_folder(*path);
    const char *inside = is_file ? "" : (*path)[strlen(*path) - 1] == '/' ? "model.onnx" : "/model.onnx";
    const char *file = arena_format(arena, "%s%s", *path, inside);
    if (!file)
        return fail_no_memory(error);
    if (is_file || access(file, F_OK) == 0) {
        *path = file;
        return ASSAY_OK;
    }
    TRY(nnpackage_resolve(path, arena, error));
    TRY(caffe2_resolve_folder(path, arena, error));
    if (is_folder(*path))
        return FAIL(error, ASSAY_BAD_FILE,
                    "this folder is no nnpackage, and has no model.onnx or Caffe2 predict net: name the model's file");
    return ASSAY_OK;
}

static assay_status fill_model(assay_model *model, const char *path, struct bytes bytes,
                               const assay_model_options *options, assay_error *error) {
    const char *named = path; /* what a folder leads to is never taken for a library */
    if (path) {
        TRY(find_file(&path, &model->arena, error));
        TRY(file_map(path, &bytes, error));
        if (!LIST_PUSH(&model->arena, &model->imported.mappings, bytes)) {
            file_unmap(&bytes);
            return fail_no_memory(error);
        }
    }
    if (options->allow_library && named && strcmp(path, named) == 0 && is_machine_code(bytes)) {
        TRY(library_load(path, bytes, &model->arena, &model->library, error));
        TRY(library_import(model->library.description, &model->imported, error));
    } else {
        TRY(import_model(bytes, path, &model->imported, error));
    }
    TRY(model_finish(model, error));
    model->info.path = path;
    return options->keep_unsupported ? ASSAY_OK : model_check_supported(model, error);
}

static assay_status load_model(const char *path, struct bytes bytes, const assay_model_options *options,
                               assay_model **opened, assay_error *error) {
    assay_model *model;
    TRY(model_create(options->allocator, &model, error));
    model->imported.rounding = options->rounding;
    model->imported.signature = options->signature ? arena_format(&model->arena, "%s", options->signature) : NULL;
    model->imported.init_net = options->init_net;
    assay_status status = custom_operators_copy(options->custom_operators, options->custom_operator_count,
                                                &model->arena, &model->imported.custom_operators, error);
    if (options->signature && !model->imported.signature)
        status = fail_no_memory(error);
    if (status == ASSAY_OK)
        status = fill_model(model, path, bytes, options, error);
    if (status == ASSAY_OK) {
        *opened = model;
        return status;
    }
    assay_model_close(model);
    if (path)
        error_prefix(error, "%s", path);
    return status;
}

static assay_status open_model(const char *path, struct bytes bytes, const assay_model_options *given,
                               assay_model **opened, assay_error *error) {
    assay_model_options options;
    TRY(options_copy(&options, sizeof options, given, error));
    if ((unsigned)options.rounding > ASSAY_ROUNDING_DOUBLE_UP)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "there is no rounding %d", (int)options.rounding);
    if (!options.max_memory)
        return load_model(path, bytes, &options, opened, error);
    assay_allocator limited;
    TRY(settle_allocator(&options.allocator, error));
    TRY(budget_open(options.allocator, options.max_memory, &limited, error));
    options.allocator = &limited;
    assay_status status = budget_explain(&limited, "loading", load_model(path, bytes, &options, opened, error), error);
    budget_close(&limited);
    return status;
}

assay_status assay_model_open(const char *path, const assay_model_options *options, assay_model **model,
                              assay_error *error) {
    if (model)
        *model = NULL;
    if (!path || !model)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_model_open needs a path and a place for the model");
    return open_model(path, (struct bytes){0}, options, model, error);
}

assay_status assay_model_from_memory(const void *bytes, size_t length, const assay_model_options *options,
                                     assay_model **model, assay_error *error) {
    if (model)
        *model = NULL;
    if ((!bytes && length) || !model)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_model_from_memory needs bytes and a place for the model");
    return open_model(NULL, (struct bytes){bytes, length}, options, model, error);
}

const assay_model_info *assay_model_describe(const assay_model *model) {
    return model ? &model->info : NULL;
}

assay_status assay_model_print(const assay_model *model, assay_graph_style style, assay_write_fn *write, void *user,
                               assay_error *error) {
    if (!model || !write)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_model_print needs a model and a function to write with");
    TRY(model_check_supported(model, error));
    graph_print(model->imported.graph, style, write, user);
    return ASSAY_OK;
}
