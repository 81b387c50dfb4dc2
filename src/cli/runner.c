#include "runner.h"

#include "clock.h"
#include "files.h"
#include "process.h"
#include "terminal.h"
#include "values.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEFAULT_SECONDS = 600, PROTOCOL_ARGUMENTS = 3, LOG_BYTES_SHOWN = 1200, NOTE_BYTES = 200 };

static const char EXEC[] = "exec:";
const char *const NAMED_RUNNERS[] = {"litert", "onnxruntime", "openvino", NULL};

static bool is_command(const char *name) {
    return strncmp(name, EXEC, strlen(EXEC)) == 0;
}

bool is_runner(const char *name) {
    for (const char *const *known = NAMED_RUNNERS; *known; known++)
        if (strcmp(name, *known) == 0)
            return true;
    return is_command(name);
}

static assay_status fail(assay_error *error, assay_status status, const char *message) {
    snprintf(error->message, sizeof error->message, "%s", message);
    error->status = status;
    return status;
}

/* The scripts lie in runners/: beside the program in a build, and under ../share/assay once installed. */
static const char *script_path(const char *runner) {
    char program[PATH_MAX] = "";
    ssize_t length = readlink("/proc/self/exe", program, sizeof program - 1);
    while (length > 0 && program[length - 1] != '/')
        length--;
    if (length <= 0)
        return NULL;
    const char *beside = text("%.*srunners/run_%s.py", (int)length, program, runner);
    return path_exists(beside) ? beside : text("%.*s../share/assay/runners/run_%s.py", (int)length, program, runner);
}

/* With room for the protocol's arguments. NULL, with the error set, on failure. */
static const char **command_words(const char *runner, assay_error *error) {
    if (is_command(runner)) {
        const char **words = split_command(runner + strlen(EXEC), PROTOCOL_ARGUMENTS);
        if (words && words[0])
            return words;
        fail(error, ASSAY_BAD_ARGUMENT, text("%s %s", runner, words ? "needs a command" : "leaves a quote open"));
        return NULL;
    }
    const char *python = getenv("ASSAY_PYTHON"), *script = script_path(runner);
    if (!script || !path_exists(script)) {
        fail(error, ASSAY_BAD_FILE, text("the runner %s is missing: runners/ should lie beside the program", runner));
        return NULL;
    }
    const char **words = keep(2 + PROTOCOL_ARGUMENTS + 1, sizeof *words);
    words[0] = python && *python ? python : "python3";
    words[1] = script;
    return words;
}

double runner_time_limit(const struct runner_request *request) {
    if (request->seconds > 0)
        return request->seconds;
    static const char variable[] = "ASSAY_RUNNER_TIMEOUT";
    const char *setting = getenv(variable);
    size_t seconds = DEFAULT_SECONDS;
    if (setting && *setting)
        parse_count(variable, setting, &seconds);
    return (double)seconds;
}

static assay_status write_inputs(const struct runner_request *request, const char *folder, assay_error *error) {
    assay_status status = ASSAY_OK;
    for (size_t i = 0; i < request->input_count && status == ASSAY_OK; i++)
        status = assay_tensor_write(path_join(folder, text("input_%zu.npy", i)), request->inputs[i], error);
    return status;
}

/* This and the next return what the runner did wrong, or NULL. */
static const char *read_outputs(const char *folder, size_t count, assay_tensor **outputs) {
    for (size_t i = 0; i < count; i++) {
        const char *path = find_numbered_file(folder, "output", i);
        assay_error error;
        if (!path)
            return text("wrote no output_%zu.npy", i);
        if (assay_tensor_read(path, NULL, &outputs[i], &error) != ASSAY_OK)
            return text("wrote an output that cannot be read: %s", error.message);
    }
    if (find_numbered_file(folder, "output", count))
        return text("wrote output_%zu.npy, but the model has %s", count, counted(count, "output"));
    return NULL;
}

static const char *read_notes(const char *folder, struct runner_reply *reply) {
    const char *runtime = read_ending(path_join(folder, "runtime.txt"), NOTE_BYTES);
    const char *rounding = read_ending(path_join(folder, "rounding.txt"), NOTE_BYTES);
    if (*runtime)
        reply->runtime = runtime;
    reply->rounding = find_rounding(rounding);
    return *rounding && !reply->rounding.given ? text("names an unknown rounding, \"%s\"", rounding) : NULL;
}

static assay_status exchange(const struct runner_request *request, const char **words, double seconds,
                             const char *folder, struct runner_reply *reply, assay_error *error) {
    const char *in = path_join(folder, "in"), *out = path_join(folder, "out"), *log = path_join(folder, "log");
    if (mkdir(in, 0700) != 0 || mkdir(out, 0700) != 0)
        return fail(error, ASSAY_NO_RESOURCES, text("cannot create a folder in %s: %s", folder, strerror(errno)));
    if (write_inputs(request, in, error) != ASSAY_OK)
        return error->status;
    const char **arguments = words;
    while (*arguments)
        arguments++;
    arguments[0] = as_operand(request->model);
    arguments[1] = in;
    arguments[2] = out;

    show_progress("Waiting for %s%s", request->runner, request->task ? text(": %s", request->task) : "");
    double start = seconds_now();
    const char *fault = run_process(words, log, seconds);
    reply->seconds = seconds_now() - start;
    if (!fault)
        fault = read_outputs(out, request->output_count, reply->outputs);
    if (!fault)
        fault = read_notes(out, reply);
    if (!fault)
        return ASSAY_OK;
    for (size_t i = 0; i < request->output_count; i++)
        assay_tensor_free(reply->outputs[i]);
    const char *said = read_ending(log, LOG_BYTES_SHOWN);
    return fail(error, ASSAY_BAD_FILE,
                text("the runner %s %s%s%s", request->runner, fault, *said ? "; it said:\n" : "", said));
}

assay_status ask_runner(const struct runner_request *request, struct runner_reply *reply, assay_error *error) {
    *reply = (struct runner_reply){.outputs = keep(request->output_count, sizeof(assay_tensor *)),
                                   .runtime = request->runner};
    double seconds = runner_time_limit(request);
    const char **words = command_words(request->runner, error);
    if (!words)
        return error->status;
    const char *folder = try_temporary_folder();
    if (!folder)
        return fail(error, ASSAY_NO_RESOURCES, text("cannot create a temporary folder: %s", strerror(errno)));
    assay_status status = exchange(request, words, seconds, folder, reply, error);
    remove_temporary_folder(folder);
    return status;
}
