/* Where the rooms lie, and how large the arena's parts are. */
#include "aot/scheduler.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

static void need(struct schedule *schedule, struct place place, size_t start, size_t end) {
    if (place.space != SPACE_SCRATCH)
        return;
    struct room *room = &schedule->rooms.items[place.index];
    room->start = room->end ? min_size(room->start, start) : start;
    room->end = max_size(room->end, end);
}

static void note_action(struct schedule *schedule, size_t position) {
    const struct action *action = &schedule->actions.items[position];
    need(schedule, action->from.place, position, position + 1);
    need(schedule, action->to.place, position, position + 1);
    need(schedule, action->counter.place, position, position + 1);
    if (action->kind != ACTION_STEP)
        return;
    const struct node *node = action->step->node;
    for (size_t i = 0; i < node->input_count + node->output_count; i++)
        need(schedule, action_place(action, action->step->places[i]), position, position + 1);
    schedule->work_bytes = max_size(schedule->work_bytes, action->plan->arena_bytes);
    schedule->thread_scratch_bytes = max_size(schedule->thread_scratch_bytes, action->plan->thread_scratch_bytes);
}

/* A room that is needed both inside a loop and outside it must last through every iteration. */
static void stretch_over_loop(struct schedule *schedule, size_t start) {
    size_t end = start + 1;
    for (size_t depth = 1; depth > 0; end++) {
        enum action_kind kind = schedule->actions.items[end].kind;
        depth += kind == ACTION_IF || kind == ACTION_LOOP;
        depth -= kind == ACTION_END;
    }
    for (size_t i = 0; i < schedule->rooms.count; i++) {
        struct room *room = &schedule->rooms.items[i];
        if (room->start < end && room->end > start && (room->start <= start || room->end >= end))
            *room = (struct room){room->bytes, 0, min_size(room->start, start), max_size(room->end, end)};
    }
}

static int earliest_first(const void *a, const void *b) {
    const struct room *first = *(struct room *const *)a, *second = *(struct room *const *)b;
    if (first->start != second->start)
        return first->start < second->start ? -1 : 1;
    return (first > second) - (first < second);
}

/* `taken` is in order of offset. Returns its new length. */
static size_t take_lowest_gap(struct room *room, struct room **taken, size_t count) {
    size_t alive = 0, position = 0;
    for (size_t i = 0; i < count; i++)
        if (taken[i]->end > room->start)
            taken[alive++] = taken[i];
    for (; position < alive && room->offset + room->bytes > taken[position]->offset; position++)
        room->offset = taken[position]->offset + taken[position]->bytes;
    memmove(taken + position + 1, taken + position, (alive - position) * sizeof(struct room *));
    taken[position] = room;
    return alive + 1;
}

bool schedule_memory(struct schedule *schedule) {
    for (size_t i = 0; i < schedule->state.count; i++)
        need(schedule, schedule->state.items[i].place, 0, SIZE_MAX);
    for (size_t i = 0; i < schedule->actions.count; i++)
        note_action(schedule, i);
    for (size_t i = 0; i < schedule->actions.count; i++)
        if (schedule->actions.items[i].kind == ACTION_LOOP)
            stretch_over_loop(schedule, i);
    struct room **used = ARENA_ARRAY(schedule->arena, struct room *, 2 * schedule->rooms.count);
    if (!used)
        return false;
    size_t count = 0, taken = 0;
    for (size_t i = 0; i < schedule->rooms.count; i++)
        if (schedule->rooms.items[i].end && schedule->rooms.items[i].bytes)
            used[count++] = &schedule->rooms.items[i];
    qsort(used, count, sizeof(struct room *), earliest_first);
    for (size_t i = 0; i < count; i++) {
        taken = take_lowest_gap(used[i], used + count, taken);
        schedule->kept_bytes = max_size(schedule->kept_bytes, used[i]->offset + used[i]->bytes);
    }
    return true;
}
