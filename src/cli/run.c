/* assay run */
#include "files.h"
#include "job.h"
#include "labels.h"
#include "ranking.h"
#include "table.h"

#include <math.h>

enum { DEFAULT_TOP = 5, VALUES_PRINTED = 10 };

static const char *list_values(const assay_tensor *tensor) {
    const char *list = "";
    for (size_t i = 0; i < assay_tensor_count(tensor); i++) {
        double value = assay_tensor_get(tensor, i);
        list = text("%s%s%.*g", list, i ? ", " : "", value == floor(value) ? 15 : 5, value);
    }
    return text("[%s]", list);
}

/* The figures are those of the finite elements. */
static void summarise(const assay_tensor *tensor, struct table *table, struct json *entry) {
    size_t count = assay_tensor_count(tensor), finite = 0;
    double lowest = NAN, highest = NAN, sum = 0;
    for (size_t i = 0; i < count; i++) {
        double value = assay_tensor_get(tensor, i);
        if (isfinite(value)) {
            lowest = fmin(lowest, value);
            highest = fmax(highest, value);
            sum += value;
            finite++;
        }
    }
    double mean = finite ? sum / (double)finite : NAN;
    table_cell(table, PLAIN,
               count <= VALUES_PRINTED ? list_values(tensor)
                                       : text("min %.5g, max %.5g, mean %.5g", lowest, highest, mean));
    table_cell(table, RED, finite < count ? text("%zu not finite", count - finite) : "");
    add_real(entry, "min", lowest);
    add_real(entry, "max", highest);
    add_real(entry, "mean", mean);
    add_integer(entry, "not_finite", (int64_t)(count - finite));
}

struct output_report {
    struct job *job;
    struct table table;
    const char *first_file, *last_file;
};

static const char *write_output(struct output_report *report, const char *stem, const assay_tensor *tensor) {
    struct job *job = report->job;
    report->last_file = tensor_file_name(stem, tensor);
    report->first_file = report->first_file ? report->first_file : report->last_file;
    const char *path = path_join(job->settings->output_folder, report->last_file);
    check(assay_tensor_write(path, tensor, &job->error), &job->error);
    return path;
}

/* Returns its entry in `siblings`. The items of a list follow it, as "name[0]" in the file "stem_0". */
static struct json *report_output(struct output_report *report, const char *name, const char *stem,
                                  const assay_tensor *output, struct json *siblings) {
    bool is_list = output->dtype == ASSAY_LIST;
    const assay_shape shape = is_list ? (assay_shape){1, {(int64_t)assay_list_length(output)}} : output->shape;
    struct json *entry = add_tensor_type(siblings, name, output->dtype, &shape);
    add_string(entry, "file",
               report->job->settings->output_folder && !is_list ? write_output(report, stem, output) : NULL);
    table_cell(&report->table, PLAIN, name);
    table_cell(&report->table, PLAIN, assay_dtype_name(output->dtype));
    table_cell(&report->table, PLAIN, tensor_extent(output));
    if (!is_list) {
        summarise(output, &report->table, entry);
        return entry;
    }
    table_cell(&report->table, PLAIN, "");
    table_cell(&report->table, PLAIN, "");
    struct json *items = add_array(entry, "items");
    for (size_t i = 0; i < assay_list_length(output); i++) {
        assay_tensor item;
        check(assay_list_item(output, i, &item, &report->job->error), &report->job->error);
        report_output(report, text("%s[%zu]", name, i), text("%s_%zu", stem, i), &item, items);
    }
    return entry;
}

/* Returns each output's entry in the JSON. */
static struct json **report_outputs(struct job *job, struct json *json) {
    const assay_session_info *session = assay_session_describe(job->session);
    struct json *outputs = add_array(json, "outputs"), **entries = keep(session->output_count, sizeof(struct json *));
    struct output_report report = {.job = job, .table.alignment = "lllll"};
    for (size_t i = 0; i < session->output_count; i++)
        entries[i] = report_output(&report, session->output_names[i], text("output_%zu", i),
                                   assay_session_output(job->session, i), outputs);
    say_heading("Outputs");
    table_print(&report.table);
    if (report.first_file) {
        say(DIM, "  written to %s", path_join(job->settings->output_folder, report.first_file));
        say(DIM, "%s", report.last_file != report.first_file ? text(" ... %s", report.last_file) : "");
        end_line();
    }
    return entries;
}

/* A list that is one line off would name every class wrongly. */
static void check_labels_fit(const struct job *job, struct words labels) {
    const assay_session_info *session = assay_session_describe(job->session);
    for (size_t i = 0; i < session->output_count; i++)
        if (class_count(assay_session_output(job->session, i)) == labels.count)
            return;
    if (session->output_count > 0)
        quit(EXIT_BAD_INPUT, "%s has %s, but output \"%s\" has %s", job->settings->labels,
             counted(labels.count, "label"), printable(session->output_names[0], ""),
             counted(class_count(assay_session_output(job->session, 0)), "score"));
}

static enum exit_code run(const struct settings *settings, struct json *json) {
    struct words labels = settings->labels ? read_labels(settings->labels) : (struct words){0};
    struct job job;
    job_open(&job, settings, false);
    job_read_inputs(&job);
    job_complete_inputs(&job);
    job_start_session(&job);
    job_check(&job, assay_session_run(job.session, &job.error));
    if (settings->labels)
        check_labels_fit(&job, labels);
    if (settings->output_folder)
        make_folder(settings->output_folder);

    job_describe(&job, json);
    struct json **entries = report_outputs(&job, json);
    const assay_session_info *session = assay_session_describe(job.session);
    for (size_t i = 0; i < session->output_count && (settings->top || settings->labels); i++)
        if (assay_session_output(job.session, i)->dtype != ASSAY_LIST)
            report_ranking(session->output_names[i], assay_session_output(job.session, i),
                           settings->top ? settings->top : DEFAULT_TOP, labels, entries[i]);
    job_close(&job);
    return EXIT_DONE;
}

const struct command run_command = {
    .name = "run",
    .bit = RUN,
    .summary = "run a model, and print or save its outputs",
    .description = "Runs the model once and prints a summary of its outputs. Inputs without a name go in the\n"
                   "model's order; with no -i at all they are seeded random values.\n",
    .examples = "  assay run resnet50.onnx -i cat.jpg --imagenet --top 5 --labels classes.txt\n"
                "  assay run model.onnx -i ids=ids.npy -i mask=mask.npy -o results\n"
                "  assay run model.onnx -i inputs.npz --output /layer1/Relu_output_0 -o results\n",
    .execute = run,
};
