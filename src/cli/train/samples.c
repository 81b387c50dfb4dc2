#include "samples.h"

#include "class_folders.h"
#include "digest.h"
#include "files.h"

#include <math.h>

enum { FAILURES_NAMED = 10, PROGRESS_INTERVAL = 256 };

static assay_status read_sample(void *user, size_t input, size_t sample, void *data, assay_error *error) {
    const struct samples *samples = user;
    return source_read(&samples->sources[input], samples->members ? samples->members[sample] : sample, data, error);
}

static void describe(struct samples *samples, size_t input_count) {
    assay_tensor *inputs = keep(input_count, sizeof *inputs);
    for (size_t i = 0; i < input_count; i++) {
        inputs[i] = samples->sources[i].sample;
        inputs[i].shape.dims[0] = (int64_t)samples->count;
    }
    samples->dataset =
        (assay_dataset){sizeof samples->dataset, inputs, input_count, samples->labels, read_sample, samples};
}

static void open_folder(struct samples *samples, const struct job *job, const char *root,
                        const struct samples *training) {
    if (job->info->input_count != 1)
        quit(EXIT_BAD_INPUT, "%s is a folder, which feeds one input, but the model has %zu", root,
             job->info->input_count);
    struct class_folders found = list_class_folders(root, training ? training->classes : (struct words){0});
    assay_shape shape = training ? training->sources[0].sample.shape : job->inputs[0].shape;
    samples->sources[0] = source_from_pictures(job, shape, root, found.pictures);
    samples->labels = found.labels;
    samples->classes = found.classes;
    samples->name = root;
}

/* Raw labels are a byte for each sample or, as targets, floats in the output's shape. */
static assay_tensor *read_labels_for(const struct job *job, const char *word, size_t count) {
    const char *members[] = {"labels", "y", text("arr_%zu", job->info->input_count), NULL};
    bool are_targets = job->settings->train.options.loss == ASSAY_SQUARED_ERROR && job->info->output_count > 0;
    assay_dtype dtype = are_targets ? ASSAY_FLOAT32 : ASSAY_UINT8;
    assay_shape shape = are_targets ? job->info->outputs[0]->shape : (assay_shape){.rank = 1};
    assay_tensor *labels;
    assay_error error;
    shape.dims[0] = (int64_t)count; /* the exact length tells raw bytes from IDX */
    assay_status status = read_array(word, members, dtype, &shape, &labels, &error);
    shape.dims[0] = ASSAY_OPEN;
    if (status == ASSAY_BAD_INPUT)
        status = read_array(word, members, dtype, &shape, &labels, &error);
    check(status, &error);
    return labels;
}

struct samples *samples_open(const struct job *job, struct words data, const char *labels,
                             const struct samples *training) {
    const char **paths = job_assign_files(job, data), *labels_flag = training ? "--validation-labels" : "--labels";
    size_t input_count = job->info->input_count;
    struct samples *samples = keep(1, sizeof *samples);
    samples->sources = keep(input_count, sizeof *samples->sources);
    if (is_folder(paths[0])) {
        if (labels)
            quit(EXIT_BAD_INPUT, "the folders in %s are its classes, so %s cannot be given", paths[0], labels_flag);
        open_folder(samples, job, paths[0], training);
    } else {
        for (size_t i = 0; i < input_count; i++)
            samples->sources[i] = source_from_array(job, i, paths[i]);
        if (!labels)
            quit(EXIT_BAD_INPUT, "%s is no folder of classes, so it needs %s FILE", paths[0], labels_flag);
        samples->labels = read_labels_for(job, labels, samples->sources[0].count);
        samples->name = text("%s and %s", paths[0], labels);
    }
    samples->count = samples->labels->shape.rank ? (size_t)samples->labels->shape.dims[0] : 0;
    for (size_t i = 0; i < input_count; i++)
        if (samples->sources[i].count != samples->count)
            quit(EXIT_BAD_INPUT, "%s has %s, but %s has %s", paths[i], counted(samples->sources[i].count, "sample"),
                 labels, counted(samples->count, "label"));
    describe(samples, input_count);
    return samples;
}

struct samples *samples_share(const struct samples *all, double held_share, bool is_held) {
    size_t held = (size_t)round(held_share * (double)all->count);
    if (held == 0 || held >= all->count)
        quit(EXIT_BAD_INPUT, "a share of %g of %s leaves none for %s", held_share, counted(all->count, "sample"),
             held ? "training" : "validation");
    struct samples *share = keep(1, sizeof *share);
    *share = *all;
    share->count = is_held ? held : all->count - held;
    share->members = keep(share->count, sizeof *share->members);
    assay_shape shape = all->labels->shape;
    assay_error error;
    shape.dims[0] = (int64_t)share->count;
    check(assay_tensor_create(all->labels->dtype, &shape, &share->labels, &error), &error);
    size_t bytes = tensor_bytes(all->labels) / all->count;
    for (size_t i = 0, taken = 0; i < all->count; i++) {
        bool holds = digest_number(digest_number(0, i), all->count) % (all->count - i) < held;
        held -= holds;
        if (holds != is_held)
            continue;
        memcpy((char *)share->labels->data + taken * bytes, (const char *)all->labels->data + i * bytes, bytes);
        share->members[taken++] = i;
    }
    describe(share, all->dataset.input_count);
    return share;
}

void samples_close(struct samples *samples) {
    if (!samples)
        return;
    for (size_t i = 0; i < samples->dataset.input_count && !samples->members; i++)
        assay_tensor_free(samples->sources[i].array);
    assay_tensor_free(samples->labels);
}

static uint64_t digest_source(uint64_t digest, const struct sample_source *source) {
    size_t bytes = tensor_bytes(&source->sample), failures = 0;
    void *sample = keep(bytes, 1);
    const char *causes = "";
    for (size_t i = 0; i < source->count; i++) {
        assay_error error;
        if (source->pictures && i % PROGRESS_INTERVAL == 0)
            show_progress("checking picture %zu of %zu", i + 1, source->count);
        if (source_read(source, i, sample, &error) == ASSAY_OK)
            digest = digest_bytes(digest, sample, bytes);
        else if (failures++ < FAILURES_NAMED)
            causes = text("%s\n  %s", causes, error.message);
    }
    if (failures)
        quit(EXIT_BAD_INPUT, "%s: cannot read %s%s:%s", source->path, counted(failures, "picture"),
             failures > FAILURES_NAMED ? ", among them" : "", causes);
    return digest_bytes(digest, source->sample.shape.dims, (size_t)source->sample.shape.rank * sizeof(int64_t));
}

uint64_t samples_digest(const struct samples *samples) {
    uint64_t digest = digest_bytes(samples->labels->dtype, samples->labels->data, tensor_bytes(samples->labels));
    for (size_t i = 0; i < samples->dataset.input_count; i++)
        digest = digest_source(digest, &samples->sources[i]);
    return digest;
}
