#include "second_model.h"

#include "counterpart.h"
#include "data_set.h"
#include "files.h"
#include "layer_ranking.h"
#include "reduce.h"
#include "steps.h"
#include "table.h"
#include "verdicts.h"

#include <inttypes.h>
#include <math.h>

/* With these, a report fits one screen. */
enum { FAULTS_DETAILED = 2, FAULTS_LISTED = 7, NODES_WIDTH = 100, LONGEST_NAME = 64, EXPLANATION_WIDTH = 104 };
enum { LAYERS_SHOWN = 8, LAYERS_AFTER_FAULTS = 3 };

/* The rule for end results in which roundings flip. */
static const double LARGE_OUTPUT_ERROR = 5e-2;

struct comparison {
    struct job *job, second;
    assay_pair_report *report;
    assay_ranking *ranking;         /* NULL unless just one of the models is quantised */
    const assay_node_info *ruinous; /* the node that answers for the ranking's first layer, if that is a fault */
    assay_recording *recordings[2]; /* made for the first case that is written */
};

bool is_second_model(const char *path) {
    static const char *const SIGNS[] = {"model.onnx", "predict_net.pb", "metadata/MANIFEST"};
    if (!is_folder(path))
        return path_exists(path) && !is_library_name(path);
    for (size_t i = 0; i < COUNT_OF(SIGNS); i++)
        if (path_exists(path_join(path, SIGNS[i])))
            return !find_numbered_file(path, "input", 0) && !find_numbered_file(path, "output", 0);
    return false;
}

static const char *node_string(const assay_node_info *node) {
    return text("%s (%s)", shortened(node->name, LONGEST_NAME), shortened(node->op_type, LONGEST_NAME / 2));
}

/* The main one first, and as many more as there is room for. */
static const char *nodes_string(const assay_step_info *step, size_t width) {
    if (!step->main_node)
        return "no node";
    const char *line = node_string(step->main_node);
    size_t shown = 1;
    for (size_t i = 0; i < step->node_count; i++) {
        const char *longer = text("%s, %s", line, node_string(step->nodes[i]));
        if (step->nodes[i] == step->main_node || character_count(longer) + sizeof " and 99 more" > width)
            continue;
        line = longer;
        shown++;
    }
    return shown < step->node_count ? text("%s and %zu more", line, step->node_count - shown) : line;
}

static void table_paragraph(struct table *table, const char *label, const char *rest) {
    for (; *rest; label = "") {
        size_t length = strlen(rest);
        if (length > EXPLANATION_WIDTH) {
            const char *space = strrchr(text("%.*s", EXPLANATION_WIDTH + 1, rest), ' ');
            length = space ? EXPLANATION_WIDTH + 1 - strlen(space) : strcspn(rest, " ");
        }
        table_pair(table, label, text("%.*s", (int)length, rest));
        rest += length + (rest[length] == ' ');
    }
}

static void print_pair_fault(size_t number, const assay_pair_step *fault) {
    const assay_step_verdict *verdict = fault->verdict;
    const assay_difference *difference = verdict->difference;
    const assay_wrong_element *worst = &difference->worst[0];
    say_heading("Fault %zu: %s", number, nodes_string(verdict->step, NODES_WIDTH));
    struct table table = {.alignment = "ll"};
    table_pair(&table, "against", nodes_string(fault->counterpart, NODES_WIDTH));
    if (fault->explanation)
        table_paragraph(&table, "cause", fault->explanation);
    table_pair(&table, "tensor",
               text("%s, %s", shortened(verdict->tensor, LONGEST_NAME), shape_string(&verdict->step->output_shape)));
    if (difference->comparable && difference->worst_count > 0) {
        table_paragraph(&table, "differ",
                        text("%" PRIu64 " of %s, %s", difference->differing, counted(difference->count, "element"),
                             difference->where));
        table_pair(&table, "worst",
                   text("%s is %.9g, expected %.9g within %.3g", index_string(difference, worst), worst->actual,
                        worst->expected, worst->allowed));
    }
    table_print(&table);
}

static void add_counterpart(struct json *entry, const assay_pair_step *step) {
    struct json *nodes = add_array(entry, "counterpart_nodes");
    for (size_t i = 0; i < step->counterpart->node_count; i++)
        add_string(nodes, NULL, step->counterpart->nodes[i]->name);
    add_string(entry, "counterpart_tensor", step->counterpart->output_name);
    if (step->cause) {
        add_string(entry, "cause", step->cause);
        add_string(entry, "explanation", step->explanation);
    }
}

static const assay_step_info *half_of(const assay_pair_step *step, size_t side) {
    return side ? step->counterpart : step->verdict->step;
}

static bool share_a_tensor(const assay_pair_step *a, const assay_pair_step *b) {
    return strcmp(a->verdict->tensor, b->verdict->tensor) == 0 ||
           strcmp(a->counterpart->output_name, b->counterpart->output_name) == 0;
}

/* A model that lacks a fault's nodes needs a piece all the same: so the step that made their input comes along. */
static assay_reduce_options nodes_of_case(const assay_pair_report *report, const assay_pair_step *fault, size_t side) {
    size_t capacity = 0, count = 0;
    for (size_t i = 0; i < report->step_count; i++)
        capacity += half_of(report->steps[i], side)->node_count;
    const assay_node_info **nodes = keep(capacity, sizeof(const assay_node_info *));
    for (size_t i = 0; i < report->step_count; i++) {
        const assay_pair_step *step = report->steps[i];
        bool follows = i > 0 && report->steps[i - 1] == fault && fault->cause && !strcmp(fault->cause, "extra_nodes");
        for (size_t j = 0; j < half_of(step, side)->node_count && (follows || share_a_tensor(step, fault)); j++)
            nodes[count++] = half_of(step, side)->nodes[j];
    }
    return (assay_reduce_options){.size = sizeof(assay_reduce_options), .nodes = nodes, .node_count = count};
}

static void reduce_pair_fault(struct comparison *comparison, const assay_pair_step *fault, struct json *entry) {
    struct job *job = comparison->job;
    const assay_tensor **inputs = keep(job->info->input_count, sizeof(const assay_tensor *));
    for (size_t i = 0; i < job->info->input_count; i++)
        inputs[i] = job->inputs[i].tensor;
    const assay_session_options options = session_options(job->settings, NULL);
    assay_case *pieces[2] = {0};
    assay_status status = ASSAY_OK;
    for (size_t side = 0; side < 2 && status == ASSAY_OK; side++) {
        assay_recording **recording = &comparison->recordings[side];
        if (!*recording)
            status = assay_model_record(side ? comparison->second.model : job->model,
                                        side ? comparison->report->counterpart_inputs : inputs, &options, recording,
                                        &job->error);
        assay_reduce_options cut = nodes_of_case(comparison->report, fault, side);
        status = status == ASSAY_OK ? assay_reduce_fault(*recording, &cut, &pieces[side], &job->error) : status;
    }
    if (status == ASSAY_NO_RESOURCES)
        check(status, &job->error);
    struct fault_case found = {.explanation = fault->explanation};
    if (pieces[0] && pieces[1]) {
        found.smallest = pieces[0];
        found.counterpart = pieces[1]->model;
    }
    write_fault_case(job, &found, entry);
    assay_case_free(pieces[0]);
    assay_case_free(pieces[1]);
}

static bool has_node(const assay_step_info *step, const assay_node_info *node) {
    for (size_t i = 0; i < step->node_count; i++)
        if (step->nodes[i] == node)
            return true;
    return false;
}

/* An input is in no step, so its reader answers for it. Random values say nothing of whether its scale suits it. */
static const assay_node_info *find_ruinous(const assay_ranking *ranking, bool random_inputs) {
    const assay_ranked_layer *worst = ranking && ranking->layer_count ? ranking->layers[0] : NULL;
    if (!worst || !ruins_outputs(worst))
        return NULL;
    if (strcmp(worst->node->op_type, "input") != 0)
        return worst->node;
    return worst->repair_count && !random_inputs ? worst->repair[0] : NULL;
}

/* A step may round exactly as its scale tells it to, and ruin the outputs all the same. */
static const assay_pair_step *judged_step(const struct comparison *comparison, size_t index) {
    const assay_pair_step *step = comparison->report->steps[index];
    if (!comparison->ruinous || !step->verdict->difference->agrees ||
        !(has_node(half_of(step, 0), comparison->ruinous) || has_node(half_of(step, 1), comparison->ruinous)))
        return step;
    const assay_ranked_layer *worst = comparison->ranking->layers[0];
    assay_difference *difference = keep(1, sizeof *difference);
    assay_step_verdict *verdict = keep(1, sizeof *verdict);
    assay_pair_step *fault = keep(1, sizeof *fault);
    *difference = *step->verdict->difference;
    difference->agrees = false;
    *verdict = (assay_step_verdict){step->verdict->step, step->verdict->tensor, difference};
    *fault = (assay_pair_step){.verdict = verdict,
                               .counterpart = step->counterpart,
                               .cause = worst->findings[0]->saturates ? "saturation" : "few_steps",
                               .explanation = text("%s That causes an error of %.0f%% in %s.", findings_text(worst),
                                                   100 * worst->error, worst->part)};
    return fault;
}

static void report_steps(struct comparison *comparison, struct json *json) {
    const assay_pair_report *report = comparison->report;
    struct json *faults = add_array(json, "faults"), *steps = add_array(json, "steps");
    size_t number = 0;
    for (size_t i = 0; i < report->step_count; i++) {
        const assay_pair_step *step = judged_step(comparison, i);
        add_counterpart(add_verdict(steps, step->verdict), step);
        if (step->verdict->difference->agrees)
            continue;
        struct json *entry = add_fault(faults, i, step->verdict);
        add_counterpart(entry, step);
        if (++number <= FAULTS_DETAILED)
            print_pair_fault(number, step);
        if (number == FAULTS_DETAILED + 1)
            end_line();
        if (number > FAULTS_DETAILED && (number <= FAULTS_LISTED || comparison->job->settings->reduce))
            say_line("Fault %zu: %s%s", number, nodes_string(step->verdict->step, NODES_WIDTH - 16),
                     step->cause ? text(": %s", step->cause) : "");
        if (comparison->job->settings->reduce)
            reduce_pair_fault(comparison, step, entry);
    }
    if (number > FAULTS_LISTED && !comparison->job->settings->reduce)
        say_line("... and %s, which --json and --html detail", counted(number - FAULTS_LISTED, "more fault"));
}

static void report_outputs(const struct comparison *comparison, struct json *json) {
    const assay_pair_report *report = comparison->report;
    size_t unpaired = report->unpaired_outputs;
    add_real(json, "output_error", report->output_error);
    add_integer(json, "unpaired_outputs", (int64_t)unpaired);
    if (unpaired > 0)
        warn("%s has %s more than the other model, which cannot be judged", comparison->second.path,
             counted(unpaired, "output"));
    if (isnan(report->output_error))
        say_line("The outputs hold NaNs. Behind those nothing can be told apart: use inputs that give none.");
    else if (report->output_error == 0)
        say_line("Run on their own, the two models give the same outputs.");
    else if (isfinite(report->output_error))
        say_line("Run on their own, the two models give outputs that differ by %.2g of their RMS.",
                 report->output_error);
    else
        say_line("Run on their own, the two models give no outputs that can be compared.");
}

/* A pair that cannot be ranked can be judged all the same. */
static void rank_if_quantized(struct comparison *comparison) {
    struct job *job = comparison->job;
    bool is_first_quantized = assay_model_is_quantized(job->model);
    if (is_first_quantized == assay_model_is_quantized(comparison->second.model))
        return;
    const struct job *floats = is_first_quantized ? &comparison->second : job;
    const assay_model *quantized = is_first_quantized ? job->model : comparison->second.model;
    assay_tensor *inputs = keep(floats->info->input_count, sizeof *inputs);
    for (size_t i = 0; i < floats->info->input_count; i++)
        inputs[i] = *(is_first_quantized ? comparison->report->counterpart_inputs[i] : job->inputs[i].tensor);
    assay_samples one = {.size = sizeof one, .count = 1, .tensors = inputs};
    const assay_samples *samples = floats->data ? &floats->data->set->samples : &one;
    if (rank_quantized_model(job, floats->model, quantized, samples, &comparison->ranking) != ASSAY_OK)
        warn("the layers cannot be ranked: %s", job->error.message);
}

/* The same shape with its channels at the other end, where the rank has any. */
static assay_shape move_channels(assay_shape shape, bool to_last) {
    if (shape.rank < 3)
        return shape;
    int64_t *first = &shape.dims[1], *last = &shape.dims[shape.rank - 1], channels = to_last ? *first : *last;
    memmove(first + !to_last, first + to_last, (size_t)(shape.rank - 2) * sizeof *first);
    *(to_last ? last : first) = channels;
    return shape;
}

static void adopt_shape(struct input *input, const assay_shape *theirs) {
    const assay_shape tried[] = {*theirs, move_channels(*theirs, false), move_channels(*theirs, true)};
    for (size_t i = 0; i < COUNT_OF(tried) && has_open_dimension(&input->shape); i++)
        if (!has_open_dimension(theirs) && shape_settles(&tried[i], &input->shape))
            input->shape = tried[i];
}

void open_second_model(struct job *job, const char *path, struct job *second) {
    if (job->settings->cumulative || job->settings->outputs.count > 0)
        quit(EXIT_BAD_INPUT, "%s does not go with a second model: all its steps are judged, each on equal inputs",
             job->settings->cumulative ? "--cumulative" : "--output");
    job_open_beside(second, job, path, true);
    for (size_t i = 0; i < job->info->input_count; i++) {
        for (size_t j = 0; j < second->info->input_count; j++)
            if (strcmp(second->inputs[j].info->name, job->inputs[i].info->name) == 0)
                adopt_shape(&job->inputs[i], &second->inputs[j].shape);
        for (size_t j = 0; j < second->info->input_count; j++)
            adopt_shape(&job->inputs[i], &second->inputs[(i + j) % second->info->input_count].shape);
    }
}

enum exit_code verify_second_model(struct job *job, struct job *second, const assay_verify_options *given,
                                   struct json *json) {
    struct comparison comparison = {.job = job, .second = *second};
    const char *path = second->path;
    assay_verify_options options = *given;
    options.random_inputs = !job->data && job->info->input_count > 0 && !job->inputs[0].file;
    assay_status status = job->data ? data_set_screen_pair(job, &comparison.second, options) : ASSAY_OK;
    if (status == ASSAY_OK)
        status = assay_verify_pair(job->session, comparison.second.model, &options, &comparison.report, &job->error);
    if (status == ASSAY_UNSUPPORTED)
        quit(EXIT_BAD_INPUT, "%s: %s%s", path, job->error.message,
             strstr(job->error.message, "nchwc")
                 ? "\nhint: ONNX Runtime's level ORT_ENABLE_ALL writes operators for one processor; save the model at "
                   "ORT_ENABLE_EXTENDED"
                 : "");
    job_check(job, status);
    rank_if_quantized(&comparison);
    comparison.ruinous = find_ruinous(comparison.ranking, options.random_inputs);

    job_describe(job, json);
    size_t faults = 0, steps = comparison.report->step_count;
    for (size_t i = 0; i < steps; i++)
        faults += !judged_step(&comparison, i)->verdict->difference->agrees;
    if (faults)
        say_heading("Actual values are the first model's, expected ones those of %s", path);
    report_steps(&comparison, json);
    end_line();
    note_device_fallbacks(job, json);
    report_outputs(&comparison, json);
    if (!faults && isfinite(comparison.report->output_error) && comparison.report->output_error > LARGE_OUTPUT_ERROR) {
        say(YELLOW, "That is much, though each layer only rounds as its type tells it to.%s",
            comparison.ranking ? " The ranking shows which do the harm." : "");
        end_line();
    }
    if (faults && comparison.ranking && options.random_inputs)
        say_line(
            "Random inputs may overflow ranges that were calibrated on real ones: confirm this with -i or --data.");
    if (comparison.ranking)
        show_layer_ranking(comparison.ranking, faults ? LAYERS_AFTER_FAULTS : LAYERS_SHOWN, json);
    const char *rule =
        options.fixed_rule ? text("%g + %g * |expected|", options.atol, options.rtol) : "what rounding explains";
    enum exit_code code = conclude(faults, steps, "step", path, rule, json);

    assay_recording_free(comparison.recordings[0]);
    assay_recording_free(comparison.recordings[1]);
    assay_ranking_free(comparison.ranking);
    assay_pair_report_free(comparison.report);
    job_close(&comparison.second);
    return code;
}
