#include "aot/schedule.h"

#include "base/arithmetic.h"
#include "plan/control_flow.h"

struct scheduler {
    struct schedule *schedule;
    struct program *program;
    struct thread_pool *pool;
    assay_error *error;
};

/* One call of a routine. */
struct call {
    const struct routine *routine;
    struct located *values; /* by id */
};

static assay_status refuse(const struct scheduler *scheduler, const struct node *node, const char *reason) {
    error_set(scheduler->error, ASSAY_UNSUPPORTED, "%s, and compiled code needs every shape beforehand", reason);
    error_name_node(scheduler->error, node);
    return ASSAY_UNSUPPORTED;
}

static assay_status add(const struct scheduler *scheduler, struct action action) {
    struct schedule *schedule = scheduler->schedule;
    return LIST_PUSH(schedule->arena, &schedule->actions, action) ? ASSAY_OK : fail_no_memory(scheduler->error);
}

static assay_status add_copy(const struct scheduler *scheduler, struct located to, struct located from) {
    return add(scheduler, (struct action){.kind = ACTION_COPY, .from = from, .to = to});
}

static struct located constant_at(struct type type, const void *data) {
    return (struct located){type, place_of_table(data, type_bytes(&type)), data};
}

static struct located new_room(struct schedule *schedule, struct type type) {
    struct located room = {type, {.space = SPACE_SCRATCH, .offset = schedule->kept_bytes}, NULL};
    schedule->kept_bytes += round_up(type_bytes(&type), CACHE_LINE);
    return room;
}

/* An output of the model is written where the caller wants it. */
static struct located *settle(const struct scheduler *scheduler, const struct call *call, const struct value *value,
                              struct type type) {
    const struct program *program = scheduler->program;
    struct located *located = &call->values[value->id];
    for (size_t i = 0; i < program->outputs.count && call->routine == program->main; i++)
        if (call->routine->graph->outputs.items[i] == value) {
            *located = (struct located){type, {.space = SPACE_OUTPUT, .index = i}, NULL};
            return located;
        }
    *located = new_room(scheduler->schedule, type);
    return located;
}

static struct located operand(const struct call *call, const struct value *value) {
    if (!value)
        return (struct located){0};
    return value->data ? constant_at(value->type, value->data) : call->values[value->id];
}

static struct tensor as_tensor(const struct located *located) {
    return (struct tensor){located->type, (void *)located->content};
}

/* ---- Plans ---- */

static const struct node *first_shape_user(const struct routine *routine, const struct stage *stage,
                                           const struct value *value) {
    for (size_t n = 0; n < stage->node_count; n++)
        for (size_t i = 0; i < stage->nodes[n]->input_count; i++)
            if (stage->nodes[n]->inputs[i] == value && (input_set_has(stage->nodes[n]->op->shape_operands, i) ||
                                                        routine->settles_shape[stage->nodes[n]->outputs[0]->id]))
                return stage->nodes[n];
    return stage->nodes[0];
}

/* Integers that are known are folded too, since they may decide a branch. */
static assay_status make_plan(const struct scheduler *scheduler, const struct call *call, const struct stage *stage,
                              struct located *inputs, struct plan **plan) {
    struct arena *arena = scheduler->schedule->arena;
    struct tensor *tensors = ARENA_ARRAY(arena, struct tensor, stage->inputs.count);
    struct stage *own = arena_copy(arena, stage, sizeof *stage);
    if (!tensors || !own ||
        !(own->inputs.items = arena_copy(arena, stage->inputs.items, stage->inputs.count * sizeof(struct stage_input))))
        return fail_no_memory(scheduler->error);
    for (size_t i = 0; i < stage->inputs.count; i++) {
        struct stage_input *input = &own->inputs.items[i];
        inputs[i] = call->values[input->value->id];
        tensors[i] = as_tensor(&inputs[i]);
        if (input->by_content && !inputs[i].content)
            return refuse(scheduler, first_shape_user(call->routine, stage, input->value),
                          "its shape depends on the values of an input");
        input->by_content |= inputs[i].content && !dtype_is_float(inputs[i].type.dtype);
    }
    TRY(plan_create(scheduler->program, call->routine, own, tensors, scheduler->pool, plan, scheduler->error));
    (*plan)->next = scheduler->schedule->plans;
    scheduler->schedule->plans = *plan;
    return ASSAY_OK;
}

static assay_status schedule_plan(const struct scheduler *scheduler, const struct call *call,
                                  const struct stage *stage) {
    struct schedule *schedule = scheduler->schedule;
    struct located *inputs = ARENA_ARRAY(schedule->arena, struct located, stage->inputs.count + stage->outputs.count);
    if (!inputs)
        return fail_no_memory(scheduler->error);
    struct located *outputs = inputs + stage->inputs.count;
    struct plan *plan;
    TRY(make_plan(scheduler, call, stage, inputs, &plan));
    schedule->work_bytes = max_size(schedule->work_bytes, plan->arena_bytes);
    schedule->thread_scratch_bytes = max_size(schedule->thread_scratch_bytes, plan->thread_scratch_bytes);
    for (size_t i = 0; i < stage->outputs.count; i++) {
        const struct value *planned = plan->graph->outputs.items[i];
        struct located *output = settle(scheduler, call, stage->outputs.items[i], planned->type);
        output->content = planned->producer->op->is_view ? planned->producer->inputs[0]->data : NULL;
        outputs[i] = *output;
    }
    for (size_t i = 0; i < plan->graph->nodes.count; i++)
        TRY(add(scheduler, (struct action){.step = &plan->steps[i], .plan_inputs = inputs, .plan_outputs = outputs}));
    return ASSAY_OK;
}

struct place action_place(const struct action *action, struct place place) {
    if (place.space != SPACE_INPUT && place.space != SPACE_OUTPUT)
        return place;
    return place_at((place.space == SPACE_INPUT ? action->plan_inputs : action->plan_outputs)[place.index].place,
                    place.offset);
}

/* ---- Control flow ---- */

static assay_status schedule_call(const struct scheduler *scheduler, const struct routine *routine,
                                  const struct located *arguments, struct call *call);

static struct located result_of(const struct call *call, size_t index) {
    return call->values[call->routine->graph->outputs.items[index]->id];
}

static assay_status read_known(const struct scheduler *scheduler, const struct located *single, const char *role,
                               int64_t *number) {
    static const union cell unknown;
    struct tensor tensor = {single->type, (void *)(single->content ? single->content : &unknown)};
    return single->place.space == SPACE_NONE ? ASSAY_OK : read_single(&tensor, role, number, scheduler->error);
}

/* The first branch that can run settles the results. */
static assay_status schedule_branch(const struct scheduler *scheduler, const struct call *call,
                                    const struct stage *stage, const struct located *inputs, size_t which) {
    const struct node *node = stage->dynamic.node;
    struct call branch;
    TRY(schedule_call(scheduler, stage->bodies[which], inputs + 1, &branch));
    for (size_t i = 0; i < node->output_count; i++) {
        struct located result = result_of(&branch, i), *output = &call->values[node->outputs[i]->id];
        if (output->place.space == SPACE_NONE)
            settle(scheduler, call, node->outputs[i], result.type)->content = inputs->content ? result.content : NULL;
        if (!shape_equal(&output->type.shape, &result.type.shape))
            return refuse(scheduler, node, "its branches give different shapes");
        TRY(add_copy(scheduler, *output, result));
    }
    return ASSAY_OK;
}

static assay_status schedule_if(const struct scheduler *scheduler, const struct call *call, const struct stage *stage,
                                const struct located *inputs) {
    int64_t condition = 0;
    TRY(read_known(scheduler, &inputs[0], "condition", &condition));
    if (inputs[0].content)
        return schedule_branch(scheduler, call, stage, inputs, condition ? 0 : 1);
    for (size_t which = 0, failures = 0; which < 2; which++) {
        TRY(add(scheduler, (struct action){.kind = which ? ACTION_ELSE : ACTION_IF, .from = inputs[0]}));
        size_t start = scheduler->schedule->actions.count;
        assay_status status = schedule_branch(scheduler, call, stage, inputs, which);
        if (status == ASSAY_OK)
            continue;
        if ((status != ASSAY_BAD_MODEL && status != ASSAY_BAD_INPUT) || ++failures == 2)
            return status;
        scheduler->schedule->actions.count = start;
        TRY(add(scheduler, (struct action){.kind = ACTION_FAIL}));
    }
    return add(scheduler, (struct action){.kind = ACTION_END});
}

struct loop {
    const struct node *node;
    size_t carried, sliced;
    struct located counter, limit, goes_on;
    int64_t known_limit; /* INT64_MAX if there is none */
    struct located *arguments;
    struct call body;
};

/* A sliced input limits the loop as a trip count does. */
static assay_status find_limit(const struct scheduler *scheduler, struct loop *loop, const struct located *inputs) {
    struct arena *arena = scheduler->schedule->arena;
    int64_t trip_count = INT64_MAX, rows = INT64_MAX;
    struct tensor *sliced = ARENA_ARRAY(arena, struct tensor, loop->sliced);
    if (!sliced)
        return fail_no_memory(scheduler->error);
    for (size_t i = 0; i < loop->sliced; i++)
        sliced[i] = as_tensor(&inputs[LOOP_CARRIED + loop->carried + i]);
    TRY(limit_to_rows(sliced, loop->sliced, &rows, scheduler->error));
    TRY(read_known(scheduler, &inputs[LOOP_TRIP_COUNT], "trip count", &trip_count));
    loop->limit = inputs[LOOP_TRIP_COUNT];
    loop->known_limit = INT64_MAX;
    if (loop->limit.place.space != SPACE_NONE && !loop->limit.content)
        return loop->sliced ? refuse(scheduler, loop->node, "its length depends on the values of an input") : ASSAY_OK;
    loop->known_limit = max_int(min_int(trip_count, rows), 0);
    const void *limit = arena_copy(arena, &loop->known_limit, sizeof loop->known_limit);
    loop->limit = constant_at((struct type){.dtype = ASSAY_INT64}, limit);
    return limit ? ASSAY_OK : fail_no_memory(scheduler->error);
}

static assay_status enter_loop(const struct scheduler *scheduler, const struct call *call, struct loop *loop,
                               const struct routine *body, const struct located *inputs) {
    static const uint8_t TRUE = 1;
    struct schedule *schedule = scheduler->schedule;
    bool has_condition = node_input(loop->node, LOOP_CONDITION) != NULL;
    loop->counter = new_room(schedule, loop_argument(body, 0, NULL).type);
    loop->goes_on = new_room(schedule, loop_argument(body, 1, NULL).type);
    struct located holds = constant_at(loop->goes_on.type, &TRUE), nowhere = {0};
    loop->arguments[0] = loop->counter;
    loop->arguments[1] = has_condition ? holds : loop->goes_on;
    TRY(add_copy(scheduler, loop->goes_on, has_condition ? inputs[LOOP_CONDITION] : holds));
    for (size_t i = LOOP_CARRIED; i < loop->node->input_count; i++) {
        loop->arguments[i] = inputs[i];
        if (i >= LOOP_CARRIED + loop->carried)
            continue;
        loop->arguments[i] = *settle(scheduler, call, loop->node->outputs[i - LOOP_CARRIED], inputs[i].type);
        TRY(add_copy(scheduler, loop->arguments[i], inputs[i]));
    }
    TRY(add(scheduler, (struct action){.kind = ACTION_LOOP,
                                       .counter = loop->counter,
                                       .from = loop->limit,
                                       .to = has_condition ? loop->goes_on : nowhere}));
    for (size_t i = LOOP_CARRIED + loop->carried; i < LOOP_CARRIED + loop->carried + loop->sliced; i++) {
        loop->arguments[i] = new_room(schedule, row_type(&inputs[i].type));
        TRY(add(scheduler,
                (struct action){
                    .kind = ACTION_TAKE_ROW, .counter = loop->counter, .from = inputs[i], .to = loop->arguments[i]}));
    }
    return ASSAY_OK;
}

static bool always_holds(const struct located *condition) {
    return condition->content && *(const uint8_t *)condition->content;
}

static assay_status leave_loop(const struct scheduler *scheduler, const struct call *call, const struct loop *loop,
                               const struct located *inputs) {
    const struct node *node = loop->node;
    struct located next_condition = result_of(&loop->body, 0);
    int64_t unused;
    TRY(read_known(scheduler, &next_condition, "condition", &unused));
    bool runs_to_limit =
        loop->known_limit != INT64_MAX &&
        (!node_input(node, LOOP_CONDITION) || (always_holds(&inputs[LOOP_CONDITION]) && always_holds(&next_condition)));
    for (size_t i = 0; i < node->output_count; i++) {
        struct located result = result_of(&loop->body, 1 + i);
        if (i < loop->carried && !shape_equal(&result.type.shape, &loop->arguments[LOOP_CARRIED + i].type.shape))
            return refuse(scheduler, node, "a value changes its shape from one iteration to the next");
        if (i < loop->carried) {
            TRY(add_copy(scheduler, loop->arguments[LOOP_CARRIED + i], result));
            continue;
        }
        if (!runs_to_limit)
            return refuse(scheduler, node, "the number of values that it collects depends on data");
        struct type stacked;
        TRY(stacked_type(&result.type, loop->known_limit, &stacked, scheduler->error));
        TRY(shape_check(&stacked.shape, ASSAY_NO_RESOURCES, scheduler->error));
        TRY(add(scheduler, (struct action){.kind = ACTION_PUT_ROW,
                                           .counter = loop->counter,
                                           .from = result,
                                           .to = *settle(scheduler, call, node->outputs[i], stacked)}));
    }
    TRY(add_copy(scheduler, loop->goes_on, next_condition));
    return add(scheduler, (struct action){.kind = ACTION_END});
}

static assay_status schedule_loop(const struct scheduler *scheduler, const struct call *call, const struct stage *stage,
                                  const struct located *inputs) {
    const struct node *node = stage->dynamic.node;
    const struct loop_attrs *attrs = node->attrs;
    struct loop loop = {.node = node,
                        .carried = (size_t)attrs->carried_count,
                        .sliced = (size_t)attrs->sliced_count,
                        .arguments = ARENA_ARRAY(scheduler->schedule->arena, struct located, node->input_count)};
    if (!loop.arguments)
        return fail_no_memory(scheduler->error);
    int64_t unused;
    TRY(read_known(scheduler, &inputs[LOOP_CONDITION], "condition", &unused));
    TRY(find_limit(scheduler, &loop, inputs));
    TRY(enter_loop(scheduler, call, &loop, stage->bodies[0], inputs));
    TRY(schedule_call(scheduler, stage->bodies[0], loop.arguments, &loop.body));
    return leave_loop(scheduler, call, &loop, inputs);
}

static assay_status schedule_stage(const struct scheduler *scheduler, const struct call *call,
                                   const struct stage *stage) {
    const struct node *node = stage->dynamic.node;
    if (!node)
        return schedule_plan(scheduler, call, stage);
    if (!node->subgraphs[0])
        return refuse(scheduler, node, "the shape of its result depends on data");
    struct located *inputs = ARENA_ARRAY(scheduler->schedule->arena, struct located, node->input_count);
    if (!inputs)
        return fail_no_memory(scheduler->error);
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = operand(call, node->inputs[i]);
    return (node->op == &op_if ? schedule_if : schedule_loop)(scheduler, call, stage, inputs);
}

static assay_status schedule_call(const struct scheduler *scheduler, const struct routine *routine,
                                  const struct located *arguments, struct call *call) {
    const struct graph *graph = routine->graph;
    *call = (struct call){routine, ARENA_ARRAY(scheduler->schedule->arena, struct located, graph->values.count)};
    if (!call->values)
        return fail_no_memory(scheduler->error);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct value *input = graph->inputs.items[i];
        TRY(check_declared_shape(input, &arguments[i].type, scheduler->error));
        call->values[input->id] = arguments[i];
        call->values[input->id].type.quantization = input->type.quantization;
    }
    for (size_t i = 0; i < routine->stages.count; i++)
        TRY(schedule_stage(scheduler, call, &routine->stages.items[i]));
    return ASSAY_OK;
}

assay_status schedule_create(struct schedule *schedule, struct program *program, const struct type *inputs,
                             struct thread_pool *pool, struct arena *arena, assay_error *error) {
    const struct graph *source = program->main->source;
    size_t input_count = source->inputs.count - source->state.count, output_count = program->outputs.count;
    *schedule = (struct schedule){.arena = arena, .outputs = ARENA_ARRAY(arena, struct type, output_count)};
    struct located *arguments = ARENA_ARRAY(arena, struct located, source->inputs.count);
    if (!arguments || !schedule->outputs)
        return fail_no_memory(error);
    for (size_t i = 0; i < input_count; i++)
        arguments[i] = (struct located){inputs[i], {.space = SPACE_INPUT, .index = i}, NULL};
    for (size_t i = 0; i < source->state.count; i++) {
        struct located variable = arguments[input_count + i] = new_room(schedule, source->state.items[i]->type);
        variable.content = source->state.items[i]->data;
        if (!LIST_PUSH(arena, &schedule->state, variable))
            return fail_no_memory(error);
    }
    const struct scheduler scheduler = {schedule, program, pool, error};
    struct call call;
    TRY(schedule_call(&scheduler, program->main, arguments, &call));
    for (size_t i = 0; i < output_count; i++)
        schedule->outputs[i] = result_of(&call, i).type;
    for (size_t i = 0; i < source->state.count; i++) {
        struct located next = result_of(&call, output_count + i);
        if (!shape_equal(&next.type.shape, &arguments[input_count + i].type.shape))
            return FAIL(error, ASSAY_UNSUPPORTED, "a variable changes its shape from one run to the next");
        TRY(add_copy(&scheduler, arguments[input_count + i], next));
    }
    return ASSAY_OK;
}

void schedule_release(struct schedule *schedule) {
    plans_destroy(schedule->plans);
    schedule->plans = NULL;
}
