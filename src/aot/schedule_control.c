/* Branches and loops. A loop whose shapes follow from its counter is unrolled. */
#include "aot/scheduler.h"

#include "base/arithmetic.h"
#include "ops/ops.h"
#include "plan/control_flow.h"

enum { MOST_REPEATED_CALLS = 2048 };

/* Leaves `number` alone if the tensor is left out, and makes it 0 if its content is unknown. */
static assay_status read_known(const struct scheduler *scheduler, const struct located *single, const char *role,
                               int64_t *number) {
    static const union cell unknown;
    struct tensor tensor = {single->type, (void *)(single->content ? single->content : &unknown)};
    return single->place.space == SPACE_NONE ? ASSAY_OK : read_single(&tensor, role, number, scheduler->error);
}

static bool is_unknown(const struct located *tensor) {
    return tensor->place.space != SPACE_NONE && !tensor->content;
}

/* ---- If ---- */

/* The first branch that can run settles the results. */
static assay_status schedule_branch(struct scheduler *scheduler, const struct call *call, const struct stage *stage,
                                    const struct located *inputs, size_t which) {
    const struct node *node = stage->dynamic.node;
    struct call branch;
    TRY(schedule_call(scheduler, stage->bodies[which], inputs + 1, &branch));
    for (size_t i = 0; i < node->output_count; i++) {
        struct located result = call_result(&branch, i), *output = &call->values[node->outputs[i]->id];
        if (inputs->content) {
            TRY(call_alias(scheduler, call, node->outputs[i], result));
            continue;
        }
        if (output->place.space == SPACE_NONE)
            TRY(call_settle(scheduler, call, node->outputs[i], result.type));
        if (!shape_equal(&output->type.shape, &result.type.shape))
            return schedule_refuse(scheduler, node, "its branches give different shapes");
        TRY(schedule_copy(scheduler, *output, result));
    }
    return ASSAY_OK;
}

assay_status schedule_if(struct scheduler *scheduler, const struct call *call, const struct stage *stage,
                         const struct located *inputs) {
    int64_t condition = 0;
    TRY(read_known(scheduler, &inputs[0], "condition", &condition));
    if (inputs[0].content)
        return schedule_branch(scheduler, call, stage, inputs, condition ? 0 : 1);
    for (size_t which = 0, failures = 0; which < 2; which++) {
        TRY(schedule_add(scheduler, (struct action){.kind = which ? ACTION_ELSE : ACTION_IF, .from = inputs[0]}));
        size_t start = scheduler->schedule->actions.count;
        assay_status status = schedule_branch(scheduler, call, stage, inputs, which);
        if (status == ASSAY_OK)
            continue;
        if ((status != ASSAY_BAD_MODEL && status != ASSAY_BAD_INPUT) || ++failures == 2)
            return status;
        scheduler->schedule->actions.count = start;
        TRY(schedule_add(scheduler, (struct action){.kind = ACTION_FAIL}));
    }
    return schedule_add(scheduler, (struct action){.kind = ACTION_END});
}

/* ---- Loops ---- */

enum { BODY_COUNTER, BODY_CONDITION };

struct loop {
    struct scheduler *scheduler;
    const struct call *call;
    const struct node *node;
    const struct routine *body;
    const struct located *inputs;
    size_t carried, first_sliced, end_of_sliced;
    bool has_condition;
    int64_t limit;             /* INT64_MAX if none is known */
    struct located *arguments; /* of the body */
    struct located *results;   /* of the body: its condition, what it carries, and what it collects */
};

static assay_status make_constant(const struct loop *loop, struct type type, int64_t number, struct located *constant) {
    union cell *data = ARENA_NEW(loop->scheduler->schedule->arena, union cell);
    if (!data)
        return fail_no_memory(loop->scheduler->error);
    cells_store(type.dtype, &(union cell){.integer = number}, 1, data);
    *constant = located_constant(type, data);
    return ASSAY_OK;
}

/* A sliced input limits the loop as a trip count does. */
static assay_status find_limit(struct loop *loop) {
    const struct scheduler *scheduler = loop->scheduler;
    size_t count = loop->end_of_sliced - loop->first_sliced;
    int64_t trip_count = INT64_MAX, rows = INT64_MAX;
    struct tensor *sliced = ARENA_ARRAY(scheduler->schedule->arena, struct tensor, count);
    if (!sliced)
        return fail_no_memory(scheduler->error);
    for (size_t i = 0; i < count; i++)
        sliced[i].type = loop->inputs[loop->first_sliced + i].type;
    TRY(limit_to_rows(sliced, count, &rows, scheduler->error));
    TRY(read_known(scheduler, &loop->inputs[LOOP_TRIP_COUNT], "trip count", &trip_count));
    bool is_open = is_unknown(&loop->inputs[LOOP_TRIP_COUNT]);
    if (is_open && count)
        return schedule_refuse(scheduler, loop->node, "its length depends on the values of an input");
    loop->limit = is_open ? INT64_MAX : max_int(min_int(trip_count, rows), 0);
    return ASSAY_OK;
}

static assay_status call_body(const struct loop *loop) {
    struct call body;
    int64_t unused;
    TRY(schedule_call(loop->scheduler, loop->body, loop->arguments, &body));
    for (size_t i = 0; i <= loop->node->output_count; i++)
        loop->results[i] = call_result(&body, i);
    return read_known(loop->scheduler, &loop->results[0], "condition", &unused);
}

static struct located *output_of(const struct loop *loop, size_t index) {
    return &loop->call->values[loop->node->outputs[index]->id];
}

static assay_status settle_stack(const struct loop *loop, size_t output, const struct type *row, int64_t rows) {
    struct type stacked;
    TRY(stacked_type(row, rows, &stacked, loop->scheduler->error));
    TRY(shape_check(&stacked.shape, ASSAY_NO_RESOURCES, loop->scheduler->error));
    return call_settle(loop->scheduler, loop->call, loop->node->outputs[output], stacked);
}

/* ---- As a loop in C ---- */

static assay_status enter_loop(const struct loop *loop) {
    const struct scheduler *scheduler = loop->scheduler;
    struct located *arguments = loop->arguments, holds;
    struct action start = {.kind = ACTION_LOOP, .from = loop->inputs[LOOP_TRIP_COUNT]};
    for (size_t i = BODY_COUNTER; i <= BODY_CONDITION; i++)
        TRY(schedule_room(scheduler, loop_argument(loop->body, i, NULL).type, &arguments[i]));
    TRY(make_constant(loop, arguments[BODY_CONDITION].type, 1, &holds));
    TRY(schedule_copy(scheduler, arguments[BODY_CONDITION],
                      loop->has_condition ? loop->inputs[LOOP_CONDITION] : holds));
    for (size_t i = 0; i < loop->carried; i++) {
        TRY(call_settle(scheduler, loop->call, loop->node->outputs[i], loop->inputs[LOOP_CARRIED + i].type));
        arguments[LOOP_CARRIED + i] = *output_of(loop, i);
        TRY(schedule_copy(scheduler, *output_of(loop, i), loop->inputs[LOOP_CARRIED + i]));
    }
    if (loop->limit != INT64_MAX)
        TRY(make_constant(loop, (struct type){.dtype = ASSAY_INT64}, loop->limit, &start.from));
    start.counter = arguments[BODY_COUNTER];
    start.to = loop->has_condition ? arguments[BODY_CONDITION] : (struct located){0};
    TRY(schedule_add(scheduler, start));
    for (size_t i = loop->first_sliced; i < loop->end_of_sliced; i++) {
        TRY(schedule_room(scheduler, row_type(&loop->inputs[i].type), &arguments[i]));
        TRY(schedule_add(scheduler, (struct action){.kind = ACTION_TAKE_ROW,
                                                    .counter = start.counter,
                                                    .from = loop->inputs[i],
                                                    .to = arguments[i]}));
    }
    return ASSAY_OK;
}

static bool always_holds(const struct located *condition) {
    return condition->content && *(const uint8_t *)condition->content;
}

static assay_status collect_rows(const struct loop *loop) {
    bool runs_to_limit =
        loop->limit != INT64_MAX &&
        (!loop->has_condition || (always_holds(&loop->inputs[LOOP_CONDITION]) && always_holds(&loop->results[0])));
    for (size_t i = loop->carried; i < loop->node->output_count; i++) {
        if (!runs_to_limit)
            return schedule_refuse(loop->scheduler, loop->node,
                                   "the number of values that it collects depends on data");
        TRY(settle_stack(loop, i, &loop->results[1 + i].type, loop->limit));
        TRY(schedule_add(loop->scheduler, (struct action){.kind = ACTION_PUT_ROW,
                                                          .counter = loop->arguments[BODY_COUNTER],
                                                          .from = loop->results[1 + i],
                                                          .to = *output_of(loop, i)}));
    }
    return ASSAY_OK;
}

static assay_status schedule_rolled(const struct loop *loop) {
    TRY(enter_loop(loop));
    struct located goes_on = loop->arguments[BODY_CONDITION];
    if (loop->has_condition)
        TRY(make_constant(loop, goes_on.type, 1, &loop->arguments[BODY_CONDITION]));
    TRY(call_body(loop));
    loop->arguments[BODY_CONDITION] = goes_on;
    for (size_t i = 0; i < loop->carried; i++)
        if (!shape_equal(&loop->results[1 + i].type.shape, &output_of(loop, i)->type.shape))
            return schedule_refuse(loop->scheduler, loop->node,
                                   "a value changes its shape from one iteration to the next");
    TRY(collect_rows(loop));
    TRY(schedule_copies(loop->scheduler, loop->arguments + BODY_CONDITION, loop->results, 1 + loop->carried));
    return schedule_add(loop->scheduler, (struct action){.kind = ACTION_END});
}

/* ---- Unrolled ---- */

static struct located row_at(struct located stack, int64_t index) {
    struct type row = row_type(&stack.type);
    size_t offset = (size_t)index * type_bytes(&row);
    return (struct located){row, place_at(stack.place, offset),
                            stack.content ? (const char *)stack.content + offset : NULL};
}

/* The first iteration settles a stack of one row, whose length is set at the end. */
static assay_status collect_unrolled(const struct loop *loop, int64_t iteration) {
    for (size_t i = loop->carried; i < loop->node->output_count; i++) {
        struct located row = loop->results[1 + i];
        if (iteration == 0)
            TRY(settle_stack(loop, i, &row.type, 1));
        struct located slot = row_at(*output_of(loop, i), iteration);
        if (!shape_equal(&slot.type.shape, &row.type.shape))
            return schedule_refuse(loop->scheduler, loop->node, "the values that it collects differ in shape");
        TRY(schedule_copy(loop->scheduler, slot, row));
    }
    return ASSAY_OK;
}

static assay_status finish_unrolled(const struct loop *loop, int64_t iterations) {
    for (size_t i = 0; i < loop->carried; i++)
        TRY(call_alias(loop->scheduler, loop->call, loop->node->outputs[i], loop->arguments[LOOP_CARRIED + i]));
    for (size_t i = loop->carried; i < loop->node->output_count; i++) {
        struct type unseen = unseen_row(loop->body, 1 + i);
        if (iterations == 0)
            TRY(settle_stack(loop, i, &unseen, 0));
        struct located *stack = output_of(loop, i);
        stack->type.shape.dims[0] = iterations;
        TRY(shape_check(&stack->type.shape, ASSAY_NO_RESOURCES, loop->scheduler->error));
        if (stack->place.space == SPACE_SCRATCH)
            loop->scheduler->schedule->rooms.items[stack->place.index].bytes =
                round_up(type_bytes(&stack->type), CACHE_LINE);
    }
    return ASSAY_OK;
}

static assay_status schedule_unrolled(const struct loop *loop) {
    struct scheduler *scheduler = loop->scheduler;
    struct located *arguments = loop->arguments, *goes_on = &arguments[BODY_CONDITION];
    struct type condition = loop_argument(loop->body, BODY_CONDITION, NULL).type;
    for (size_t i = BODY_CONDITION; i < loop->node->input_count; i++)
        arguments[i] = loop->inputs[i];
    if (!loop->has_condition)
        TRY(make_constant(loop, condition, 1, goes_on));
    int64_t iteration = 0;
    for (; iteration < loop->limit; iteration++) {
        if (loop->has_condition && !goes_on->content)
            return schedule_refuse(scheduler, loop->node, "its length depends on data");
        if (loop->has_condition && !always_holds(goes_on))
            break;
        if (scheduler->repeated_calls >= MOST_REPEATED_CALLS)
            return schedule_refuse(scheduler, loop->node, "it is too long to unroll");
        TRY(make_constant(loop, loop_argument(loop->body, BODY_COUNTER, NULL).type, iteration, arguments));
        goes_on->type = condition;
        for (size_t i = loop->first_sliced; i < loop->end_of_sliced; i++)
            arguments[i] = row_at(loop->inputs[i], iteration);
        TRY(call_body(loop));
        TRY(collect_unrolled(loop, iteration));
        for (size_t i = 0; i <= loop->carried; i++)
            arguments[BODY_CONDITION + i] = loop->results[i];
    }
    return finish_unrolled(loop, iteration);
}

/* If unrolling does not help, the reason that stands is why the loop could not stay one. */
static assay_status unroll_instead(const struct loop *loop, size_t first_action) {
    struct scheduler *scheduler = loop->scheduler;
    assay_error *error = scheduler->error, own = {0};
    scheduler->schedule->actions.count = first_action;
    scheduler->error = &own;
    scheduler->unrolling++;
    assay_status status = schedule_unrolled(loop);
    scheduler->unrolling--;
    scheduler->error = error;
    if (status == ASSAY_UNSUPPORTED && scheduler->repeated_calls >= MOST_REPEATED_CALLS)
        error_append(error, "; the loop is too long to unroll");
    else if (status != ASSAY_OK && status != ASSAY_UNSUPPORTED && error)
        *error = own;
    return status;
}

assay_status schedule_loop(struct scheduler *scheduler, const struct call *call, const struct stage *stage,
                           const struct located *inputs) {
    const struct node *node = stage->dynamic.node;
    const struct loop_attrs *attrs = node->attrs;
    struct arena *arena = scheduler->schedule->arena;
    size_t carried = (size_t)attrs->carried_count, first_action = scheduler->schedule->actions.count;
    struct loop loop = {.scheduler = scheduler,
                        .call = call,
                        .node = node,
                        .body = stage->bodies[0],
                        .inputs = inputs,
                        .carried = carried,
                        .first_sliced = LOOP_CARRIED + carried,
                        .end_of_sliced = LOOP_CARRIED + carried + (size_t)attrs->sliced_count,
                        .has_condition = node_input(node, LOOP_CONDITION) != NULL,
                        .arguments = arena_copy(arena, inputs, node->input_count * sizeof *inputs),
                        .results = ARENA_ARRAY(arena, struct located, 1 + node->output_count)};
    if (!loop.arguments || !loop.results)
        return fail_no_memory(scheduler->error);
    int64_t goes_on = 1;
    TRY(read_known(scheduler, &inputs[LOOP_CONDITION], "condition", &goes_on));
    TRY(find_limit(&loop));
    if (loop.limit == 0 || (!goes_on && inputs[LOOP_CONDITION].content))
        return finish_unrolled(&loop, 0);
    assay_status status = schedule_rolled(&loop);
    bool may_unroll = !is_unknown(&inputs[LOOP_TRIP_COUNT]) && scheduler->repeated_calls < MOST_REPEATED_CALLS;
    return status == ASSAY_UNSUPPORTED && may_unroll ? unroll_instead(&loop, first_action) : status;
}
