/* Which part of Assay makes a step wrong: the fault is looked for again, with one part after another switched off. */
#include "diagnose/reduce.h"
#include "diagnose/switches.h"

#include <string.h>

struct owned_culprit {
    assay_culprit culprit;
    struct arena arena;
};

/* Like a builder it remembers its first failure, which can only be a lack of memory. */
struct inquiry {
    const assay_session *session;
    const struct backend *backend;
    const assay_step_verdict *fault;
    assay_verify_options rule;
    assay_case subject;          /* a piece, or the whole model */
    struct kernel_names kernels; /* of the last trial */
    bool has_culprit;
    struct switches guilt, cure; /* that prove it: the fault shows under the first, and not under the second */
    struct arena *arena;
    bool out_of_memory;
};

/* What has gone wrong in a trial may be another fault, so only a trial that runs can show this one, or its absence. */
enum outcome { SHOWS, CURED, BREAKS };

static bool shares_a_node(const assay_step_info *a, const assay_step_info *b) {
    for (size_t i = 0; i < a->node_count; i++)
        for (size_t k = 0; k < b->node_count; k++)
            if (strcmp(a->nodes[i]->name, b->nodes[k]->name) == 0)
                return true;
    return false;
}

/* A piece has nodes of its own, under the same names. A change of layout has none, and goes by its tensor. */
static bool is_same_fault(const assay_step_verdict *known, const assay_step_verdict *seen) {
    if (seen->difference->agrees)
        return false;
    if (known->step->node_count > 0)
        return shares_a_node(known->step, seen->step);
    return seen->step->node_count == 0 && known->tensor && seen->tensor && strcmp(known->tensor, seen->tensor) == 0;
}

static assay_status verify_subject(const struct inquiry *inquiry, const assay_case *subject, const assay_model *model,
                                   const struct switched_backend *switched, enum outcome *outcome) {
    const assay_session *original = inquiry->session;
    assay_session_options options = {.threads = switched->switches.no_threads ? 1 : original->info.threads,
                                     .timeout = session_timeout(original)};
    if (subject->model == original->model) {
        options.outputs = original->info.output_names;
        options.output_count = original->info.output_count;
    }
    assay_session *session;
    TRY(session_create(model, &switched->backend, &options, &session, NULL));
    assay_status status = ASSAY_OK;
    for (size_t i = 0; i < model->info.input_count && status == ASSAY_OK; i++)
        status = assay_session_set_input(session, i, subject->inputs[i], NULL);
    assay_report *report = NULL;
    if (status == ASSAY_OK)
        status = assay_verify(session, &inquiry->rule, &report, NULL);
    if (status == ASSAY_OK)
        *outcome = CURED;
    for (size_t i = 0; report && i < report->step_count; i++)
        if (is_same_fault(inquiry->fault, report->steps[i]))
            *outcome = SHOWS;
    assay_report_free(report);
    assay_session_close(session);
    return status;
}

/* On a twin of the model, so that the trial's program and packed weights go when it does. */
static enum outcome run_trial(struct inquiry *inquiry, const assay_case *subject, struct switches switches) {
    struct switched_backend *switched =
        inquiry->out_of_memory ? NULL : switched_backend_create(inquiry->arena, inquiry->backend, switches);
    assay_model *twin = NULL;
    enum outcome outcome = BREAKS;
    assay_status status = switched ? model_twin(subject->model, &twin, NULL) : ASSAY_NO_RESOURCES;
    if (status == ASSAY_OK)
        status = verify_subject(inquiry, subject, twin, switched, &outcome);
    if (switched)
        inquiry->kernels = switched->kernels;
    assay_model_close(twin);
    inquiry->out_of_memory |= status == ASSAY_NO_RESOURCES;
    return outcome;
}

/* Once the culprit is known, a smaller case must have the same one. */
static bool shows_fault(void *user, const assay_case *candidate) {
    struct inquiry *inquiry = user;
    if (run_trial(inquiry, candidate, (struct switches){0}) != SHOWS)
        return false;
    if (inquiry->guilt.no_kernels && run_trial(inquiry, candidate, inquiry->guilt) != SHOWS)
        return false;
    return !inquiry->has_culprit || run_trial(inquiry, candidate, inquiry->cure) == CURED;
}

static bool cures(struct inquiry *inquiry, struct switches switches) {
    return run_trial(inquiry, &inquiry->subject, switches) == CURED;
}

PRINTF_LIKE(3) static void explain(struct inquiry *inquiry, assay_culprit *culprit, const char *format, ...) {
    assay_error sentence;
    va_list arguments;
    va_start(arguments, format);
    error_set_v(&sentence, ASSAY_OK, format, arguments);
    va_end(arguments);
    const char *longer = arena_format(inquiry->arena, "%s%s%s", culprit->explanation, *culprit->explanation ? " " : "",
                                      sentence.message);
    inquiry->out_of_memory |= !longer;
    culprit->explanation = longer ? longer : "";
}

/* Switching off one pass may merely keep a later one from its mistake, so the list is cut short instead: the guilty
 * pass is the one that turns a right result into a wrong one. */
static void blame_pass(struct inquiry *inquiry, assay_culprit *culprit) {
    size_t count = backend_pass_count(inquiry->backend), right = 0, wrong = count;
    if (!cures(inquiry, (struct switches){.no_kernels = true, .passes_dropped = count})) {
        explain(inquiry, culprit, "The difference stays with every pass and fast kernel switched off.");
        return;
    }
    while (wrong - right > 1) {
        size_t middle = right + (wrong - right) / 2;
        if (cures(inquiry, (struct switches){.no_kernels = true, .passes_dropped = count - middle}))
            right = middle;
        else
            wrong = middle;
    }
    if (wrong == right)
        return;
    inquiry->has_culprit = true;
    inquiry->guilt = (struct switches){.no_kernels = true, .passes_dropped = count - wrong};
    inquiry->cure = (struct switches){.no_kernels = true, .passes_dropped = count - right};
    culprit->cause = "pass";
    culprit->pass = backend_pass(inquiry->backend, right)->name;
    explain(inquiry, culprit,
            "The pass %s causes it: without fast kernels the result agrees before that pass, and not after.",
            culprit->pass);
}

/* The step's own kernel comes first, since taking another away may only move memory about. */
static const char *find_kernel(struct inquiry *inquiry, struct kernel_names used) {
    const char *own = inquiry->fault->step->kernel;
    if (cures(inquiry, (struct switches){.no_kernel = own}))
        return own;
    for (size_t i = 0; i < used.count; i++)
        if (strcmp(used.items[i], own) != 0 && cures(inquiry, (struct switches){.no_kernel = used.items[i]}))
            return used.items[i];
    return NULL;
}

static const struct circumstance {
    struct switches switches;
    const char *cause, *words;
} CIRCUMSTANCES[] = {
    {{.no_absorbing = true}, "absorbed_step", "when no step absorbs the one before it"},
    {{.no_embedding = true}, "embedding", "when no tensor lies within a wider one"},
    {{.no_overwriting = true}, "in_place", "when no step overwrites its input"},
    {{.no_threads = true}, "threads", "on one thread"},
    {{.no_vectors = true}, "isa", "with ASSAY_ISA=scalar"},
};

static const struct circumstance *find_circumstance(struct inquiry *inquiry) {
    for (const struct circumstance *row = CIRCUMSTANCES; row < CIRCUMSTANCES + COUNT_OF(CIRCUMSTANCES); row++) {
        bool is_off_already = (row->switches.no_threads && inquiry->session->info.threads == 1) ||
                              (row->switches.no_vectors && !backend_without_vectors(inquiry->backend));
        if (!is_off_already && cures(inquiry, row->switches))
            return row;
    }
    return NULL;
}

static bool has_name(struct kernel_names names, const char *name) {
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], name) == 0)
            return true;
    return false;
}

/* A pass without which the kernel still runs, and is right, tells which part of it is wrong. */
static void name_triggers(struct inquiry *inquiry, assay_culprit *culprit) {
    for (size_t i = 0; i < backend_pass_count(inquiry->backend); i++) {
        const struct pass *pass = backend_pass(inquiry->backend, i);
        bool is_new = true;
        for (size_t k = 0; k < i; k++)
            is_new &= backend_pass(inquiry->backend, k) != pass;
        if (is_new && cures(inquiry, (struct switches){.no_pass = pass}) && has_name(inquiry->kernels, culprit->kernel))
            explain(inquiry, culprit, "It also agrees without the pass %s.", pass->name);
    }
}

static void blame_kernel(struct inquiry *inquiry, struct kernel_names used, assay_culprit *culprit) {
    const struct circumstance *circumstance = find_circumstance(inquiry);
    const char *own = inquiry->fault->step->kernel;
    bool is_absorbing = circumstance && circumstance->switches.no_absorbing && !has_name(used, own);
    culprit->kernel = is_absorbing ? own : find_kernel(inquiry, used);
    culprit->cause = circumstance ? circumstance->cause : "kernel";
    inquiry->has_culprit = true;
    inquiry->cure = circumstance ? circumstance->switches
                                 : (struct switches){.no_kernels = !culprit->kernel, .no_kernel = culprit->kernel};
    if (culprit->kernel)
        explain(inquiry, culprit, "The kernel %s causes it: the result agrees without that kernel.", culprit->kernel);
    else
        explain(inquiry, culprit, "The result agrees without the fast kernels, but no single one of them is to blame.");
    if (circumstance)
        explain(inquiry, culprit, "It also agrees %s.", circumstance->words);
    else if (culprit->kernel && inquiry->fault->step->node_count > 1 && inquiry->subject.expected)
        name_triggers(inquiry, culprit);
}

static bool is_honest_rounding(struct inquiry *inquiry) {
    if (!inquiry->rule.fixed_rule || inquiry->rule.cumulative)
        return false;
    inquiry->rule.fixed_rule = false;
    bool is_honest = cures(inquiry, (struct switches){0});
    inquiry->rule.fixed_rule = true;
    return is_honest;
}

static void find_culprit(struct inquiry *inquiry, assay_culprit *culprit) {
    if (!shows_fault(inquiry, &inquiry->subject)) {
        explain(inquiry, culprit, "The fault did not show again in a second run.");
        return;
    }
    struct kernel_names used = inquiry->kernels;
    if (used.count > 0 && cures(inquiry, (struct switches){.no_kernels = true}))
        blame_kernel(inquiry, used, culprit);
    else
        blame_pass(inquiry, culprit);
    if (is_honest_rounding(inquiry)) {
        culprit->cause = "rounding";
        explain(inquiry, culprit, "This is honest rounding, for which the given rule is too tight.");
    }
}

static bool lists_name(const char *const *names, size_t count, const char *name) {
    return name && has_name((struct kernel_names){.items = (const char **)names, .count = count}, name);
}

/* A change of layout lies between the nodes that make and read its tensor. False if memory has run out. */
static bool find_suspects(const struct inquiry *inquiry, assay_reduce_options *options) {
    const assay_step_verdict *fault = inquiry->fault;
    const assay_topology *topology = &inquiry->session->model->topology;
    struct LIST_OF(const assay_node_info *) around = {0};
    for (size_t n = 0; fault->step->node_count == 0 && n < topology->node_count; n++) {
        const assay_node_links *node = topology->nodes[n];
        if ((lists_name(node->inputs, node->input_count, fault->tensor) ||
             lists_name(node->outputs, node->output_count, fault->tensor)) &&
            !LIST_PUSH(inquiry->arena, &around, node->node))
            return false;
    }
    options->nodes = around.count ? around.items : fault->step->nodes;
    options->node_count = around.count ? around.count : fault->step->node_count;
    return true;
}

static bool take_whole_model(struct inquiry *inquiry) {
    const assay_session *session = inquiry->session;
    size_t count = session->model->info.input_count;
    assay_tensor *tensors = ARENA_ARRAY(inquiry->arena, assay_tensor, count);
    const assay_tensor **inputs = ARENA_ARRAY(inquiry->arena, const assay_tensor *, count);
    for (size_t i = 0; tensors && inputs && i < count; i++) {
        const struct tensor *input = &executor_inputs(&session->executor)[i];
        tensors[i] = (assay_tensor){input->type.dtype, input->type.shape, input->data};
        inputs[i] = &tensors[i];
    }
    inquiry->subject = (assay_case){.model = session->model, .inputs = inputs};
    return tensors && inputs;
}

/* The culprit is sought before the piece shrinks, since smaller tensors may get other kernels. */
static void inquire(struct inquiry *inquiry, const assay_blame_options *options, assay_culprit *culprit) {
    struct reducer reducer = {.recording = options->recording, .options = {.fails = shows_fault, .user = inquiry}};
    inquiry->out_of_memory = !take_whole_model(inquiry) || !find_suspects(inquiry, &reducer.options) ||
                             (reducer.recording && reducer_find_piece(&reducer, NULL) == ASSAY_NO_RESOURCES) ||
                             inquiry->out_of_memory;
    if (reducer.best)
        inquiry->subject = *reducer.best;
    find_culprit(inquiry, culprit);
    if (options->reduce && !inquiry->out_of_memory && reducer_shrink(&reducer, NULL) != ASSAY_OK)
        inquiry->out_of_memory = true;
    assay_case *best = reducer_finish(&reducer);
    if (options->reduce)
        culprit->smallest = best;
    else
        assay_case_free(best);
}

assay_status assay_blame_fault(const assay_session *session, const assay_step_verdict *fault,
                               const assay_blame_options *given, assay_culprit **culprit, assay_error *error) {
    if (culprit)
        *culprit = NULL;
    if (!session || !fault || !fault->step || !culprit)
        return FAIL(error, ASSAY_BAD_ARGUMENT,
                    "assay_blame_fault needs a session, a step's verdict and a place for the culprit");
    assay_blame_options options;
    struct inquiry inquiry = {.session = session, .backend = session->executor.program->backend, .fault = fault};
    TRY(options_copy(&options, sizeof options, given, error));
    TRY(options_copy(&inquiry.rule, sizeof inquiry.rule, options.rule, error));
    if (options.recording && options.recording->model != session->model)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the recording is of another model than the session");
    inquiry.rule.size = sizeof inquiry.rule;
    inquiry.rule.progress = NULL;

    struct arena arena = {.allocator = &session->model->allocator};
    struct owned_culprit *owned = ARENA_NEW(&arena, struct owned_culprit);
    if (!owned)
        return fail_no_memory(error);
    *owned = (struct owned_culprit){{.cause = "unknown", .explanation = ""}, arena};
    inquiry.arena = &owned->arena;
    inquire(&inquiry, &options, &owned->culprit);
    if (inquiry.out_of_memory) {
        assay_culprit_free(&owned->culprit);
        return fail_no_memory(error);
    }
    *culprit = &owned->culprit;
    return ASSAY_OK;
}

void assay_culprit_free(assay_culprit *culprit) {
    if (!culprit)
        return;
    assay_case_free((assay_case *)culprit->smallest);
    arena_release(&((struct owned_culprit *)culprit)->arena);
}
