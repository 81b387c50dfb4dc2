#include "data_set.h"

#include "class_folders.h"
#include "files.h"
#include "ranking.h"
#include "sample_source.h"
#include "table.h"

#include <math.h>
#include <string.h>

/* ---- Samples ---- */

void data_set_open(struct job *job) {
    const struct settings *settings = job->settings;
    if (settings->inputs.count > 0)
        quit(EXIT_BAD_INPUT, "-i does not go with --data: for an input that never changes, give --data NAME=FILE");
    for (size_t i = 0; i < job->info->input_count; i++)
        if (job->info->inputs[i]->container != ASSAY_PLAIN_TENSOR)
            quit(EXIT_BAD_INPUT, "--data cannot feed \"%s\", which is a sequence or an optional value",
                 printable(job->info->inputs[i]->name, ""));
    job_apply_shapes(job);
    job->data = keep(1, sizeof *job->data);
    job->data->set = sample_set_open(job, settings->data, settings->sample_limit);
    job->data->read = keep(job->info->input_count, sizeof *job->data->read);
    data_set_load(job, 0);
}

void data_set_check(struct job *job, assay_status status) {
    if (status == ASSAY_BAD_INPUT || status == ASSAY_BAD_MODEL)
        quit(EXIT_BAD_INPUT, "%s: %s", job->inputs[0].file, job->error.message);
    check(status, &job->error);
}

void data_set_load(struct job *job, size_t sample) {
    const assay_samples *samples = &job->data->set->samples;
    const char *name = sample_name(job->data->set, sample);
    show_progress("Sample %zu of %zu", sample + 1, samples->count);
    check(samples->read(samples->user, sample, job->data->read, &job->error), &job->error);
    for (size_t i = 0; i < job->info->input_count; i++) {
        struct input *input = &job->inputs[i];
        assay_tensor_free(input->tensor);
        input->tensor = copy_tensor(&job->data->read[i]);
        input->file = name;
        if (job->session)
            data_set_check(job, assay_session_set_input(job->session, i, input->tensor, &job->error));
    }
    if (job->session)
        assay_session_reset(job->session);
}

static bool holds_outputs(const char *path) {
    return find_numbered_file(path, "output", 0) != NULL;
}

bool holds_expected_folders(const char *root) {
    return is_folder(root) && list_folder(root, holds_outputs, &(struct strays){0}).count > 0;
}

/* For DIR/a/input_0.npy or DIR/a.png it is ROOT/a, and for the sample x.npy[7] it is ROOT/7. */
const char *data_set_expected_folder(const struct job *job, const char *root) {
    const char *sample = job->inputs[0].file, *file = file_name(sample), *bracket = strrchr(file, '[');
    const char *dot = strrchr(file, '.'), *name = dot ? text("%.*s", (int)(dot - file), file) : file;
    if (bracket && file[strlen(file) - 1] == ']')
        name = text("%.*s", (int)strcspn(bracket + 1, "]"), bracket + 1);
    else if (file > sample && !is_folder(path_join(root, name)) && strncmp(file, "input_", strlen("input_")) == 0)
        name = file_name(text("%.*s", (int)(file - sample - 1), sample));
    const char *folder = path_join(root, name);
    if (!is_folder(folder))
        quit(EXIT_BAD_INPUT, "there is no folder %s with the expected outputs of the sample %s", folder, sample);
    return folder;
}

assay_tensor *copy_tensor(const assay_tensor *tensor) {
    assay_tensor *copy;
    assay_error error;
    check(assay_tensor_create(tensor->dtype, &tensor->shape, &copy, &error), &error);
    if (tensor_bytes(copy) > 0)
        memcpy(copy->data, tensor->data, tensor_bytes(copy));
    return copy;
}

/* ---- The tally ---- */

/* Where integers differ the ratio is infinite, and the number that differ decides. */
static bool is_worse(const assay_difference *a, const assay_difference *b) {
    if (a->agrees != b->agrees)
        return b->agrees;
    if (a->comparable != b->comparable)
        return b->comparable;
    return a->max_ratio != b->max_ratio ? a->max_ratio > b->max_ratio : a->differing > b->differing;
}

bool keep_if_worse(struct worst_sample *worst, size_t sample, const assay_difference *difference) {
    if (worst->is_seen && !is_worse(difference, &worst->difference))
        return false;
    *worst = (struct worst_sample){true, sample, *difference};
    return true;
}

static bool has_classes(const assay_tensor *output) {
    if (output->dtype == ASSAY_LIST || output->dtype == ASSAY_BOOL || output->shape.rank < 1)
        return false;
    size_t classes = class_count(output), batch = output->shape.rank > 1 ? (size_t)output->shape.dims[0] : 1;
    return classes > 1 && classes * batch == assay_tensor_count(output);
}

const assay_tensor *find_classes(const assay_session *session, size_t *place) {
    for (*place = 0; *place < assay_session_describe(session)->output_count; ++*place)
        if (has_classes(assay_session_output(session, *place)))
            return assay_session_output(session, *place);
    return NULL;
}

/* The first of the highest. NaN is never that. */
static size_t top_class(const assay_tensor *scores, size_t row, size_t classes) {
    size_t best = classes;
    double highest = -INFINITY;
    for (size_t i = 0; i < classes; i++) {
        double score = assay_tensor_get(scores, row * classes + i);
        if (score > highest) {
            highest = score;
            best = i;
        }
    }
    return best;
}

void data_set_tally_top1(struct data_set *data, const assay_tensor *ours, const assay_tensor *theirs) {
    size_t classes = class_count(ours), rows = assay_tensor_count(ours) / classes;
    bool is_alike = theirs->dtype != ASSAY_LIST && assay_tensor_count(theirs) == assay_tensor_count(ours);
    data->top1_count += rows;
    for (size_t row = 0; row < rows && is_alike; row++)
        data->top1_agreeing += top_class(ours, row, classes) == top_class(theirs, row, classes);
}

static void screen_sample(struct job *job, const assay_verify_options *options, size_t sample, assay_tensor **theirs) {
    struct data_set *data = job->data;
    size_t place;
    const assay_tensor *classes = find_classes(job->session, &place);
    if (classes)
        data_set_tally_top1(data, classes, theirs[place]);
    bool differs = false;
    for (size_t i = 0; i < assay_session_describe(job->session)->output_count; i++) {
        const assay_tensor *ours = assay_session_output(job->session, i);
        assay_report *report;
        job_check(job, assay_compare(ours, theirs[i], options, &report, &job->error));
        keep_if_worse(&data->outputs[i], sample, report->steps[0]->difference);
        keep_if_worse(&data->worst, sample, report->steps[0]->difference);
        differs |= report->fault_count > 0;
        assay_report_free(report);
        assay_tensor_free(theirs[i]);
    }
    data->differing += differs;
}

void data_set_screen(struct job *job, const assay_verify_options *options, other_side_fn *other_side,
                     const void *user) {
    struct data_set *data = job->data;
    data->ends_on_worst = true;
    data->outputs = keep(assay_session_describe(job->session)->output_count, sizeof *data->outputs);
    for (size_t sample = 0; sample < data->set->samples.count; sample++) {
        data_set_load(job, sample);
        assay_tensor **theirs = other_side(user, job);
        data_set_check(job, assay_session_run(job->session, &job->error));
        screen_sample(job, options, sample, theirs);
    }
    data_set_load(job, data->worst.sample);
}

/* The second model's classes are those of its output in the same place, or else of the first that is as large. */
static void tally_pair_top1(struct job *job, const struct job *second, const assay_tensor *const *inputs) {
    assay_session_options options = session_options(job->settings, NULL);
    assay_session *session;
    check(assay_session_create(second->model, &options, &session, &job->error), &job->error);
    assay_status status = assay_session_run(job->session, &job->error);
    for (size_t i = 0; i < second->info->input_count && status == ASSAY_OK; i++)
        status = assay_session_set_input(session, i, inputs[i], &job->error);
    status = status == ASSAY_OK ? assay_session_run(session, &job->error) : status;
    if (status == ASSAY_NO_RESOURCES)
        check(status, &job->error);

    size_t place, count = second->info->output_count;
    const assay_tensor *ours = status == ASSAY_OK ? find_classes(job->session, &place) : NULL;
    for (size_t i = 0; ours && i < count; i++) {
        const assay_tensor *theirs = assay_session_output(session, (place + i) % count);
        if (theirs->dtype != ASSAY_LIST && assay_tensor_count(theirs) == assay_tensor_count(ours)) {
            data_set_tally_top1(job->data, ours, theirs);
            break;
        }
    }
    assay_session_close(session);
}

assay_status data_set_screen_pair(struct job *job, const struct job *second, assay_verify_options options) {
    struct data_set *data = job->data;
    options.progress = NULL;
    data->ends_on_worst = true;
    for (size_t sample = 0; sample < data->set->samples.count; sample++) {
        assay_pair_report *report;
        data_set_load(job, sample);
        assay_status status = assay_verify_pair(job->session, second->model, &options, &report, &job->error);
        if (status == ASSAY_UNSUPPORTED)
            return status;
        data_set_check(job, status);
        for (size_t i = 0; i < report->step_count; i++)
            keep_if_worse(&data->worst, sample, report->steps[i]->verdict->difference);
        data->differing += report->fault_count > 0;
        tally_pair_top1(job, second, report->counterpart_inputs);
        assay_pair_report_free(report);
    }
    data_set_load(job, data->worst.sample);
    return ASSAY_OK;
}

/* ---- The report ---- */

static const char *share_string(size_t part, size_t whole) {
    /* Rounded down, so that 100% means all. */
    return text("%zu of %zu (%g%%)", part, whole, floor(1e4 * (double)part / (double)whole) / 100);
}

static void record_outputs(const struct job *job, struct json *list) {
    const assay_session_info *session = assay_session_describe(job->session);
    for (size_t i = 0; i < session->output_count; i++) {
        const struct worst_sample *worst = &job->data->outputs[i];
        struct json *entry = add_object(list, NULL);
        add_string(entry, "tensor", session->output_names[i]);
        add_string(entry, "verdict", worst->difference.agrees ? "pass" : "fail");
        add_real(entry, "max_error", worst->difference.max_error);
        add_real(entry, "max_ratio", worst->difference.max_ratio);
        add_string(entry, "sample", sample_name(job->data->set, worst->sample));
    }
}

void data_set_describe(const struct job *job, struct json *json) {
    const struct data_set *data = job->data;
    size_t count = data->set->samples.count;
    const char *source = job->settings->data.items[0], *worst = sample_name(data->set, data->worst.sample);
    for (size_t i = 1; i < job->settings->data.count; i++)
        source = text("%s, %s", source, job->settings->data.items[i]);
    struct json *entry = add_object(json, "samples");
    add_integer(entry, "count", (int64_t)count);
    add_string(entry, "source", source);
    add_integer(entry, "differing", (int64_t)data->differing);
    add_string(entry, "worst", worst);

    struct table table = {.alignment = "ll"};
    table_pair(&table, "agree", share_string(count - data->differing, count));
    if (data->top1_count > 0) {
        table_pair(&table, "same top-1", share_string(data->top1_agreeing, data->top1_count));
        add_real(entry, "top1_agreement", (double)data->top1_agreeing / (double)data->top1_count);
    }
    table_pair(&table, "worst",
               text("%s%s", worst, data->ends_on_worst ? ", which the rest of this report is about" : ""));
    if (data->outputs)
        record_outputs(job, add_array(entry, "outputs"));
    say_heading("%s from %s", counted(count, "sample"), source);
    table_print(&table);
}
