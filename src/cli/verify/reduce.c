#include "reduce.h"

#include "files.h"
#include "process.h"
#include "runner.h"
#include "terminal.h"
#include "values.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* A runner takes about a second for each trial. */
enum { RUNNER_TRIALS = 24, CHECK_SECONDS = 600, REPORT_BYTES = 8000, MOST_FIXED_WORDS = 24 };

static const char *model_file(const char *stem, const assay_model *model) {
    return text("%s.%s", stem, own_extension(model));
}

static const char *tensor_file(const char *stem, size_t index, const assay_tensor *tensor) {
    return tensor_file_name(text("%s_%zu", stem, index), tensor);
}

/* One that did not exist, so that nothing of the user's is written over. */
static const char *new_folder(const char *parent) {
    make_folder(parent);
    for (size_t number = 1;; number++) {
        const char *path = path_join(parent, text("fault_%zu", number));
        if (mkdir(path, 0777) == 0)
            return path;
        if (errno != EEXIST)
            quit_on_file(path, "create this folder");
    }
}

static assay_status write_tensors(const char *folder, const char *stem, const assay_tensor *const *tensors,
                                  size_t count, assay_error *error) {
    assay_status status = ASSAY_OK;
    for (size_t i = 0; i < count && status == ASSAY_OK; i++)
        status = assay_tensor_write(path_join(folder, tensor_file(stem, i, tensors[i])), tensors[i], error);
    return status;
}

static assay_status write_files(const struct fault_case *found, const char *folder, assay_error *error) {
    const assay_case *smallest = found->smallest;
    const assay_model_info *info = assay_model_describe(smallest->model);
    assay_status status =
        assay_model_write(smallest->model, path_join(folder, model_file("model", smallest->model)), NULL, error);
    if (status == ASSAY_OK && found->counterpart)
        status = assay_model_write(found->counterpart, path_join(folder, model_file("counterpart", found->counterpart)),
                                   NULL, error);
    if (status == ASSAY_OK)
        status = write_tensors(folder, "input", smallest->inputs, info->input_count, error);
    return status == ASSAY_OK ? write_tensors(folder, "output", smallest->expected, info->output_count, error) : status;
}

static void add_flag(struct words *words, const char *flag, const char *value) {
    if (!value)
        return;
    words->items[words->count++] = flag;
    words->items[words->count++] = value;
}

/* In as few digits as give the same number back. */
static const char *tolerance_string(struct optional_real tolerance) {
    const char *brief = text("%g", tolerance.value);
    return !tolerance.given ? NULL : strtod(brief, NULL) == tolerance.value ? brief : text("%.17g", tolerance.value);
}

/* The arguments that show the fault, for the files in `folder`; ends with NULL. */
static const char **command_words(const struct job *job, const struct fault_case *found, const char *program,
                                  const char *folder) {
    const struct settings *settings = job->settings;
    const assay_case *smallest = found->smallest;
    size_t input_count = assay_model_describe(smallest->model)->input_count;
    struct words words = {keep(MOST_FIXED_WORDS + 2 * input_count, sizeof(const char *)), 0};
    folder = as_operand(folder);
    add_flag(&words, program, "verify");
    words.items[words.count++] = path_join(folder, model_file("model", smallest->model));
    for (size_t i = 0; i < input_count; i++)
        add_flag(&words, "-i", path_join(folder, tensor_file("input", i, smallest->inputs[i])));
    add_flag(&words, "--against",
             found->counterpart ? path_join(folder, model_file("counterpart", found->counterpart)) : found->runner);
    add_flag(&words, "--backend", settings->backend);
    add_flag(&words, "--device", settings->device);
    add_flag(&words, "--rounding", settings->rounding.given ? rounding_name(settings->rounding.value) : NULL);
    add_flag(&words, "--atol", tolerance_string(settings->atol));
    add_flag(&words, "--rtol", tolerance_string(settings->rtol));
    if (!found->runner && !found->counterpart)
        add_flag(&words, "--threads", text("%zu", assay_session_describe(job->session)->threads));
    words.items[words.count] = settings->cumulative ? "--cumulative" : NULL;
    return words.items;
}

static const char *command_line(const char *const *words) {
    const char *isa = getenv("ASSAY_ISA"), *line = isa && *isa ? text("ASSAY_ISA=%s ", shell_quoted(isa)) : "";
    for (; *words; words++)
        line = text("%s%s%s", line, shell_quoted(*words), words[1] ? " " : "");
    return line;
}

/* Has this very program judge the files. `report` is what it printed. */
static bool still_fails(const struct job *job, const struct fault_case *found, const char *folder,
                        const char **report) {
    const char *scratch = create_temporary_folder();
    const char *log = path_join(scratch, "log");
    bool fails =
        process_exits_with(command_words(job, found, "/proc/self/exe", folder), log, CHECK_SECONDS, EXIT_DIFFERENT);
    *report = read_ending(log, REPORT_BYTES);
    remove_temporary_folder(scratch);
    return fails;
}

static const char *list_tensors(const char *stem, const assay_value_info *const *values,
                                const assay_tensor *const *tensors, size_t count, const char *role) {
    const char *lines = "";
    for (size_t i = 0; i < count; i++)
        lines = text("%s  %-16s  %s \"%s\": %s %s\n", lines, tensor_file(stem, i, tensors[i]), role, values[i]->name,
                     assay_dtype_name(tensors[i]->dtype), shape_string(&tensors[i]->shape));
    return lines;
}

static const char *note_text(const struct job *job, const struct fault_case *found, bool fails, const char *report) {
    const assay_case *smallest = found->smallest;
    const assay_model_info *info = assay_model_describe(smallest->model);
    const assay_session_info *session = assay_session_describe(job->session);
    const char *note =
        text("A piece of %s on which %s.\n%s\n", file_name(job->path),
             found->runner        ? text("%s differs from Assay's reference", found->runtime)
             : found->counterpart ? "the two models differ"
                                  : text("Assay's %s back end differs from its reference", session->backend),
             found->explanation ? text("%s\n", found->explanation) : "");
    note = text("%sFiles\n  %-16s  %s of %s\n", note, model_file("model", smallest->model),
                counted(info->node_count, "node"), info->format);
    if (found->counterpart)
        note =
            text("%s  %-16s  the same piece of the other model\n", note, model_file("counterpart", found->counterpart));
    note = text("%s%s%s", note, list_tensors("input", info->inputs, smallest->inputs, info->input_count, "input"),
                list_tensors("output", info->outputs, smallest->expected, info->output_count, "expected"));
    note = text("%s\nVersions\n  Assay %s (%s)\n%s", note, assay_version(), engine_string(engine_of(job->session)),
                found->runtime ? text("  %s\n", found->runtime) : "");
    return text("%s\nTo reproduce it, run in this folder\n  %s\n\n%s\n\n%s\n", note,
                command_line(command_words(job, found, "assay", "")),
                fails ? "When the case was written, that failed as follows."
                      : "When the case was written, that did NOT show the fault.",
                report);
}

static void say_unreduced(const char *reason, struct json *fault) {
    add_string(fault, "reduced", NULL);
    say_line("  No case was written: %s.", reason);
}

void write_fault_case(const struct job *job, const struct fault_case *found, struct json *fault) {
    if (!job->settings->reduce)
        return;
    if (!found->smallest) {
        say_unreduced("no piece of the model shows the fault", fault);
        return;
    }
    const char *folder = new_folder(job->settings->reduce), *report;
    assay_error error;
    assay_status status = write_files(found, folder, &error);
    if (status != ASSAY_OK) {
        remove_folder(folder);
        if (status != ASSAY_UNSUPPORTED && status != ASSAY_BAD_ARGUMENT)
            check(status, &error);
        say_unreduced(error.message, fault);
        return;
    }
    show_progress("Checking %s", folder);
    bool fails = still_fails(job, found, folder, &report);
    const char *note = printable(note_text(job, found, fails, report), "\n");
    write_file(path_join(folder, "README.txt"), note, strlen(note));

    size_t node_count = assay_model_describe(found->smallest->model)->node_count;
    struct json *entry = add_object(fault, "reduced");
    add_string(entry, "folder", folder);
    add_string(entry, "model", path_join(folder, model_file("model", found->smallest->model)));
    add_integer(entry, "node_count", (int64_t)node_count);
    add_string(entry, "command", command_line(command_words(job, found, "assay", folder)));
    add_bool(entry, "still_fails", fails);
    say_line("  Reduced to %s in %s, which %s.", counted(node_count, "node"), folder,
             fails ? "still fails" : "as written does NOT show the fault");
}

struct runner_search {
    const struct job *job;
    struct piece_runner runner;
    double first_error; /* of the piece as it was found; negative before that */
};

/* The largest error among the outputs that differ: infinite for a wrong shape or a NaN, and negative if all agree. */
static double largest_error(const struct settings *settings, const assay_case *candidate,
                            assay_tensor *const *outputs) {
    const assay_model_info *info = assay_model_describe(candidate->model);
    const assay_verify_options rule = {.size = sizeof rule,
                                       .fixed_rule = settings->atol.given || settings->rtol.given,
                                       .atol = settings->atol.value,
                                       .rtol = settings->rtol.value,
                                       .roundings_flip = info->roundings_flip};
    double largest = -1;
    for (size_t i = 0; i < info->output_count; i++) {
        assay_report *report;
        assay_error error;
        check(assay_compare(outputs[i], candidate->expected[i], &rule, &report, &error), &error);
        const assay_difference *difference = report->steps[0]->difference;
        if (!difference->agrees)
            largest =
                fmax(largest, difference->comparable && !difference->not_finite ? difference->max_error : INFINITY);
        assay_report_free(report);
        assay_tensor_free(outputs[i]);
    }
    return largest;
}

/* The rule for end results rests on a tensor's RMS, so in a few small elements honest rounding may exceed it. An error
 * that has shrunk along with the tensors is therefore not taken for the same fault. */
static bool runner_fails(void *user, const assay_case *candidate) {
    struct runner_search *search = user;
    assay_tensor **outputs = keep(assay_model_describe(candidate->model)->output_count, sizeof(assay_tensor *));
    assay_error error;
    if (run_piece(&search->runner, candidate->model, candidate->inputs, outputs, &error) != ASSAY_OK)
        return false;
    double largest = largest_error(search->job->settings, candidate, outputs);
    if (search->first_error < 0)
        search->first_error = largest;
    return largest >= 0 && largest >= search->first_error / 10;
}

void reduce_runner_fault(const struct job *job, const assay_recording *recording, const assay_node_info *const *nodes,
                         size_t node_count, struct piece_runner runner, const char *explanation, struct json *fault) {
    if (!job->settings->reduce)
        return;
    struct runner_search search = {job, runner, -1};
    const assay_reduce_options options = {.size = sizeof options,
                                          .nodes = nodes,
                                          .node_count = node_count,
                                          .fails = runner_fails,
                                          .user = &search,
                                          .max_trials = RUNNER_TRIALS};
    assay_case *smallest;
    assay_error error;
    if (assay_reduce_fault(recording, &options, &smallest, &error) != ASSAY_OK) {
        say_unreduced(error.message, fault);
        return;
    }
    const struct fault_case found = {
        .smallest = smallest, .runner = runner.runner, .runtime = runner.runtime, .explanation = explanation};
    write_fault_case(job, &found, fault);
    assay_case_free(smallest);
}
