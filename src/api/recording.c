#include "api/recording.h"

#include <string.h>

const struct recorded *recording_find(const assay_recording *recording, const char *name) {
    return name ? map_get(&recording->by_name, name, strlen(name)) : NULL;
}

static bool add_name(assay_recording *recording, const char *name, const struct recorded *tensor) {
    return !name || !tensor || recording_find(recording, name) ||
           map_put(&recording->by_name, &recording->arena, name, strlen(name), (void *)tensor);
}

/* The functions up to `record` return false if memory has run out. */

static bool list_tensors(assay_recording *recording, const assay_tensor *const *inputs) {
    const assay_model *model = recording->model;
    struct arena *arena = &recording->arena;
    for (size_t i = 0; i < model->info.input_count; i++) {
        const struct value *value = model->imported.graph->inputs.items[i];
        struct recorded input = {
            {value->name, value, arena_copy(arena, inputs[i], sizeof *inputs[i])}, NO_MAKER, false, false};
        if (!input.edge.tensor || !LIST_PUSH(arena, &recording->tensors, input))
            return false;
    }
    for (size_t n = 0; n < model->topology.node_count; n++) {
        const assay_node_links *node = model->topology.nodes[n];
        for (size_t i = 0; i < node->output_count; i++)
            if (!LIST_PUSH(arena, &recording->tensors, ((struct recorded){.edge.name = node->outputs[i], .maker = n})))
                return false;
    }
    for (size_t i = 0; i < recording->tensors.count; i++)
        if (!add_name(recording, recording->tensors.items[i].edge.name, &recording->tensors.items[i]))
            return false;
    return true;
}

/* A signature may give the model's inputs and outputs other names than their tensors have. */
static bool mark_ends(assay_recording *recording) {
    const assay_model *model = recording->model;
    for (size_t i = 0; i < model->info.input_count; i++)
        if (!add_name(recording, model->info.inputs[i]->name, &recording->tensors.items[i]))
            return false;
    for (size_t i = 0; i < model->info.output_count; i++) {
        struct recorded *output =
            (struct recorded *)recording_find(recording, model->imported.graph->outputs.items[i]->name);
        if (output)
            output->is_output = true;
        if (!add_name(recording, model->info.outputs[i]->name, output))
            return false;
    }
    return true;
}

/* Takes the session's results, which follow the model's inputs in the list. */
static bool take_results(assay_recording *recording) {
    const struct graph *graph = recording->model->imported.graph;
    bool *is_fixed = ARENA_ARRAY(&recording->arena, bool, graph->values.count);
    if (!is_fixed)
        return false;
    graph_find_fixed_values(graph, is_fixed);
    size_t first = recording->model->info.input_count;
    for (size_t i = first; i < recording->tensors.count; i++) {
        struct recorded *tensor = &recording->tensors.items[i];
        tensor->edge.value = recording->session->executor.program->outputs.items[i - first];
        tensor->edge.tensor = assay_session_output(recording->session, i - first);
        tensor->is_fixed = is_fixed[tensor->edge.value->id];
    }
    return true;
}

static assay_status record(assay_recording *recording, const assay_tensor *const *inputs, assay_session_options options,
                           assay_error *error) {
    size_t input_count = recording->model->info.input_count;
    if (!list_tensors(recording, inputs) || !mark_ends(recording))
        return fail_no_memory(error);
    options.output_count = recording->tensors.count - input_count;
    const char **names = ARENA_ARRAY(&recording->arena, const char *, options.output_count);
    if (!names)
        return fail_no_memory(error);
    for (size_t i = 0; i < options.output_count; i++)
        names[i] = recording->tensors.items[input_count + i].edge.name;
    options.outputs = names;
    options.size = sizeof options;
    TRY(assay_session_create(recording->model, &options, &recording->session, error));
    for (size_t i = 0; i < input_count; i++)
        TRY(assay_session_set_input(recording->session, i, inputs[i], error));
    TRY(assay_session_run(recording->session, error));
    return take_results(recording) ? ASSAY_OK : fail_no_memory(error);
}

assay_status assay_model_record(const assay_model *model, const assay_tensor *const *inputs,
                                const assay_session_options *given, assay_recording **recorded, assay_error *error) {
    if (recorded)
        *recorded = NULL;
    if (!model || !recorded)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_model_record needs a model and a place for the recording");
    for (size_t i = 0; i < model->info.input_count; i++)
        if (!inputs || !inputs[i])
            return FAIL(error, ASSAY_BAD_ARGUMENT, "input \"%s\" is missing", model->info.inputs[i]->name);
    assay_session_options options;
    TRY(options_copy(&options, sizeof options, given, error));
    TRY(model_check_graph(model, "recorded", error));
    struct arena arena = {.allocator = &model->allocator};
    assay_recording *recording = ARENA_NEW(&arena, assay_recording);
    if (!recording)
        return fail_no_memory(error);
    *recording = (assay_recording){.arena = arena, .model = model};
    assay_status status = record(recording, inputs, options, error);
    if (status != ASSAY_OK)
        assay_recording_free(recording);
    else
        *recorded = recording;
    return status;
}

const assay_tensor *assay_recording_find(const assay_recording *recording, const char *name) {
    const struct recorded *found = recording ? recording_find(recording, name) : NULL;
    return found ? found->edge.tensor : NULL;
}

void assay_recording_free(assay_recording *recording) {
    if (!recording)
        return;
    assay_session_close(recording->session);
    arena_release(&recording->arena);
}
