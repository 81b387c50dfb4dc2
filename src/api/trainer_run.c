/* A trainer's steps, and its evaluation. */
#include "api/trainer.h"
#include "base/arithmetic.h"
#include "base/watch.h"
#include "ops/gradients.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static assay_status compiled_finish(const assay_trainer *trainer, struct compiled *compiled, assay_error *error) {
    TRY(model_finish_for_running(compiled->model, error));
    TRY(session_create_on(compiled->model, trainer->backend, trainer->pool, &compiled->session, error));
    compiled->session->executor.mirrors = trainer->mirrors;
    return ASSAY_OK;
}

static struct type batch_type(const assay_trainer *trainer, const assay_tensor *samples) {
    struct type type = {samples->dtype, samples->shape, NULL};
    type.shape.dims[0] = (int64_t)trainer->options.batch_size;
    return type;
}

static bool runner_suits(const assay_trainer *trainer, const struct step_runner *runner, const assay_dataset *data) {
    bool suits = runner->compiled.session != NULL;
    for (size_t i = 0; i <= data->input_count && suits; i++) {
        struct type type = batch_type(trainer, i ? &data->inputs[i - 1] : data->labels);
        suits = type_equal(&type, i ? &runner->inputs[i - 1] : &runner->labels);
    }
    return suits;
}

static assay_status declare_batch(const assay_trainer *trainer, struct step_runner *runner, const assay_dataset *data,
                                  assay_error *error) {
    struct arena *arena = &runner->compiled.model->arena;
    runner->labels = batch_type(trainer, data->labels);
    runner->inputs = ARENA_ARRAY(arena, struct type, data->input_count);
    runner->batch = (struct batch){.inputs = ARENA_ARRAY(arena, assay_tensor, data->input_count),
                                   .size = trainer->options.batch_size,
                                   .has_classes = trainer->options.loss == ASSAY_CROSS_ENTROPY};
    if (!runner->inputs || !runner->batch.inputs)
        return fail_no_memory(error);
    TRY(shape_check(&runner->labels.shape, ASSAY_NO_RESOURCES, error));
    for (size_t i = 0; i < data->input_count; i++) {
        const assay_value_info *declared = trainer->model->info.inputs[i];
        assay_tensor sample = data->inputs[i];
        sample.shape.dims[0] = declared->shape.rank > 0 && declared->shape.dims[0] > 0 ? declared->shape.dims[0] : 1;
        TRY(input_check(declared, &sample, error));
        runner->inputs[i] = batch_type(trainer, &sample);
    }
    return ASSAY_OK;
}

static assay_status allocate_input(const struct compiled *compiled, size_t index, assay_tensor *tensor,
                                   assay_error *error) {
    const struct type *type = &compiled->model->imported.graph->inputs.items[index]->type;
    *tensor = (assay_tensor){type->dtype, type->shape, arena_data(&compiled->model->arena, type_bytes(type))};
    return tensor->data ? assay_session_set_input(compiled->session, index, tensor, error) : fail_no_memory(error);
}

static float *result_of(const assay_trainer *trainer, const struct weight *weight) {
    float *results = trainer->results->host;
    return results + (weight_is_statistic(weight) ? trainer->weights.trained_floats : 0) + weight->offset;
}

static assay_status build_runner(assay_trainer *trainer, struct step_runner *runner, const assay_dataset *data,
                                 assay_error *error) {
    struct compiled *compiled = &runner->compiled;
    TRY(model_create(&trainer->model->allocator, &compiled->model, error));
    TRY(declare_batch(trainer, runner, data, error));
    struct step_request request = {.source = trainer->model->imported.graph,
                                   .weights = &trainer->weights,
                                   .options = &trainer->options,
                                   .inputs = runner->inputs,
                                   .labels = runner->labels,
                                   .is_training = runner == &trainer->training};
    TRY(step_graph_build(&request, &compiled->model->imported, error));
    TRY(compiled_finish(trainer, compiled, error));
    for (size_t i = 0; i < data->input_count; i++)
        TRY(allocate_input(compiled, i, &runner->batch.inputs[i], error));
    TRY(allocate_input(compiled, data->input_count + STEP_TARGETS, &runner->batch.targets, error));
    for (size_t i = 0, output = STEP_FIRST_RESULT; i < trainer->weights.list.count && request.is_training; i++) {
        const struct weight *weight = &trainer->weights.list.items[i];
        if (!weight->is_frozen)
            TRY(assay_session_set_output_buffer(compiled->session, output++, result_of(trainer, weight),
                                                weight->count * sizeof(float), error));
    }
    return ASSAY_OK;
}

/* A call of the public API on a data set. */
struct job {
    assay_trainer *trainer;
    struct step_runner *runner;
    assay_dataset data;
    size_t sample_count;
    int64_t step_number;
    struct tally tally;
};

static assay_status start_job(struct job *job, assay_trainer *trainer, bool trains, const assay_dataset *given,
                              const assay_score *score, assay_error *error) {
    if (!trainer || !given || (score && score->size < sizeof score->size))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "it needs a trainer, a data set, and the `size` of any score set");
    *job = (struct job){.trainer = trainer, .runner = trains ? &trainer->training : &trainer->evaluation};
    const assay_dataset *data = &job->data;
    TRY(options_copy(&job->data, sizeof job->data, given, error));
    if (data->input_count != trainer->model->info.input_count)
        return FAIL(error, ASSAY_BAD_INPUT, "the model has %zu inputs, but the data set %zu",
                    trainer->model->info.input_count, data->input_count);
    if (trains && trainer->weights.trained_floats == 0)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "every weight is frozen");
    TRY(dataset_check(data, &job->sample_count, error));
    struct step_runner *runner = job->runner;
    if (!runner_suits(trainer, runner, data)) {
        compiled_release(&runner->compiled);
        assay_status status = build_runner(trainer, runner, data, error);
        if (status != ASSAY_OK) {
            compiled_release(&runner->compiled);
            return model_explain(trainer->model, "building a training step", status, error);
        }
    }
    if (!runner->batch.has_classes)
        return ASSAY_OK;
    return dataset_check_classes(data, (size_t)runner->batch.targets.shape.dims[1], error);
}

static assay_status lend_weights(struct job *job, assay_error *error) {
    const assay_trainer *trainer = job->trainer;
    assay_session *session = job->runner->compiled.session;
    size_t first = job->data.input_count;
    job->step_number = (int64_t)(trainer->info.steps * trainer->options.process_count + trainer->options.process_index);
    assay_tensor number = {.dtype = ASSAY_INT64, .data = &job->step_number};
    TRY(assay_session_set_input(session, first + STEP_NUMBER, &number, error));
    for (size_t i = 0, input = first + STEP_FIRST_WEIGHT; i < trainer->weights.list.count; i++) {
        const struct weight *weight = &trainer->weights.list.items[i];
        const assay_tensor tensor = {ASSAY_FLOAT32, weight->constant->type.shape, weight->data};
        if (!weight->is_frozen)
            TRY(assay_session_set_input(session, input++, &tensor, error));
    }
    return ASSAY_OK;
}

static assay_status load_next_batch(struct job *job, assay_error *error) {
    assay_trainer *trainer = job->trainer;
    const struct batch *batch = &job->runner->batch;
    uint64_t first = trainer->position + trainer->options.process_index * batch->size;
    for (size_t place = 0, sample; place < batch->size; place++) {
        TRY(sample_at(&trainer->order, job->sample_count, first + place, &sample, error));
        TRY(batch_put(batch, place, &job->data, sample, error));
    }
    return lend_weights(job, error);
}

static assay_status run_batch(const struct job *job, size_t samples, struct tally *tally, assay_error *error) {
    assay_session *session = job->runner->compiled.session;
    TRY(assay_session_run(session, error));
    *tally = batch_tally(&job->runner->batch, samples, assay_session_output(session, STEP_LOSSES)->data,
                         assay_session_output(session, STEP_SCORES)->data);
    return ASSAY_OK;
}

static assay_status build_descent(assay_trainer *trainer, assay_error *error) {
    struct compiled *descent = &trainer->descent;
    compiled_release(descent);
    TRY(model_create(&trainer->model->allocator, &descent->model, error));
    TRY(descent_graph_build(trainer->options.optimizer, trainer->weights.trained_floats, &descent->model->imported,
                            error));
    return compiled_finish(trainer, descent, error);
}

static assay_status descend(assay_trainer *trainer, assay_error *error) {
    const assay_train_options *options = &trainer->options;
    bool is_sgd = options->optimizer == ASSAY_SGD;
    double divisor = options->glow_formula ? (double)(options->batch_size * options->process_count) : 1;
    double step = (double)trainer->info.steps + 1;
    float settings[SETTING_COUNT] = {
        [SETTING_RATE] = (float)trainer->info.learning_rate,
        [SETTING_MOMENTUM] = (float)(is_sgd ? options->momentum : options->beta1),
        [SETTING_L1] = (float)(options->l1 / divisor),
        [SETTING_L2] = (float)(is_sgd ? options->l2 / divisor : options->weight_decay),
        [SETTING_BETA2] = (float)options->beta2,
        [SETTING_EPSILON] = (float)options->epsilon,
    };
    /* From the betas as they were rounded, or 1 - beta2 would be off by a part in 10^5. */
    settings[SETTING_FIRST_CORRECTION] = (float)(1 / (1 - pow(settings[SETTING_MOMENTUM], step)));
    settings[SETTING_SECOND_CORRECTION] = (float)(1 / (1 - pow(settings[SETTING_BETA2], step)));
    if (!trainer->descent.session)
        TRY(build_descent(trainer, error));
    assay_session *session = trainer->descent.session;
    const assay_value_info *const *declared = trainer->descent.model->info.inputs;
    float *const inputs[] = {trainer->state->host, trainer->results->host, settings};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        TRY(assay_session_set_input(session, i, &(assay_tensor){ASSAY_FLOAT32, declared[i]->shape, inputs[i]}, error));
    struct mirror *next = trainer->next_state;
    TRY(assay_session_set_output_buffer(session, 0, next->host, next->bytes, error));
    TRY(assay_session_run(session, error));
    TRY(mirror_assign(trainer->statistics, trainer->results, trainer->weights.trained_floats * sizeof(float), error));
    trainer->next_state = trainer->state;
    trainer->state = next;
    trainer_locate_weights(trainer);
    return ASSAY_OK;
}

static assay_status take_step(struct job *job, assay_error *error) {
    assay_trainer *trainer = job->trainer;
    const assay_train_options *options = &trainer->options;
    const struct weights *weights = &trainer->weights;
    struct tally own;
    TRY(load_next_batch(job, error));
    TRY(run_batch(job, options->batch_size, &own, error));

    size_t floats = weights->trained_floats + weights->statistic_floats;
    float *results = trainer->results->host, *score = results + floats;
    score[RESULT_LOSS] = (float)(own.loss / (double)own.samples);
    score[RESULT_ACCURACY] = (float)(own.accuracy / (double)own.samples);
    if (options->process_count > 1) {
        TRY(mirror_host_writes(trainer->results, error));
        TRY(options->average(options->user, results, floats + RESULT_SCORE_COUNT, error));
    }
    if (!isfinite(score[RESULT_LOSS]))
        return FAIL(error, ASSAY_BAD_INPUT, "the loss is %s at step %" PRIu64 "\nhint: %s",
                    isnan(score[RESULT_LOSS]) ? "NaN" : "infinite", trainer->info.steps + 1,
                    trainer->info.steps ? "lower the learning rate, or look for values in the data that are not finite"
                                        : "look for values in the data or the weights that are not finite");
    TRY(descend(trainer, error));
    uint64_t samples = options->batch_size * options->process_count;
    trainer->info.steps++;
    trainer->position += samples;
    job->tally.loss += score[RESULT_LOSS] * (double)samples;
    job->tally.accuracy += score[RESULT_ACCURACY] * (double)samples;
    job->tally.samples += samples;
    return ASSAY_OK;
}

static void write_score(const struct tally *tally, assay_score *score) {
    double samples = tally->samples ? (double)tally->samples : 1;
    if (score)
        memcpy(score, &(assay_score){score->size, tally->samples, tally->loss / samples, tally->accuracy / samples},
               min_size(score->size, sizeof *score));
}

/* The user's functions are promised an error to write to. */
assay_status assay_trainer_run(assay_trainer *trainer, const assay_dataset *data, size_t steps, assay_score *score,
                               assay_error *given) {
    assay_error spare, *error = given ? given : &spare;
    struct job job;
    TRY(start_job(&job, trainer, true, data, score, error));
    assay_status status = ASSAY_OK;
    for (size_t i = 0; i < steps && status == ASSAY_OK; i++)
        status = take_step(&job, error);
    write_score(&job.tally, score);
    return error->status = model_explain(trainer->model, "a training step", status, error);
}

void assay_trainer_cancel(assay_trainer *trainer) {
    if (trainer)
        watch_cancel(pool_watch(trainer->pool));
}

assay_status assay_trainer_evaluate(assay_trainer *trainer, const assay_dataset *data, assay_score *score,
                                    assay_error *given) {
    assay_error spare, *error = given ? given : &spare;
    struct job job;
    TRY(start_job(&job, trainer, false, data, score, error));
    TRY(lend_weights(&job, error));
    const struct batch *batch = &job.runner->batch;
    for (size_t first = 0; first < job.sample_count; first += batch->size) {
        /* A last batch that is short still holds samples of the one before, unless it is also the first. */
        size_t samples = min_size(batch->size, job.sample_count - first);
        for (size_t place = 0; place < (first ? samples : batch->size); place++)
            TRY(batch_put(batch, place, &job.data, first + place % samples, error));
        struct tally own;
        TRY(run_batch(&job, samples, &own, error));
        job.tally = (struct tally){job.tally.loss + own.loss, job.tally.accuracy + own.accuracy, first + samples};
    }
    write_score(&job.tally, score);
    return ASSAY_OK;
}

assay_status assay_trainer_verify(assay_trainer *trainer, const assay_dataset *data,
                                  const assay_verify_options *options, assay_report **report, assay_error *given) {
    assay_error spare, *error = given ? given : &spare;
    if (report)
        *report = NULL;
    struct job job;
    TRY(start_job(&job, trainer, true, data, NULL, error));
    TRY(load_next_batch(&job, error));
    TRY(assay_trainer_fetch_weights(trainer, error));
    return assay_verify(job.runner->compiled.session, options, report, error);
}
