#include "culprits.h"

#include "data_set.h"
#include "reduce.h"
#include "terminal.h"

#include <string.h>

/* Each takes a dozen more runs of its step, and one wrong kernel may spoil every layer. */
enum { FAULTS_BLAMED = 10 };

/* NULL if the reference cannot run the model on its own; the trials then take the whole of it. */
static assay_recording *record_on_reference(const struct job *job) {
    const assay_tensor **inputs = keep(job->info->input_count, sizeof(const assay_tensor *));
    for (size_t i = 0; i < job->info->input_count; i++)
        inputs[i] = job->inputs[i].tensor;
    const assay_session_options options = session_options(job->settings, "reference");
    assay_recording *recording;
    return assay_model_record(job->model, inputs, &options, &recording, NULL) == ASSAY_OK ? recording : NULL;
}

static void say_sentences(const char *sentences) {
    for (const char *end; (end = strstr(sentences, ". ")); sentences = end + 2)
        say_line("  %.*s.", (int)(end - sentences), sentences);
    say_line("  %s", sentences);
}

static void report_culprit(struct job *job, const assay_report *report, size_t step, const assay_blame_options *options,
                           struct json *fault) {
    show_progress("Looking for the cause in step %zu", step + 1);
    assay_culprit *culprit;
    if (assay_blame_fault(job->session, report->steps[step], options, &culprit, &job->error) != ASSAY_OK) {
        warn("the cause in step %zu could not be looked for: %s", step + 1, job->error.message);
        return;
    }
    add_string(fault, "cause", culprit->cause);
    add_string(fault, "guilty_pass", culprit->pass);
    add_string(fault, "guilty_kernel", culprit->kernel);
    add_string(fault, "explanation", culprit->explanation);
    say_heading("Cause in step %zu", step + 1);
    say_sentences(culprit->explanation);
    write_fault_case(job, &(struct fault_case){.smallest = culprit->smallest, .explanation = culprit->explanation},
                     fault);
    assay_culprit_free(culprit);
}

void report_culprits(struct job *job, const assay_report *report, const size_t *samples,
                     const assay_verify_options *rule, struct json *json) {
    if (report->fault_count == 0)
        return;
    bool reduces = job->settings->reduce != NULL;
    /* Where errors add up, the later faults may all be the first one's. */
    size_t limit = rule->cumulative ? 1 : reduces ? report->fault_count : FAULTS_BLAMED;
    assay_recording *recording = record_on_reference(job);
    assay_blame_options options = {.size = sizeof options, .rule = rule, .recording = recording, .reduce = reduces};
    for (size_t step = 0, count = 0; step < report->step_count && count < limit; step++) {
        if (report->steps[step]->difference->agrees)
            continue;
        if (samples && samples[step] != job->data->set->last_read) {
            assay_recording_free(recording);
            data_set_load(job, samples[step]);
            options.recording = recording = record_on_reference(job);
        }
        report_culprit(job, report, step, &options, find_item(json, "faults", count++));
    }
    assay_recording_free(recording);
}
