#include "worst_steps.h"

#include <string.h>

struct worst_step {
    struct worst_step *next;
    assay_step_verdict verdict;
    struct worst_sample worst;
    assay_step_info info;
};

static bool same_text(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* The kernel may differ, since it follows the sample's shape. */
static bool is_same_step(const assay_step_info *a, const assay_step_info *b) {
    return a->node_count == b->node_count && (a->node_count == 0 || a->nodes[0] == b->nodes[0]) &&
           same_text(a->output_name, b->output_name);
}

static const char *copy_text(const char *string) {
    return string ? text("%s", string) : NULL;
}

/* Whatever belongs to the report is copied. The nodes themselves are the model's. */
static void take_verdict(struct worst_step *step, const assay_step_verdict *verdict) {
    const assay_node_info **nodes = keep(verdict->step->node_count, sizeof(assay_node_info *));
    for (size_t i = 0; i < verdict->step->node_count; i++)
        nodes[i] = verdict->step->nodes[i];
    step->info = *verdict->step;
    step->info.nodes = nodes;
    step->info.kernel = copy_text(step->info.kernel);
    step->info.output_name = copy_text(step->info.output_name);
    step->verdict = (assay_step_verdict){&step->info, copy_text(verdict->tensor), &step->worst.difference};
}

/* Steps keep their order from sample to sample, so each is looked for after the one before, and put there if new. */
static void merge_steps(struct worst_steps *merged, const assay_report *report, size_t sample) {
    struct worst_step **place = &merged->first;
    for (size_t i = 0; i < report->step_count; i++) {
        const assay_step_verdict *verdict = report->steps[i];
        struct worst_step *step = *place;
        while (step && !is_same_step(&step->info, verdict->step))
            step = step->next;
        if (!step) {
            step = keep(1, sizeof *step);
            step->next = *place;
            *place = step;
            merged->report.step_count++;
        }
        if (keep_if_worse(&step->worst, sample, verdict->difference))
            take_verdict(step, verdict);
        place = &step->next;
    }
}

/* Keeps those that this sample leaves uncovered too. Both lists are in the order of the model's nodes. */
static size_t narrow_uncovered(const assay_model_info *model, const assay_report *report,
                               const assay_node_info **uncovered, size_t count) {
    size_t kept = 0, ours = 0, theirs = 0;
    for (size_t i = 0; i < model->node_count && ours < count; i++) {
        bool was_uncovered = uncovered[ours] == model->nodes[i];
        bool is_uncovered = theirs < report->uncovered_count && report->uncovered[theirs] == model->nodes[i];
        ours += was_uncovered;
        theirs += is_uncovered;
        if (was_uncovered && is_uncovered)
            uncovered[kept++] = model->nodes[i];
    }
    return kept;
}

/* The steps say nothing of where the errors add up to, so the reference runs the whole model as well. */
static void tally_top1(struct job *job) {
    size_t place;
    const assay_tensor *classes = find_classes(job->session, &place);
    if (!classes)
        return;
    assay_session *reference;
    job_check(job, job_create_session(job, "reference", &reference));
    data_set_check(job, assay_session_run(reference, &job->error));
    data_set_tally_top1(job->data, classes, assay_session_output(reference, place));
    assay_session_close(reference);
}

static void list_steps(struct worst_steps *merged, const struct sample_set *set) {
    size_t count = merged->report.step_count, i = 0;
    const assay_step_verdict **verdicts = keep(count, sizeof(assay_step_verdict *));
    merged->samples = keep(count, sizeof *merged->samples);
    merged->sample_names = keep(count, sizeof *merged->sample_names);
    for (const struct worst_step *step = merged->first; step; step = step->next, i++) {
        verdicts[i] = &step->verdict;
        merged->samples[i] = step->worst.sample;
        merged->sample_names[i] = sample_name(set, step->worst.sample);
        merged->report.fault_count += !step->worst.difference.agrees;
    }
    merged->report.steps = verdicts;
}

struct worst_steps verify_steps_on_samples(struct job *job, assay_verify_options options) {
    struct data_set *data = job->data;
    size_t uncovered_count = job->info->node_count;
    const assay_node_info **uncovered = keep(uncovered_count, sizeof(assay_node_info *));
    for (size_t i = 0; i < uncovered_count; i++)
        uncovered[i] = job->info->nodes[i];
    struct worst_steps merged = {0};
    options.progress = NULL;
    for (size_t sample = 0; sample < data->set->samples.count; sample++) {
        assay_report *report;
        data_set_load(job, sample);
        data_set_check(job, assay_verify(job->session, &options, &report, &job->error));
        merge_steps(&merged, report, sample);
        uncovered_count = narrow_uncovered(job->info, report, uncovered, uncovered_count);
        for (size_t i = 0; i < report->step_count; i++)
            keep_if_worse(&data->worst, sample, report->steps[i]->difference);
        data->differing += report->fault_count > 0;
        assay_report_free(report);
        tally_top1(job);
    }
    merged.report.uncovered = uncovered;
    merged.report.uncovered_count = uncovered_count;
    list_steps(&merged, data->set);
    data_set_load(job, data->worst.sample);
    return merged;
}
