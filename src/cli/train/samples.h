/* The data sets of `assay train`. */
#ifndef CLI_SAMPLES_H
#define CLI_SAMPLES_H

#include "sample_source.h"

struct samples {
    assay_dataset dataset;
    size_t count;
    struct sample_source *sources; /* one for each input */
    size_t *members;               /* of a share: its samples' places in the sources */
    assay_tensor *labels;
    struct words classes; /* of a folder */
    const char *name;     /* for messages */
};

/* A validation set is read in the light of the `training` set, which is NULL for that set itself. */
struct samples *samples_open(const struct job *job, struct words data, const char *labels,
                             const struct samples *training);
/* A part of the samples, drawn alike in every run, or the rest. It borrows their sources. */
struct samples *samples_share(const struct samples *all, double held_share, bool is_held);
void samples_close(struct samples *samples);

/* Of all that the trainer will be given. It reads every sample, and quits after naming those that it cannot. */
uint64_t samples_digest(const struct samples *samples);

#endif
