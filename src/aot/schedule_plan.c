/* A stage as the steps of the very plan that the runtime would make, less those whose results are there already. */
#include "aot/scheduler.h"

struct planning {
    const struct scheduler *scheduler;
    const struct call *call;
    const struct stage *stage;
    struct arena *arena;
    struct located *inputs, *outputs;
    struct tensor *tensors; /* the inputs again */
    const void **folded;    /* for each output its content, if folding has given it */
    struct plan *plan;
    bool *is_needed; /* by the id of a value of the plan */
};

static const struct node *first_shape_user(const struct routine *routine, const struct stage *stage,
                                           const struct value *value) {
    for (size_t n = 0; n < stage->node_count; n++)
        for (size_t i = 0; i < stage->nodes[n]->input_count; i++)
            if (stage->nodes[n]->inputs[i] == value && (input_set_has(stage->nodes[n]->op->shape_operands, i) ||
                                                        routine->settles_shape[stage->nodes[n]->outputs[0]->id]))
                return stage->nodes[n];
    return stage->nodes[0];
}

static assay_status make_plan(const struct planning *planning, const struct stage *stage, struct plan **plan) {
    const struct scheduler *scheduler = planning->scheduler;
    return plan_create(scheduler->program, planning->call->routine, stage, planning->tensors, scheduler->pool, plan,
                       scheduler->error);
}

static const struct value *behind_views(const struct plan *plan, size_t output) {
    const struct value *value = plan->graph->outputs.items[output];
    while (value->producer && plan->steps[value->producer->id].kind == STEP_VIEW)
        value = value->producer->inputs[0];
    return value;
}

static bool take_folded(const struct planning *planning, const struct plan *folded) {
    for (size_t i = 0; i < planning->stage->outputs.count; i++) {
        const struct value *result = behind_views(folded, i);
        bool is_exact = !dtype_is_float(folded->graph->outputs.items[i]->type.dtype) ||
                        planning->call->routine->settles_shape[planning->stage->outputs.items[i]->id];
        if (result->data && is_exact &&
            !(planning->folded[i] = arena_copy(planning->arena, result->data, type_bytes(&result->type))))
            return false;
    }
    return true;
}

/* Integers that are known may decide a branch or a later shape. They are folded in a plan of their own, since floats
 * that came of folding would not have the runtime's bits. */
static assay_status fold_integers(const struct planning *planning) {
    const struct stage *stage = planning->stage;
    struct stage *own = arena_copy(planning->arena, stage, sizeof *stage);
    size_t bytes = stage->inputs.count * sizeof *stage->inputs.items;
    if (!own || !(own->inputs.items = arena_copy(planning->arena, stage->inputs.items, bytes)))
        return fail_no_memory(planning->scheduler->error);
    bool knows_more = false;
    for (size_t i = 0; i < stage->inputs.count; i++) {
        const struct located *input = &planning->inputs[i];
        if (input->content && !dtype_is_float(input->type.dtype) && !own->inputs.items[i].by_content)
            knows_more = own->inputs.items[i].by_content = true;
    }
    if (!knows_more)
        return ASSAY_OK;
    struct plan *folded;
    assay_status status = make_plan(planning, own, &folded);
    if (status != ASSAY_OK)
        return status == ASSAY_NO_RESOURCES ? status : ASSAY_OK; /* bad data is for a run to meet */
    bool taken = take_folded(planning, folded);
    plan_destroy(folded);
    return taken ? ASSAY_OK : fail_no_memory(planning->scheduler->error);
}

/* SPACE_NONE unless the output is a constant, or one of the inputs under another type. */
static struct located find_existing(const struct planning *planning, size_t index) {
    const struct graph *graph = planning->plan->graph;
    struct type type = graph->outputs.items[index]->type;
    const struct value *viewed = behind_views(planning->plan, index);
    const void *content = viewed->data ? viewed->data : planning->folded[index];
    if (content)
        return located_constant(type, content);
    if (viewed->id < graph->inputs.count) /* a plan's inputs are its first values */
        return (struct located){type, planning->inputs[viewed->id].place, planning->inputs[viewed->id].content};
    return (struct located){.type = type};
}

static bool step_is_needed(const struct planning *planning, const struct node *node) {
    for (size_t i = 0; i < node->output_count; i++)
        if (planning->is_needed[node->outputs[i]->id])
            return true;
    return false;
}

static void mark_needed(const struct planning *planning) {
    const struct node_list *nodes = &planning->plan->graph->nodes;
    for (size_t n = nodes->count; n-- > 0;) {
        const struct node *node = nodes->items[n];
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] && step_is_needed(planning, node))
                planning->is_needed[node->inputs[i]->id] = true;
    }
}

/* An output that exists gets a room all the same, where steps that are needed for the others may write. */
static assay_status settle_outputs(const struct planning *planning) {
    const struct scheduler *scheduler = planning->scheduler;
    for (size_t i = 0; i < planning->stage->outputs.count; i++) {
        const struct value *output = planning->stage->outputs.items[i];
        struct located existing = find_existing(planning, i);
        if (existing.place.space != SPACE_NONE) {
            TRY(call_alias(scheduler, planning->call, output, existing));
            TRY(schedule_room(scheduler, existing.type, &planning->outputs[i]));
            continue;
        }
        TRY(call_settle(scheduler, planning->call, output, existing.type));
        planning->outputs[i] = planning->call->values[output->id];
        planning->is_needed[planning->plan->graph->outputs.items[i]->id] = true;
    }
    return ASSAY_OK;
}

static assay_status take_inputs(const struct planning *planning) {
    const struct stage *stage = planning->stage;
    for (size_t i = 0; i < stage->inputs.count; i++) {
        const struct stage_input *declared = &stage->inputs.items[i];
        struct located input = planning->inputs[i] = planning->call->values[declared->value->id];
        planning->tensors[i] = (struct tensor){input.type, (void *)input.content};
        if (declared->by_content && !input.content)
            return schedule_refuse(planning->scheduler,
                                   first_shape_user(planning->call->routine, stage, declared->value),
                                   "its shape depends on the values of an input");
    }
    return ASSAY_OK;
}

assay_status schedule_plan(const struct scheduler *scheduler, const struct call *call, const struct stage *stage) {
    struct arena *arena = scheduler->schedule->arena;
    struct planning planning = {.scheduler = scheduler,
                                .call = call,
                                .stage = stage,
                                .arena = arena,
                                .inputs = ARENA_ARRAY(arena, struct located, stage->inputs.count),
                                .outputs = ARENA_ARRAY(arena, struct located, stage->outputs.count),
                                .tensors = ARENA_ARRAY(arena, struct tensor, stage->inputs.count),
                                .folded = ARENA_ARRAY(arena, const void *, stage->outputs.count)};
    if (!planning.inputs || !planning.outputs || !planning.tensors || !planning.folded)
        return fail_no_memory(scheduler->error);
    TRY(take_inputs(&planning));
    TRY(make_plan(&planning, stage, &planning.plan));
    planning.plan->next = scheduler->schedule->plans;
    scheduler->schedule->plans = planning.plan;
    TRY(fold_integers(&planning));
    const struct plan *plan = planning.plan;
    if (!(planning.is_needed = ARENA_ARRAY(arena, bool, plan->graph->values.count)))
        return fail_no_memory(scheduler->error);
    TRY(settle_outputs(&planning));
    mark_needed(&planning);
    struct action action = {.plan = plan, .plan_inputs = planning.inputs, .plan_outputs = planning.outputs};
    for (size_t i = 0; i < plan->graph->nodes.count; i++) {
        action.step = &plan->steps[i];
        if (step_is_needed(&planning, action.step->node) && !action.step->is_absorbed)
            TRY(schedule_add(scheduler, action));
    }
    return ASSAY_OK;
}

struct place action_place(const struct action *action, struct place place) {
    if (place.space != SPACE_INPUT && place.space != SPACE_OUTPUT)
        return place;
    return place_at((place.space == SPACE_INPUT ? action->plan_inputs : action->plan_outputs)[place.index].place,
                    place.offset);
}
