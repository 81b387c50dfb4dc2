#include "disagreement.h"

#include "reduce.h"
#include "steps.h"
#include "verdicts.h"

#include <inttypes.h>
#include <stdlib.h>

/* What fits a screen. */
enum { FAULTS_LISTED = 6, NODES_LISTED = 3, NODES_ON_LINES = 5, LONGEST_NAME = 48, LONGEST_LONE_NAME = 88 };

static const char *node_string(const assay_node_info *node) {
    return text("%s (%s)", shortened(node->name, LONGEST_NAME), shortened(node->op_type, LONGEST_NAME));
}

static const char *group_string(const assay_step_info *step) {
    if (step->node_count > NODES_LISTED)
        return text("%s with %zu nodes around it", node_string(step->main_node), step->node_count - 1);
    const char *string = node_string(step->nodes[0]);
    for (size_t i = 1; i < step->node_count; i++)
        string = text("%s + %s", string, node_string(step->nodes[i]));
    return string;
}

static const char *culprit_string(const assay_runtime_fault *fault, const assay_step_info *step, const char *runtime) {
    bool only_rounds = !is_float(step->output_dtype) && fault->cause && strcmp(fault->cause, "rounding") == 0;
    return fault->right_side == ASSAY_OUR_SIDE     ? text(only_rounds ? "%s rounds otherwise" : "%s is wrong", runtime)
           : fault->right_side == ASSAY_THEIR_SIDE ? "Assay is wrong"
                                                   : text("Both Assay and %s are wrong", runtime);
}

static const char *explain_fault(const assay_runtime_fault *fault, const assay_step_info *step, const char *runtime) {
    const char *sides =
        fault->right_side == ASSAY_OUR_SIDE
            ? text("Assay agrees with the double-precision reference, and %s does not.", runtime)
        : fault->right_side == ASSAY_THEIR_SIDE
            ? text("%s agrees with the double-precision reference, and Assay does not: please report this.", runtime)
            : text("Neither side agrees with the double-precision reference; the figures are those of %s.", runtime);
    const char *fusion =
        step->node_count > 1 ? " It takes these nodes together to show it, as with a fault in a fusion." : "";
    return text("%s%s%s%s", sides, fusion, fault->cause ? " " : "", fault->cause ? fault->explanation : "");
}

/* The rule for end results would pass a fault that is barely beyond a piece's, so such a case gets one of its own. */
static void reduce(const struct job *job, const assay_recording *recording, struct piece_runner runner,
                   const assay_step_verdict *verdict, const char *explanation, struct json *entry) {
    enum { CLEAR_RATIO = 200 };
    struct settings settings = *job->settings;
    struct job reducing = *job;
    reducing.settings = &settings;
    const assay_difference *difference = verdict->difference;
    if (difference->comparable && difference->max_ratio < CLEAR_RATIO) {
        settings.atol = (struct optional_real){true, strtod(text("%.2g", difference->max_error / 2), NULL)};
        settings.rtol = (struct optional_real){0};
    }
    reduce_runner_fault(&reducing, recording, verdict->step->nodes, verdict->step->node_count, runner, explanation,
                        entry);
}

static void print_in_full(const char *culprit, const char *explanation, const assay_step_verdict *verdict) {
    const assay_step_info *step = verdict->step;
    const char *headline = text("%s at %s", culprit, group_string(step));
    bool is_whole = step->node_count <= NODES_LISTED && strlen(headline) <= SCREEN_WIDTH;
    for (size_t i = 0; i < step->node_count; i++)
        is_whole &= strlen(step->nodes[i]->name) <= LONGEST_NAME;
    say_heading("%s", is_whole ? headline : text("%s at", culprit));
    for (size_t i = 0; !is_whole && i < step->node_count; i++) {
        const assay_node_info *node = step->nodes[i];
        if (i + 1 < NODES_ON_LINES || i + 1 == step->node_count)
            say(BOLD, "  %s (%s)", shortened(node->name, LONGEST_LONE_NAME), node->op_type);
        else if (i + 1 == NODES_ON_LINES)
            say(PLAIN, "  ... %zu more", step->node_count - NODES_ON_LINES);
        else
            continue;
        end_line();
    }
    say_wrapped("  ", explanation);
    print_fault(&(assay_step_verdict){NULL, shortened(verdict->tensor, LONGEST_LONE_NAME), verdict->difference}, NULL);
}

static void print_brief(const char *culprit, const assay_step_verdict *verdict) {
    const assay_difference *difference = verdict->difference;
    const char *headline = text("%s at %s", culprit, group_string(verdict->step));
    say_wrapped("  ", difference->comparable ? text("%s: %" PRIu64 " of %" PRIu64 " elements, by up to %.3g", headline,
                                                    difference->differing, difference->count, difference->max_error)
                                             : text("%s: %s", headline, difference->where));
}

/* There is a recording only for --reduce. */
static void report_faults(const struct job *job, const assay_recording *recording, struct piece_runner runner,
                          const assay_narrowing *narrowing, struct json *json) {
    const char *runtime = shortened(runner.runtime, LONGEST_NAME);
    static const char *const SIDES[] = {
        [ASSAY_NEITHER_SIDE] = "neither", [ASSAY_OUR_SIDE] = "assay", [ASSAY_THEIR_SIDE] = "runtime"};
    struct json *faults = add_array(json, "faults"), *steps = add_array(json, "steps");
    for (size_t i = 0; i < narrowing->step_count; i++)
        add_verdict(steps, narrowing->steps[i]);
    for (size_t i = 0; i < narrowing->fault_count; i++) {
        const assay_runtime_fault *fault = narrowing->faults[i];
        const assay_step_verdict *verdict = narrowing->steps[fault->step];
        const char *explanation = explain_fault(fault, verdict->step, runtime);
        struct json *entry = add_fault(faults, fault->step, verdict);
        add_string(entry, "agrees_with_reference", SIDES[fault->right_side]);
        add_string(entry, "explanation", explanation);
        if (fault->cause)
            add_string(entry, "cause", fault->cause);
        if (i == 0)
            print_in_full(culprit_string(fault, verdict->step, runtime), explanation, verdict);
        if (i == 1)
            say_heading("Independently of that");
        if (i > 0 && i < FAULTS_LISTED)
            print_brief(culprit_string(fault, verdict->step, runtime), verdict);
        if (recording && i < FAULTS_LISTED)
            reduce(job, recording, runner, verdict, explanation, entry);
    }
    if (narrowing->fault_count > FAULTS_LISTED)
        say_line("  ... and %s, which --json details", counted(narrowing->fault_count - FAULTS_LISTED, "more fault"));
}

static const char *explain_rounding(const assay_narrowing *narrowing) {
    const char *growth = narrowing->amplifier
                             ? text(" It grows too large at %s, which is right for the inputs that it gets.",
                                    node_string(narrowing->amplifier))
                             : "";
    return text("No layer is wrong: on the same inputs, each agrees. The difference is rounding that adds up.%s",
                growth);
}

/* With no guilty node, the faults are the outputs themselves. */
static void report_outputs(const assay_narrowing *narrowing, const assay_step_verdict *outputs, size_t count,
                           const char *runtime, struct json *json) {
    struct json *faults = add_array(json, "faults"), *steps = add_array(json, "steps");
    add_bool(json, "outputs_only", true);
    const char *explanation = narrowing->is_rounding ? explain_rounding(narrowing) : "No guilty layer could be found.";
    for (size_t i = 0, shown = 0; i < count; i++) {
        const assay_step_info no_nodes = {.kernel = "",
                                          .output_name = outputs[i].tensor,
                                          .output_dtype = outputs[i].step ? outputs[i].step->output_dtype : 0,
                                          .output_shape = outputs[i].difference->shape};
        const assay_step_verdict verdict = {narrowing->is_rounding ? &no_nodes : NULL, outputs[i].tensor,
                                            outputs[i].difference};
        add_verdict(steps, &verdict);
        if (verdict.difference->agrees)
            continue;
        struct json *entry = add_fault(faults, i, &verdict);
        add_string(entry, "explanation", explanation);
        if (narrowing->is_rounding)
            add_string(entry, "cause", "drift");
        if (shown++ > 0)
            continue;
        say_heading("Output %zu differs; the expected values are those of %s", i, runtime);
        say_wrapped("  ", explanation);
        print_fault(&verdict, NULL);
    }
}

/* By the usual rule, whatever tolerance was asked for. */
static bool resembles_output(struct job *job, const assay_tensor *tensor, size_t output) {
    const assay_verify_options rule = {.size = sizeof rule, .roundings_flip = job->info->roundings_flip};
    assay_report *report;
    job_check(job, assay_compare(assay_session_output(job->session, output), tensor, &rule, &report, &job->error));
    bool agrees = report->fault_count == 0;
    assay_report_free(report);
    return agrees;
}

/* A runner that mixes up its outputs does so for the pieces too, which looks like faults in the layers. */
static void warn_of_other_order(struct job *job, const struct runner_reply *reply, const assay_step_verdict *outputs,
                                size_t count) {
    for (size_t theirs = 0; theirs < count; theirs++) {
        if (outputs[theirs].difference->agrees || resembles_output(job, reply->outputs[theirs], theirs))
            continue;
        for (size_t ours = 0; ours < count; ours++)
            if (!outputs[ours].difference->agrees && resembles_output(job, reply->outputs[theirs], ours)) {
                warn("the runner's output_%zu is the model's output %zu, \"%s\": if it does not keep the model's "
                     "order, no layer named below is at fault",
                     theirs, ours, outputs[ours].tensor);
                return;
            }
    }
}

void report_disagreement(struct job *job, const struct runner_request *request, const struct runner_reply *reply,
                         const assay_step_verdict *outputs, const char *rule, struct json *json) {
    warn_of_other_order(job, reply, outputs, request->output_count);
    assay_narrowing *found = NULL;
    assay_status status = narrow_down(job->session, request, reply, &found, &job->error);
    if (status == ASSAY_NO_RESOURCES)
        check(status, &job->error);
    const assay_narrowing *narrowing = found ? found : &(assay_narrowing){.gap = job->error.message};

    size_t differing = 0;
    struct json *list = add_array(json, "outputs");
    for (size_t i = 0; i < request->output_count; i++) {
        add_verdict(list, &outputs[i]);
        differing += !outputs[i].difference->agrees;
    }
    assay_recording *recording = NULL;
    const assay_session_options options = session_options(job->settings, NULL);
    if (narrowing->fault_count > 0 && job->settings->reduce)
        check(assay_model_record(job->model, (const assay_tensor *const *)request->inputs, &options, &recording,
                                 &job->error),
              &job->error);
    if (narrowing->fault_count > 0)
        report_faults(job, recording, piece_runner_after(request, reply), narrowing, json);
    else
        report_outputs(narrowing, outputs, request->output_count, reply->runtime, json);
    assay_recording_free(recording);
    add_integer(json, "pieces", (int64_t)narrowing->runs);
    add_integer(json, "refused", (int64_t)narrowing->refusals);
    end_line();
    note_device_fallbacks(job, json);
    if (narrowing->gap) {
        add_string(json, "gap", narrowing->gap);
        const char *gap = narrowing->gap, *last_line = strrchr(gap, '\n');
        say_wrapped("", text("Faults may have been missed: %.*s %.200s", (int)strcspn(gap, "\n"), gap,
                             last_line ? last_line + 1 : ""));
    }
    const char *finding = narrowing->is_rounding        ? "only rounding"
                          : narrowing->fault_count == 0 ? "no fault"
                                                        : counted(narrowing->fault_count, "fault");
    const char *search = text("%s of the model showed %s.", counted(narrowing->runs, "piece"), finding);
    const char *ends = text("%zu of %s differ%s from %s by more than %s.", differing,
                            counted(request->output_count, "output"), differing == 1 ? "s" : "", reply->runtime, rule);
    add_string(json, "verdict", "fail");
    add_string(json, "rule", rule);
    add_string(json, "summary", text("%s %s", ends, search));
    say_line("%s", search);
    say(RED, "FAIL");
    say_line(": %s", ends);
    assay_narrowing_free(found);
}
