#include "diagnose/suspects.h"

/* A group of operators that has twice proved as small as it gets is not shrunk again. */
enum { PRECEDENTS_TRUSTED = 2, PRECEDENTS_TRIED = 3, LONGEST_PRECEDENT = 12 };

/* The first that does more than quantise or dequantise. */
static const assay_node_info *find_main_node(const assay_node_info *const *nodes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!strcasestr(nodes[i]->op_type, "quantize"))
            return nodes[i];
    return nodes[0];
}

/* NULL if memory has run out. */
static assay_step_verdict *new_verdict(struct search *search, const struct contest *contest, struct group group,
                                       size_t output, const assay_difference *difference) {
    assay_step_verdict *verdict = ARENA_NEW(search->arena, assay_step_verdict);
    assay_step_info *step = ARENA_NEW(search->arena, assay_step_info);
    const assay_node_info **nodes = ARENA_ARRAY(search->arena, const assay_node_info *, group.count);
    const char *name = arena_format(search->arena, "%s", contest->piece->info.outputs[output]->name);
    difference = arena_copy(search->arena, difference, sizeof *difference);
    if (!verdict || !step || !nodes || !name || !difference)
        return NULL;
    for (size_t i = 0; i < group.count; i++)
        nodes[i] = links_at(search, group.places[i])->node;
    const assay_tensor *result = assay_session_output(contest->ours, output);
    *step = (assay_step_info){.kernel = "",
                              .node_count = group.count,
                              .nodes = nodes,
                              .main_node = find_main_node(nodes, group.count),
                              .output_name = name,
                              .output_dtype = result->dtype,
                              .output_shape = result->shape};
    *verdict = (assay_step_verdict){step, name, difference};
    return verdict;
}

assay_status note_agreements(struct search *search, const struct contest *contest) {
    for (size_t i = 0; i < contest->piece->info.output_count; i++) {
        struct suspect *maker = maker_of(search, contest->piece->info.outputs[i]->name);
        if (!maker || maker->verdict || !contest->differences[i].agrees)
            continue;
        size_t place = (size_t)(maker - search->suspects);
        if (!(maker->verdict = new_verdict(search, contest, (struct group){&place, 1}, i, &contest->differences[i])))
            return fail_search(search);
    }
    return ASSAY_OK;
}

static assay_status note_fault(struct search *search, const struct contest *contest, const struct ruling *ruling) {
    struct group group = contest->group;
    struct suspect *last = &search->suspects[group.places[group.count - 1]];
    for (size_t i = 0; i < group.count; i++) {
        struct suspect *suspect = &search->suspects[group.places[i]];
        suspect->is_set_aside = true;
        suspect->verdict = suspect->fault ? suspect->verdict : NULL;
    }
    last->verdict = new_verdict(search, contest, group, ruling->output, &ruling->difference);
    const char *sentence = arena_format(search->arena, "%s", ruling->cause.sentence);
    if (!last->verdict || !sentence || !(last->fault = ARENA_NEW(search->arena, assay_runtime_fault)))
        return fail_search(search);
    *last->fault = (assay_runtime_fault){0, ruling->right_side, ruling->cause.word, sentence};
    return LIST_PUSH(search->arena, &search->faults, last->verdict->step) ? ASSAY_OK : fail_search(search);
}

/* ---- From a difference to its cause ---- */

static void mark_makers(struct search *search, const assay_node_links *links) {
    for (size_t i = 0; i < links->input_count; i++) {
        struct suspect *maker = maker_of(search, links->inputs[i]);
        if (maker)
            maker->is_marked = true;
    }
}

static void clear_marks(struct search *search) {
    for (size_t i = 0; i < search->contestants.topology->node_count; i++)
        search->suspects[i].is_marked = false;
}

/* The marked nodes of the group, with those of it that they depend on. It lies within `room`, as large as the group. */
static struct group marked_cone(struct search *search, struct group group, size_t *room) {
    size_t first = group.count;
    for (size_t i = group.count; i-- > 0;)
        if (search->suspects[group.places[i]].is_marked) {
            mark_makers(search, links_at(search, group.places[i]));
            room[--first] = group.places[i];
        }
    clear_marks(search);
    return (struct group){room + first, group.count - first};
}

/* Nodes that make constants come along with those that read them, and may be the guilty ones. */
static assay_status try_constants(struct search *search, struct contest *contest) {
    size_t total = search->contestants.topology->node_count, count = 0;
    size_t *places = ARENA_ARRAY(search->arena, size_t, 2 * total);
    if (!places)
        return fail_search(search);
    for (size_t i = 0; i < total; i++)
        if (links_at(search, i)->makes_constants && strcmp(links_at(search, i)->node->op_type, "Constant") != 0)
            places[count++] = i;
    for (size_t i = 0; i < contest->group.count; i++)
        mark_makers(search, links_at(search, contest->group.places[i]));
    struct group readers = {arena_copy(search->arena, contest->group.places, contest->group.count * sizeof(size_t)),
                            contest->group.count};
    struct group makers = marked_cone(search, (struct group){places, count}, places + total);
    if (!readers.places)
        return fail_search(search);
    bool differs = false;
    if (makers.count > 0)
        TRY(contest_try(&search->contestants, makers, contest, &differs));
    for (size_t i = 0; differs && i < readers.count; i++)
        search->suspects[readers.places[i]].is_set_aside = true;
    return differs ? contest_shrink(&search->contestants, contest) : ASSAY_OK;
}

/* How many of the faults found so far consist of the same operators as the group. */
static size_t count_precedents(const struct search *search, struct group group) {
    size_t count = 0;
    for (size_t i = 0; i < search->faults.count; i++) {
        const assay_step_info *step = search->faults.items[i];
        bool is_alike = step->node_count == group.count;
        for (size_t j = 0; is_alike && j < group.count; j++)
            is_alike = strcmp(step->nodes[j]->op_type, links_at(search, group.places[j])->node->op_type) == 0;
        count += is_alike;
    }
    return count;
}

/* Shrinks a contest that differs, and records what it comes down to. */
static assay_status settle(struct search *search, struct contest *contest) {
    if (count_precedents(search, contest->group) < PRECEDENTS_TRUSTED)
        TRY(contest_shrink(&search->contestants, contest));
    if (search->contestants.has_ended && contest->group.count > 1)
        return ASSAY_OK;
    struct ruling ruling;
    size_t last = contest->group.places[contest->group.count - 1];
    TRY(try_constants(search, contest));
    TRY(referee_rule(&search->contestants, contest, &ruling));
    if (!ruling.is_rounding)
        return note_fault(search, contest, &ruling);
    search->suspects[last].is_amplifier = true;
    if (contest->screen == SCREEN_END_RESULT)
        search->result->amplifier = links_at(search, last)->node;
    return ASSAY_OK;
}

/* A runtime that gets a node or a fusion wrong often gets all of that kind wrong, so those are tried first. */
static assay_status try_precedents(struct search *search, struct group cone, struct contest *contest, bool *differs) {
    for (size_t first = 0, tries = 0; first < cone.count && tries < PRECEDENTS_TRIED && !*differs; first++)
        for (size_t count = 1; count < cone.count && count <= LONGEST_PRECEDENT && first + count <= cone.count;
             count++) {
            const struct group candidate = {cone.places + first, count};
            if (count_precedents(search, candidate) == 0)
                continue;
            tries++;
            TRY(contest_try(&search->contestants, candidate, contest, differs));
            break;
        }
    return ASSAY_OK;
}

static assay_status try_cone(struct search *search, struct group cone, const struct contest *whole, bool *differs) {
    struct contest contest = {.screen = whole->screen};
    *differs = false;
    assay_status status = try_precedents(search, cone, &contest, differs);
    if (status == ASSAY_OK && !*differs && cone.count < whole->group.count)
        status = contest_try(&search->contestants, cone, &contest, differs);
    if (status == ASSAY_OK && *differs)
        status = settle(search, &contest);
    contest_release(&contest);
    return status;
}

assay_status follow_up(struct search *search, struct contest *contest) {
    size_t *room = ARENA_ARRAY(&contest->arena, size_t, contest->group.count);
    if (!room)
        return fail_search(search);
    bool has_settled = false;
    for (size_t i = 0; i < contest->piece->info.output_count; i++) {
        struct suspect *maker = maker_of(search, contest->piece->info.outputs[i]->name);
        if (!maker || contest->differences[i].agrees)
            continue;
        maker->is_marked = true;
        struct group cone = marked_cone(search, contest->group, room);
        bool is_open = cone.count > 0, differs;
        for (size_t j = 0; j < cone.count; j++)
            is_open &= !is_excluded(&search->suspects[cone.places[j]], contest->screen);
        if (!is_open)
            continue;
        TRY(try_cone(search, cone, contest, &differs));
        has_settled |= differs;
        if (!differs || contest->screen == SCREEN_END_RESULT)
            break;
    }
    return has_settled ? ASSAY_OK : settle(search, contest);
}
