#include "api/session.h"

#include "backends/backends.h"
#include "base/map.h"
#include "base/watch.h"
#include "graph/tensor.h"
#include "plan/device.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_CACHED_PLANS = 16 };

static bool put_name(struct map *named, struct arena *arena, const char *name, struct value *value) {
    return !name || map_put(named, arena, name, strlen(name), value);
}

/* The first tensor of a name has it, unless a signature gives that name to an output. */
static bool index_tensors(const assay_model *model, struct arena *arena, struct map *named) {
    const struct graph *graph = model->imported.graph;
    bool succeeded = true;
    for (size_t i = graph->values.count; i-- > 0 && succeeded;)
        succeeded = put_name(named, arena, graph->values.items[i]->name, graph->values.items[i]);
    for (size_t i = model->info.output_count; i-- > 0 && succeeded;)
        succeeded = put_name(named, arena, model->info.outputs[i]->name, graph->outputs.items[i]);
    return succeeded;
}

static assay_status fail_unknown_tensor(const struct graph *graph, const char *name, assay_error *error) {
    error_set(error, ASSAY_BAD_ARGUMENT, "the model's main graph has no tensor named \"%s\"", name);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const struct node *node = graph->nodes.items[i];
        if (node->source && node->outputs[0]->name && strcmp(node->source->info.name, name) == 0) {
            error_append(error, "\nhint: that is a node; its result is \"%s\"", node->outputs[0]->name);
            break;
        }
    }
    return ASSAY_BAD_ARGUMENT;
}

static assay_status choose_outputs(assay_session *session, const assay_session_options *options,
                                   struct value_list *outputs, assay_error *error) {
    const assay_model *model = session->model;
    const struct graph *graph = model->imported.graph;
    size_t count = options->output_count ? options->output_count : model->info.output_count;
    const char **names = ARENA_ARRAY(&session->arena, const char *, count);
    *outputs = (struct value_list){ARENA_ARRAY(&session->arena, struct value *, count), count, count};
    session->outputs = ARENA_ARRAY(&session->arena, assay_tensor, count);
    struct map named = {0};
    if (!names || !outputs->items || !session->outputs ||
        (options->output_count && !index_tensors(model, &session->arena, &named)))
        return fail_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        if (!options->output_count) {
            outputs->items[i] = graph->outputs.items[i];
            names[i] = model->info.outputs[i]->name;
            continue;
        }
        if (!options->outputs || !options->outputs[i])
            return FAIL(error, ASSAY_BAD_ARGUMENT, "the name of output %zu is missing", i);
        outputs->items[i] = map_get(&named, options->outputs[i], strlen(options->outputs[i]));
        if (!outputs->items[i])
            return fail_unknown_tensor(graph, options->outputs[i], error);
        names[i] = arena_format(&session->arena, "%s", options->outputs[i]);
        if (!names[i])
            return fail_no_memory(error);
    }
    session->info.output_count = count;
    session->info.output_names = names;
    return ASSAY_OK;
}

assay_status session_select_backend(const char *name, const char *isa, const char *device,
                                    const struct backend **backend, assay_error *error) {
    const char *isa_cap = isa ? isa : getenv("ASSAY_ISA");
    return backend_select(name, isa_cap && *isa_cap ? isa_cap : NULL, device, backend, error);
}

assay_status session_create_pool(const assay_model *model, size_t threads, double timeout, struct thread_pool **pool,
                                 assay_error *error) {
    if (threads > MAX_THREADS)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "%zu threads are more than the limit of %d", threads, MAX_THREADS);
    TRY(pool_create(&model->allocator, threads ? threads : available_processors(), pool, error));
    return watch_set_timeout(pool_watch(*pool), timeout, error);
}

static assay_status start_session(assay_session *session, const struct backend *backend,
                                  const assay_session_options *options, assay_error *error) {
    const assay_model *model = session->model;
    const struct library *library = model->library.description; /* which brings its own kernels and threads */
    if (library && backend->device)
        return FAIL(error, ASSAY_UNSUPPORTED, "a compiled library runs on the CPU alone, not on the back end %s",
                    backend->name);
    if (!session->borrows_pool)
        TRY(session_create_pool(model, library ? 1 : options->threads, options->timeout, &session->pool, error));
    session->info =
        library
            ? (assay_session_info){.backend = "compiled", .isa = library->isa, .threads = library->threads}
            : (assay_session_info){.backend = backend->name, .isa = backend->isa, .threads = pool_size(session->pool)};
    session->info.device = backend->device ? backend->device->name : NULL;
    struct value_list outputs;
    TRY(choose_outputs(session, options, &outputs, error));
    struct program *program;
    struct watch *watch = pool_watch(session->pool);
    watch_begin(watch);
    TRY(watch_end(watch, program_cache_get(model->programs, model->imported.graph, backend, &outputs, session->pool,
                                           &program, error)));
    return executor_start(&session->executor, program, session->pool,
                          options->cached_plans ? options->cached_plans : DEFAULT_CACHED_PLANS, error);
}

static assay_status new_session(const assay_model *model, const struct backend *backend, struct thread_pool *pool,
                                const assay_session_options *options, assay_session **created, assay_error *error) {
    TRY(model_check_supported(model, error));
    struct arena arena = {.allocator = &model->allocator};
    assay_session *session = ARENA_NEW(&arena, assay_session);
    if (!session)
        return fail_no_memory(error);
    *session = (assay_session){.model = model, .arena = arena, .pool = pool, .borrows_pool = pool != NULL};
    assay_status status = start_session(session, backend, options, error);
    if (status != ASSAY_OK)
        assay_session_close(session);
    else
        *created = session;
    return status;
}

assay_status session_create(const assay_model *model, const struct backend *backend,
                            const assay_session_options *options, assay_session **session, assay_error *error) {
    return model_explain(model, "preparing a session", new_session(model, backend, NULL, options, session, error),
                         error);
}

double session_timeout(const assay_session *session) {
    return pool_watch(session->pool)->timeout;
}

assay_status session_create_on(const assay_model *model, const struct backend *backend, struct thread_pool *pool,
                               assay_session **session, assay_error *error) {
    return new_session(model, backend, pool, &(assay_session_options){0}, session, error);
}

assay_status assay_session_create(const assay_model *model, const assay_session_options *given, assay_session **session,
                                  assay_error *error) {
    if (session)
        *session = NULL;
    if (!model || !session)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_session_create needs a model and a place for the session");
    assay_session_options options;
    TRY(options_copy(&options, sizeof options, given, error));
    const struct backend *backend;
    TRY(session_select_backend(options.backend, options.isa, options.device, &backend, error));
    return session_create(model, backend, &options, session, error);
}

void assay_session_close(assay_session *session) {
    if (!session)
        return;
    executor_release(&session->executor);
    if (!session->borrows_pool)
        pool_destroy(session->pool);
    arena_release(&session->arena);
}

const assay_session_info *assay_session_describe(const assay_session *session) {
    return session ? &session->info : NULL;
}

/* Feeding a result back is a habit from runtimes that copy. Here the run would overwrite it, or free it, as it reads.
 */
static assay_status check_not_own_output(const assay_session *session, const assay_tensor *tensor, assay_error *error) {
    enum { MOST_CHECKED = 512 }; /* or setting all inputs of a very wide model would take quadratic time */
    const struct executor *executor = &session->executor;
    for (size_t i = 0; tensor->data && i < session->info.output_count && i < MOST_CHECKED; i++)
        if (tensor->data == executor_output(executor, executor->program->main, i)->owned.data)
            return FAIL(error, ASSAY_BAD_ARGUMENT,
                        "the next run overwrites output %zu, so it cannot be an input: use assay_session_take_output",
                        i);
    return ASSAY_OK;
}

assay_status assay_session_set_input(assay_session *session, size_t index, const assay_tensor *tensor,
                                     assay_error *error) {
    static const union cell no_elements;
    if (!session || !tensor)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_session_set_input needs a session and a tensor");
    const assay_model_info *info = &session->model->info;
    if (index >= info->input_count)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "there is no input %zu: the model has %zu", index, info->input_count);
    TRY(check_not_own_output(session, tensor, error));
    TRY(input_check(info->inputs[index], tensor, error));
    const void *data = shape_count(&tensor->shape) ? tensor->data : &no_elements;
    if (!data || (uintptr_t)data % assay_dtype_size(tensor->dtype) != 0)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the data of input \"%s\" is %s", info->inputs[index]->name,
                    data ? "not aligned for its type" : "NULL");
    executor_inputs(&session->executor)[index] = (struct tensor){{tensor->dtype, tensor->shape, NULL}, (void *)data};
    return ASSAY_OK;
}

assay_status assay_session_set_output_buffer(assay_session *session, size_t index, void *buffer, size_t capacity,
                                             assay_error *error) {
    if (!session || index >= session->info.output_count)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the session has no output %zu", index);
    const struct program *program = session->executor.program;
    if ((uintptr_t)buffer % assay_dtype_size(program->outputs.items[index]->type.dtype) != 0)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the buffer of output %zu is not aligned for its type", index);
    executor_output(&session->executor, program->main, index)->lent = (struct buffer){buffer, capacity};
    return ASSAY_OK;
}

assay_status session_check_inputs(const assay_session *session, assay_error *error) {
    if (!session)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the session is NULL");
    const assay_model_info *info = &session->model->info;
    for (size_t i = 0; i < info->input_count; i++)
        if (!executor_inputs(&session->executor)[i].data)
            return FAIL(error, ASSAY_BAD_ARGUMENT, "input \"%s\" has not been set", info->inputs[i]->name);
    return ASSAY_OK;
}

/* Where the model leaves shapes open, a contradiction found while planning is more likely the inputs' fault. */
static assay_status blame_open_shapes(const assay_session *session, assay_status status, assay_error *error) {
    const assay_model_info *info = &session->model->info;
    assay_status blamed = status;
    for (size_t i = 0; i < info->input_count && status == ASSAY_BAD_MODEL; i++) {
        if (shape_is_known(&info->inputs[i]->shape))
            continue;
        error_append(error, "%s", blamed == status ? "\nthe model cannot run when input " : " and ");
        error_append(error, "\"%s\" has shape %s", info->inputs[i]->name,
                     shape_text(&executor_inputs(&session->executor)[i].type.shape).text);
        blamed = ASSAY_BAD_INPUT;
    }
    if (error && blamed != ASSAY_OK)
        error->status = blamed;
    return blamed;
}

static assay_status finish_call(const assay_session *session, const char *activity, assay_status status,
                                assay_error *error) {
    status = watch_end(pool_watch(session->pool), status);
    return blame_open_shapes(session, model_explain(session->model, activity, status, error), error);
}

assay_status session_plan(assay_session *session, struct observer *observer, assay_error *error) {
    TRY(session_check_inputs(session, error));
    session->has_outputs = false;
    watch_begin(pool_watch(session->pool));
    return finish_call(session, "planning", executor_plan(&session->executor, observer, error), error);
}

assay_status session_run(assay_session *session, struct observer *observer, assay_error *error) {
    TRY(session_check_inputs(session, error));
    session->has_outputs = false;
    struct executor *executor = &session->executor;
    watch_begin(pool_watch(session->pool));
    const char *activity = observer && observer->reads_results ? "verifying" : "the run";
    TRY(finish_call(session, activity, executor_run(executor, observer, error), error));
    for (size_t i = 0; i < session->info.output_count; i++) {
        const struct tensor *result = &executor_output(executor, executor->program->main, i)->tensor;
        session->outputs[i] = (assay_tensor){result->type.dtype, result->type.shape, result->data};
    }
    session->has_outputs = true;
    return ASSAY_OK;
}

assay_status assay_session_prepare(assay_session *session, assay_error *error) {
    return session_plan(session, NULL, error);
}

assay_status assay_session_run(assay_session *session, assay_error *error) {
    return session_run(session, NULL, error);
}

void assay_session_cancel(assay_session *session) {
    if (session)
        watch_cancel(pool_watch(session->pool));
}

const assay_tensor *assay_session_output(const assay_session *session, size_t index) {
    if (!session || !session->has_outputs || index >= session->info.output_count)
        return NULL;
    return session->outputs[index].dtype == ASSAY_NO_DTYPE ? NULL : &session->outputs[index];
}

assay_status assay_session_take_output(assay_session *session, size_t index, assay_tensor **tensor,
                                       assay_error *error) {
    if (tensor)
        *tensor = NULL;
    const assay_tensor *output = assay_session_output(session, index);
    if (!output || !tensor)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "there is no output %zu to take, or no place for it", index);
    struct slot *slot = executor_output(&session->executor, session->executor.program->main, index);
    if (output->data != slot->owned.data)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "output %zu lies in a buffer of yours, so it cannot be taken", index);
    *tensor = tensor_adopt(output, &session->model->allocator);
    if (!*tensor)
        return fail_no_memory(error);
    slot->owned = (struct buffer){0};
    session->outputs[index] = (assay_tensor){.dtype = ASSAY_NO_DTYPE};
    return ASSAY_OK;
}

void assay_session_reset(assay_session *session) {
    if (session)
        session->executor.state_is_initial = true;
}
