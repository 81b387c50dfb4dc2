#include "trial.h"

#include "backends.h"
#include "files.h"
#include "piece_runner.h"
#include "process.h"
#include "terminal.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* For a case that takes milliseconds, with room for a sanitizer under an emulator. */
enum { HANG_SECONDS = 120 };

struct trial {
    const struct settings *settings;
    const assay_probe_case *subject;
    struct outcome *outcome;
    struct kernel_counts *counts;
    assay_error error;
};

bool asks_runner(const struct settings *settings) {
    return settings->against && is_runner(settings->against);
}

const char *trial_format(const struct settings *settings, const assay_probe_case *subject) {
    const char *against = settings->against ? settings->against : "";
    bool takes_onnx = strcmp(against, "onnxruntime") == 0 || strcmp(against, "openvino") == 0;
    return strcmp(against, "litert") == 0 ? "tflite" : takes_onnx ? "onnx" : subject->format;
}

static void copy_name(char name[NAME_BYTES], const char *source) {
    snprintf(name, NAME_BYTES, "%s", source ? source : "");
}

static void conclude(struct outcome *outcome, int kind, const char *message) {
    outcome->kind = kind;
    snprintf(outcome->message, sizeof outcome->message, "%.1000s", message);
}

/* If the call failed, the case has that kind of outcome. */
static bool succeeds(struct trial *trial, assay_status status, int kind) {
    if (status != ASSAY_OK)
        conclude(trial->outcome, status == ASSAY_INTERNAL ? BREAKS : kind, trial->error.message);
    return status == ASSAY_OK;
}

/* The caller closes the session, even on failure. */
static assay_status start_session(const struct trial *trial, const assay_model *model, const char *backend,
                                  size_t threads, assay_session **session, assay_error *error) {
    assay_session_options options = session_options(trial->settings, backend);
    options.threads = threads;
    *session = NULL;
    assay_status status = assay_session_create(model, &options, session, error);
    for (size_t i = 0; status == ASSAY_OK && i < assay_model_describe(model)->input_count; i++)
        status = assay_session_set_input(*session, i, trial->subject->inputs[i], error);
    return status;
}

static bool runs(struct trial *trial, const assay_model *model, size_t threads, assay_session **session) {
    return succeeds(trial, start_session(trial, model, trial->settings->backend, threads, session, &trial->error),
                    BREAKS) &&
           succeeds(trial, assay_session_run(*session, &trial->error), BREAKS);
}

/* Some faults of a case show only when it runs, such as an index out of range. */
static bool reference_refuses(const struct trial *trial, assay_status refusal) {
    assay_session *session;
    assay_status status = start_session(trial, trial->subject->model, "reference", 1, &session, NULL);
    if (status == ASSAY_OK)
        status = assay_session_run(session, NULL);
    assay_session_close(session);
    return status == refusal && (status == ASSAY_BAD_INPUT || status == ASSAY_UNSUPPORTED);
}

static void count_kernel(struct kernel_counts *counts, const assay_step_info *step) {
    enum kernel_place fast_place = step->on_host ? ON_HOST : AS_INTENDED;
    enum kernel_place place = step->on_reference ? ON_REFERENCE : fast_place;
    struct kernel_count *item = counts->items, *end = item + counts->count;
    while (item < end && (item->place != place || strcmp(item->name, step->kernel) != 0))
        item++;
    if (item == counts->items + KERNELS_COUNTED)
        return;
    if (item == end) {
        copy_name(item->name, step->kernel);
        item->place = place;
        counts->count++;
    }
    item->steps++;
}

static void note_difference(struct outcome *outcome, const assay_step_verdict *verdict, const char *tensor,
                            const char *oracle) {
    if (verdict->difference->agrees || outcome->kind != AGREES)
        return;
    conclude(outcome, DIFFERS, oracle);
    outcome->difference = *verdict->difference;
    copy_name(outcome->tensor, tensor);
    const assay_step_info *step = verdict->step;
    copy_name(outcome->kernel, step ? step->kernel : "");
    for (size_t i = 0; step && i < step->node_count && i < NODES_NAMED; i++)
        copy_name(outcome->nodes[outcome->node_count++], step->nodes[i]->name);
}

static void compare_output(struct trial *trial, const assay_session *session, size_t index,
                           const assay_tensor *expected, const assay_verify_options *options, const char *oracle) {
    assay_report *report;
    if (!succeeds(trial, assay_compare(assay_session_output(session, index), expected, options, &report, &trial->error),
                  BREAKS))
        return;
    note_difference(trial->outcome, report->steps[0], assay_session_describe(session)->output_names[index], oracle);
    assay_report_free(report);
}

/* Runs the model, and holds its outputs to those of the first session, exactly. */
static void hold_to_same_bits(struct trial *trial, const assay_session *first, const assay_model *model, size_t threads,
                              const char *oracle) {
    const assay_verify_options exact = {.size = sizeof exact, .fixed_rule = true};
    assay_session *second;
    if (runs(trial, model, threads, &second))
        for (size_t i = 0; i < assay_session_describe(first)->output_count; i++)
            compare_output(trial, second, i, assay_session_output(first, i), &exact, oracle);
    assay_session_close(second);
}

/* A full disk says nothing about the case, and ends the probe. */
static bool succeeds_in(struct trial *trial, const char *folder, assay_status status, int kind) {
    if (status == ASSAY_NO_RESOURCES) {
        remove_temporary_folder(folder);
        check(status, &trial->error);
    }
    return succeeds(trial, status, kind);
}

static void hold_compiled(struct trial *trial, const assay_session *session, size_t threads) {
    const char *folder = create_temporary_folder(), *path = path_join(folder, "model.so");
    const assay_compile_options compiling = {.size = sizeof compiling, .threads = threads};
    const assay_model_options opening = {.size = sizeof opening, .allow_library = true};
    assay_model *library = NULL;
    assay_status status = assay_model_compile(trial->subject->model, path, &compiling, NULL, &trial->error);
    if (succeeds(trial, status, status == ASSAY_UNSUPPORTED ? UNWRITABLE : BREAKS))
        succeeds(trial, assay_model_open(path, &opening, &library, &trial->error), BREAKS);
    remove_temporary_folder(folder);
    alarm(HANG_SECONDS);
    if (library)
        hold_to_same_bits(trial, session, library, 0, "the runtime's bits, once compiled");
    assay_model_close(library);
}

/* Tells a fault from rounding that adds up or flips, and names its nodes. */
static void narrow_difference(struct trial *trial, assay_session *session, const struct runner_request *request,
                              const struct runner_reply *reply) {
    struct outcome *outcome = trial->outcome;
    assay_narrowing *narrowing;
    if (narrow_down(session, request, reply, &narrowing, NULL) != ASSAY_OK)
        return;
    if (narrowing->is_rounding)
        conclude(outcome, DRIFTS, "");
    const assay_step_info *step = narrowing->fault_count ? narrowing->steps[narrowing->faults[0]->step]->step : NULL;
    for (size_t i = 0; step && i < step->node_count && i < NODES_NAMED; i++) {
        copy_name(outcome->nodes[outcome->node_count++], step->nodes[i]->name);
        size_t used = strlen(outcome->operators);
        snprintf(outcome->operators + used, sizeof outcome->operators - used, "%s%s", i ? " + " : "",
                 step->nodes[i]->op_type);
    }
    assay_narrowing_free(narrowing);
}

static void hold_to_runner(struct trial *trial) {
    const char *folder = create_temporary_folder();
    const char *path = path_join(folder, text("model.%s", trial_format(trial->settings, trial->subject)));
    const assay_model_info *info = assay_model_describe(trial->subject->model);
    const struct runner_request request = {trial->settings->against,
                                           path,
                                           (assay_tensor *const *)trial->subject->inputs,
                                           info->input_count,
                                           info->output_count,
                                           .seconds = trial->settings->timeout};
    struct runner_reply reply = {0};
    assay_model *written = NULL;
    assay_session *session = NULL;
    bool is_answered =
        succeeds_in(trial, folder, assay_model_write(trial->subject->model, path, NULL, &trial->error), UNWRITABLE) &&
        succeeds_in(trial, folder, ask_runner(&request, &reply, &trial->error), REFUSED);
    /* Both sides run the file, so that the writer has no part in a difference. */
    const assay_model_options opening = {
        .size = sizeof opening, .rounding = reply.rounding.given ? reply.rounding.value : trial->subject->rounding};
    if (is_answered && succeeds(trial, assay_model_open(path, &opening, &written, &trial->error), BREAKS) &&
        runs(trial, written, 1, &session)) {
        assay_verify_options options = {.size = sizeof options};
        options.roundings_flip = assay_model_describe(written)->roundings_flip;
        for (size_t i = 0; i < info->output_count; i++)
            compare_output(trial, session, i, reply.outputs[i], &options, reply.runtime);
        if (trial->outcome->kind == DIFFERS)
            narrow_difference(trial, session, &request, &reply);
    }
    for (size_t i = 0; is_answered && i < info->output_count; i++)
        assay_tensor_free(reply.outputs[i]);
    assay_session_close(session);
    assay_model_close(written);
    remove_temporary_folder(folder);
}

static void hold_to_reference(struct trial *trial, size_t threads, assay_session **session) {
    assay_report *report = NULL;
    assay_status status =
        start_session(trial, trial->subject->model, trial->settings->backend, threads, session, &trial->error);
    if (status == ASSAY_OK)
        status = assay_verify(*session, NULL, &report, &trial->error);
    succeeds(trial, status, status != ASSAY_OK && reference_refuses(trial, status) ? REFUSED : BREAKS);
    for (size_t i = 0; report && i < report->step_count; i++) {
        note_difference(trial->outcome, report->steps[i], report->steps[i]->tensor, "the reference");
        if (trial->counts)
            count_kernel(trial->counts, report->steps[i]->step);
    }
    assay_report_free(report);
}

void judge(const struct settings *settings, const assay_probe_case *subject, struct outcome *outcome,
           struct kernel_counts *counts) {
    struct trial trial = {.settings = settings, .subject = subject, .outcome = outcome, .counts = counts};
    size_t threads = settings->threads ? settings->threads : subject->threads;
    assay_session *session;
    *outcome = (struct outcome){.kind = AGREES};
    alarm(HANG_SECONDS);
    hold_to_reference(&trial, threads, &session);
    if (outcome->kind == AGREES && threads > 1)
        hold_to_same_bits(&trial, session, subject->model, 1, "its own result on more threads");
    alarm(0); /* compilers and runners take their time */
    if (outcome->kind == AGREES && settings->compiled)
        hold_compiled(&trial, session, threads);
    alarm(0);
    assay_session_close(session);
    if (outcome->kind == AGREES && asks_runner(settings))
        hold_to_runner(&trial);
}

void *shared_memory(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        quit_out_of_memory();
    return memory;
}

void run_apart(void (*function)(void *context), void *context, struct outcome *outcome) {
    signal(SIGCHLD, SIG_DFL);
    fflush(NULL);
    pid_t child = fork();
    if (child < 0)
        quit(EXIT_TROUBLE, "cannot start a process: %s", strerror(errno));
    if (child == 0) {
        function(context);
        _exit(EXIT_DONE);
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_TROUBLE)
        quit(EXIT_TROUBLE, "the probe cannot go on");
    if (status == 0)
        return;
    bool hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
    *outcome = (struct outcome){0};
    conclude(outcome, BREAKS,
             hung ? text("it did not finish in %d s", HANG_SECONDS)
                  : text("its process %s", process_fate(status).text));
}

static void judge_trial(void *context) {
    const struct trial *trial = context;
    judge(trial->settings, trial->subject, trial->outcome, NULL);
}

struct outcome judge_apart(const struct settings *settings, const assay_probe_case *subject) {
    static struct outcome *shared;
    if (!shared)
        shared = shared_memory(sizeof *shared);
    run_apart(judge_trial, &(struct trial){.settings = settings, .subject = subject, .outcome = shared}, shared);
    return *shared;
}
