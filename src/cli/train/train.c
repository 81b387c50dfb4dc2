/* `assay train` */
#include "ranks.h"
#include "steps.h"
#include "training.h"
#include "verdicts.h"

#include <inttypes.h>

enum { DEFAULT_EPOCHS = 10 };

static void check_flags(const struct settings *settings) {
    const struct train_settings *train = &settings->train;
    if (train->data.count == 0 || !settings->destination)
        quit(EXIT_BAD_INPUT, "%s is missing: assay train MODEL --data FILE --labels FILE -o OUT",
             train->data.count ? "-o" : "--data");
    if (train->epochs && train->steps)
        quit(EXIT_BAD_INPUT, "--epochs and --steps both say how long to train: give one");
    if (train->validation_data.count && train->validation_share > 0)
        quit(EXIT_BAD_INPUT, "--validation-data and --validation-share both give a validation set: give one");
    if (train->validation_labels && !train->validation_data.count)
        quit(EXIT_BAD_INPUT, "--validation-labels needs --validation-data");
}

static void create_trainer(struct training *training) {
    const struct settings *settings = training->job.settings;
    struct membership ranks = ranks_membership();
    assay_train_options *options = &training->options;
    assay_error *error = &training->job.error;
    *options = settings->train.options;
    options->size = sizeof *options;
    options->backend = settings->backend;
    options->device = settings->device;
    options->threads = settings->threads;
    options->timeout = settings->timeout;
    options->optimizer = settings->train.sgd ? ASSAY_SGD : ASSAY_ADAMW;
    options->seed = settings->seed;
    options->shuffle = !settings->train.in_order;
    options->frozen = settings->train.frozen.items;
    options->frozen_count = settings->train.frozen.count;
    options->process_index = ranks.rank;
    options->process_count = ranks.size;
    options->average = ranks_average;
    check(assay_trainer_create(training->job.model, options, &training->trainer, error), error);
    if (!settings->threads && ranks.sharers > 1) { /* the library knows how many processors there are to share */
        size_t available = assay_trainer_describe(training->trainer)->threads;
        options->threads = available > ranks.sharers ? available / ranks.sharers : 1;
        assay_trainer_close(training->trainer);
        check(assay_trainer_create(training->job.model, options, &training->trainer, error), error);
    }
    training->info = assay_trainer_describe(training->trainer);
    training->batch = training->info->batch_size * ranks.size;
    training->first_rate = training->info->learning_rate;
}

/* Taking no steps checks the samples' form and every label, by their places in the user's files. */
static void check_suits_model(struct training *training, const struct samples *samples) {
    assay_status status = assay_trainer_run(training->trainer, &samples->dataset, 0, NULL, &training->job.error);
    if (status == ASSAY_BAD_INPUT)
        quit(EXIT_BAD_INPUT, "%s: %s", samples->name, training->job.error.message);
    check(status, &training->job.error);
}

/* Returns all of --data. */
static struct samples *open_data(struct training *training) {
    const struct train_settings *train = training->settings;
    const struct job *job = &training->job;
    struct samples *all = training->data = samples_open(job, train->data, job->settings->labels, NULL);
    if (train->validation_data.count) {
        training->validation = samples_open(job, train->validation_data, train->validation_labels, all);
        check_suits_model(training, training->validation);
    } else if (train->validation_share > 0) {
        training->validation = samples_share(all, train->validation_share, true);
        training->data = samples_share(all, train->validation_share, false);
    }
    check_suits_model(training, all);
    bool is_scaled = false;
    for (size_t i = 0; i < job->info->input_count; i++)
        is_scaled |= all->sources[i].pictures || all->sources[i].levels;
    if (job->settings->image_flag && !is_scaled)
        warn("%s has no effect, since the data is neither pictures nor bytes", job->settings->image_flag);
    size_t epochs = train->epochs ? train->epochs : DEFAULT_EPOCHS;
    training->steps = train->steps ? train->steps : steps_for_epochs(training, epochs);
    return all;
}

static void describe_model(const struct training *training, struct json *json) {
    const assay_trainer_info *info = training->info;
    size_t ranks = training->options.process_count, trained = 0;
    for (size_t i = 0; i < info->weight_count; i++)
        trained += info->weights[i]->is_trained ? assay_tensor_count(&info->weights[i]->tensor) : 0;
    struct engine engine = {info->backend, info->isa, info->device, info->threads};
    say(BOLD, "%s", training->job.path);
    say_line(" on %s (%s%s): %s, %s", info->backend, engine_string(engine),
             ranks > 1 ? text(" in each of %zu ranks", ranks) : "", counted(trained, "trained parameter"),
             training->options.redraw ? "re-drawn" : "as loaded");
    add_string(json, "model", training->job.path);
    add_engine(json, engine);
    add_integer(json, "ranks", (int64_t)ranks);
    add_integer(json, "parameters", (int64_t)trained);
}

static void describe_run(const struct training *training, const char *resumed, struct json *json) {
    const struct samples *data = training->data;
    size_t held = training->validation ? training->validation->count : 0;
    say_line("%s%s; %s of %zu, %s at a %s rate of %g", counted(data->count, "sample"),
             held ? text(" and %zu for validation", held) : "", counted(training->steps, "step"), training->batch,
             training->settings->sgd ? "SGD" : "AdamW", training->settings->constant_rate ? "constant" : "first",
             training->first_rate);
    struct json *classes = add_array(json, "classes");
    for (size_t i = 0; i < data->classes.count; i++) {
        say_line("  class %zu: %s", i, data->classes.items[i]);
        add_string(classes, NULL, data->classes.items[i]);
    }
    if (resumed)
        say_line("Resuming after step %" PRIu64 " from %s", steps_taken(training), resumed);
    add_integer(json, "samples", (int64_t)data->count);
    add_integer(json, "validation_samples", (int64_t)held);
    add_integer(json, "batch", (int64_t)training->batch);
    add_integer(json, "steps", (int64_t)training->steps);
    add_integer(json, "first_step", (int64_t)steps_taken(training));
    flush_results();
}

static bool first_step_differs(struct training *training, struct json *json) {
    assay_report *report;
    assay_error *error = &training->job.error;
    show_progress("verifying the first step");
    check(assay_trainer_verify(training->trainer, &training->data->dataset, NULL, &report, error), error);
    struct json *entry = add_object(json, "verify");
    size_t faults = report_step_verdicts(report->steps, report->step_count, NULL, entry);
    if (training->info->device)
        note_fallbacks(fallbacks_in(report), training->info->device, entry);
    add_string(entry, "verdict", faults ? "fail" : "pass");
    say(faults ? RED : GREEN, "%s", faults ? "FAIL" : "PASS");
    say_line(": %s", faults ? "the first step differs from the reference, so nothing is trained"
                            : "the first step agrees with the reference");
    assay_report_free(report);
    return faults > 0;
}

static enum exit_code train(const struct settings *settings, struct json *json) {
    struct training training = {.settings = &settings->train, .leads = ranks_membership().rank == 0};
    check_flags(settings);
    job_open(&training.job, settings, false);
    job_apply_shapes(&training.job);
    create_trainer(&training);
    struct samples *all = open_data(&training);
    check_destinations(&training);
    if (settings->train.validation_data.count)
        samples_digest(training.validation); /* for its check of every picture */
    const char *resumed = open_checkpoint(&training, samples_digest(all));
    describe_model(&training, json);
    describe_run(&training, resumed, json);

    bool differs = ranks_largest(settings->train.verify && training.leads && first_step_differs(&training, json));
    if (!differs) {
        take_steps(&training, json);
        write_result(&training);
        say_line("Wrote %s.", settings->destination);
    }
    add_string(json, "written", differs ? NULL : settings->destination);
    if (training.data != all)
        samples_close(training.data);
    samples_close(training.validation);
    samples_close(all);
    assay_trainer_close(training.trainer);
    job_close(&training.job);
    return differs ? EXIT_DIFFERENT : EXIT_DONE;
}

const struct command train_command = {
    .name = "train",
    .bit = TRAIN,
    .summary = "train or fine-tune a model",
    .description = "Trains the model against labels for its first output, and writes it as ONNX, TFLite or Circle.\n"
                   "Bytes become floats from 0 to 1, unless --range, --mean or --std say otherwise. A run that was\n"
                   "stopped or killed goes on from its checkpoint when the same command is given again.\n",
    .examples = "  assay train lenet.onnx --data images-idx3-ubyte.gz --labels labels-idx1-ubyte.gz -o trained.onnx\n"
                "  assay train resnet18.onnx --data flowers --imagenet --freeze '/layer1/*' -o flowers.tflite\n"
                "  mpirun -n 4 assay train model.onnx --data x.npy --labels y.npy --redraw -o trained.onnx\n",
    .execute = train,
};
