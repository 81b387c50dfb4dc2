/* `assay compile` */
#include "files.h"
#include "job.h"
#include "process.h"
#include "table.h"

static void warn_of_assumed_shapes(const struct job *job) {
    for (size_t i = 0; i < job->info->input_count; i++) {
        const struct input *input = &job->inputs[i];
        if (!input_shape_is_assumed(input))
            continue;
        assay_shape settled = input->shape;
        settled.dims[0] = 1; /* the library settles no other */
        warn("input \"%s\" was settled as %s; --shape gives it another shape", input->info->name,
             shape_string(&settled));
    }
}

static void report(const assay_compile_summary *summary, struct json *json) {
    struct table table = {.alignment = "ll"};
    table_cell(&table, PLAIN, "arena");
    table_cell(&table, PLAIN, bytes_string(summary->arena_bytes));
    table_cell(&table, PLAIN, "weights");
    table_cell(&table, PLAIN, bytes_string(summary->weight_bytes));
    table_cell(&table, PLAIN, "on the reference");
    table_cell(&table, summary->reference_steps ? YELLOW : PLAIN, counted(summary->reference_steps, "step"));
    table_print(&table);
    add_integer(json, "arena_bytes", (int64_t)summary->arena_bytes);
    add_integer(json, "weight_bytes", (int64_t)summary->weight_bytes);
    add_integer(json, "reference_steps", (int64_t)summary->reference_steps);
}

static enum exit_code execute(const struct settings *settings, struct json *json) {
    if (!settings->destination)
        quit(EXIT_BAD_INPUT, "nothing to write was given: assay compile MODEL -o OUT; see `assay compile --help`");
    struct job job;
    job_open(&job, settings, false);
    job_apply_shapes(&job);
    job_spread_shapes(&job);
    const assay_compile_options options = {.size = sizeof options,
                                           .name = settings->name ? settings->name : "model",
                                           .target = settings->target ? settings->target : "host",
                                           .threads = settings->threads ? settings->threads : 1,
                                           .input_shapes = job_write_options(&job).input_shapes};
    assay_compile_summary summary = {.size = sizeof summary};
    hold_interrupts(); /* until the library has cleared its temporary folder */
    assay_status status = assay_model_compile(job.model, settings->destination, &options, &summary, &job.error);
    release_interrupts();
    if (job_suspect_guess(&job, status))
        quit(EXIT_BAD_INPUT, "%s\nSettle the open dimensions of the inputs with --shape.", job.error.message);
    check(status, &job.error);
    warn_of_assumed_shapes(&job);

    const char *home = is_folder(settings->destination) ? settings->destination : folder_of(settings->destination);
    const char *header = path_join(home, text("%s.h", options.name));
    say_line("Compiled %s to %s (%s, %s). %s declares %s_run.", job.path, settings->destination, options.target,
             counted(options.threads, "thread"), header, options.name);
    add_string(json, "model", job.path);
    add_string(json, "written", settings->destination);
    add_string(json, "header", header);
    add_string(json, "name", options.name);
    add_string(json, "target", options.target);
    add_integer(json, "threads", (int64_t)options.threads);
    report(&summary, json);
    job_close(&job);
    return EXIT_DONE;
}

const struct command compile_command = {
    .name = "compile",
    .bit = COMPILE,
    .summary = "turn a model into a library or C that needs no runtime",
    .description =
        "Writes a shared library if OUT ends in .so, a static one if it ends in .a, and otherwise a folder of\n"
        "C with a Makefile. NAME.h lies beside a library, and in a folder. The code holds only the kernels\n"
        "that the model uses, and allocates nothing. Libraries are built with CC, CFLAGS and AR.\n",
    .examples = "  assay compile resnet50.onnx -o resnet50.so --shape 1x3x224x224\n"
                "  assay compile model.onnx -o libdigits.a --name digits --threads 4\n"
                "  assay compile keywords.tflite -o keywords --target cortex-m\n",
    .execute = execute,
};
