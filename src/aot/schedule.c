/* Calls of routines, and the tensors that pass between their stages. */
#include "aot/scheduler.h"

#include "base/arithmetic.h"
#include "ops/ops.h"
#include "plan/control_flow.h"

assay_status schedule_refuse(const struct scheduler *scheduler, const struct node *node, const char *reason) {
    error_set(scheduler->error, ASSAY_UNSUPPORTED, "%s, and compiled code needs every shape beforehand", reason);
    error_name_node(scheduler->error, node);
    return ASSAY_UNSUPPORTED;
}

assay_status schedule_add(const struct scheduler *scheduler, struct action action) {
    struct schedule *schedule = scheduler->schedule;
    return LIST_PUSH(schedule->arena, &schedule->actions, action) ? ASSAY_OK : fail_no_memory(scheduler->error);
}

struct located located_constant(struct type type, const void *data) {
    return (struct located){type, place_of_table(data, type_bytes(&type)), data};
}

assay_status schedule_room(const struct scheduler *scheduler, struct type type, struct located *room) {
    struct schedule *schedule = scheduler->schedule;
    *room = (struct located){type, {.space = SPACE_SCRATCH, .index = schedule->rooms.count}, NULL};
    struct room memory = {.bytes = round_up(type_bytes(&type), CACHE_LINE)};
    return LIST_PUSH(schedule->arena, &schedule->rooms, memory) ? ASSAY_OK : fail_no_memory(scheduler->error);
}

static bool share_memory(struct place a, struct place b) {
    return a.space == b.space && a.index == b.index && a.address == b.address;
}

assay_status schedule_copy(const struct scheduler *scheduler, struct located to, struct located from) {
    if (share_memory(to.place, from.place) && to.place.offset == from.place.offset)
        return ASSAY_OK;
    return schedule_add(scheduler, (struct action){.kind = ACTION_COPY, .from = from, .to = to});
}

assay_status schedule_copies(const struct scheduler *scheduler, const struct located *to, struct located *from,
                             size_t count) {
    for (size_t i = 0; i < count; i++)
        for (size_t earlier = 0; earlier < i; earlier++)
            if (share_memory(from[i].place, to[earlier].place)) {
                struct located saved = from[i];
                TRY(schedule_room(scheduler, saved.type, &from[i]));
                TRY(schedule_copy(scheduler, from[i], saved));
            }
    for (size_t i = 0; i < count; i++)
        TRY(schedule_copy(scheduler, to[i], from[i]));
    return ASSAY_OK;
}

/* SPACE_NONE unless it is an output of the model. */
static struct place output_place(const struct scheduler *scheduler, const struct call *call,
                                 const struct value *value) {
    size_t number = call->routine == scheduler->program->main ? scheduler->output_number[value->id] : 0;
    return number ? (struct place){.space = SPACE_OUTPUT, .index = number - 1} : (struct place){.space = SPACE_NONE};
}

assay_status call_settle(const struct scheduler *scheduler, const struct call *call, const struct value *value,
                         struct type type) {
    struct located *located = &call->values[value->id];
    *located = (struct located){type, output_place(scheduler, call, value), NULL};
    return located->place.space == SPACE_NONE ? schedule_room(scheduler, type, located) : ASSAY_OK;
}

assay_status call_alias(const struct scheduler *scheduler, const struct call *call, const struct value *value,
                        struct located tensor) {
    struct located output = {tensor.type, output_place(scheduler, call, value), NULL};
    call->values[value->id] = tensor;
    return output.place.space == SPACE_NONE ? ASSAY_OK : schedule_copy(scheduler, output, tensor);
}

struct located call_result(const struct call *call, size_t index) {
    return call->values[call->routine->graph->outputs.items[index]->id];
}

static assay_status schedule_stage(struct scheduler *scheduler, const struct call *call, const struct stage *stage) {
    const struct node *node = stage->dynamic.node;
    if (!node)
        return schedule_plan(scheduler, call, stage);
    if (!node->subgraphs[0])
        return schedule_refuse(scheduler, node, "the shape of its result depends on data");
    struct located *inputs = ARENA_ARRAY(scheduler->schedule->arena, struct located, node->input_count);
    if (!inputs)
        return fail_no_memory(scheduler->error);
    for (size_t i = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        if (input)
            inputs[i] = input->data ? located_constant(input->type, input->data) : call->values[input->id];
    }
    return (node->op == &op_if ? schedule_if : schedule_loop)(scheduler, call, stage, inputs);
}

assay_status schedule_call(struct scheduler *scheduler, const struct routine *routine, const struct located *arguments,
                           struct call *call) {
    const struct graph *graph = routine->graph;
    *call = (struct call){routine, ARENA_ARRAY(scheduler->schedule->arena, struct located, graph->values.count)};
    if (!call->values)
        return fail_no_memory(scheduler->error);
    scheduler->repeated_calls += scheduler->unrolling > 0;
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

static assay_status start_state(const struct scheduler *scheduler, struct located *variables) {
    const struct value_list *initial = &scheduler->program->main->source->state;
    for (size_t i = 0; i < initial->count; i++) {
        TRY(schedule_room(scheduler, initial->items[i]->type, &variables[i]));
        struct located start = {variables[i].type, variables[i].place, initial->items[i]->data};
        if (!LIST_PUSH(scheduler->schedule->arena, &scheduler->schedule->state, start))
            return fail_no_memory(scheduler->error);
    }
    return ASSAY_OK;
}

static assay_status update_state(const struct scheduler *scheduler, const struct call *call,
                                 const struct located *variables) {
    size_t count = scheduler->schedule->state.count;
    struct located *next = ARENA_ARRAY(scheduler->schedule->arena, struct located, count);
    if (!next)
        return fail_no_memory(scheduler->error);
    for (size_t i = 0; i < count; i++) {
        next[i] = call_result(call, scheduler->program->outputs.count + i);
        if (!shape_equal(&next[i].type.shape, &variables[i].type.shape))
            return FAIL(scheduler->error, ASSAY_UNSUPPORTED, "a variable changes its shape from one run to the next");
    }
    return schedule_copies(scheduler, variables, next, count);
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
    size_t *output_number = ARENA_ARRAY(schedule->arena, size_t, program->main->graph->values.count);
    if (!output_number)
        return fail_no_memory(error);
    for (size_t i = 0; i < program->outputs.count; i++)
        output_number[program->main->graph->outputs.items[i]->id] = i + 1;
    struct scheduler scheduler = {
        .schedule = schedule, .program = program, .pool = pool, .error = error, .output_number = output_number};
    struct call call;
    TRY(start_state(&scheduler, arguments + input_count));
    TRY(schedule_call(&scheduler, program->main, arguments, &call));
    TRY(update_state(&scheduler, &call, arguments + input_count));
    for (size_t i = 0; i < output_count; i++)
        schedule->outputs[i] = call_result(&call, i).type;
    return schedule_memory(schedule) ? ASSAY_OK : fail_no_memory(error);
}

void schedule_release(struct schedule *schedule) {
    plans_destroy(schedule->plans);
    schedule->plans = NULL;
}
