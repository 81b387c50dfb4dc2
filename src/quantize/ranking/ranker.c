#include "quantize/ranking/ranker.h"

#include "api/session.h"
#include "base/arithmetic.h"
#include "quantize/quantizer.h"
#include "quantize/ranking/twin.h"

#include <math.h>

enum { FEWEST_SAMPLES = 4, MOST_SAMPLES = 64 };
/* By default there are as many samples as some twenty seconds of one core and this much memory allow. */
static const double AFFORDABLE_FLOPS = 1.5e12, AFFORDABLE_BYTES = 2e9;
/* The float outputs of further samples are worked out anew for each trial. */
static const size_t MOST_REMEMBERED_BYTES = (size_t)256 << 20;

static void ranker_progress(const struct ranker *ranker, const char *task, size_t done, size_t total) {
    if (ranker->options.progress)
        ranker->options.progress(ranker->options.user, task, done, total);
}

/* ---- Samples ---- */

struct cost {
    struct observer observer;
    double flops, bytes; /* of one run's steps and all their results */
};

static assay_status ignore_entry(struct observer *self, const struct routine *routine, const struct tensor *inputs,
                                 assay_error *error) {
    (void)self, (void)routine, (void)inputs, (void)error;
    return ASSAY_OK;
}

static assay_status add_cost(struct observer *self, const struct step_event *event, assay_error *error) {
    (void)error;
    struct cost *cost = (struct cost *)self;
    const struct node *node = event->step->node;
    cost->flops += event->plan && node->op->flops ? node->op->flops(node) : 0;
    cost->bytes += node->output_count ? (double)type_bytes(&event->outputs[0].type) : 0;
    return ASSAY_OK;
}

/* The session must have its inputs. There are about two grids for each layer, each with half of the graph to run. */
static assay_status choose_sample_count(struct ranker *ranker, assay_error *error) {
    struct cost cost = {.observer = {.enter = ignore_entry, .step = add_cost}};
    TRY(session_run(ranker->session, &cost.observer, error));
    double flops = cost.flops * (double)ranker->scheme.grids.count / 2;
    double affordable = fmin(AFFORDABLE_FLOPS / (flops + 1), AFFORDABLE_BYTES / (cost.bytes + 1));
    size_t wanted = (size_t)fmax(FEWEST_SAMPLES, fmin(affordable, MOST_SAMPLES));
    ranker->chosen_count = min_size(ranker->options.samples ? ranker->options.samples : wanted, ranker->samples.count);
    return ASSAY_OK;
}

static size_t chosen_sample(const struct ranker *ranker, size_t index) {
    return (size_t)((uint64_t)index * ranker->samples.count / ranker->chosen_count);
}

static bool copy_tensor(struct arena *arena, const struct tensor *tensor, struct tensor *copy) {
    *copy = (struct tensor){tensor->type, arena_data(arena, type_bytes(&tensor->type))};
    return copy->data && memcpy(copy->data, tensor->data, type_bytes(&tensor->type));
}

/* Those of the float model's last run. They are copied if `is_for_good`. */
static bool take_outputs(struct ranker *ranker, bool is_for_good, struct tensor *outputs) {
    const struct executor *executor = &ranker->session->executor;
    for (size_t i = 0; i < ranker->model->info.output_count; i++) {
        const struct tensor *output = &executor_output(executor, executor->program->main, i)->tensor;
        outputs[i] = *output;
        if (is_for_good && !copy_tensor(&ranker->arena, output, &outputs[i]))
            return false;
        ranker->remembered_bytes += is_for_good ? type_bytes(&output->type) : 0;
    }
    return true;
}

static bool take_inputs(struct ranker *ranker, struct tensor *inputs) {
    size_t count = ranker->model->info.input_count;
    for (size_t i = 0; i < count; i++)
        if (!copy_tensor(&ranker->arena, &executor_inputs(&ranker->session->executor)[i], &inputs[i]))
            return false;
    const struct value_list *state = &ranker->model->imported.graph->state;
    for (size_t i = 0; i < state->count; i++)
        inputs[count + i] = (struct tensor){state->items[i]->type, (void *)state->items[i]->data};
    return true;
}

static assay_status take_samples(struct ranker *ranker, assay_error *error) {
    size_t input_count = ranker->scheme.graph->inputs.count, output_count = ranker->model->info.output_count;
    ranker->inputs = ARENA_ARRAY(&ranker->arena, struct tensor, ranker->chosen_count * input_count);
    ranker->expected = ARENA_ARRAY(&ranker->arena, struct tensor, ranker->chosen_count * output_count);
    ranker->remembered = ARENA_ARRAY(&ranker->arena, const struct tensor *, ranker->samples.count);
    if (!ranker->inputs || !ranker->expected || !ranker->remembered)
        return fail_no_memory(error);
    for (size_t s = 0; s < ranker->chosen_count; s++) {
        TRY(samples_run(&ranker->samples, chosen_sample(ranker, s), &ranker->session, 1, error));
        if (!take_inputs(ranker, ranker->inputs + s * input_count) ||
            !take_outputs(ranker, true, ranker->expected + s * output_count))
            return fail_no_memory(error);
        ranker->remembered[chosen_sample(ranker, s)] = ranker->expected + s * output_count;
    }
    return gauge_start(&ranker->gauge, ranker->model, ranker->expected, ranker->chosen_count, &ranker->arena)
               ? ASSAY_OK
               : fail_no_memory(error);
}

/* ---- Really quantised models ---- */

static assay_status run_sample(struct ranker *ranker, struct twin *twin, size_t sample, struct arena *scratch,
                               struct tally *tallies, assay_error *error) {
    const assay_model_info *info = &ranker->model->info;
    assay_tensor *inputs = ARENA_ARRAY(scratch, assay_tensor, info->input_count);
    if (!inputs)
        return fail_no_memory(error);
    TRY(samples_read(&ranker->samples, sample, info->input_count, inputs, error));
    const struct tensor *expected = ranker->remembered[sample];
    if (!expected) {
        bool is_for_good = ranker->remembered_bytes < MOST_REMEMBERED_BYTES;
        struct tensor *outputs = ARENA_ARRAY(is_for_good ? &ranker->arena : scratch, struct tensor, info->output_count);
        TRY(samples_run(&(assay_samples){.count = 1, .tensors = inputs}, 0, &ranker->session, 1, error));
        if (!outputs || !take_outputs(ranker, is_for_good, outputs))
            return fail_no_memory(error);
        expected = outputs;
        ranker->remembered[sample] = is_for_good ? outputs : NULL;
    }
    const struct tensor *actual;
    TRY(twin_run(twin, inputs, expected, scratch, &actual, error));
    gauge_add(&ranker->gauge, actual, expected, tallies);
    return ASSAY_OK;
}

assay_status ranker_run(struct ranker *ranker, const assay_model *quantized, bool on_all_samples,
                        struct tally **tallies, assay_error *error) {
    if (!(*tallies = gauge_new_tallies(&ranker->gauge, &ranker->arena)))
        return fail_no_memory(error);
    struct twin twin;
    assay_status status = twin_start(&twin, ranker->session, quantized, error);
    size_t count = on_all_samples ? ranker->samples.count : ranker->chosen_count;
    for (size_t s = 0; s < count && status == ASSAY_OK; s++) {
        struct arena scratch = {.allocator = ranker->arena.allocator};
        status = run_sample(ranker, &twin, on_all_samples ? s : chosen_sample(ranker, s), &scratch, *tallies, error);
        arena_release(&scratch);
        ranker_progress(ranker, "trying a quantised model", s + 1, count);
    }
    twin_release(&twin);
    return status;
}

/* ---- Simulated ones ---- */

struct trial {
    const struct ranker *ranker;
    struct tally *tallies;
};

static void add_to_trial(void *user, size_t sample, const struct tensor *outputs) {
    const struct trial *trial = user;
    const struct gauge *gauge = &trial->ranker->gauge;
    gauge_add(gauge, outputs, trial->ranker->expected + sample * gauge->output_count, trial->tallies);
}

assay_status ranker_try(struct ranker *ranker, struct integer_grid *const *grids, size_t count, struct tally **tallies,
                        assay_error *error) {
    if (!(*tallies = gauge_new_tallies(&ranker->gauge, &ranker->arena)))
        return fail_no_memory(error);
    return simulation_try(&ranker->simulation, grids, count, add_to_trial, &(struct trial){ranker, *tallies}, error);
}

static assay_status measure_grids(struct ranker *ranker, assay_error *error) {
    const struct scheme *scheme = &ranker->scheme;
    if (!(ranker->effects = ARENA_ARRAY(&ranker->arena, struct tally *, scheme->grids.count)))
        return fail_no_memory(error);
    TRY(simulation_start(&ranker->simulation, scheme->graph, ranker->session, ranker->inputs, ranker->chosen_count,
                         &ranker->arena, error));
    for (size_t g = 0; g < scheme->grids.count; g++) {
        TRY(simulation_move(&ranker->simulation, scheme->grids.items[g]->start, error));
        TRY(ranker_try(ranker, &scheme->grids.items[g], 1, &ranker->effects[g], error));
        ranker_progress(ranker, "ranking", g + 1, scheme->grids.count);
    }
    return ASSAY_OK;
}

assay_status ranker_measure(struct ranker *ranker, const assay_model *quantized, assay_error *error) {
    assay_session_options options;
    TRY(options_copy(&options, sizeof options, ranker->options.session, error));
    options.size = sizeof options;
    options.output_count = 0;
    TRY(assay_session_create(ranker->model, &options, &ranker->session, error));
    TRY(samples_run(&ranker->samples, 0, &ranker->session, 1, error));
    struct stored_values results = {0};
    TRY(twin_find_results(ranker->session, quantized, &ranker->arena, &results, &ranker->scheme.unmatched_count,
                          error));
    TRY(scheme_read(ranker->model, quantized, &results, &ranker->arena, &ranker->scheme, error));
    TRY(choose_sample_count(ranker, error));
    TRY(take_samples(ranker, error));
    TRY(ranker_run(ranker, quantized, false, &ranker->real, error));
    return measure_grids(ranker, error);
}

void ranker_release(struct ranker *ranker) {
    simulation_release(&ranker->simulation);
    assay_session_close(ranker->session);
    arena_release(&ranker->arena);
}

static bool has_quantized_result(const struct node *node) {
    return node->output_count && node->outputs[0]->type.quantization && !(node_input(node, 0) && node->inputs[0]->data);
}

bool assay_model_is_quantized(const assay_model *model) {
    return model && model->imported.graph && graph_find_node(model->imported.graph, has_quantized_result);
}

assay_status assay_rank_layers(const assay_model *model, const assay_model *quantized, const assay_samples *samples,
                               const assay_ranking_options *options, assay_ranking **ranking, assay_error *error) {
    if (ranking)
        *ranking = NULL;
    if (!model || !quantized || !samples || !ranking)
        return FAIL(error, ASSAY_BAD_ARGUMENT,
                    "assay_rank_layers needs two models, samples and a place for the ranking");
    struct ranker ranker = {.model = model, .arena = {.allocator = &model->allocator}};
    TRY(options_copy(&ranker.samples, sizeof ranker.samples, samples, error));
    TRY(options_copy(&ranker.options, sizeof ranker.options, options, error));
    if (ranker.samples.count == 0 || (!ranker.samples.tensors && !ranker.samples.read))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "ranking needs at least one sample");
    TRY(model_check_graph(model, "ranked", error));
    TRY(model_check_graph(quantized, "ranked", error));
    assay_status status = ranker_measure(&ranker, quantized, error);
    if (status == ASSAY_OK)
        status = ranker_report(&ranker, ranking, error);
    ranker_release(&ranker);
    return model_explain(model, "ranking", status, error);
}
