#include "quantize/ranking/simulation.h"

#include "api/session.h"
#include "passes/passes.h"

/* Some nodes of the graph, as a graph of their own. */
struct stretch {
    struct arena arena;
    struct value_list inputs, outputs; /* of the whole graph */
    size_t end;
    const struct integer_grid **grid_of; /* by value id */
    struct executor executor;
    struct tensor *results;
};

static bool is_live(const struct simulation *simulation, const struct value *value, size_t position) {
    return !value->data && value->use_count && value_birth(value) <= position &&
           simulation->last_use[value->id] >= position;
}

static void round_result(struct builder *builder, const struct stretch *stretch, const struct value *value,
                         struct value **copies) {
    const struct integer_grid *grid = stretch->grid_of[value->id];
    if (!grid)
        return;
    struct node_spec spec = {.op = &op_quantize, .inputs = &copies[value->id], .input_count = 1};
    spec.result = &grid->stored;
    const struct node *codes = builder_node(builder, &spec);
    if (codes)
        copies[value->id] = BUILD(builder, &op_dequantize, &(struct cast_attrs){ASSAY_FLOAT32}, codes->outputs[0]);
}

/* The floats that round_result has rounded to make this copy. */
static struct value *unrounded(const struct value *copy) {
    return copy->producer->inputs[0]->producer->inputs[0];
}

static void copy_node(struct builder *builder, const struct stretch *stretch, struct node *node,
                      struct value **copies) {
    specialize_nodes(builder, &node, 1, copies, NULL);
    struct node *copy = builder->status == ASSAY_OK ? copies[node->outputs[0]->id]->producer : NULL;
    for (size_t i = 0; copy && i < node->input_count; i++) {
        const struct integer_grid *grid = node->inputs[i] ? stretch->grid_of[node->inputs[i]->id] : NULL;
        if (grid && grid_is_bypassed(grid, node))
            copy->inputs[i] = unrounded(copy->inputs[i]);
    }
    for (size_t i = 0; i < node->output_count; i++)
        round_result(builder, stretch, node->outputs[i], copies);
}

static void build_stretch(struct builder *builder, const struct simulation *simulation, const struct stretch *stretch) {
    const struct graph *graph = simulation->graph;
    struct value **copies = builder_allocate(builder, graph->values.count, sizeof(struct value *));
    for (size_t i = 0; copies && i < graph->values.count; i++) {
        const struct integer_grid *grid = stretch->grid_of[i];
        const struct value *value = graph->values.items[i];
        if (grid && is_of_weights(grid))
            copies[i] = builder_constant(builder, &value->type, grid->rounded[value == grid->subject ? 0 : 1]);
    }
    for (size_t i = 0; copies && i < stretch->inputs.count; i++) {
        const struct value *input = stretch->inputs.items[i];
        copies[input->id] = builder_input(builder, input->name, &input->type);
        round_result(builder, stretch, input, copies);
    }
    for (size_t n = simulation->position; copies && n < stretch->end; n++)
        copy_node(builder, stretch, graph->nodes.items[n], copies);
    for (size_t i = 0; copies && i < stretch->outputs.count; i++)
        builder_output(builder, specialize_value(builder, stretch->outputs.items[i], copies));
}

static assay_status stretch_start(struct stretch *stretch, struct simulation *simulation,
                                  struct integer_grid *const *grids, size_t grid_count, assay_error *error) {
    const struct value_list *values = &simulation->graph->values;
    stretch->grid_of = ARENA_ARRAY(&stretch->arena, const struct integer_grid *, values->count);
    stretch->results = ARENA_ARRAY(&stretch->arena, struct tensor, stretch->outputs.count);
    if (!stretch->grid_of || !stretch->results)
        return fail_no_memory(error);
    for (size_t g = 0; g < grid_count; g++)
        for (size_t i = 0; i < grids[g]->values.count; i++)
            stretch->grid_of[grids[g]->values.items[i]->id] = grids[g];
    for (size_t i = 0; i < values->count; i++)
        if (simulation->held[i] && is_live(simulation, values->items[i], simulation->position) &&
            !LIST_PUSH(&stretch->arena, &stretch->inputs, values->items[i]))
            return fail_no_memory(error);
    struct builder builder = builder_start(&stretch->arena, error);
    build_stretch(&builder, simulation, stretch);
    TRY(builder.status);
    struct program *program;
    TRY(program_cache_get(&simulation->programs, builder.graph, &simulation->backend, &builder.graph->outputs, NULL,
                          &program, error));
    return executor_start(&stretch->executor, program, simulation->pool, 1, error);
}

static assay_status stretch_run(struct stretch *stretch, const struct simulation *simulation, size_t sample,
                                assay_error *error) {
    struct executor *executor = &stretch->executor;
    for (size_t i = 0; i < stretch->inputs.count; i++)
        executor_inputs(executor)[i] = simulation->held[stretch->inputs.items[i]->id][sample];
    TRY(executor_run(executor, NULL, error));
    for (size_t i = 0; i < stretch->outputs.count; i++)
        stretch->results[i] = executor_output(executor, executor->program->main, i)->tensor;
    return ASSAY_OK;
}

/* Packed weights are known by the address of their originals. Those of a subgraph may lie in the program,
 * as may any constant that a device has been sent. */
static void stretch_release(struct stretch *stretch, struct simulation *simulation) {
    executor_release(&stretch->executor);
    program_cache_drop_programs(&simulation->programs);
    if (simulation->backend.device || graph_find_node(simulation->graph, node_has_subgraphs)) {
        const struct mapping_list *files = simulation->programs.weights.files;
        program_cache_release(&simulation->programs);
        program_cache_start(&simulation->programs, simulation->allocator, files);
    }
    arena_release(&stretch->arena);
}

assay_status simulation_try(struct simulation *simulation, struct integer_grid *const *grids, size_t grid_count,
                            outputs_fn *take, void *user, assay_error *error) {
    struct stretch stretch = {.arena = {.allocator = simulation->allocator},
                              .outputs = simulation->graph->outputs,
                              .end = simulation->graph->nodes.count};
    assay_status status = stretch_start(&stretch, simulation, grids, grid_count, error);
    for (size_t s = 0; s < simulation->sample_count && status == ASSAY_OK; s++) {
        status = stretch_run(&stretch, simulation, s, error);
        if (status == ASSAY_OK)
            take(user, s, stretch.results);
    }
    stretch_release(&stretch, simulation);
    return status;
}

/* ---- The tensors in hand ---- */

/* The graph's inputs are borrowed, and stay. */
static void let_go(struct simulation *simulation, size_t position) {
    const struct value_list *values = &simulation->graph->values;
    for (size_t i = 0; i < values->count; i++) {
        if (!simulation->held[i] || !values->items[i]->producer || is_live(simulation, values->items[i], position))
            continue;
        for (size_t s = 0; s < simulation->sample_count; s++)
            memory_release(simulation->allocator, simulation->held[i][s].data);
        memory_release(simulation->allocator, simulation->held[i]);
        simulation->held[i] = NULL;
    }
    simulation->position = position;
}

static assay_status run_and_hold(struct stretch *stretch, struct simulation *simulation, assay_error *error) {
    const struct value_list *values = &simulation->graph->values;
    for (size_t i = 0; i < values->count; i++)
        if (value_birth(values->items[i]) > simulation->position &&
            is_live(simulation, values->items[i], stretch->end) &&
            !LIST_PUSH(&stretch->arena, &stretch->outputs, values->items[i]))
            return fail_no_memory(error);
    TRY(stretch_start(stretch, simulation, NULL, 0, error));
    for (size_t i = 0; i < stretch->outputs.count; i++) {
        size_t bytes = simulation->sample_count * sizeof(struct tensor);
        struct tensor *tensors = memory_allocate(simulation->allocator, bytes);
        if (!tensors)
            return fail_no_memory(error);
        simulation->held[stretch->outputs.items[i]->id] = memset(tensors, 0, bytes);
    }
    for (size_t s = 0; s < simulation->sample_count; s++) {
        TRY(stretch_run(stretch, simulation, s, error));
        for (size_t i = 0; i < stretch->outputs.count; i++) {
            const struct tensor *result = &stretch->results[i];
            void *data = memory_allocate(simulation->allocator, type_bytes(&result->type));
            if (!data)
                return fail_no_memory(error);
            memcpy(data, result->data, type_bytes(&result->type));
            simulation->held[stretch->outputs.items[i]->id][s] = (struct tensor){result->type, data};
        }
    }
    return ASSAY_OK;
}

assay_status simulation_move(struct simulation *simulation, size_t position, assay_error *error) {
    struct stretch stretch = {.arena = {.allocator = simulation->allocator}, .end = position};
    assay_status status = position > simulation->position ? run_and_hold(&stretch, simulation, error) : ASSAY_OK;
    stretch_release(&stretch, simulation);
    let_go(simulation, position);
    return status;
}

static void find_last_uses(const struct graph *graph, size_t *last_use) {
    for (size_t n = 0; n < graph->nodes.count; n++)
        for (size_t i = 0; i < graph->nodes.items[n]->input_count; i++)
            if (graph->nodes.items[n]->inputs[i])
                last_use[graph->nodes.items[n]->inputs[i]->id] = n;
    for (size_t i = 0; i < graph->outputs.count; i++)
        last_use[graph->outputs.items[i]->id] = graph->nodes.count;
}

assay_status simulation_start(struct simulation *simulation, const struct graph *graph, const assay_session *like,
                              const struct tensor *inputs, size_t sample_count, struct arena *arena,
                              assay_error *error) {
    *simulation = (struct simulation){.graph = graph,
                                      .allocator = arena->allocator,
                                      .backend = *like->executor.program->backend,
                                      .pool = like->pool,
                                      .sample_count = sample_count};
    /* The graph is folded already. More passes would make new constants, to be packed anew for each trial. */
    static const struct pass *const NO_PASSES[] = {NULL};
    simulation->backend.model_passes = NO_PASSES;
    program_cache_start(&simulation->programs, arena->allocator, &like->model->imported.mappings);
    simulation->last_use = ARENA_ARRAY(arena, size_t, graph->values.count);
    simulation->held = simulation->last_use ? ARENA_ARRAY(arena, struct tensor *, graph->values.count) : NULL;
    if (!simulation->held)
        return fail_no_memory(error);
    find_last_uses(graph, simulation->last_use);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        struct tensor *held = ARENA_ARRAY(arena, struct tensor, sample_count);
        if (!held)
            return fail_no_memory(error);
        for (size_t s = 0; s < sample_count; s++)
            held[s] = inputs[s * graph->inputs.count + i];
        simulation->held[graph->inputs.items[i]->id] = held;
    }
    return ASSAY_OK;
}

void simulation_release(struct simulation *simulation) {
    if (simulation->held)
        let_go(simulation, 0);
    if (simulation->graph)
        program_cache_release(&simulation->programs);
    *simulation = (struct simulation){0};
}
