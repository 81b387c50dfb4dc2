/* What the commands other than `run` and `verify` do with a model. */
#include "fuzz.h"

#include "base/process.h"

#include <assay/assay.h>
#include <stdlib.h>

static assay_tensor *copy_inputs(const struct trial *trial) {
    size_t count = assay_model_describe(trial->model)->input_count;
    assay_tensor *inputs = required(calloc(count + 1, sizeof *inputs));
    for (size_t i = 0; i < count; i++)
        inputs[i] = *trial->inputs[i];
    return inputs;
}

/* To C, so that no compiler is started. */
static void compile(const struct trial *trial) {
    static const char *const TARGETS[] = {"host", "portable", "cortex-m"};
    size_t count = assay_model_describe(trial->model)->input_count;
    const assay_shape **shapes = required(calloc(count + 1, sizeof(assay_shape *)));
    for (size_t i = 0; i < count; i++)
        shapes[i] = &trial->inputs[i]->shape;
    assay_compile_options options = {.size = sizeof options,
                                     .target = TARGETS[random_index(trial->choices, COUNT_OF(TARGETS))],
                                     .input_shapes = shapes};
    assay_error error = {0};
    succeeded(assay_model_compile(trial->model, scratch_path("code").text, &options, NULL, &error), &error);
    remove_folder(scratch_path("code").text);
    free((void *)shapes);
}

static void compare(const struct trial *trial, const char *path) {
    assay_model_options options = {.size = sizeof options, .max_memory = MOST_MEMORY};
    assay_error error = {0};
    assay_model *counterpart;
    assay_pair_report *report;
    if (!succeeded(assay_model_open(path, &options, &counterpart, &error), &error))
        return;
    if (succeeded(assay_verify_pair(trial->session, counterpart, NULL, &report, &error), &error))
        assay_pair_report_free(report);
    assay_model_close(counterpart);
}

static void convert_and_compare(const struct trial *trial) {
    if (write_model(trial->model, scratch_path("converted").text, trial->choices))
        compare(trial, scratch_path("converted").text);
}

static void quantize(const struct trial *trial) {
    struct random *choices = trial->choices;
    struct path path = scratch_path(random_one_in(choices, 3) ? "quantized.tflite" : "quantized");
    assay_quantize_options options = {.size = sizeof options, .session = trial->options};
    options.calibration = (assay_calibration)random_int(choices, 0, ASSAY_CALIBRATION_KL);
    options.integer_io = random_one_in(choices, 8);
    options.rank = random_one_in(choices, 4);
    options.budget = random_one_in(choices, 8) ? 0.005 : 0;
    assay_tensor *inputs = copy_inputs(trial);
    assay_samples samples = {.size = sizeof samples, .count = 1, .tensors = inputs};
    assay_error error = {0};
    assay_quantization *result;
    if (succeeded(assay_quantize(trial->model, &samples, path.text, &options, &result, &error), &error)) {
        if (!result->misses_budget && random_one_in(choices, 2))
            compare(trial, path.text);
        assay_quantization_free(result);
    }
    free(inputs);
}

static void use_trainer(assay_trainer *trainer, const assay_dataset *data, struct random *choices) {
    assay_error error = {0};
    assay_report *report;
    assay_model *frozen;
    if (!succeeded(assay_trainer_run(trainer, data, 1, NULL, &error), &error))
        return;
    if (random_one_in(choices, 4) && succeeded(assay_trainer_verify(trainer, data, NULL, &report, &error), &error))
        assay_report_free(report);
    if (succeeded(assay_trainer_freeze(trainer, NULL, &frozen, &error), &error)) {
        write_model(frozen, scratch_path("trained").text, choices);
        assay_model_close(frozen);
    }
}

/* The model's own first output is the labels. */
static void train(const struct trial *trial) {
    const assay_model_info *info = assay_model_describe(trial->model);
    if (info->input_count == 0 || info->output_count == 0 || trial->inputs[0]->shape.rank == 0)
        return;
    struct random *choices = trial->choices;
    assay_train_options options = {.size = sizeof options, .threads = 1, .timeout = trial->options->timeout};
    options.batch_size = random_one_in(choices, 2) ? (size_t)trial->inputs[0]->shape.dims[0] : 2;
    options.loss = random_one_in(choices, 4) ? ASSAY_CROSS_ENTROPY : ASSAY_SQUARED_ERROR;
    options.optimizer = ONE_OF(choices, ASSAY_SGD, ASSAY_ADAMW);
    options.redraw = random_one_in(choices, 4);
    assay_tensor *inputs = copy_inputs(trial);
    assay_dataset data = {.size = sizeof data,
                          .inputs = inputs,
                          .input_count = info->input_count,
                          .labels = assay_session_output(trial->session, 0)};
    assay_error error = {0};
    assay_trainer *trainer;
    if (succeeded(assay_trainer_create(trial->model, &options, &trainer, &error), &error)) {
        use_trainer(trainer, &data, choices);
        assay_trainer_close(trainer);
    }
    free(inputs);
}

static bool always_fails(void *user, const assay_case *candidate) {
    (void)user, (void)candidate;
    return true;
}

static void reduce(const struct trial *trial) {
    const assay_model_info *info = assay_model_describe(trial->model);
    assay_error error = {0};
    assay_recording *recording;
    if (info->node_count == 0 ||
        !succeeded(assay_model_record(trial->model, trial->inputs, trial->options, &recording, &error), &error))
        return;
    assay_reduce_options options = {.size = sizeof options,
                                    .nodes = &info->nodes[random_index(trial->choices, info->node_count)],
                                    .node_count = 1,
                                    .fails = always_fails,
                                    .max_trials = 4};
    assay_case *smallest;
    if (succeeded(assay_reduce_fault(recording, &options, &smallest, &error), &error) && smallest) {
        write_model(smallest->model, scratch_path("case").text, trial->choices);
        assay_case_free(smallest);
    }
    assay_recording_free(recording);
}

void use_a_tool(const struct trial *trial) {
    static void (*const TOOLS[])(const struct trial *) = {compile, convert_and_compare, quantize, train, reduce};
    TOOLS[random_index(trial->choices, COUNT_OF(TOOLS))](trial);
}
