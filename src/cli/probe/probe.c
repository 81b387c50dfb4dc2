/* `assay probe` */
#include "backends.h"
#include "command.h"
#include "findings.h"
#include "runner.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_CASES = 2000, DEFAULT_SLOW_CASES = 20, FAULTS_SHRUNK = 20, PROGRESS_EVERY = 100, LINE_WIDTH = 116 };

/* Shared with the process that works through the cases, so that all but the latest survive its crash. */
struct progress {
    uint64_t done;
    bool is_generating;
    uint64_t outcomes[BREAKS + 1]; /* by kind */
    struct outcome latest, last_unjudged;
    struct kernel_counts kernels;
};

struct campaign {
    const struct settings *settings;
    assay_probe_options options;
    uint64_t cases;
    pid_t parent;
    struct progress *progress;
    size_t shrunk_count;
    const char *shrunk[FAULTS_SHRUNK]; /* the kinds of fault that have been */
};

static assay_probe_options read_options(const struct settings *settings) {
    assay_probe_options options = {
        .size = sizeof options, .seed = settings->seed, .ordinary_values = asks_runner(settings)};
    if (!settings->operators)
        return options;
    char *list = text("%s", settings->operators);
    const char **names = keep(strlen(list) + 1, sizeof *names);
    while (list)
        names[options.operator_count++] = strsep(&list, ",");
    options.operators = names;
    return options;
}

static assay_probe_case *generate(const struct campaign *campaign, uint64_t number) {
    assay_probe_case *subject;
    assay_error error;
    if (assay_probe_generate(&campaign->options, campaign->settings->first_case + number, &subject, &error) != ASSAY_OK)
        quit(error.status == ASSAY_BAD_ARGUMENT ? EXIT_BAD_INPUT : EXIT_TROUBLE, "%s", error.message);
    return subject;
}

/* Up to the first fault. */
static void work_through_cases(void *context) {
    const struct campaign *campaign = context;
    struct progress *progress = campaign->progress;
    for (; progress->done < campaign->cases && getppid() == campaign->parent; progress->done++) {
        if (progress->done % PROGRESS_EVERY == 0 || campaign->settings->compiled ||
            takes_device(campaign->settings->backend))
            show_progress("%" PRIu64 " of %" PRIu64 " cases", progress->done, campaign->cases);
        progress->is_generating = true;
        assay_probe_case *subject = generate(campaign, progress->done);
        progress->is_generating = false;
        judge(campaign->settings, subject, &progress->latest, &progress->kernels);
        assay_probe_case_free(subject);
        if (is_fault(&progress->latest))
            return;
        progress->outcomes[progress->latest.kind]++;
        if (progress->latest.kind != AGREES && progress->latest.kind >= progress->last_unjudged.kind)
            progress->last_unjudged = progress->latest;
    }
}

/* One fault fails many cases. They are told apart by their kernel or operator, or the start of their message. */
static bool is_new_kind(struct campaign *campaign, const struct outcome *outcome) {
    const char *place = outcome->kind == BREAKS ? outcome->message : outcome->tensor;
    const char *culprit = *outcome->kernel ? outcome->kernel : outcome->operators;
    const char *kind = text("%s %.*s", culprit, (int)strcspn(place, "0123456789"), *culprit ? "" : place);
    for (size_t i = 0; i < campaign->shrunk_count; i++)
        if (strcmp(campaign->shrunk[i], kind) == 0)
            return false;
    if (campaign->shrunk_count == FAULTS_SHRUNK)
        return false;
    campaign->shrunk[campaign->shrunk_count++] = kind;
    return true;
}

static void run_campaign(struct campaign *campaign, struct json *faults) {
    struct progress *progress = campaign->progress;
    for (;; progress->done++) {
        run_apart(work_through_cases, campaign, &progress->latest);
        if (progress->done == campaign->cases)
            return;
        progress->outcomes[progress->latest.kind]++;
        bool shrinks = !progress->is_generating && is_new_kind(campaign, &progress->latest);
        assay_probe_case *subject = shrinks ? generate(campaign, progress->done) : NULL;
        report_finding(campaign->settings, campaign->settings->first_case + progress->done, subject, &progress->latest,
                       faults);
        assay_probe_case_free(subject);
    }
}

/* Shared with the process that tries the back end out: a device's driver does not survive a fork, so this process, from
 * which all others are forked, must never open one. */
struct audition {
    const struct settings *settings;
    const assay_model *model;
    assay_status status;
    assay_error error;
    char isa[NAME_BYTES], device[4 * NAME_BYTES];
    struct outcome outcome;
};

static void try_backend(void *context) {
    struct audition *audition = context;
    assay_session_options options = session_options(audition->settings, audition->settings->backend);
    options.threads = options.threads ? options.threads : 1;
    assay_session *session;
    audition->status = assay_session_create(audition->model, &options, &session, &audition->error);
    if (audition->status != ASSAY_OK)
        return;
    const assay_session_info *info = assay_session_describe(session);
    snprintf(audition->isa, sizeof audition->isa, "%s", info->isa);
    snprintf(audition->device, sizeof audition->device, "%s", info->device ? info->device : "");
    assay_session_close(session);
}

/* Also refuses bad names before any work is done. */
static void describe(const struct campaign *campaign, struct json *json) {
    const struct settings *settings = campaign->settings;
    assay_probe_case *subject = generate(campaign, 0);
    struct audition *audition = shared_memory(sizeof *audition);
    *audition = (struct audition){.settings = settings, .model = subject->model};
    run_apart(try_backend, audition, &audition->outcome);
    if (is_fault(&audition->outcome))
        quit(EXIT_TROUBLE, "cannot start the back end: %s", audition->outcome.message);
    check(audition->status, &audition->error);
    const char *backend = settings->backend ? settings->backend : "cpu";
    const char *device = *audition->device ? audition->device : NULL;
    say_line("Probing the %s back end (%s) with %s of seed %" PRIu64 ".", backend, device ? device : audition->isa,
             counted(campaign->cases, "case"), settings->seed);
    add_string(json, "backend", backend);
    add_string(json, "isa", audition->isa);
    add_string(json, "device", device);
    add_string(json, "against", settings->against ? settings->against : "reference");
    add_bool(json, "compiled", settings->compiled);
    add_integer(json, "seed", (int64_t)settings->seed);
    add_integer(json, "cases", (int64_t)campaign->cases);
    struct json *operators = add_array(json, "operators");
    for (size_t i = 0; assay_probe_operator(i); i++)
        add_string(operators, NULL, assay_probe_operator(i));
    assay_probe_case_free(subject);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const struct kernel_count *)a)->name, ((const struct kernel_count *)b)->name);
}

static void report_kernels(const struct kernel_counts *kernels, enum kernel_place place, const char *key,
                           const char *title, struct json *json) {
    struct json *object = add_object(json, key);
    size_t column = 0;
    for (const struct kernel_count *item = kernels->items; item < kernels->items + kernels->count; item++) {
        if (item->place != place)
            continue;
        add_integer(object, item->name, (int64_t)item->steps);
        if (column == 0)
            say_heading("%s", title);
        const char *cell = text("  %s %" PRIu64, item->name, item->steps);
        if (column + strlen(cell) > LINE_WIDTH) {
            end_line();
            column = 0;
        }
        say(PLAIN, "%s", cell);
        column += strlen(cell);
    }
    if (column > 0)
        end_line();
}

static enum exit_code conclude(const struct campaign *campaign, struct json *json) {
    const struct progress *progress = campaign->progress;
    const uint64_t *outcomes = progress->outcomes, failed = outcomes[DIFFERS] + outcomes[BREAKS];
    const char *oracle = asks_runner(campaign->settings) ? campaign->settings->against : "the reference";
    if (outcomes[AGREES] + outcomes[DRIFTS] + failed == 0)
        quit(EXIT_BAD_INPUT, "no case could be judged: %s", progress->last_unjudged.message);
    add_string(json, "verdict", failed ? "fail" : "pass");
    add_integer(json, "passed", (int64_t)outcomes[AGREES]);
    add_integer(json, "drifted", (int64_t)outcomes[DRIFTS]);
    add_integer(json, "unwritable", (int64_t)outcomes[UNWRITABLE]);
    add_integer(json, "refused", (int64_t)outcomes[REFUSED]);
    end_line();
    if (outcomes[UNWRITABLE] + outcomes[REFUSED] > 0)
        say_line("Not judged: %" PRIu64 " that cannot be %s, and %" PRIu64 " that %s refuses.", outcomes[UNWRITABLE],
                 campaign->settings->compiled ? "compiled" : "written", outcomes[REFUSED], oracle);
    if (outcomes[DRIFTS] > 0)
        say_line("In %s, the results differ only by rounding that adds up.", counted(outcomes[DRIFTS], "more case"));
    say(failed ? RED : GREEN, "%s", failed ? "FAIL" : "PASS");
    if (failed)
        say_line(": %" PRIu64 " of %s failed.", failed, counted(outcomes[AGREES] + failed, "case"));
    else
        say_line(": %s agree%s with %s%s.", counted(outcomes[AGREES], "case"), outcomes[AGREES] == 1 ? "s" : "", oracle,
                 campaign->settings->compiled ? ", also when compiled" : "");
    return failed ? EXIT_DIFFERENT : EXIT_DONE;
}

static enum exit_code probe(const struct settings *settings, struct json *json) {
    if (settings->against && strcmp(settings->against, "reference") != 0 && !is_runner(settings->against))
        quit(EXIT_BAD_INPUT, "--against %s: the probe takes reference, litert, onnxruntime, openvino or exec:COMMAND",
             settings->against);
    if (settings->compiled && settings->backend && strcmp(settings->backend, "cpu") != 0)
        quit(EXIT_BAD_INPUT, "--compiled does not go with --backend %s: libraries hold the cpu back end's kernels",
             settings->backend);
    size_t usual_cases = settings->compiled || asks_runner(settings) ? DEFAULT_SLOW_CASES : DEFAULT_CASES;
    struct campaign campaign = {.settings = settings,
                                .options = read_options(settings),
                                .cases = settings->cases ? settings->cases : usual_cases,
                                .parent = getpid(),
                                .progress = shared_memory(sizeof(struct progress))};
    describe(&campaign, json);
    run_campaign(&campaign, add_array(json, "faults"));
    struct kernel_counts *kernels = &campaign.progress->kernels;
    qsort(kernels->items, kernels->count, sizeof *kernels->items, by_name);
    report_kernels(kernels, AS_INTENDED, "kernels", "Steps by kernel", json);
    report_kernels(kernels, ON_HOST, "on_host", "Steps on the host, by kernel", json);
    report_kernels(kernels, ON_REFERENCE, "on_reference", "Steps without a fast kernel", json);
    return conclude(&campaign, json);
}

const struct command probe_command = {
    .name = "probe",
    .bit = PROBE,
    .summary = "test with random operators and graphs, and shrink what fails",
    .description = "Makes seeded random models, float and quantised, and verifies each. A case that fails is shrunk,\n"
                   "saved with its inputs, and shown with the command that replays it. Exits 1 if any fails.\n",
    .examples = "  assay probe --cases 100000\n"
                "  assay probe --ops conv,pool,block --seed 7\n"
                "  assay probe --compiled\n"
                "  assay probe --against onnxruntime --cases 200 -o found\n",
    .execute = probe,
};
