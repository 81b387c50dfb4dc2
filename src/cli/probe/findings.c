#include "findings.h"

#include "backends.h"
#include "files.h"
#include "table.h"
#include "terminal.h"
#include "values.h"
#include "verdicts.h"

#include <inttypes.h>
#include <stdlib.h>

/* A trial takes a millisecond or two, a tenth of a second if it must open a device, or a second with a compiler or a
 * runner in it. */
enum { QUICK_TRIALS = 4000, DEVICE_TRIALS = 200, SLOW_TRIALS = 60 };

static const char *flag_words(const char *flag, const char *value) {
    return value ? text(" %s %s", flag, shell_quoted(value)) : "";
}

/* With the flags that probe and verify share. */
static const char *command_line(const struct settings *settings, const char *command, size_t threads) {
    const char *isa = getenv("ASSAY_ISA");
    return text("%sassay %s%s%s%s%s", isa && *isa ? text("ASSAY_ISA=%s ", shell_quoted(isa)) : "", command,
                flag_words("--backend", settings->backend), flag_words("--device", settings->device),
                flag_words("--against", settings->against), threads ? text(" --threads %zu", threads) : "");
}

static const char *replay_command(const struct settings *settings, uint64_t index) {
    const char *command = text("probe --seed %" PRIu64 " --first %" PRIu64 " --cases 1%s%s", settings->seed, index,
                               flag_words("--ops", settings->operators), settings->compiled ? " --compiled" : "");
    return command_line(settings, command, settings->threads);
}

struct search {
    const struct settings *settings;
    struct outcome latest;
    size_t trials;
};

/* It must fail in the same way, or shrinking could stray to another fault. */
static bool is_same_fault(const struct outcome *a, const struct outcome *b) {
    return a->kind == b->kind && (a->kind == BREAKS || strcmp(a->message, b->message) == 0) &&
           strcmp(a->operators, b->operators) == 0;
}

static bool still_fails(void *user, const assay_probe_case *candidate) {
    struct search *search = user;
    show_progress("Shrinking: %s", counted(++search->trials, "trial"));
    struct outcome outcome = judge_apart(search->settings, candidate);
    bool fails = is_same_fault(&outcome, &search->latest);
    if (fails)
        search->latest = outcome;
    return fails;
}

/* Returns the -i flags that name them. */
static const char *save_inputs(const assay_probe_case *subject, const char *folder) {
    const char *flags = "";
    for (size_t i = 0; i < assay_model_describe(subject->model)->input_count; i++) {
        const assay_tensor *input = subject->inputs[i];
        const char *path = path_join(folder, tensor_file_name(text("input_%zu", i), input));
        assay_error error;
        check(assay_tensor_write(path, input, &error), &error);
        flags = text("%s%s", flags, flag_words("-i", path));
    }
    return flags;
}

static bool saved_model_fails(const struct search *search, const assay_probe_case *subject, const char *path) {
    const assay_model_options options = {.size = sizeof options, .rounding = subject->rounding};
    assay_model *model;
    if (assay_model_open(path, &options, &model, NULL) != ASSAY_OK)
        return false;
    const assay_probe_case saved = {model, subject->inputs, subject->threads, subject->format, subject->rounding};
    struct outcome outcome = judge_apart(search->settings, &saved);
    assay_model_close(model);
    return is_same_fault(&outcome, &search->latest);
}

static void save(const struct search *search, uint64_t index, const assay_probe_case *subject, struct table *table,
                 struct json *entry) {
    const struct settings *settings = search->settings;
    const char *parent = settings->output_folder ? settings->output_folder : "probe-faults";
    const char *folder = path_join(as_operand(parent), text("seed%" PRIu64 "-case%" PRIu64, settings->seed, index));
    const char *path = path_join(folder, text("model.%s", trial_format(settings, subject)));
    make_folder(folder);
    const char *inputs = save_inputs(subject, folder);
    assay_error error;
    assay_status status = assay_model_write(subject->model, path, NULL, &error);
    if (status == ASSAY_NO_RESOURCES)
        check(status, &error);
    bool is_written = status == ASSAY_OK;
    bool shows_fault = is_written && saved_model_fails(search, subject, path);
    add_string(entry, "folder", folder);
    add_string(entry, "model", is_written ? path : NULL);
    add_bool(entry, "model_shows_fault", shows_fault);
    if (!is_written)
        table_pair(table, "saved", text("the inputs alone, as the model cannot be written: %s", error.message));
    else
        table_pair(table, "saved", shows_fault ? path : text("%s, which in that form does not show the fault", path));
    if (!shows_fault || settings->compiled)
        return;
    const char *rounding = subject->rounding && !asks_runner(settings) ? rounding_name(subject->rounding) : NULL;
    const char *command = text("verify %s%s%s", shell_quoted(path), inputs, flag_words("--rounding", rounding));
    table_pair(table, "see it",
               command_line(settings, command, settings->threads ? settings->threads : subject->threads));
}

static void append_text(void *user, const char *piece, size_t length) {
    const char **whole = user;
    *whole = text("%s%.*s", *whole, (int)length, piece);
}

static void add_outcome(struct json *entry, const struct outcome *outcome, const assay_probe_case *subject) {
    struct json *nodes = add_array(entry, "nodes");
    for (size_t i = 0; i < outcome->node_count; i++)
        add_string(nodes, NULL, outcome->nodes[i]);
    const assay_model_info *info = subject && outcome->node_count == 0 ? assay_model_describe(subject->model) : NULL;
    for (size_t i = 0; info && i < info->node_count; i++)
        add_string(nodes, NULL, info->nodes[i]->name);
    add_string(entry, "kernel", outcome->kernel);
    add_string(entry, outcome->kind == BREAKS ? "error" : "differs_from", outcome->message);
    if (outcome->kind == BREAKS)
        return;
    struct json *operators = *outcome->operators ? add_array(entry, "operators") : NULL;
    for (char *rest = text("%s", outcome->operators), *name; (name = strtok_r(rest, " +", &rest));)
        add_string(operators, NULL, name);
    add_string(entry, "tensor", outcome->tensor);
    add_difference(entry, &outcome->difference);
}

static const char *headline(uint64_t index, const struct outcome *outcome) {
    if (outcome->kind == BREAKS)
        return text("Case %" PRIu64 " breaks: %s", index, outcome->message);
    if (*outcome->operators)
        return text("Case %" PRIu64 ": %s differs in %s", index, outcome->operators, outcome->message);
    return text("Case %" PRIu64 ": %s%s%s differs from %s", index, outcome->tensor, *outcome->kernel ? " of " : "",
                outcome->kernel, outcome->message);
}

void report_finding(const struct settings *settings, uint64_t index, const assay_probe_case *subject,
                    const struct outcome *outcome, struct json *faults) {
    struct json *entry = add_object(faults, NULL);
    const char *replay = replay_command(settings, index);
    add_integer(entry, "case", (int64_t)index);
    add_string(entry, "replay", replay);
    if (!subject) {
        add_outcome(entry, outcome, NULL);
        say_line("%s; replay: %s", headline(index, outcome), replay);
        return;
    }
    struct search search = {.settings = settings, .latest = *outcome};
    size_t own_trials = takes_device(settings->backend) ? DEVICE_TRIALS : QUICK_TRIALS;
    size_t trials = settings->compiled || asks_runner(settings) ? SLOW_TRIALS : own_trials;
    assay_probe_case *smallest;
    assay_error error;
    check(assay_probe_shrink(subject, still_fails, &search, trials, &smallest, &error), &error);
    const char *graph = "";
    check(assay_model_print(smallest->model, ASSAY_GRAPH_TEXT, append_text, (void *)&graph, &error), &error);
    add_outcome(entry, &search.latest, smallest);
    add_string(entry, "graph", graph);

    say_heading("%s", headline(index, &search.latest));
    say_block(graph);
    end_line();
    if (search.latest.kind == DIFFERS)
        print_fault(&(assay_step_verdict){NULL, search.latest.tensor, &search.latest.difference}, NULL);
    struct table table = {.alignment = "ll"};
    table_pair(&table, "shrunk",
               text("from %zu to %s in %s", assay_model_describe(subject->model)->node_count,
                    counted(assay_model_describe(smallest->model)->node_count, "node"),
                    counted(search.trials, "trial")));
    save(&search, index, smallest, &table, entry);
    table_pair(&table, "replay", replay);
    end_line();
    table_print(&table);
    end_line();
    assay_probe_case_free(smallest);
}
