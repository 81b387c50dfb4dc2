#include "plan/plan.h"

#include "base/arithmetic.h"
#include "graph/evaluate.h"
#include "passes/passes.h"
#include "plan/device.h"

#include <string.h>

static struct value *declare_input(struct builder *builder, const struct stage_input *declared,
                                   const struct tensor *given) {
    struct value *input = builder_input(builder, declared->value->name, &given->type);
    if (input && declared->by_content) {
        input->data = arena_copy(builder->arena, given->data, type_bytes(&given->type));
        if (!input->data)
            builder_fail(builder, ASSAY_NO_RESOURCES, "out of memory");
    }
    return input;
}

/* `values` has room for those of the whole routine, which may have very many stages: only this one's are touched. */
static void copy_stage(struct builder *builder, const struct routine *routine, const struct stage *stage,
                       const struct tensor *inputs, struct value **values) {
    for (size_t n = 0; n < stage->node_count; n++)
        for (size_t i = 0; i < stage->nodes[n]->input_count; i++)
            if (stage->nodes[n]->inputs[i])
                values[stage->nodes[n]->inputs[i]->id] = NULL;
    for (size_t i = 0; i < stage->inputs.count; i++) {
        const struct stage_input *declared = &stage->inputs.items[i];
        specialize_bind(builder, declared->value, declare_input(builder, declared, &inputs[i]), values);
    }
    specialize_nodes(builder, stage->nodes, stage->node_count, values, routine->settles_shape);
    for (size_t i = 0; i < stage->outputs.count && builder->status == ASSAY_OK; i++)
        builder_output(builder, values[stage->outputs.items[i]->id]);
}

/* Whether the stage takes a size or an axis from data, and not from constants and shapes alone. */
static bool is_sized_by_data(const struct routine *routine, const struct stage *stage, struct arena *arena) {
    bool *is_fixed = ARENA_ARRAY(arena, bool, routine->graph->values.count);
    if (!is_fixed)
        return false;
    graph_find_fixed_values(routine->graph, is_fixed);
    for (size_t i = 0; i < stage->inputs.count; i++)
        if (stage->inputs.items[i].by_content && !is_fixed[stage->inputs.items[i].value->id])
            return true;
    return false;
}

static assay_status build_graph(struct builder *builder, const struct backend *backend, const struct routine *routine,
                                const struct stage *stage, const struct tensor *inputs) {
    const assay_allocator *allocator = builder->arena->allocator;
    struct value **values = memory_allocate(allocator, routine->graph->values.count * sizeof(struct value *));
    if (!values)
        return fail_no_memory(builder->error);
    copy_stage(builder, routine, stage, inputs, values);
    memory_release(allocator, values);
    if (builder->status == ASSAY_BAD_MODEL && is_sized_by_data(routine, stage, builder->arena)) {
        if (builder->error)
            builder->error->status = ASSAY_BAD_INPUT;
        return ASSAY_BAD_INPUT;
    }
    TRY(builder->status);
    remove_dead_code(builder->graph);
    TRY(passes_run(builder, backend->plan_passes));
    return passes_run(builder, (const struct pass *const[]){&pass_own_outputs, NULL});
}

static void lower_node(struct lowering *lowering) {
    const struct node *node = lowering->node;
    struct step *step = lowering->step;
    if (node->op->is_view) {
        *step = (struct step){.kind = STEP_VIEW, .node = node, .kernel = "view"};
    } else if (!node_has_results(node)) {
        step->kernel = "empty";
    } else if (!lowering->backend->lower || !lowering->backend->lower(lowering)) {
        *step = (struct step){.kind = STEP_REFERENCE, .node = node, .kernel = node->op->name};
        step->is_on_host = lowering->backend->device != NULL;
        step->scratch_bytes = evaluation_workspace_bytes(node, pool_size(lowering->pool));
    }
}

static bool any_is_embedded(const struct plan *plan, struct value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i] && plan->embeddings[values[i]->id].whole)
            return true;
    return false;
}

/* Once the plan has embeddings, it lowers again only the nodes that they concern. */
static assay_status lower_graph(struct plan *plan, struct program *program, struct thread_pool *pool,
                                assay_error *error) {
    const struct node_list *nodes = &plan->graph->nodes;
    if (!plan->steps)
        plan->steps = ARENA_ARRAY(&plan->arena, struct step, nodes->count);
    struct lowering lowering = {.backend = program->backend,
                                .arena = &plan->arena,
                                .weights = program->weights,
                                .pool = pool,
                                .embeddings = plan->embeddings,
                                .out_of_memory = !plan->steps,
                                .on_device = &plan->on_device,
                                .error = error};
    pthread_mutex_lock(&program->weights->lock);
    for (size_t i = 0; i < nodes->count && !lowering_has_failed(&lowering); i++) {
        const struct node *node = lowering.node = nodes->items[i];
        if (plan->embeddings && !any_is_embedded(plan, node->inputs, node->input_count) &&
            !any_is_embedded(plan, node->outputs, node->output_count))
            continue;
        struct step *step = lowering.step = &plan->steps[i];
        *step = (struct step){.node = node};
        lower_node(&lowering);
        for (size_t j = 0; j < step->launches.count; j++)
            plan->thread_scratch_bytes = max_size(plan->thread_scratch_bytes,
                                                  round_up(step->launches.items[j].thread_scratch_bytes, CACHE_LINE));
        plan->max_step_operands = max_size(plan->max_step_operands, node->input_count + node->output_count);
    }
    for (size_t i = 0; i < MAX_OPERANDS; i++)
        buffer_release(&program->weights->staging[i], plan->arena.allocator);
    pthread_mutex_unlock(&program->weights->lock);
    if (lowering.device_status != ASSAY_OK) {
        error_name_node(error, lowering.node);
        return lowering.device_status;
    }
    return lowering.out_of_memory ? fail_no_memory(error) : ASSAY_OK;
}

static bool is_one_launch(const struct step *step) {
    return step->kind == STEP_KERNELS && step->launches.count == 1 && step->scratch_bytes == 0;
}

static bool only_supplies(const struct node *first, const struct node *second) {
    return first->output_count == 1 && first->outputs[0]->use_count == 1 && second->inputs[0] == first->outputs[0];
}

static bool absorb_steps(struct plan *plan, const struct backend *backend, struct thread_pool *pool) {
    struct lowering lowering = {.backend = backend, .arena = &plan->arena, .pool = pool};
    for (size_t i = 1; backend->absorb && i < plan->graph->nodes.count; i++) {
        struct step *first = &plan->steps[i - 1], *second = lowering.step = &plan->steps[i];
        lowering.node = second->node;
        if (!is_one_launch(first) || !is_one_launch(second) || !only_supplies(first->node, second->node) ||
            !backend->absorb(&lowering, &first->launches.items[0]))
            continue;
        first->is_absorbed = true;
        first->kernel = "in_next_step";
        first->overwritable = second->overwritable = 0;
        i++; /* a step that has absorbed another stays */
    }
    return !lowering.out_of_memory;
}

static assay_status make_steps(struct plan *plan, struct program *program, struct thread_pool *pool,
                               assay_error *error) {
    TRY(lower_graph(plan, program, pool, error));
    if (!plan_embeddings(plan))
        return fail_no_memory(error);
    if (plan->embeddings)
        TRY(lower_graph(plan, program, pool, error));
    return absorb_steps(plan, program->backend, pool) && plan_memory(plan) ? ASSAY_OK : fail_no_memory(error);
}

assay_status plan_create(struct program *program, const struct routine *routine, const struct stage *stage,
                         const struct tensor *inputs, struct thread_pool *pool, struct plan **created,
                         assay_error *error) {
    struct arena arena = {.allocator = program->arena.allocator};
    struct plan *plan = ARENA_NEW(&arena, struct plan);
    if (!plan)
        return fail_no_memory(error);
    *plan = (struct plan){.arena = arena, .stage = stage};
    struct builder builder = builder_start(&plan->arena, error);
    builder.pool = pool;
    plan->graph = builder.graph;
    assay_status status = build_graph(&builder, program->backend, routine, stage, inputs);
    if (status == ASSAY_OK)
        status = make_steps(plan, program, pool, error);
    if (status != ASSAY_OK)
        plan_destroy(plan);
    else
        *created = plan;
    return status;
}

void plan_destroy(struct plan *plan) {
    device_release_all(&plan->on_device);
    arena_release(&plan->arena);
}

void plans_destroy(struct plan *plan) {
    while (plan) {
        struct plan *next = plan->next;
        plan_destroy(plan);
        plan = next;
    }
}

bool plan_suits(const struct plan *plan, const struct tensor *inputs) {
    for (size_t i = 0; i < plan->graph->inputs.count; i++) {
        const struct value *planned = plan->graph->inputs.items[i];
        if (!shape_equal(&planned->type.shape, &inputs[i].type.shape))
            return false;
        if (planned->data && memcmp(planned->data, inputs[i].data, type_bytes(&planned->type)) != 0)
            return false;
    }
    return true;
}
