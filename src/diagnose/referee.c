/* Two runtimes differ on a piece: the reference tells which is wrong, or that both round honestly. */
#include "diagnose/contest.h"

#include "verify/replay.h"

/* Through more nodes than a fusion has, a bound on rounding grows until it passes anything. */
enum { LARGEST_BOUNDED = 12 };

struct referee {
    struct contestants *contestants;
    struct contest *contest;
    assay_session *reference;
    struct wide_tensor **bounded; /* the reference's outputs with their bounds; NULL where there are none */
};

static bool depends_on_data(const struct node *node) {
    return !node->op->infer_shapes;
}

static assay_status bind_inputs(const struct contest *contest, struct replay *replay) {
    const struct graph *graph = contest->piece->imported.graph;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct value *input = graph->inputs.items[i];
        const assay_tensor *given = contest->inputs[i];
        struct tensor *tensor = ARENA_NEW(replay->arena, struct tensor);
        if (!tensor)
            return fail_no_memory(replay->error);
        *tensor = (struct tensor){{given->dtype, given->shape, input->type.quantization}, given->data};
        replay->values[input->id] = (struct known_value){tensor->type, {.tensor = tensor}, .channel_axis = -1};
        replay->routine->trace.held[input->id] = KNOW_DATA;
    }
    return ASSAY_OK;
}

/* Replays the whole piece as the verifier does one step. */
static assay_status find_bounds(struct referee *referee) {
    struct contest *contest = referee->contest;
    const struct graph *graph = contest->piece->imported.graph;
    if (contest->group.count > LARGEST_BOUNDED || graph->state.count > 0 || graph_find_node(graph, depends_on_data))
        return ASSAY_OK;
    struct arena *arena = &contest->arena;
    struct journal_routine routine = {.is_fixed = ARENA_ARRAY(arena, bool, graph->values.count)};
    struct replay replay = {.routine = &routine,
                            .values = ARENA_ARRAY(arena, struct known_value, graph->values.count),
                            .arena = arena,
                            .pool = referee->contestants->session->pool,
                            .with_bounds = true,
                            .error = referee->contestants->error};
    referee->bounded = ARENA_ARRAY(arena, struct wide_tensor *, graph->outputs.count);
    if (!routine.is_fixed || !replay.values || !referee->bounded || !trace_start(&routine.trace, arena, graph))
        return fail_no_memory(replay.error);
    graph_find_fixed_values(graph, routine.is_fixed);
    TRY(bind_inputs(contest, &replay));
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (!trace_value(&routine.trace, graph->outputs.items[i]))
            return fail_no_memory(replay.error);
    trace_sort(&routine.trace);
    TRY(replay_trace(&replay));
    for (size_t i = 0; i < graph->outputs.count; i++)
        TRY(replay_value(&replay, graph->outputs.items[i], &referee->bounded[i]));
    return ASSAY_OK;
}

/* A result is honest if it passes the screen, or else where the piece is so ill-conditioned as to explain it. */
static assay_status judge_result(const struct referee *referee, size_t output, const assay_tensor *result,
                                 assay_difference *difference) {
    struct contest *contest = referee->contest;
    if (!screen_output(contest->screen, contest->piece, output, result,
                       assay_session_output(referee->reference, output), difference))
        return fail_no_memory(referee->contestants->error);
    if (difference->agrees || !referee->bounded)
        return ASSAY_OK;
    const struct wide_tensor *actual = widen_tensor(&contest->arena, result), *expected = referee->bounded[output];
    struct tolerance slack = {0};
    if (!contest->piece->info.roundings_flip)
        slack = screen_tolerance(contest->screen, contest->piece, expected);
    assay_difference bounded;
    if (!actual || !compare_tensors(actual, expected, slack, -1, &contest->arena, &bounded))
        return fail_no_memory(referee->contestants->error);
    difference->agrees = bounded.agrees;
    return ASSAY_OK;
}

static assay_status judge_sides(const struct referee *referee, struct ruling *ruling) {
    const struct contest *contest = referee->contest;
    for (size_t i = 0; i < contest->piece->info.output_count && ruling->is_rounding; i++) {
        if (contest->differences[i].agrees)
            continue;
        assay_difference ours, theirs;
        TRY(judge_result(referee, i, assay_session_output(contest->ours, i), &ours));
        TRY(judge_result(referee, i, contest->theirs[i], &theirs));
        ruling->is_rounding = ours.agrees && theirs.agrees;
        ruling->right_side = ours.agrees ? ASSAY_OUR_SIDE : theirs.agrees ? ASSAY_THEIR_SIDE : ASSAY_NEITHER_SIDE;
        ruling->output = i;
        ruling->difference = theirs.agrees ? ours : theirs;
    }
    return ASSAY_OK;
}

/* Whether the reference, given one side's inputs to the last node, makes of them what that side made of the whole. */
static assay_status follows_from_inputs(const struct referee *referee, const struct contest *front,
                                        struct contest *last, bool of_ours, bool *follows) {
    const struct contest *whole = referee->contest;
    const assay_model_info *info = &last->piece->info;
    for (size_t i = 0; i < info->input_count; i++) {
        const assay_tensor *input = contest_output(front, of_ours, info->inputs[i]->name);
        last->inputs[i] = input ? input : last->inputs[i];
    }
    assay_session *session;
    assay_status status =
        contest_run_here(referee->contestants, last, referee->reference->executor.program->backend, &session, NULL);
    *follows = status == ASSAY_OK;
    for (size_t i = 0; *follows && i < info->output_count; i++) {
        const assay_tensor *result = contest_output(whole, of_ours, info->outputs[i]->name);
        assay_difference difference = {.agrees = true};
        if (result &&
            !screen_output(whole->screen, last->piece, i, result, assay_session_output(session, i), &difference))
            status = ASSAY_NO_RESOURCES;
        *follows = status == ASSAY_OK && difference.agrees;
    }
    assay_session_close(session);
    return status == ASSAY_NO_RESOURCES ? fail_no_memory(referee->contestants->error) : ASSAY_OK;
}

/* A group differs though none of its parts does. Either its nodes are fused, and wrongly, or the last one is right
 * and only magnifies the rounding that reaches it. */
static assay_status test_for_drift(const struct referee *referee, struct ruling *ruling) {
    struct contestants *contestants = referee->contestants;
    const struct contest *whole = referee->contest;
    size_t count = whole->group.count - 1;
    struct contest front, last = {0};
    assay_status status = contest_hold(contestants, (struct group){whole->group.places, count}, whole->screen, &front);
    if (status == ASSAY_OK && front.outcome == CONTEST_AGREES)
        status = contest_prepare(contestants, (struct group){whole->group.places + count, 1}, whole->screen, &last);
    bool follows = last.piece != NULL;
    if (status == ASSAY_OK && follows && ruling->right_side != ASSAY_THEIR_SIDE)
        status = follows_from_inputs(referee, &front, &last, false, &follows);
    if (status == ASSAY_OK && follows && ruling->right_side != ASSAY_OUR_SIDE)
        status = follows_from_inputs(referee, &front, &last, true, &follows);
    ruling->is_rounding = follows;
    contest_release(&last);
    contest_release(&front);
    return status;
}

static assay_status find_cause(const struct referee *referee, struct ruling *ruling) {
    struct contest *contest = referee->contest;
    bool of_ours = ruling->right_side == ASSAY_THEIR_SIDE;
    const assay_tensor *wrong =
        of_ours ? assay_session_output(contest->ours, ruling->output) : contest->theirs[ruling->output];
    const struct wide_tensor *actual = widen_tensor(&contest->arena, wrong);
    const struct wide_tensor *expected =
        widen_tensor(&contest->arena, assay_session_output(referee->reference, ruling->output));
    if (!actual || !expected ||
        !recognize_cause(actual, expected, screen_tolerance(contest->screen, contest->piece, expected),
                         guess_channel_axis(&expected->type.shape), &contest->arena, &ruling->cause))
        return fail_no_memory(referee->contestants->error);
    return ASSAY_OK;
}

static assay_status rule(struct referee *referee, struct ruling *ruling) {
    struct contestants *contestants = referee->contestants;
    const struct backend *reference;
    TRY(session_select_backend("reference", NULL, NULL, &reference, contestants->error));
    TRY(contest_run_here(contestants, referee->contest, reference, &referee->reference, contestants->error));
    TRY(find_bounds(referee));
    TRY(judge_sides(referee, ruling));
    if (!ruling->is_rounding && referee->contest->group.count > 1)
        TRY(test_for_drift(referee, ruling));
    return ruling->is_rounding ? ASSAY_OK : find_cause(referee, ruling);
}

assay_status referee_rule(struct contestants *contestants, struct contest *contest, struct ruling *ruling) {
    struct referee referee = {.contestants = contestants, .contest = contest};
    *ruling = (struct ruling){.is_rounding = true};
    assay_status status = rule(&referee, ruling);
    assay_session_close(referee.reference);
    return status;
}
