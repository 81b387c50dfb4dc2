#include "plan/program.h"

#include "passes/passes.h"
#include "plan/device.h"

#include <string.h>

/* Copies the part of the source that leads to the outputs, and to the next values of its variables. */
static void copy_source(struct builder *builder, const struct graph *source, const struct value_list *outputs) {
    struct value **values = builder_allocate(builder, source->values.count, sizeof(struct value *));
    bool *wanted = builder_allocate(builder, source->values.count, sizeof *wanted);
    struct node **nodes = builder_allocate(builder, source->nodes.count, sizeof(struct node *));
    size_t output_count = outputs->count + source->state.count;
    struct value **ends = builder_allocate(builder, output_count, sizeof(struct value *));
    if (!values || !wanted || !nodes || !ends)
        return;
    for (size_t i = 0; i < output_count; i++) {
        ends[i] =
            i < outputs->count ? outputs->items[i] : source->outputs.items[source->outputs.count - output_count + i];
        wanted[ends[i]->id] = true;
    }
    size_t first = source->nodes.count;
    for (size_t n = source->nodes.count; n-- > 0;) {
        struct node *node = source->nodes.items[n];
        bool is_wanted = false;
        for (size_t i = 0; i < node->output_count; i++)
            is_wanted |= wanted[node->outputs[i]->id];
        if (!is_wanted)
            continue;
        nodes[--first] = node;
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i])
                wanted[node->inputs[i]->id] = true;
    }

    for (size_t i = 0; i < source->inputs.count; i++) {
        const struct value *input = source->inputs.items[i];
        specialize_bind(builder, input, builder_input(builder, input->name, &input->type), values);
    }
    specialize_nodes(builder, nodes + first, source->nodes.count - first, values, NULL);
    for (size_t i = 0; i < output_count; i++)
        builder_output(builder, specialize_value(builder, ends[i], values));
    if (builder->status == ASSAY_OK)
        remove_dead_code(builder->graph);
}

static assay_status build_routine(struct program *program, const struct graph *source, const struct value_list *outputs,
                                  struct thread_pool *pool, const struct routine **built, assay_error *error) {
    struct builder builder = builder_start(&program->arena, error);
    builder.shares_data = true;
    builder.pool = pool;
    struct routine *routine = builder_allocate(&builder, 1, sizeof *routine);
    copy_source(&builder, source, outputs);
    TRY(passes_run(&builder, program->backend->model_passes));
    TRY(passes_run(&builder, (const struct pass *const[]){&pass_fold_constants, &pass_own_outputs, NULL}));

    *routine = (struct routine){.index = program->routine_count++, .source = source, .graph = builder.graph};
    routine->settles_shape = ARENA_ARRAY(&program->arena, bool, builder.graph->values.count);
    if (routine->settles_shape)
        mark_shape_sources(routine->graph, routine->settles_shape);
    if (!routine->settles_shape || !routine_divide(routine, &program->arena))
        return fail_no_memory(error);
    for (size_t i = 0; i < routine->stages.count; i++) {
        struct stage *stage = &routine->stages.items[i];
        stage->index = program->stage_count++;
        for (size_t j = 0; j < MAX_SUBGRAPHS && stage->dynamic.node && stage->dynamic.node->subgraphs[j]; j++) {
            const struct graph *body = stage->dynamic.node->subgraphs[j];
            TRY(build_routine(program, body, &body->outputs, pool, &stage->bodies[j], error));
        }
    }
    *built = routine;
    return ASSAY_OK;
}

static void program_destroy(struct program *program) {
    const assay_allocator *allocator = program->arena.allocator;
    arena_release(&program->arena);
    memory_release(allocator, program);
}

static assay_status program_create(struct program_cache *cache, const struct graph *source,
                                   const struct backend *backend, const struct value_list *outputs,
                                   struct thread_pool *pool, struct program **created, assay_error *error) {
    struct program *program = memory_allocate(cache->allocator, sizeof *program);
    if (!program)
        return fail_no_memory(error);
    *program =
        (struct program){.backend = backend, .arena = {.allocator = cache->allocator}, .weights = &cache->weights};
    program->outputs.items = arena_copy(&program->arena, outputs->items, outputs->count * sizeof(struct value *));
    program->outputs.count = outputs->count;
    assay_status status = program->outputs.items ? build_routine(program, source, outputs, pool, &program->main, error)
                                                 : fail_no_memory(error);
    if (status != ASSAY_OK)
        program_destroy(program);
    else
        *created = program;
    return status;
}

void program_cache_start(struct program_cache *cache, const assay_allocator *allocator,
                         const struct mapping_list *files) {
    *cache = (struct program_cache){
        .allocator = allocator,
        .weights = {.arena = {.allocator = allocator, .wants_huge_pages = true}, .files = files}};
    pthread_mutex_init(&cache->weights.lock, NULL);
    pthread_mutex_init(&cache->lock, NULL);
}

void program_cache_drop_programs(struct program_cache *cache) {
    for (struct program *program = cache->programs, *next; program; program = next) {
        next = program->next;
        program_destroy(program);
    }
    cache->programs = NULL;
}

void program_cache_release(struct program_cache *cache) {
    program_cache_drop_programs(cache);
    device_release_all(&cache->weights.on_devices);
    arena_release(&cache->weights.arena);
    pthread_mutex_destroy(&cache->weights.lock);
    pthread_mutex_destroy(&cache->lock);
}

static bool program_serves(const struct program *program, const struct backend *backend,
                           const struct value_list *outputs) {
    if (program->backend != backend || program->outputs.count != outputs->count)
        return false;
    return !outputs->count || !memcmp(program->outputs.items, outputs->items, outputs->count * sizeof(struct value *));
}

assay_status program_cache_get(struct program_cache *cache, const struct graph *source, const struct backend *backend,
                               const struct value_list *outputs, struct thread_pool *pool, struct program **found,
                               assay_error *error) {
    pthread_mutex_lock(&cache->lock);
    struct program *program = cache->programs;
    while (program && !program_serves(program, backend, outputs))
        program = program->next;
    assay_status status = ASSAY_OK;
    if (!program && (status = program_create(cache, source, backend, outputs, pool, &program, error)) == ASSAY_OK) {
        program->next = cache->programs;
        cache->programs = program;
        const struct mapping_list *files = cache->weights.files;
        for (size_t i = 0; i < files->count; i++) /* what the importer has read, and the passes have made copies of */
            weights_give_back(&cache->weights, files->items[i]);
    }
    pthread_mutex_unlock(&cache->lock);
    *found = program;
    return status;
}
