/* Taking batches from a data set. */
#ifndef TRAIN_BATCHES_H
#define TRAIN_BATCHES_H

#include "base/memory.h"

#include <assay/train.h>

/* Checks that the tensors are sound and count the same samples. */
MUST_USE assay_status dataset_check(const assay_dataset *data, size_t *sample_count, assay_error *error);
MUST_USE assay_status dataset_check_classes(const assay_dataset *data, size_t classes, assay_error *error);

/* The endless sequence of samples that training takes: pass after pass over the data. */
struct sample_order {
    const assay_allocator *allocator;
    bool shuffles;
    uint64_t seed;
    struct buffer order; /* of pass `pass` over `count` samples, if they are shuffled */
    uint64_t pass;
    size_t count;
};

/* A function of the seed, the count and the position alone, so that a run can resume anywhere. */
MUST_USE assay_status sample_at(struct sample_order *order, size_t count, uint64_t position, size_t *sample,
                                assay_error *error);

/* Where a batch is put together. Class numbers become rows of zeros with a single one. */
struct batch {
    assay_tensor *inputs;
    assay_tensor targets;
    size_t size;
    bool has_classes;
};

MUST_USE assay_status batch_put(const struct batch *batch, size_t place, const assay_dataset *data, size_t sample,
                                assay_error *error);

/* Sums, from which a score is made. */
struct tally {
    double loss, accuracy;
    uint64_t samples;
};

/* Of the first `samples` of the batch. */
struct tally batch_tally(const struct batch *batch, size_t samples, const float *losses, const float *scores);

#endif
