#include "api/session.h"
#include "base/arithmetic.h"
#include "verify/journal.h"

#include <stdlib.h>

struct profiler {
    struct observer observer;
    struct journal journal;
    size_t runs, run;
};

struct owned_profile {
    assay_profile profile;
    struct arena arena;
};

static assay_status enter_routine(struct observer *self, const struct routine *routine, const struct tensor *inputs,
                                  assay_error *error) {
    (void)inputs;
    return journal_enter(&((struct profiler *)self)->journal, routine) ? ASSAY_OK : fail_no_memory(error);
}

static assay_status record_step(struct observer *self, const struct step_event *event, assay_error *error) {
    struct profiler *profiler = (struct profiler *)self;
    struct journal_entry *entry;
    if (!journal_open_step(&profiler->journal, event, &entry))
        return fail_no_memory(error);
    journal_close_step(&profiler->journal, event);
    if (!entry->findings &&
        !(entry->findings = ARENA_ARRAY(profiler->journal.arena, double, max_size(profiler->runs, 1))))
        return fail_no_memory(error);
    ((double *)entry->findings)[profiler->run] += event->seconds;
    return ASSAY_OK;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, ascending);
    return count ? (values[(count - 1) / 2] + values[count / 2]) / 2 : 0;
}

static assay_status fill_profile(assay_session *session, size_t runs, struct owned_profile *owned, assay_error *error) {
    struct executor *executor = &session->executor;
    struct profiler profiler = {.observer = {enter_routine, record_step, .reads_results = false}, .runs = runs};
    if (!journal_start(&profiler.journal, &owned->arena, executor->program))
        return fail_no_memory(error);
    if (runs == 0)
        TRY(session_plan(session, &profiler.observer, error));
    for (profiler.run = 0; profiler.run < runs; profiler.run++)
        TRY(session_run(session, &profiler.observer, error));

    size_t count = profiler.journal.entries.count;
    assay_step_profile *steps = ARENA_ARRAY(&owned->arena, assay_step_profile, count);
    const assay_step_profile **pointers = ARENA_ARRAY(&owned->arena, const assay_step_profile *, count);
    if (!steps || !pointers)
        return fail_no_memory(error);
    assay_profile *profile = &owned->profile;
    *profile = (assay_profile){.step_count = count,
                               .steps = pointers,
                               .complete = !executor->stopped_early,
                               .arena_bytes = executor->arena_bytes,
                               .output_bytes = executor->slot_bytes};
    for (size_t i = 0; i < count; i++) {
        struct journal_entry *entry = profiler.journal.entries.items[i];
        steps[i] = (assay_step_profile){&entry->info, 1e3 * median(entry->findings, runs)};
        pointers[i] = &steps[i];
        profile->flops += entry->info.flops;
    }
    struct program *program = executor->program;
    pthread_mutex_lock(&program->weights->lock);
    profile->packed_bytes = program->weights->bytes;
    pthread_mutex_unlock(&program->weights->lock);
    if (runs > 0 && program->backend->measure_peak && !session->model->library.handle)
        profile->peak_gflops = program->backend->measure_peak(program->backend, session->pool);
    return ASSAY_OK;
}

assay_status assay_session_profile(assay_session *session, size_t runs, assay_profile **profile, assay_error *error) {
    if (profile)
        *profile = NULL;
    if (!session || !profile)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_session_profile needs a session and a place for the profile");
    struct arena arena = {.allocator = &session->model->allocator};
    struct owned_profile *owned = ARENA_NEW(&arena, struct owned_profile);
    if (!owned)
        return fail_no_memory(error);
    owned->arena = arena;
    assay_status status = fill_profile(session, runs, owned, error);
    if (status != ASSAY_OK)
        assay_profile_free(&owned->profile);
    else
        *profile = &owned->profile;
    return status;
}

void assay_profile_free(assay_profile *profile) {
    if (profile)
        arena_release(&((struct owned_profile *)profile)->arena);
}
