/* assay run */
#include "files.h"
#include "job.h"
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

/* An .npy header has no name for the types after bfloat16. */
static const char *output_file(const struct job *job, size_t index) {
    return text("output_%zu.%s", index,
                assay_session_output(job->session, index)->dtype > ASSAY_BFLOAT16 ? "pb" : "npy");
}

static const char *write_output(struct job *job, size_t index) {
    const char *path = path_join(job->settings->output_folder, output_file(job, index));
    check(assay_tensor_write(path, assay_session_output(job->session, index), &job->error), &job->error);
    return path;
}

/* Returns each output's entry in the JSON. */
static struct json **report_outputs(struct job *job, struct json *json) {
    const assay_session_info *session = assay_session_describe(job->session);
    const char *folder = job->settings->output_folder;
    struct json *outputs = add_array(json, "outputs"), **entries = keep(session->output_count, sizeof(struct json *));
    struct table table = {.alignment = "lllll"};
    for (size_t i = 0; i < session->output_count; i++) {
        const assay_tensor *output = assay_session_output(job->session, i);
        entries[i] = add_tensor_type(outputs, session->output_names[i], output->dtype, &output->shape);
        add_string(entries[i], "file", folder ? write_output(job, i) : NULL);
        table_cell(&table, PLAIN, session->output_names[i]);
        table_cell(&table, PLAIN, assay_dtype_name(output->dtype));
        table_cell(&table, PLAIN, shape_string(&output->shape));
        summarise(output, &table, entries[i]);
    }
    say_heading("Outputs");
    table_print(&table);
    if (folder && session->output_count > 0) {
        say(DIM, "  written to %s", path_join(folder, output_file(job, 0)));
        say(DIM, "%s", session->output_count > 1 ? text(" ... %s", output_file(job, session->output_count - 1)) : "");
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
             counted(labels.count, "label"), session->output_names[0],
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
