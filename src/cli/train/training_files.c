/* What `assay train` writes: checkpoints and the result. */
#include "digest.h"
#include "files.h"
#include "process.h"
#include "ranks.h"
#include "training.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

static const char *checkpoint_folder(const struct training *training) {
    const char *given = training->settings->checkpoint_folder;
    return given ? given : folder_of(training->job.settings->destination);
}

static const char *checkpoint_path(const struct training *training, uint64_t digest) {
    const char *name = text("%s.%016" PRIx64 ".checkpoint", file_name(training->job.settings->destination), digest);
    return path_join(checkpoint_folder(training), name);
}

static assay_status write_model(struct training *training, const char *path) {
    assay_model *frozen;
    assay_write_options options = job_write_options(&training->job);
    assay_status status = assay_trainer_freeze(training->trainer, NULL, &frozen, &training->job.error);
    if (status == ASSAY_OK)
        status = assay_model_write(frozen, path, &options, &training->job.error);
    assay_model_close(frozen);
    return status;
}

static void check_can_create(const char *path) {
    make_folder(folder_of(path));
    check_can_write(path);
}

static void settle_shapes_by_data(struct training *training) {
    for (size_t i = 0; i < training->job.info->input_count; i++) {
        struct input *input = &training->job.inputs[i];
        if (!input_shape_is_assumed(input))
            continue;
        int64_t batch = input->shape.rank > 0 && input->shape.dims[0] != ASSAY_OPEN ? input->shape.dims[0] : 1;
        input->shape = training->data->sources[i].sample.shape;
        input->shape.dims[0] = batch;
        input->shape_given = true;
    }
}

/* Open dimensions stay so if the format lets them. */
static void check_can_convert(struct training *training, const char *destination) {
    const char *folder = create_temporary_folder();
    const char *trial = path_join(folder, file_name(destination));
    assay_status status = write_model(training, trial);
    if (job_suspect_guess(&training->job, status)) {
        settle_shapes_by_data(training);
        status = write_model(training, trial);
    }
    remove_temporary_folder(folder);
    if (status == ASSAY_OK)
        return;
    const char *cause = training->job.error.message;
    cause += strncmp(cause, text("%s: ", trial), strlen(trial) + 2) == 0 ? strlen(trial) + 2 : 0;
    quit(exit_code_of(status), "%s could not be written after training: %s", destination, cause);
}

void check_destinations(struct training *training) {
    const char *destination = training->job.settings->destination;
    if (!training->leads)
        return;
    if (is_folder(destination))
        quit(EXIT_BAD_INPUT, "%s is a folder; -o takes a file that ends in .onnx, .tflite or .circle", destination);
    check_can_convert(training, destination);
    check_can_create(destination);
    check_can_create(checkpoint_path(training, 0));
}

static const assay_trainer_info *with_weights(const struct training *training) {
    assay_error error;
    check(assay_trainer_fetch_weights(training->trainer, &error), &error);
    return training->info;
}

static void digest_text(void *digest, const char *piece, size_t length) {
    *(uint64_t *)digest = digest_bytes(*(uint64_t *)digest, piece, length);
}

static uint64_t digest_run(const struct training *training, uint64_t digest) {
    const assay_train_options *options = &training->options;
    const assay_trainer_info *info = with_weights(training);
    const double reals[] = {training->first_rate,  options->momentum, options->l1,    options->l2,
                            options->weight_decay, options->beta1,    options->beta2, options->epsilon};
    const uint64_t numbers[] = {training->steps,       training->batch,
                                training->data->count, options->process_count,
                                options->loss,         options->optimizer,
                                options->glow_formula, options->seed,
                                options->shuffle,      training->settings->constant_rate};
    digest = digest_bytes(digest_bytes(digest, reals, sizeof reals), numbers, sizeof numbers);
    digest = digest_bytes(digest, info->backend, strlen(info->backend));
    for (size_t i = 0; i < info->weight_count; i++) {
        const assay_weight *weight = info->weights[i];
        digest = digest_bytes(digest + weight->is_trained, weight->tensor.data, tensor_bytes(&weight->tensor));
    }
    assay_error error;
    check(assay_model_print(training->job.model, ASSAY_GRAPH_TEXT, digest_text, &digest, &error), &error);
    return digest;
}

/* Visits the files of the checkpoints' folder whose names are `stem` and then match the pattern. */
static void visit_files(const struct training *training, const char *stem, const char *pattern,
                        void (*visit)(const char *path)) {
    const char *folder = checkpoint_folder(training);
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strncmp(entry->d_name, stem, strlen(stem)) == 0 && fnmatch(pattern, entry->d_name + strlen(stem), 0) == 0)
            visit(path_join(folder, entry->d_name));
    closedir(listing);
}

static void warn_of_checkpoint(const char *path) {
    warn("%s is of a run with another model, other data or other flags, so this one starts afresh", path);
}

static void remove_file(const char *path) {
    if (unlink(path) != 0 && errno != ENOENT)
        warn("%s could not be removed: %s", path, strerror(errno));
}

const char *open_checkpoint(struct training *training, uint64_t data_digest) {
    const struct train_settings *settings = training->settings;
    assay_error error;
    if (settings->resume) /* first, so that it counts among what decides the result */
        check(assay_trainer_resume(training->trainer, settings->resume, &error), &error);
    if (steps_taken(training) > training->steps)
        quit(EXIT_BAD_INPUT, "%s is at step %" PRIu64 ", but this run has only %s", settings->resume,
             steps_taken(training), counted(training->steps, "step"));
    uint64_t digest = digest_run(training, digest_number(data_digest, steps_taken(training)));
    if (!ranks_agree(digest))
        quit(EXIT_BAD_INPUT, "the ranks differ in their model, their data or their flags");
    const char *path = training->checkpoint = checkpoint_path(training, digest);
    if (!ranks_largest(training->leads && !settings->restart && path_exists(path))) {
        if (!settings->restart && !settings->resume)
            visit_files(training, file_name(training->job.settings->destination), ".*.checkpoint", warn_of_checkpoint);
        return settings->resume;
    }
    assay_status status = assay_trainer_resume(training->trainer, path, &error);
    if (status == ASSAY_BAD_FILE)
        quit(EXIT_BAD_INPUT, "%s\nhint: --restart starts afresh", error.message);
    check(status, &error);
    if (!ranks_agree(steps_taken(training)))
        quit(EXIT_BAD_INPUT, "%s differs between the ranks: keep checkpoints in a folder that they share", path);
    return path;
}

/* The last step may overflow though its loss was finite. */
static void check_weights_are_finite(const struct training *training) {
    const assay_trainer_info *info = with_weights(training);
    for (size_t i = 0; i < info->weight_count; i++) {
        const assay_weight *weight = info->weights[i];
        for (size_t j = 0, count = weight->is_trained ? assay_tensor_count(&weight->tensor) : 0; j < count; j++)
            if (!isfinite(((const float *)weight->tensor.data)[j]))
                quit(EXIT_BAD_INPUT,
                     "weight \"%s\" is NaN or infinite after step %" PRIu64 "\nhint: lower the learning rate",
                     printable(weight->name, ""), info->steps);
    }
}

void save_checkpoint(const struct training *training) {
    assay_error error;
    if (training->leads)
        check(assay_trainer_save(training->trainer, training->checkpoint, &error), &error);
}

void write_result(struct training *training) {
    if (!training->leads)
        return;
    check_weights_are_finite(training);
    assay_status status = write_model(training, training->job.settings->destination);
    if (status != ASSAY_OK && assay_trainer_save(training->trainer, training->checkpoint, NULL) == ASSAY_OK)
        warn("the trained weights are in %s, from which the same command will write them", training->checkpoint);
    check(status, &training->job.error);
    remove_file(training->checkpoint);
    visit_files(training, file_name(training->checkpoint), ".*.tmp", remove_file); /* of a run killed while it saved */
}
