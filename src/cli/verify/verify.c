/* assay verify */
#include "counterpart.h"
#include "culprits.h"
#include "disagreement.h"
#include "files.h"
#include "job.h"
#include "runner.h"
#include "second_model.h"
#include "steps.h"
#include "values.h"
#include "verdicts.h"
#include "worst_steps.h"

#include <string.h>

enum { UNCOVERED_LISTED = 8 };

enum oracle { REFERENCE_STEPS, BACKEND_OUTPUTS, FOLDER_OUTPUTS, RUNNER_OUTPUTS, LIBRARY_OUTPUTS, SECOND_MODEL };

/* What a run's outputs are held against. */
struct expectation {
    const char *source;
    assay_tensor **tensors;        /* NULL for those of a second session */
    struct job *library;           /* whose session that is; NULL for the model's own, on the back end of --against */
    bool same_bits;                /* are promised */
    struct runner_request request; /* where a runner gave the tensors */
    struct runner_reply reply;
};

static enum oracle find_oracle(const char *against, bool has_data) {
    static const char choices[] = "; it takes reference, cpu, opencl, litert, onnxruntime, openvino, exec:COMMAND, a "
                                  "second model, a compiled x.so or a folder of expected outputs";
    if (strcmp(against, "reference") == 0)
        return REFERENCE_STEPS;
    if (strcmp(against, "cpu") == 0 || takes_device(against))
        return BACKEND_OUTPUTS;
    if (is_runner(against))
        return RUNNER_OUTPUTS;
    if (is_second_model(against) && !(has_data && holds_expected_folders(against)))
        return SECOND_MODEL;
    if (is_folder(against))
        return FOLDER_OUTPUTS;
    if (is_library_name(against))
        return LIBRARY_OUTPUTS;
    if (strcmp(against, "cuda") == 0)
        quit(EXIT_BAD_INPUT,
             "--against cuda: this build has no CUDA driver; use opencl, which runs on NVIDIA's cards too");
    struct suggestion suggestion = {.typed = against};
    suggestion_offer(&suggestion, "reference");
    suggestion_offer(&suggestion, "cpu");
    suggestion_offer(&suggestion, "opencl");
    for (const char *const *runner = NAMED_RUNNERS; *runner; runner++)
        suggestion_offer(&suggestion, *runner);
    quit(EXIT_BAD_INPUT, "--against %s: there is no such back end, runner, model or folder%s", against,
         suggestion_string(&suggestion, choices));
}

static const char *rule_string(const assay_verify_options *options, bool judges_each_step) {
    if (options->fixed_rule)
        return text("%g + %g * |expected|", options->atol, options->rtol);
    if (judges_each_step && !options->cumulative)
        return "the bound on honest rounding";
    return text("%s * (|expected| + the tensor's RMS)", options->roundings_flip ? "5e-2" : "1e-3");
}

static void report_coverage(const struct job *job, const assay_report *report, struct json *json) {
    size_t total = job->info->node_count, covered = total - report->uncovered_count;
    add_integer(json, "node_count", (int64_t)total);
    add_integer(json, "covered_count", (int64_t)covered);
    struct json *uncovered = add_array(json, "uncovered");
    say(PLAIN, "The steps cover %zu of the model's %s", covered, counted(total, "node"));
    say_line("%s", covered == total ? "." : "; the rest lead to no output, or lie in a branch not taken:");
    for (size_t i = 0; i < report->uncovered_count; i++) {
        add_string(uncovered, NULL, report->uncovered[i]->name);
        if (i < UNCOVERED_LISTED)
            say_line("  %s (%s)", report->uncovered[i]->name, report->uncovered[i]->op_type);
    }
    if (report->uncovered_count > UNCOVERED_LISTED)
        say_line("  ... and %zu more", report->uncovered_count - UNCOVERED_LISTED);

    note_fallbacks(fallbacks_in(report), assay_session_describe(job->session)->device, json);
}

static enum exit_code verify_steps(struct job *job, const assay_verify_options *options, struct json *json) {
    assay_report *only = NULL;
    struct worst_steps worst = {0};
    if (job->data)
        worst = verify_steps_on_samples(job, *options);
    else
        job_check(job, assay_verify(job->session, options, &only, &job->error));
    const assay_report *report = only ? only : &worst.report;
    job_describe(job, json);
    size_t faults = report_step_verdicts(report->steps, report->step_count, worst.sample_names, json);
    report_culprits(job, report, worst.samples, options, json);
    end_line();
    report_coverage(job, report, json);
    const char *oracle = options->cumulative ? "the reference's own run" : "the reference";
    enum exit_code code = conclude(faults, report->step_count, "step", oracle, rule_string(options, true), json);
    assay_report_free(only);
    return code;
}

static struct expectation read_expected(struct job *job, const char *folder) {
    size_t count = assay_session_describe(job->session)->output_count;
    assay_tensor **tensors = keep(count, sizeof(assay_tensor *));
    for (size_t i = 0; i < count; i++) {
        const char *path = find_numbered_file(folder, "output", i);
        if (!path)
            quit(EXIT_BAD_INPUT, "%s has no output_%zu.npy or output_%zu.pb for output \"%s\"", folder, i, i,
                 printable(assay_session_describe(job->session)->output_names[i], ""));
        check(assay_tensor_read(path, NULL, &tensors[i], &job->error), &job->error);
    }
    const char *surplus = find_numbered_file(folder, "output", count);
    if (surplus)
        quit(EXIT_BAD_INPUT, "%s has nothing to be compared with: the run has %s", surplus, counted(count, "output"));
    return (struct expectation){.source = folder, .tensors = tensors};
}

/* A model's rounding is fixed when it is opened, so it is opened again, with the same inputs. */
static void switch_rounding(struct job *job, struct optional_rounding rounding) {
    struct settings *settings = keep(1, sizeof *settings);
    *settings = *job->settings;
    settings->rounding = rounding;
    struct job old = *job;
    job_open(job, settings, false);
    for (size_t i = 0; i < job->info->input_count; i++) {
        job->inputs[i] = old.inputs[i];
        job->inputs[i].info = job->info->inputs[i];
        old.inputs[i].tensor = NULL;
    }
    job->data = old.data;
    old.data = NULL;
    job_close(&old);
    job_start_session(job);
}

static void settle_rounding(struct job *job, const struct runner_reply *reply, struct json *json) {
    const struct optional_rounding asked = job->settings->rounding, theirs = reply->rounding;
    if (!theirs.given)
        return;
    const char *name = rounding_name(theirs.value);
    if (asked.given && asked.value != theirs.value)
        warn("%s rounds by the rule \"%s\", not by --rounding %s", reply->runtime, name, rounding_name(asked.value));
    if (!asked.given)
        say_line("Rounding: %s, as in %s.", name, reply->runtime);
    if (!asked.given && asked.value != theirs.value)
        switch_rounding(job, theirs);
    add_string(json, "rounding", rounding_name(job->settings->rounding.value));
}

static struct expectation ask_about_inputs(struct job *job, const char *runner) {
    assay_tensor **inputs = keep(job->info->input_count, sizeof(assay_tensor *));
    for (size_t i = 0; i < job->info->input_count; i++)
        inputs[i] = job->inputs[i].tensor;
    const struct runner_request request = {
        runner, job->path, inputs, job->info->input_count, job->info->output_count, .seconds = job->settings->timeout};
    struct runner_reply reply;
    check(ask_runner(&request, &reply, &job->error), &job->error);
    return (struct expectation){.source = reply.runtime, .tensors = reply.outputs, .request = request, .reply = reply};
}

static struct expectation ask_for_expected(struct job *job, const char *runner, struct json *json) {
    struct expectation expectation = ask_about_inputs(job, runner);
    add_string(json, "runtime", expectation.source);
    settle_rounding(job, &expectation.reply, json);
    return expectation;
}

static assay_tensor **outputs_of_folder(const void *root, struct job *job) {
    return read_expected(job, data_set_expected_folder(job, root)).tensors;
}

/* The rounding is followed in silence: the run on the worst sample tells of it. */
static assay_tensor **outputs_of_runner(const void *runner, struct job *job) {
    struct runner_reply reply = ask_about_inputs(job, runner).reply;
    const struct optional_rounding ours = job->settings->rounding;
    if (reply.rounding.given && !ours.given && reply.rounding.value != ours.value)
        switch_rounding(job, (struct optional_rounding){.value = reply.rounding.value});
    return reply.outputs;
}

/* `library` is NULL for the model itself, on the back end of --against. */
static assay_tensor **outputs_of_session(const void *library, struct job *job) {
    struct job other = library ? *(const struct job *)library : *job;
    other.inputs = job->inputs;
    data_set_check(&other, job_create_session(&other, library ? NULL : job->settings->against, &other.session));
    data_set_check(&other, assay_session_run(other.session, &other.error));
    size_t count = assay_session_describe(other.session)->output_count;
    assay_tensor **outputs = keep(count, sizeof(assay_tensor *));
    for (size_t i = 0; i < count; i++)
        outputs[i] = copy_tensor(assay_session_output(other.session, i));
    assay_session_close(other.session);
    return outputs;
}

static void find_worst_sample(struct job *job, enum oracle oracle, const char *against,
                              const assay_verify_options *options) {
    if (oracle == BACKEND_OUTPUTS)
        data_set_screen(job, options, outputs_of_session, NULL);
    else if (oracle == FOLDER_OUTPUTS || oracle == RUNNER_OUTPUTS)
        data_set_screen(job, options, oracle == FOLDER_OUTPUTS ? outputs_of_folder : outputs_of_runner, against);
}

static struct expectation find_expected(struct job *job, enum oracle oracle, const char *against, struct json *json) {
    if (oracle == FOLDER_OUTPUTS)
        return read_expected(job, job->data ? data_set_expected_folder(job, against) : against);
    if (oracle == RUNNER_OUTPUTS)
        return ask_for_expected(job, against, json);
    return (struct expectation){.source = text("the %s back end", against)};
}

static const assay_step_info *find_maker(const assay_profile *plan, const char *output) {
    for (size_t i = 0; i < plan->step_count; i++) {
        const assay_step_info *step = plan->steps[i]->step;
        if (step->node_count > 0 && step->output_name && strcmp(step->output_name, output) == 0)
            return step;
    }
    return NULL;
}

static enum exit_code verify_outputs(struct job *job, struct expectation expectation,
                                     const assay_verify_options *options, struct json *json) {
    const assay_session_info *session = assay_session_describe(job->session);
    size_t count = session->output_count;
    assay_tensor **given = expectation.tensors;
    assay_session *second = NULL;
    if (expectation.library) {
        second = expectation.library->session;
    } else if (!given) {
        job_check(job, job_create_session(job, job->settings->against, &second));
        job_check(job, assay_session_run(second, &job->error));
    }
    assay_profile *plan;
    job_check(job, assay_session_profile(job->session, 0, &plan, &job->error));
    job_check(job, assay_session_run(job->session, &job->error));

    assay_report **reports = keep(count, sizeof(assay_report *));
    assay_step_verdict *verdicts = keep(count, sizeof *verdicts);
    bool has_floats = false, differs = false;
    for (size_t i = 0; i < count; i++) {
        const assay_tensor *expected = given ? given[i] : assay_session_output(second, i);
        job_check(job,
                  assay_compare(assay_session_output(job->session, i), expected, options, &reports[i], &job->error));
        const char *name = session->output_names[i];
        has_floats |= is_float(expected->dtype);
        verdicts[i] = (assay_step_verdict){find_maker(plan, name), name, reports[i]->steps[0]->difference};
        differs |= reports[i]->fault_count > 0;
    }
    job_describe(job, json);
    const char *rule = !has_floats             ? "0, as integers must be exact"
                       : expectation.same_bits ? text("0, as both use the %s kernels", session->isa)
                                               : rule_string(options, false);
    enum exit_code code = EXIT_DIFFERENT;
    if (differs && expectation.request.runner) {
        report_disagreement(job, &expectation.request, &expectation.reply, verdicts, rule, json);
    } else {
        size_t faults = report_output_verdicts(verdicts, count, json);
        end_line();
        note_device_fallbacks(job, json);
        code = conclude(faults, count, "output", expectation.source, rule, json);
    }

    for (size_t i = 0; i < count; i++) {
        assay_report_free(reports[i]);
        assay_tensor_free(given ? given[i] : NULL);
    }
    assay_profile_free(plan);
    assay_session_close(expectation.library ? NULL : second);
    return code;
}

/* `options` are a copy, to be made exact where the library promises the model's own bits. */
static enum exit_code verify_library(struct job *job, struct job *library, assay_verify_options options,
                                     struct json *json) {
    run_counterpart(job, library);
    bool same_bits = !options.fixed_rule && counterpart_gives_same_bits(job, library);
    options.fixed_rule |= same_bits;
    if (job->data) {
        assay_session_close(library->session);
        data_set_screen(job, &options, outputs_of_session, library);
        run_counterpart(job, library);
    }
    add_bool(json, "exact", same_bits);
    add_string(json, "library_isa", assay_session_describe(library->session)->isa);
    struct expectation expectation = {.source = library->path, .library = library, .same_bits = same_bits};
    enum exit_code code = verify_outputs(job, expectation, &options, json);
    job_close(library);
    return code;
}

/* End results are exchanged and compared as tensors. */
static void refuse_lists(const assay_value_info *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i]->container != ASSAY_PLAIN_TENSOR)
            quit(EXIT_BAD_INPUT, "\"%s\" is a sequence or an optional value, which only --against reference can judge",
                 printable(values[i]->name, ""));
}

/* `folder` has the expected outputs, and perhaps their inputs; it may be NULL. */
static void gather_inputs(struct job *job, const char *folder) {
    if (job->settings->data.count > 0) {
        data_set_open(job);
        return;
    }
    if (job->settings->sample_limit)
        quit(EXIT_BAD_INPUT, "--samples needs --data");
    job_read_inputs(job);
    if (folder && job->settings->inputs.count == 0)
        job_read_input_folder(job, folder);
    job_complete_inputs(job);
}

static void refuse_flags(const struct settings *settings, enum oracle oracle, const char *against) {
    if (oracle == RUNNER_OUTPUTS && (settings->outputs.count > 0 || settings->signature))
        quit(EXIT_BAD_INPUT, "%s does not go with --against %s: a runner gives the outputs of the model's main graph",
             settings->signature ? "--signature" : "--output", against);
    if (oracle == RUNNER_OUTPUTS && settings->init_net)
        quit(EXIT_BAD_INPUT, "--init-net does not go with --against %s: put the two nets in one folder", against);
    if (settings->reduce && (oracle == BACKEND_OUTPUTS || oracle == FOLDER_OUTPUTS || oracle == LIBRARY_OUTPUTS))
        quit(EXIT_BAD_INPUT, "--reduce does not go with --against %s, which compares whole models only", against);
}

static enum exit_code verify(const struct settings *settings, struct json *json) {
    const char *against = settings->against ? settings->against : "reference";
    enum oracle oracle = find_oracle(against, settings->data.count > 0);
    refuse_flags(settings, oracle, against);
    assay_verify_options options = {
        .size = sizeof options,
        .fixed_rule = settings->atol.given || settings->rtol.given,
        .atol = settings->atol.value,
        .rtol = settings->rtol.value,
        .cumulative = settings->cumulative,
        .progress = show_task,
    };
    struct job job, other; /* a compiled library, or a second model */
    job_open(&job, settings, false);
    options.roundings_flip = job.info->roundings_flip;
    if (oracle == RUNNER_OUTPUTS)
        refuse_lists(job.info->inputs, job.info->input_count);
    if (oracle != REFERENCE_STEPS && settings->outputs.count == 0)
        refuse_lists(job.info->outputs, job.info->output_count);
    if (oracle == LIBRARY_OUTPUTS)
        open_counterpart(&job, against, &other);
    if (oracle == SECOND_MODEL)
        open_second_model(&job, against, &other);
    gather_inputs(&job, oracle == FOLDER_OUTPUTS ? against : NULL);
    job_start_session(&job);
    bool is_compiled = strcmp(assay_session_describe(job.session)->backend, "compiled") == 0;
    if (is_compiled && (oracle == REFERENCE_STEPS || oracle == BACKEND_OUTPUTS))
        quit(EXIT_BAD_INPUT, "a compiled library cannot be held against itself: use `assay verify MODEL --against %s`",
             job.path);

    add_string(json, "against", against);
    if (job.data)
        find_worst_sample(&job, oracle, against, &options);
    enum exit_code code = oracle == REFERENCE_STEPS ? verify_steps(&job, &options, json)
                          : oracle == SECOND_MODEL  ? verify_second_model(&job, &other, &options, json)
                          : oracle == LIBRARY_OUTPUTS
                              ? verify_library(&job, &other, options, json)
                              : verify_outputs(&job, find_expected(&job, oracle, against, json), &options, json);
    job_close(&job);
    return code;
}

const struct command verify_command = {
    .name = "verify",
    .bit = VERIFY,
    .summary = "check every step of the fast path, and name those that are wrong",
    .description = "Runs the production plan once, and holds each step against the model's own nodes, evaluated in\n"
                   "double precision on that step's inputs. Each element may differ by a bound on honest rounding.\n"
                   "Against another runtime or a second model, it names the layers where a difference arises.\n"
                   "Against anything else, the outputs alone are compared. Exits 1 if anything differs.\n",
    .examples = "  assay verify resnet50.onnx -i cat.jpg --imagenet\n"
                "  assay verify model.onnx --against test_data_set_0\n"
                "  assay verify model.tflite --against litert\n"
                "  assay verify model.onnx --against converted.tflite --data pictures --html report.html\n"
                "  assay verify model.onnx --against model.so\n"
                "  assay verify model.onnx -i input.npy --cumulative --atol 1e-4 --json report.json\n",
    .execute = verify,
};
