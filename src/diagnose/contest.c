#include "diagnose/contest.h"

#include "api/recording.h"

#include <string.h>

/* A runner that refuses so many pieces, and has taken none, takes only the model that it was made for. */
enum { HOPELESS_REFUSALS = 12 };

/* Short of a lack of memory, what goes wrong with one piece leaves the others to be tried. */
static assay_status note_refusal(struct contestants *contestants, const assay_error *cause) {
    if (cause->status == ASSAY_NO_RESOURCES)
        return FAIL(contestants->error, cause->status, "%s", cause->message);
    contestants->refusal = *cause;
    contestants->refusals++;
    return ASSAY_OK;
}

/* A branch that is not taken may not suit the sizes of this run, and runtimes refuse it once they are declared. */
static assay_status cut_piece(const assay_recording *recording, const assay_cut_options *options, assay_model **piece,
                              assay_error *error) {
    TRY(assay_model_cut(recording, options, piece, error));
    if (!graph_find_node((*piece)->imported.graph, node_has_subgraphs))
        return ASSAY_OK;
    assay_model_close(*piece);
    *piece = NULL;
    return recording_cut(recording, options, true, piece, error);
}

assay_status contest_prepare(struct contestants *contestants, struct group group, enum screen screen,
                             struct contest *contest) {
    *contest = (struct contest){.screen = screen, .arena = {.allocator = &contestants->session->model->allocator}};
    contest->group =
        (struct group){arena_copy(&contest->arena, group.places, group.count * sizeof(size_t)), group.count};
    const assay_node_info **nodes = ARENA_ARRAY(&contest->arena, const assay_node_info *, group.count);
    if (!contest->group.places || !nodes)
        return fail_no_memory(contestants->error);
    for (size_t i = 0; i < group.count; i++)
        nodes[i] = contestants->topology->nodes[group.places[i]]->node;
    const assay_cut_options cut = {.size = sizeof cut, .nodes = nodes, .node_count = group.count};
    assay_error cause;
    if (cut_piece(contestants->recording, &cut, &contest->piece, &cause) != ASSAY_OK)
        return note_refusal(contestants, &cause);

    const assay_model_info *info = &contest->piece->info;
    contest->inputs = ARENA_ARRAY(&contest->arena, const assay_tensor *, info->input_count);
    contest->differences = ARENA_ARRAY(&contest->arena, assay_difference, info->output_count);
    if (!contest->inputs || !contest->differences)
        return fail_no_memory(contestants->error);
    for (size_t i = 0; i < info->input_count; i++)
        contest->inputs[i] = assay_recording_find(contestants->recording, info->inputs[i]->name);
    return ASSAY_OK;
}

assay_status contest_run_here(const struct contestants *contestants, const struct contest *contest,
                              const struct backend *backend, assay_session **session, assay_error *error) {
    const assay_session *whole = contestants->session;
    *session = NULL;
    TRY(session_create_on(contest->piece, backend ? backend : whole->executor.program->backend, whole->pool, session,
                          error));
    for (size_t i = 0; i < contest->piece->info.input_count; i++)
        TRY(assay_session_set_input(*session, i, contest->inputs[i], error));
    return assay_session_run(*session, error);
}

static bool is_plain(const assay_value_info *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i]->container != ASSAY_PLAIN_TENSOR)
            return false;
    return true;
}

/* A runner with the model built in answers every piece with the whole model's outputs. */
static bool ignores_piece(const struct contestants *contestants, const struct contest *contest) {
    if (contestants->has_answered)
        return false;
    const assay_tensor *given = contest->theirs[0], *whole = contestants->options->outputs[0];
    return strcmp(contest->piece->info.outputs[0]->name, contestants->session->model->info.outputs[0]->name) != 0 &&
           shape_equal(&given->shape, &whole->shape) &&
           !shape_equal(&given->shape, &assay_session_output(contest->ours, 0)->shape);
}

static assay_status run_both(struct contestants *contestants, struct contest *contest, assay_error *cause) {
    const assay_narrow_options *options = contestants->options;
    const assay_model_info *info = &contest->piece->info;
    if (!is_plain(info->inputs, info->input_count) || !is_plain(info->outputs, info->output_count))
        return FAIL(cause, ASSAY_UNSUPPORTED, "a runner takes and gives only plain tensors");
    TRY(contest_run_here(contestants, contest, NULL, &contest->ours, cause));
    assay_tensor **theirs = ARENA_ARRAY(&contest->arena, assay_tensor *, info->output_count);
    if (!theirs)
        return fail_no_memory(cause);
    contestants->runs++;
    *cause = (assay_error){0};
    cause->status = options->run(options->user, contest->piece, contest->inputs, theirs, cause);
    contestants->has_ended |= cause->status != ASSAY_OK && cause->status != ASSAY_UNSUPPORTED;
    TRY(cause->status);
    contest->theirs = theirs;
    if (ignores_piece(contestants, contest))
        return FAIL(cause, ASSAY_UNSUPPORTED, "the runner answers a piece with the whole model's outputs");
    return ASSAY_OK;
}

assay_status contest_hold(struct contestants *contestants, struct group group, enum screen screen,
                          struct contest *contest) {
    *contest = (struct contest){0};
    if (!contestants->has_ended && contestants->runs == contestants->options->max_runs) {
        error_set(&contestants->refusal, ASSAY_UNSUPPORTED, "the limit of %zu runs was reached", contestants->runs);
        contestants->has_ended = true;
    }
    if (contestants->has_ended)
        return ASSAY_OK;
    TRY(contest_prepare(contestants, group, screen, contest));
    if (!contest->piece)
        return ASSAY_OK;
    assay_error cause;
    if (run_both(contestants, contest, &cause) != ASSAY_OK) {
        TRY(note_refusal(contestants, &cause));
        contestants->has_ended |= !contestants->has_answered && contestants->runs >= HOPELESS_REFUSALS;
        return ASSAY_OK;
    }
    contestants->has_answered = true;
    contest->outcome = CONTEST_AGREES;
    for (size_t i = 0; i < contest->piece->info.output_count; i++) {
        if (!screen_output(screen, contest->piece, i, contest->theirs[i], assay_session_output(contest->ours, i),
                           &contest->differences[i]))
            return fail_no_memory(contestants->error);
        if (!contest->differences[i].agrees)
            contest->outcome = CONTEST_DIFFERS;
    }
    return ASSAY_OK;
}

void contest_release(struct contest *contest) {
    for (size_t i = 0; contest->theirs && i < contest->piece->info.output_count; i++)
        assay_tensor_free(contest->theirs[i]);
    assay_session_close(contest->ours);
    assay_model_close(contest->piece);
    arena_release(&contest->arena);
    *contest = (struct contest){0};
}

const assay_tensor *contest_output(const struct contest *contest, bool of_ours, const char *name) {
    for (size_t i = 0; contest->theirs && i < contest->piece->info.output_count; i++)
        if (strcmp(contest->piece->info.outputs[i]->name, name) == 0)
            return of_ours ? assay_session_output(contest->ours, i) : contest->theirs[i];
    return NULL;
}
