#include "plan/executor.h"

#include "base/arithmetic.h"
#include "graph/evaluate.h"
#include "ops/rules.h"
#include "plan/control_flow.h"
#include "plan/launch.h"

#include <string.h>

static const assay_allocator *allocator_of(const struct executor *executor) {
    return executor->arena.allocator;
}

static bool add_slots(struct executor *executor, struct frame *frame, struct value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!(frame->slots[values[i]->id] = ARENA_NEW(&executor->arena, struct slot)))
            return false;
    return true;
}

static bool start_frame(struct executor *executor, const struct routine *routine) {
    const struct graph *graph = routine->graph;
    struct frame *frame = &executor->frames[routine->index];
    frame->slots = ARENA_ARRAY(&executor->arena, struct slot *, graph->values.count);
    frame->inputs = ARENA_ARRAY(&executor->arena, struct tensor, graph->inputs.count);
    if (!frame->slots || !frame->inputs)
        return false;
    frame->routine = routine;
    size_t widest = 0;
    for (size_t i = 0; i < routine->stages.count; i++) {
        const struct stage *stage = &routine->stages.items[i];
        const struct node *node = stage->dynamic.node;
        if (!(node ? add_slots(executor, frame, node->outputs, node->output_count)
                   : add_slots(executor, frame, stage->outputs.items, stage->outputs.count)))
            return false;
        widest = max_size(widest,
                          node ? node->input_count + node->output_count : stage->inputs.count + stage->outputs.count);
        for (size_t j = 0; j < MAX_SUBGRAPHS && stage->bodies[j]; j++)
            if (!start_frame(executor, stage->bodies[j]))
                return false;
    }
    frame->stage_tensors = ARENA_ARRAY(&executor->arena, struct tensor, widest);
    return frame->stage_tensors && add_slots(executor, frame, graph->inputs.items, graph->inputs.count);
}

assay_status executor_start(struct executor *executor, struct program *program, struct thread_pool *pool,
                            size_t plans_per_stage, assay_error *error) {
    *executor = (struct executor){.program = program,
                                  .pool = pool,
                                  .plans_per_stage = plans_per_stage,
                                  .arena = {.allocator = program->arena.allocator},
                                  .state_is_initial = true,
                                  .on_device = {.device = program->backend->device}};
    executor->frames = ARENA_ARRAY(&executor->arena, struct frame, program->routine_count);
    executor->plans = ARENA_ARRAY(&executor->arena, struct plan *, program->stage_count);
    executor->state = ARENA_ARRAY(&executor->arena, struct slot, program->main->source->state.count);
    if (!executor->frames || !executor->plans || !executor->state || !start_frame(executor, program->main))
        return fail_no_memory(error);
    return ASSAY_OK;
}

void executor_release(struct executor *executor) {
    const struct program *program = executor->program;
    if (!program)
        return;
    for (size_t r = 0; executor->frames && r < program->routine_count; r++) {
        const struct frame *frame = &executor->frames[r];
        for (size_t i = 0; frame->routine && i < frame->routine->graph->values.count; i++)
            if (frame->slots[i])
                buffer_release(&frame->slots[i]->owned, allocator_of(executor));
    }
    for (size_t i = 0; executor->plans && i < program->stage_count; i++)
        plans_destroy(executor->plans[i]);
    for (size_t i = 0; executor->state && i < program->main->source->state.count; i++)
        buffer_release(&executor->state[i].owned, allocator_of(executor));
    buffer_release(&executor->plan_arena, allocator_of(executor));
    buffer_release(&executor->thread_scratch, allocator_of(executor));
    buffer_release(&executor->step_operands, allocator_of(executor));
    device_run_release(&executor->on_device, allocator_of(executor));
    arena_release(&executor->arena);
}

struct tensor *executor_inputs(const struct executor *executor) {
    return executor->frames[executor->program->main->index].inputs;
}

struct slot *executor_output(const struct executor *executor, const struct routine *routine, size_t index) {
    return executor->frames[routine->index].slots[routine->graph->outputs.items[index]->id];
}

assay_status slot_reserve(struct executor *executor, struct slot *slot, const struct type *type, size_t keep,
                          assay_error *error) {
    TRY(shape_check(&type->shape, ASSAY_NO_RESOURCES, error));
    size_t bytes = type_bytes(type);
    if (slot->lent.data && bytes > slot->lent.capacity)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "an output of shape %s needs %zu bytes, but its buffer holds %zu",
                    shape_text(&type->shape).text, bytes, slot->lent.capacity);
    if (!slot->lent.data && !buffer_reserve(&slot->owned, allocator_of(executor), bytes, keep))
        return FAIL(error, ASSAY_NO_RESOURCES, "out of memory for a tensor of %zu bytes", bytes);
    slot->tensor = (struct tensor){*type, slot->lent.data ? slot->lent.data : slot->owned.data};
    return ASSAY_OK;
}

assay_status slot_assign(struct executor *executor, struct slot *slot, const struct tensor *tensor,
                         assay_error *error) {
    TRY(slot_reserve(executor, slot, &tensor->type, 0, error));
    memcpy(slot->tensor.data, tensor->data, type_bytes(&tensor->type));
    return ASSAY_OK;
}

static assay_status find_plan(struct executor *executor, const struct routine *routine, const struct stage *stage,
                              const struct tensor *inputs, struct plan **found, assay_error *error) {
    struct plan **first = &executor->plans[stage->index], **link = first;
    for (size_t kept = 1; *link && !plan_suits(*link, inputs); kept++) {
        if (kept < executor->plans_per_stage) {
            link = &(*link)->next;
        } else {
            plans_destroy(*link);
            *link = NULL;
        }
    }
    struct plan *plan = *link;
    if (plan)
        *link = plan->next;
    else
        TRY(plan_create(executor->program, routine, stage, inputs, executor->pool, &plan, error));
    plan->next = *first;
    *first = *found = plan;
    return ASSAY_OK;
}

static assay_status guard_indices(const struct step *step, const struct run_memory *memory, assay_error *error) {
    const struct index_guard *guard = &step->indices;
    const struct value indices = {.type = step->node->inputs[guard->input]->type,
                                  .data = place_resolve(&step->places[guard->input], memory)};
    assay_status status = ASSAY_OK;
    for (size_t i = 0, count = shape_count(&indices.type.shape); i < count && status == ASSAY_OK; i++)
        status =
            check_index(constant_integer(&indices, i),
                        guard->tuple_length ? guard->member_extents[i % guard->tuple_length] : guard->extent, error);
    if (status != ASSAY_OK)
        error_name_node(error, step->node);
    return status;
}

static bool observer_reads_results(const struct executor *executor) {
    return executor->observer && executor->observer->reads_results;
}

static assay_status check_not_stopped(const struct executor *executor, const struct node *node, assay_error *error) {
    assay_status status = pool_check(executor->pool, error);
    if (status != ASSAY_OK)
        error_name_node(error, node);
    return status;
}

static assay_status run_on_host(struct executor *executor, const struct step *step, const struct run_memory *memory,
                                assay_error *error) {
    const struct node *node = step->node;
    if (step->is_absorbed && !observer_reads_results(executor))
        return ASSAY_OK;
    if (step->indices.extent)
        TRY(guard_indices(step, memory, error));
    for (size_t i = 0; i < step->launches.count; i++) {
        launch_run(&step->launches.items[i], memory, executor->pool);
        TRY(check_not_stopped(executor, node, error));
    }
    if (step->kind == STEP_VIEW) {
        const void *from = place_resolve(&step->places[0], memory);
        void *to = place_resolve(&step->places[node->input_count], memory);
        if (from != to)
            memmove(to, from, type_bytes(&node->outputs[0]->type));
    } else if (step->kind == STEP_REFERENCE) {
        void **operands = executor->step_operands.data;
        for (size_t i = 0; i < node->input_count + node->output_count; i++)
            operands[i] = place_resolve(&step->places[i], memory);
        return evaluate_node(node, operands, operands + node->input_count, place_resolve(&step->scratch, memory),
                             executor->pool, error);
    }
    return ASSAY_OK;
}

static assay_status run_with_device(struct executor *executor, const struct step *step, const struct run_memory *memory,
                                    assay_error *error) {
    struct device_run *run = &executor->on_device;
    size_t inputs = step->node->input_count;
    if (step->is_on_host) {
        TRY(device_run_fetch(run, step, 0, inputs, error));
        TRY(run_on_host(executor, step, memory, error));
        return device_run_send(run, step, inputs, inputs + step->node->output_count, error);
    }
    if (step->indices.extent) {
        TRY(device_run_fetch(run, step, step->indices.input, step->indices.input + 1, error));
        TRY(guard_indices(step, memory, error));
    }
    if (pool_is_stopped(executor->pool))
        return check_not_stopped(executor, step->node, error);
    TRY(device_run_step(run, step, error));
    return executor->observer ? run->device->finish(run->device, error) : ASSAY_OK; /* so that the step can be timed */
}

static assay_status run_step(struct executor *executor, const struct step *step, const struct run_memory *memory,
                             assay_error *error) {
    return executor->on_device.device ? run_with_device(executor, step, memory, error)
                                      : run_on_host(executor, step, memory, error);
}

static assay_status run_observed_step(struct executor *executor, struct step_event event,
                                      const struct run_memory *memory, assay_error *error) {
    const struct node *node = event.step->node;
    double start = monotonic_seconds();
    if (!executor->plans_only)
        TRY(run_step(executor, event.step, memory, error));
    event.seconds = monotonic_seconds() - start;
    bool has_results = !executor->plans_only && observer_reads_results(executor);
    if (has_results && executor->on_device.device)
        TRY(device_run_fetch(&executor->on_device, event.step, node->input_count,
                             node->input_count + node->output_count, error));
    struct tensor *outputs = executor->step_operands.data;
    for (size_t i = 0; i < node->output_count; i++)
        outputs[i] =
            (struct tensor){node->outputs[i]->type,
                            has_results ? place_resolve(&event.step->places[node->input_count + i], memory) : NULL};
    event.outputs = outputs;
    return executor->observer->step(executor->observer, &event, error);
}

static assay_status reserve_run_memory(struct executor *executor, const struct plan *plan, assay_error *error) {
    size_t scratch_bytes = plan->thread_scratch_bytes * pool_size(executor->pool);
    executor->arena_bytes = max_size(executor->arena_bytes, plan->arena_bytes + scratch_bytes);
    if (!buffer_reserve(&executor->step_operands, allocator_of(executor),
                        plan->max_step_operands * sizeof(struct tensor), 0))
        return fail_no_memory(error);
    /* Describing a plan must work where running it would not fit. */
    if (executor->plans_only && executor->observer)
        return ASSAY_OK;
    if (executor->on_device.device && !plan->host_needs_arena && !observer_reads_results(executor))
        return ASSAY_OK;
    size_t arena_bytes = plan->arena_bytes + (observer_reads_results(executor) ? plan->absorbed_bytes : 0);
    const assay_allocator *allocator = allocator_of(executor);
    if (!buffer_reserve(&executor->plan_arena, allocator, memory_in_huge_pages(allocator, arena_bytes), 0) ||
        !buffer_reserve(&executor->thread_scratch, allocator, memory_in_huge_pages(allocator, scratch_bytes), 0))
        return FAIL(error, ASSAY_NO_RESOURCES, "out of memory for %zu bytes of activations",
                    arena_bytes + scratch_bytes);
    return ASSAY_OK;
}

/* An element that a kernel leaves unwritten must not pass for right because earlier work left the right value there.
 * These bytes are NaNs in the usual float types. */
static void erase_earlier_results(struct executor *executor, const struct frame *frame, const struct stage *stage,
                                  const struct plan *plan) {
    memset(executor->plan_arena.data, 0xff, plan->arena_bytes + plan->absorbed_bytes);
    for (size_t i = 0; i < stage->outputs.count; i++) {
        const struct slot *slot = frame->slots[stage->outputs.items[i]->id];
        if (!slot->lent.data)
            memset(slot->tensor.data, 0xff, type_bytes(&slot->tensor.type));
    }
}

static assay_status run_planned_stage(struct executor *executor, const struct frame *frame, const struct stage *stage,
                                      assay_error *error) {
    struct tensor *inputs = frame->stage_tensors, *outputs = inputs + stage->inputs.count;
    for (size_t i = 0; i < stage->inputs.count; i++)
        inputs[i] = frame->slots[stage->inputs.items[i].value->id]->tensor;
    struct plan *plan;
    TRY(find_plan(executor, frame->routine, stage, inputs, &plan, error));
    TRY(reserve_run_memory(executor, plan, error));
    for (size_t i = 0; i < stage->outputs.count; i++) {
        struct slot *slot = frame->slots[stage->outputs.items[i]->id];
        const struct type *type = &plan->graph->outputs.items[i]->type;
        if (executor->plans_only && executor->observer)
            slot->tensor.type = *type;
        else
            TRY(slot_reserve(executor, slot, type, 0, error));
        outputs[i] = slot->tensor;
        if (frame->routine == executor->program->main)
            executor->slot_bytes += type_bytes(type);
    }
    if (observer_reads_results(executor) && !executor->plans_only)
        erase_earlier_results(executor, frame, stage, plan);

    struct run_memory memory = {
        executor->plan_arena.data, executor->thread_scratch.data, plan->thread_scratch_bytes, inputs, outputs,
        .may_stop = true};
    bool uses_device = executor->on_device.device && !executor->plans_only;
    if (uses_device)
        TRY(device_run_begin(&executor->on_device, plan, &memory, error));
    for (size_t i = 0; i < plan->graph->nodes.count; i++) {
        struct step_event event = {.routine = frame->routine, .plan = plan, .step = &plan->steps[i]};
        if (executor->observer)
            TRY(run_observed_step(executor, event, &memory, error));
        else if (!executor->plans_only)
            TRY(run_step(executor, event.step, &memory, error));
    }
    return uses_device ? device_run_end(&executor->on_device, error) : ASSAY_OK;
}

static assay_status run_dynamic_step(struct executor *executor, const struct frame *frame, const struct stage *stage,
                                     assay_error *error) {
    const struct node *node = stage->dynamic.node;
    struct tensor *inputs = frame->stage_tensors, *outputs = inputs + node->input_count;
    for (size_t i = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        if (input && !input->data)
            inputs[i] = frame->slots[input->id]->tensor;
        else
            inputs[i] = input ? (struct tensor){input->type, (void *)input->data} : (struct tensor){0};
    }
    double start = executor->observer ? monotonic_seconds() : 0;
    assay_status status = run_dynamic_stage(executor, frame, stage, inputs, error);
    if (status != ASSAY_OK)
        error_name_node(error, node);
    if (status != ASSAY_OK || !executor->observer)
        return status;
    for (size_t i = 0; i < node->output_count; i++)
        outputs[i] = frame->slots[node->outputs[i]->id]->tensor;
    struct step_event event = {.routine = frame->routine, .step = &stage->dynamic, .outputs = outputs};
    event.seconds = node->subgraphs[0] ? 0 : monotonic_seconds() - start; /* a body's steps report their own time */
    return executor->observer->step(executor->observer, &event, error);
}

static bool needs_earlier_results(const struct stage *stage) {
    for (size_t i = 0; i < stage->inputs.count; i++)
        if (stage->inputs.items[i].by_content && stage->inputs.items[i].value->producer)
            return true;
    return stage->dynamic.node != NULL;
}

assay_status check_declared_shape(const struct value *input, const struct type *given, assay_error *error) {
    if (!shape_is_known(&input->type.shape) || shape_equal(&input->type.shape, &given->shape))
        return ASSAY_OK;
    return FAIL(error, ASSAY_BAD_MODEL, "\"%s\" is declared with shape %s, but gets %s", input->name ? input->name : "",
                shape_text(&input->type.shape).text, shape_text(&given->shape).text);
}

assay_status executor_call(struct executor *executor, const struct routine *routine, assay_error *error) {
    const struct frame *frame = &executor->frames[routine->index];
    if (pool_is_stopped(executor->pool))
        return pool_check(executor->pool, error);
    for (size_t i = 0; i < routine->graph->inputs.count; i++) {
        const struct value *input = routine->graph->inputs.items[i];
        TRY(check_declared_shape(input, &frame->inputs[i].type, error));
        frame->inputs[i].type.quantization = input->type.quantization;
        frame->slots[input->id]->tensor = frame->inputs[i];
    }
    if (executor->observer)
        TRY(executor->observer->enter(executor->observer, routine, frame->inputs, error));
    for (size_t i = 0; i < routine->stages.count; i++) {
        const struct stage *stage = &routine->stages.items[i];
        executor->stopped_early = executor->plans_only && needs_earlier_results(stage);
        if (executor->stopped_early)
            break;
        TRY(stage->dynamic.node ? run_dynamic_step(executor, frame, stage, error)
                                : run_planned_stage(executor, frame, stage, error));
    }
    return ASSAY_OK;
}

/* Whether the host looks at the routine's inputs and outputs only for a step that it runs itself. */
static bool is_one_plan(const struct routine *routine) {
    const struct stage *stage = routine->stages.items;
    bool is_one = routine->stages.count == 1 && !stage->dynamic.node && routine->source->state.count == 0;
    for (size_t i = 0; is_one && i < stage->inputs.count; i++)
        is_one = !stage->inputs.items[i].by_content;
    return is_one;
}

/* A run in which the host has more to do takes the mirrors as plain memory. */
static assay_status settle_mirrors(struct executor *executor, assay_error *error) {
    bool stay = executor->mirrors && !executor->observer && is_one_plan(executor->program->main);
    executor->on_device.mirrors = stay ? executor->mirrors : NULL;
    for (struct mirror *mirror = executor->mirrors; mirror && !stay; mirror = mirror->next)
        TRY(mirror_host_writes(mirror, error));
    return ASSAY_OK;
}

static assay_status call_main(struct executor *executor, struct observer *observer, bool plans_only,
                              assay_error *error) {
    const struct routine *main = executor->program->main;
    const struct value_list *initial = &main->source->state;
    struct tensor *variables = executor_inputs(executor) + main->graph->inputs.count - initial->count;
    for (size_t i = 0; i < initial->count; i++)
        variables[i] = executor->state_is_initial
                           ? (struct tensor){initial->items[i]->type, (void *)initial->items[i]->data}
                           : executor->state[i].tensor;
    executor->observer = observer;
    executor->plans_only = plans_only;
    executor->arena_bytes = executor->slot_bytes = 0;
    TRY(settle_mirrors(executor, error));
    return executor_call(executor, main, error);
}

assay_status executor_plan(struct executor *executor, struct observer *observer, assay_error *error) {
    return call_main(executor, observer, true, error);
}

assay_status executor_run(struct executor *executor, struct observer *observer, assay_error *error) {
    TRY(call_main(executor, observer, false, error));
    if (observer && observer->finish)
        TRY(observer->finish(observer, error));
    const struct routine *main = executor->program->main;
    size_t count = main->source->state.count, first = main->graph->outputs.count - count;
    for (size_t i = 0; i < count; i++)
        TRY(slot_assign(executor, &executor->state[i], &executor_output(executor, main, first + i)->tensor, error));
    executor->state_is_initial = false;
    return ASSAY_OK;
}
