/* A run of `assay train`. */
#ifndef CLI_TRAINING_H
#define CLI_TRAINING_H

#include "samples.h"

struct training {
    struct job job;
    const struct train_settings *settings;
    assay_train_options options;
    assay_trainer *trainer;
    const assay_trainer_info *info;    /* its weights may lack their data until they are fetched */
    struct samples *data, *validation; /* the second may be NULL */
    bool leads;                        /* the first rank, which alone validates and writes */

    size_t batch; /* of all ranks together */
    uint64_t steps;
    double first_rate;
    const char *checkpoint;
};

static inline uint64_t steps_taken(const struct training *training) {
    return training->info->steps;
}

/* Batches run on across the end of the data, so an epoch ends with the step that takes its last sample. */
static inline uint64_t steps_for_epochs(const struct training *training, uint64_t epochs) {
    return (epochs * training->data->count + training->batch - 1) / training->batch;
}

/* training_files.c */
/* Quits unless the result and the checkpoints can be written. */
void check_destinations(struct training *training);
/* Names the checkpoint after all that decides the result, and goes on from it if it exists. Returns the file that was
 * resumed from, or NULL. */
const char *open_checkpoint(struct training *training, uint64_t data_digest);
void save_checkpoint(const struct training *training);
/* And removes the checkpoint. */
void write_result(struct training *training);

/* training_loop.c */
/* An interrupt saves a checkpoint, and then ends the program. */
void take_steps(const struct training *training, struct json *json);

#endif
