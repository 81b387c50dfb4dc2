#include "diagnose/pair.h"

#include "api/session.h"
#include "base/watch.h"
#include "verify/journal.h"

#include <assay/pair.h>
#include <math.h>

struct owned_pair_report {
    assay_pair_report report;
    struct arena arena;
};

struct owned_step {
    assay_pair_step step;
    assay_step_verdict verdict;
    assay_step_info halves[2];
};

static int prominence(const struct pair_side *side, const struct node *node) {
    return is_fixed(side, node->outputs[0]) ? 0 : only_conveys(node) ? 1 : is_product(node) ? 3 : 2;
}

static bool describe_half(struct arena *arena, const struct pair_side *side, const struct step_half *half,
                          assay_step_info *info) {
    const struct source_node **sources = ARENA_ARRAY(arena, const struct source_node *, half->nodes.count);
    if (!sources)
        return false;
    *info = (assay_step_info){.kernel = "reference",
                              .output_name = source_value_name(half->value),
                              .output_dtype = half->value->type.dtype,
                              .output_shape = half->shape};
    size_t count = 0;
    const struct node *main_node = NULL;
    for (size_t i = 0; i < half->nodes.count; i++) {
        const struct node *node = half->nodes.items[i];
        if (!node->source)
            continue;
        sources[count++] = node->source;
        if (!main_node || (!half->is_gap && prominence(side, node) > prominence(side, main_node)))
            main_node = node;
    }
    info->main_node = main_node ? &main_node->source->info : NULL;
    return list_step_nodes(arena, sources, count, info);
}

/* A step that only the second model has, and that changes nothing, is left out. */
static bool list_steps(const struct pair *pair, assay_pair_report *report) {
    struct owned_step *steps = ARENA_ARRAY(pair->arena, struct owned_step, pair->steps.count);
    const assay_pair_step **pointers = ARENA_ARRAY(pair->arena, const assay_pair_step *, pair->steps.count);
    if (!steps || !pointers)
        return false;
    report->steps = pointers;
    for (size_t i = 0; i < pair->steps.count; i++) {
        const struct pair_step *found = pair->steps.items[i];
        struct owned_step *step = &steps[i];
        if (found->difference.agrees && found->halves[0].nodes.count == 0)
            continue;
        for (size_t side = 0; side < 2; side++)
            if (!describe_half(pair->arena, &pair->sides[side], &found->halves[side], &step->halves[side]))
                return false;
        step->verdict = (assay_step_verdict){&step->halves[0], step->halves[0].output_name, &found->difference};
        step->step = (assay_pair_step){&step->verdict, &step->halves[1], found->cause, found->explanation};
        pointers[report->step_count++] = &step->step;
        report->fault_count += !found->difference.agrees;
    }
    return true;
}

static bool is_paired(const struct pair *pair, const struct value *output) {
    for (size_t i = 0; i < pair->outputs.count; i++)
        if (pair->outputs.items[i].leading == output || pair->outputs.items[i].following == output)
            return true;
    return false;
}

/* An output that the second model lacks is a fault of the node that makes it in the first. */
static bool add_lost_outputs(struct pair *pair) {
    for (size_t i = 0; i < pair->sides[0].model->outputs.count; i++) {
        const struct value *output = output_of(&pair->sides[0], i);
        if (is_paired(pair, output))
            continue;
        struct pair_step *step = ARENA_NEW(pair->arena, struct pair_step);
        if (!step || !LIST_PUSH(pair->arena, &pair->steps, step))
            return false;
        struct step_half half = {.value = output, .shape = stepper_tensor(&pair->sides[0].stepper, output)->type.shape};
        *step = (struct pair_step){.halves = {half, half},
                                   .difference = {.shape = half.shape, .where = "the output is missing"},
                                   .cause = "missing_output",
                                   .explanation = "The second model has no such output."};
        if (output->producer && !LIST_PUSH(pair->arena, &step->halves[0].nodes, output->producer))
            return false;
    }
    return true;
}

static bool list_counterpart_inputs(const struct pair *pair, assay_pair_report *report) {
    size_t count = pair->sides[1].model->inputs.count;
    assay_tensor *tensors = ARENA_ARRAY(pair->arena, assay_tensor, count);
    const assay_tensor **pointers = ARENA_ARRAY(pair->arena, const assay_tensor *, count);
    for (size_t i = 0; i < count && tensors && pointers; i++) {
        const struct tensor *input = &pair->second_inputs[i];
        tensors[i] = (assay_tensor){input->type.dtype, input->type.shape, input->data};
        pointers[i] = &tensors[i];
    }
    report->counterpart_inputs = pointers;
    return tensors && pointers;
}

static struct tensor result_of(const assay_session *session, const struct pair_side *side, const struct value *value) {
    size_t index = 0;
    while (output_of(side, index) != value)
        index++;
    const assay_tensor *output = assay_session_output(session, index);
    return (struct tensor){{output->dtype, output->shape, value->type.quantization}, output->data};
}

static double largest_output_error(const struct pair *pair, assay_session *const sessions[2]) {
    double largest = 0;
    for (size_t i = 0; i < pair->outputs.count; i++) {
        const struct link *link = &pair->outputs.items[i];
        struct tensor from = result_of(sessions[pair->leader - pair->sides], pair->leader, link->leading);
        struct tensor to = result_of(sessions[pair->follower - pair->sides], pair->follower, link->following);
        size_t count = shape_count(&from.type.shape);
        if (count != shape_count(&to.type.shape) || count != shape_count(&link->arrangement.view))
            return INFINITY;
        double distance = from.type.dtype == ASSAY_LIST ? 0 : tensor_distance(&from, &link->arrangement, &to);
        double squares = 0;
        for (size_t j = 0; j < count && from.type.dtype != ASSAY_LIST; j++) {
            if (isnan(number_at(&from, j)) || isnan(number_at(&to, j)))
                return NAN;
            squares += isfinite(number_at(&from, j)) ? pow(number_at(&from, j), 2) : 0;
        }
        largest = distance > 0 ? fmax(largest, distance / sqrt(squares / (double)count)) : largest;
    }
    return largest;
}

static assay_status run_both(const assay_session *given, const assay_model *counterpart, const struct pair *pair,
                             assay_pair_report *report) {
    assay_session *sessions[2] = {0};
    assay_status status = ASSAY_OK;
    assay_error cause;
    for (size_t side = 0; side < 2 && status == ASSAY_OK; side++) {
        const assay_model *model = side ? counterpart : given->model;
        status = session_create_on(model, given->executor.program->backend, given->pool, &sessions[side], &cause);
        for (size_t i = 0; i < model->info.input_count && status == ASSAY_OK; i++) {
            const struct tensor *input = side ? &pair->second_inputs[i] : &executor_inputs(&given->executor)[i];
            status = assay_session_set_input(
                sessions[side], i, &(assay_tensor){input->type.dtype, input->type.shape, input->data}, &cause);
        }
        status = status == ASSAY_OK ? session_run(sessions[side], NULL, &cause) : status;
    }
    report->output_error = status == ASSAY_OK ? largest_output_error(pair, sessions) : INFINITY;
    assay_session_close(sessions[0]);
    assay_session_close(sessions[1]);
    return ends_all_work(status) ? FAIL(pair->error, status, "%s", cause.message) : ASSAY_OK;
}

static assay_status describe_side(const assay_model *model, struct pair_side *side, assay_error *error) {
    TRY(model_check_graph(model, "held against another model", error));
    *side = (struct pair_side){.model = &model->imported, .input_ranges = model->hints.ranges};
    return ASSAY_OK;
}

static assay_status verify_pair(const assay_session *session, const assay_model *counterpart, struct pair *pair,
                                assay_pair_report *report) {
    const struct tensor *inputs = executor_inputs(&session->executor);
    if (pair->options.cumulative || !(pair->options.atol >= 0 && pair->options.rtol >= 0))
        return FAIL(pair->error, ASSAY_BAD_ARGUMENT, "two models are judged on equal inputs, by no negative tolerance");
    TRY(session_check_inputs(session, pair->error));
    TRY(describe_side(session->model, &pair->sides[0], pair->error));
    TRY(describe_side(counterpart, &pair->sides[1], pair->error));
    struct watch *watch = pool_watch(session->pool);
    watch_begin(watch);
    TRY(watch_end(watch, pair_compare(pair, inputs)));
    report->unpaired_outputs = counterpart->info.output_count - pair->outputs.count;
    return add_lost_outputs(pair) && list_steps(pair, report) && list_counterpart_inputs(pair, report)
               ? ASSAY_OK
               : fail_no_memory(pair->error);
}

assay_status assay_verify_pair(assay_session *session, const assay_model *counterpart,
                               const assay_verify_options *options, assay_pair_report **report, assay_error *error) {
    if (report)
        *report = NULL;
    if (!session || !counterpart || !report)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_verify_pair needs a session, a model and a place for the report");
    struct pair pair = {.pool = session->pool, .error = error};
    TRY(options_copy(&pair.options, sizeof pair.options, options, error));
    struct arena arena = {.allocator = &session->model->allocator};
    struct owned_pair_report *owned = ARENA_NEW(&arena, struct owned_pair_report);
    if (!owned)
        return fail_no_memory(error);
    owned->arena = arena;
    pair.arena = &owned->arena;
    assay_status status = verify_pair(session, counterpart, &pair, &owned->report);
    pair_release(&pair);
    status = status == ASSAY_OK ? run_both(session, counterpart, &pair, &owned->report) : status;
    if (status == ASSAY_OK)
        *report = &owned->report;
    else
        assay_pair_report_free(&owned->report);
    return status;
}

void assay_pair_report_free(assay_pair_report *report) {
    if (report)
        arena_release(&((struct owned_pair_report *)report)->arena);
}
