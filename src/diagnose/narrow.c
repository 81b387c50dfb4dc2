/* The search for all the groups of nodes on which two runtimes differ.
 *
 * One run tries many short stretches of the model at once, each on inputs from Assay, so that no fault hides another
 * and rounding has no room to add up. Three such sweeps, each without every third block of nodes, keep any two
 * neighbouring blocks together once. A last run of all but the guilty nodes shows whether anything is left. */
#include "diagnose/suspects.h"

#include <string.h>

/* The nodes in a block. A rounding that flips flips more in each further layer, so it gets short ones. */
enum { BLOCK = 12, FLIPPING_BLOCK = 4, SWEEPS = 3 };

struct owned_narrowing {
    assay_narrowing result;
    struct arena arena;
};

/* Tries the nodes, and then again without each that it finds, until the rest agree. `places` is overwritten. */
static assay_status examine(struct search *search, size_t *places, size_t *count, enum screen screen,
                            enum contest_outcome *outcome) {
    *outcome = CONTEST_DIFFERS;
    while (*outcome == CONTEST_DIFFERS && !search->result->amplifier) {
        size_t kept = 0;
        for (size_t i = 0; i < *count; i++)
            if (!is_excluded(&search->suspects[places[i]], screen))
                places[kept++] = places[i];
        *count = kept;
        *outcome = CONTEST_AGREES;
        if (kept == 0)
            break;
        struct contest contest;
        assay_status status = contest_hold(&search->contestants, (struct group){places, kept}, screen, &contest);
        *outcome = contest.outcome;
        if (status == ASSAY_OK && *outcome != CONTEST_REFUSED && screen == SCREEN_SHORT_PIECE)
            status = note_agreements(search, &contest);
        if (status == ASSAY_OK && *outcome == CONTEST_DIFFERS)
            status = follow_up(search, &contest);
        contest_release(&contest);
        TRY(status);
    }
    return ASSAY_OK;
}

/* What is refused is tried in halves. */
static assay_status sweep(struct search *search, size_t *places, size_t count) {
    enum contest_outcome outcome;
    TRY(examine(search, places, &count, SCREEN_SHORT_PIECE, &outcome));
    for (size_t i = 0; outcome != CONTEST_REFUSED && i < count; i++)
        search->suspects[places[i]].is_tried = true;
    if (outcome != CONTEST_REFUSED || count < 2 || search->contestants.has_ended)
        return ASSAY_OK;
    TRY(sweep(search, places, count / 2));
    return sweep(search, places + count / 2, count - count / 2);
}

/* The nodes that work on data, less those in every third block from `skipped` on; SWEEPS skips none. */
static size_t list_nodes(const struct search *search, size_t block, size_t skipped, size_t *places) {
    size_t count = 0;
    for (size_t place = 0, seen = 0; place < search->contestants.topology->node_count; place++)
        if (!links_at(search, place)->makes_constants && seen++ / block % SWEEPS != skipped)
            places[count++] = place;
    return count;
}

static bool is_guilty_type(const struct search *search, const char *op_type) {
    for (size_t i = 0; i < search->faults.count; i++)
        if (search->faults.items[i]->node_count == 1 &&
            strcmp(search->faults.items[i]->nodes[0]->op_type, op_type) == 0)
            return true;
    return false;
}

/* Within a stretch, a later node may mask a fault. So the nodes of each kind that was wrong once are seen directly. */
static assay_status sweep_guilty_types(struct search *search, size_t *places) {
    size_t total = search->contestants.topology->node_count;
    for (size_t first = 0; first < total; first++) {
        const char *op_type = links_at(search, first)->node->op_type;
        if (search->suspects[first].is_sorted || !is_guilty_type(search, op_type))
            continue;
        size_t count = 0;
        for (size_t i = first; i < total; i++)
            if (strcmp(links_at(search, i)->node->op_type, op_type) == 0) {
                search->suspects[i].is_sorted = true;
                places[count] = i;
                count += !links_at(search, i)->makes_constants;
            }
        TRY(sweep(search, places, count));
    }
    return ASSAY_OK;
}

/* Whether the whole model's outputs differ by no more than a flipped rounding, or than a user's stricter rule. */
static assay_status screen_end_results(const struct search *search, bool *agree) {
    const struct contestants *contestants = &search->contestants;
    const assay_model *model = contestants->session->model;
    *agree = true;
    for (size_t i = 0; *agree && i < model->info.output_count; i++) {
        assay_difference difference;
        if (!screen_output(SCREEN_END_RESULT, model, i, contestants->options->outputs[i],
                           assay_session_output(contestants->session, i), &difference))
            return fail_search(search);
        *agree = difference.agrees;
    }
    return ASSAY_OK;
}

static size_t count_untried(const struct search *search) {
    size_t count = 0;
    for (size_t i = 0; i < search->contestants.topology->node_count; i++)
        count += !links_at(search, i)->makes_constants && !search->suspects[i].is_tried &&
                 !is_excluded(&search->suspects[i], SCREEN_SHORT_PIECE);
    return count;
}

static assay_status list_findings(struct search *search) {
    size_t total = search->contestants.topology->node_count;
    assay_narrowing *result = search->result;
    const assay_step_verdict **steps = ARENA_ARRAY(search->arena, const assay_step_verdict *, total);
    const assay_runtime_fault **faults = ARENA_ARRAY(search->arena, const assay_runtime_fault *, total);
    if (!steps || !faults)
        return fail_search(search);
    for (const struct suspect *suspect = search->suspects; suspect < search->suspects + total; suspect++) {
        if (suspect->fault) {
            suspect->fault->step = result->step_count;
            faults[result->fault_count++] = suspect->fault;
        }
        if (suspect->verdict)
            steps[result->step_count++] = suspect->verdict;
    }
    result->steps = steps;
    result->faults = faults;
    result->runs = search->contestants.runs;
    result->refusals = search->contestants.refusals;
    return ASSAY_OK;
}

static assay_status conclude(struct search *search, bool ends_agree, enum contest_outcome rest) {
    const struct contestants *contestants = &search->contestants;
    assay_narrowing *result = search->result;
    TRY(list_findings(search));
    size_t untried = count_untried(search);
    const char *refusal = contestants->refusal.message;
    bool is_accounted_for = ends_agree || result->amplifier;
    if (contestants->has_ended || !contestants->has_answered)
        result->gap = arena_format(search->arena, "the search ended early: %s", refusal);
    else if (untried > 0)
        result->gap = arena_format(search->arena, "%zu of the nodes could be run in no piece: %s", untried, refusal);
    else if (result->fault_count == 0 && !is_accounted_for)
        result->gap = rest == CONTEST_REFUSED ? "the short pieces agree, and the long ones are refused"
                                              : "every piece agrees, so the difference shows only in the file as it is";
    else {
        result->is_rounding = result->fault_count == 0;
        return ASSAY_OK;
    }
    return result->gap ? ASSAY_OK : fail_search(search);
}

static assay_status search_model(struct search *search) {
    size_t total = search->contestants.topology->node_count;
    size_t *places = ARENA_ARRAY(search->arena, size_t, total);
    if (!places || !(search->suspects = ARENA_ARRAY(search->arena, struct suspect, total)))
        return fail_search(search);
    for (size_t i = 0; i < total; i++)
        for (size_t j = 0; j < links_at(search, i)->output_count; j++) {
            const char *name = links_at(search, i)->outputs[j];
            if (!map_put(&search->makers, search->arena, name, strlen(name), &search->suspects[i]))
                return fail_search(search);
        }
    size_t block = search->contestants.session->model->info.roundings_flip ? FLIPPING_BLOCK : BLOCK;
    bool is_short = list_nodes(search, block, SWEEPS, places) <= 2 * block;
    for (size_t skipped = SWEEPS; skipped-- > (is_short ? SWEEPS - 1 : 0);)
        TRY(sweep(search, places, list_nodes(search, block, skipped, places)));
    TRY(sweep_guilty_types(search, places));

    bool ends_agree;
    TRY(screen_end_results(search, &ends_agree));
    enum contest_outcome rest = CONTEST_AGREES;
    size_t count = list_nodes(search, block, SWEEPS, places);
    if (!ends_agree)
        TRY(examine(search, places, &count, SCREEN_END_RESULT, &rest));
    return conclude(search, ends_agree, rest);
}

static assay_status check_options(const assay_session *session, const assay_narrow_options *options,
                                  assay_error *error) {
    const assay_model_info *info = &session->model->info;
    if (!options->run || !options->outputs || (!options->inputs && info->input_count > 0))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_narrow needs the inputs, the other outputs and a runner");
    if (!session->has_outputs || session->info.output_count != info->output_count)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_narrow needs a session that has computed the model's outputs");
    for (size_t i = 0; i < info->output_count; i++)
        if (!options->outputs[i] || !assay_dtype_size(options->outputs[i]->dtype))
            return FAIL(error, ASSAY_BAD_ARGUMENT, "output %zu of the other runtime is no plain tensor", i);
    return model_check_graph(session->model, "cut into pieces", error);
}

assay_status assay_narrow(assay_session *session, const assay_narrow_options *given, assay_narrowing **narrowing,
                          assay_error *error) {
    enum { DEFAULT_RUNS = 200 };
    if (narrowing)
        *narrowing = NULL;
    if (!session || !narrowing)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_narrow needs a session and a place for the result");
    assay_narrow_options options;
    TRY(options_copy(&options, sizeof options, given, error));
    TRY(check_options(session, &options, error));
    options.max_runs = options.max_runs ? options.max_runs : DEFAULT_RUNS;
    struct arena arena = {.allocator = &session->model->allocator};
    struct owned_narrowing *owned = ARENA_NEW(&arena, struct owned_narrowing);
    if (!owned)
        return fail_no_memory(error);
    owned->arena = arena;

    const assay_session_options recorder = {
        .size = sizeof recorder, .threads = session->info.threads, .timeout = session_timeout(session)};
    assay_recording *recording = NULL;
    assay_status status = assay_model_record(session->model, options.inputs, &recorder, &recording, error);
    struct search search = {{session, &options, assay_model_topology(session->model), recording, .error = error},
                            .arena = &owned->arena,
                            .result = &owned->result};
    if (status == ASSAY_OK)
        status = search_model(&search);
    assay_recording_free(recording);
    if (status == ASSAY_OK)
        *narrowing = &owned->result;
    else
        assay_narrowing_free(&owned->result);
    return status;
}

void assay_narrowing_free(assay_narrowing *narrowing) {
    if (narrowing)
        arena_release(&((struct owned_narrowing *)narrowing)->arena);
}
