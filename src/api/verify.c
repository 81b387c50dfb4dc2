#include "api/session.h"
#include "verify/compare.h"
#include "verify/verifier.h"

struct owned_report {
    assay_report report;
    struct arena arena;
};

static assay_status start_report(const assay_allocator *allocator, const assay_verify_options *given,
                                 assay_verify_options *options, struct owned_report **started, assay_error *error) {
    TRY(options_copy(options, sizeof *options, given, error));
    if (!(options->atol >= 0 && options->rtol >= 0))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "atol and rtol cannot be negative");
    struct arena arena = {.allocator = allocator};
    if (!(*started = ARENA_NEW(&arena, struct owned_report)))
        return fail_no_memory(error);
    (*started)->arena = arena;
    return ASSAY_OK;
}

static assay_status hand_over(struct owned_report *owned, assay_status status, assay_report **report) {
    if (status != ASSAY_OK)
        assay_report_free(&owned->report);
    else
        *report = &owned->report;
    return status;
}

static bool list_verdicts(struct owned_report *owned, struct journal_entry *const *entries, size_t count) {
    assay_step_verdict *verdicts = ARENA_ARRAY(&owned->arena, assay_step_verdict, count);
    const assay_step_verdict **pointers = ARENA_ARRAY(&owned->arena, const assay_step_verdict *, count);
    if (!verdicts || !pointers)
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct finding *finding = entries[i]->findings;
        verdicts[i] = (assay_step_verdict){entries[i]->info.kernel ? &entries[i]->info : NULL, finding->tensor,
                                           &finding->difference};
        pointers[i] = &verdicts[i];
        owned->report.fault_count += !finding->difference.agrees;
    }
    owned->report.step_count = count;
    owned->report.steps = pointers;
    return true;
}

static bool list_uncovered(struct owned_report *owned, const assay_model_info *model) {
    assay_report *report = &owned->report;
    bool *covered = ARENA_ARRAY(&owned->arena, bool, model->node_count);
    const assay_node_info **uncovered = ARENA_ARRAY(&owned->arena, const assay_node_info *, model->node_count);
    if (!covered || !uncovered)
        return false;
    for (size_t i = 0; i < report->step_count; i++)
        for (size_t j = 0; j < report->steps[i]->step->node_count; j++)
            covered[source_index_of(report->steps[i]->step->nodes[j])] = true;
    for (size_t i = 0; i < model->node_count; i++)
        if (!covered[i])
            uncovered[report->uncovered_count++] = model->nodes[i];
    report->uncovered = uncovered;
    return true;
}

struct verification {
    struct verifier verifier; /* which starts with its observer */
    struct owned_report *owned;
    const assay_model_info *model;
};

static assay_status finish_report(struct observer *observer, assay_error *error) {
    const struct verification *job = (const struct verification *)observer;
    const struct journal *journal = &job->verifier.journal;
    bool is_listed = list_verdicts(job->owned, journal->entries.items, journal->entries.count) &&
                     list_uncovered(job->owned, job->model);
    return is_listed ? ASSAY_OK : fail_no_memory(error);
}

assay_status assay_verify(assay_session *session, const assay_verify_options *given, assay_report **report,
                          assay_error *error) {
    if (report)
        *report = NULL;
    if (!session || !report)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_verify needs a session and a place for the report");
    assay_verify_options options;
    struct owned_report *owned;
    TRY(model_check_graph(session->model, "verified step by step", error));
    assay_status status = start_report(&session->model->allocator, given, &options, &owned, error);
    if (status != ASSAY_OK)
        return model_explain(session->model, "verifying", status, error);
    options.roundings_flip = session->model->info.roundings_flip;

    struct verification job = {.owned = owned, .model = &session->model->info};
    status = verifier_start(&job.verifier, &owned->arena, &session->executor, &options, error);
    job.verifier.observer.finish = finish_report;
    if (status == ASSAY_OK)
        status = session_run(session, &job.verifier.observer, error);
    verifier_release(&job.verifier);
    return model_explain(session->model, "verifying", hand_over(owned, status, report), error);
}

static assay_status widen_argument(struct arena *arena, const assay_tensor *tensor, struct wide_tensor **wide,
                                   assay_error *error) {
    TRY(shape_check(&tensor->shape, ASSAY_BAD_ARGUMENT, error));
    if (!assay_dtype_size(tensor->dtype) || (!tensor->data && shape_count(&tensor->shape)))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "a tensor has no type or no data");
    struct tensor view = {{tensor->dtype, tensor->shape, NULL}, tensor->data};
    *wide = widen_binding(arena, (struct binding){.tensor = &view});
    return *wide ? ASSAY_OK : fail_no_memory(error);
}

static assay_status compare_end_results(const assay_tensor *actual, const assay_tensor *expected,
                                        const assay_verify_options *options, struct arena *scratch,
                                        struct owned_report *owned, assay_error *error) {
    struct wide_tensor *got, *wanted;
    TRY(widen_argument(scratch, actual, &got, error));
    TRY(widen_argument(scratch, expected, &wanted, error));
    struct finding *finding = ARENA_NEW(&owned->arena, struct finding);
    if (!finding || !compare_tensors(got, wanted, end_result_tolerance(options, wanted),
                                     guess_channel_axis(&expected->shape), scratch, &finding->difference))
        return fail_no_memory(error);
    finding->tensor = "";
    struct journal_entry entry = {.findings = finding};
    return list_verdicts(owned, (struct journal_entry *[]){&entry}, 1) ? ASSAY_OK : fail_no_memory(error);
}

assay_status assay_compare(const assay_tensor *actual, const assay_tensor *expected, const assay_verify_options *given,
                           assay_report **report, assay_error *error) {
    if (report)
        *report = NULL;
    if (!actual || !expected || !report)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_compare needs two tensors and a place for the report");
    assay_verify_options options;
    struct owned_report *owned;
    TRY(start_report(&system_allocator, given, &options, &owned, error));
    struct arena scratch = {.allocator = &system_allocator};
    assay_status status = compare_end_results(actual, expected, &options, &scratch, owned, error);
    arena_release(&scratch);
    return hand_over(owned, status, report);
}

void assay_report_free(assay_report *report) {
    if (report)
        arena_release(&((struct owned_report *)report)->arena);
}
