/* verify --data: the samples pass through a job one at a time, and how each fared is tallied. */
#ifndef CLI_DATA_SET_H
#define CLI_DATA_SET_H

#include "sample_set.h"

/* The worst that was seen of something, and where. */
struct worst_sample {
    bool is_seen;
    size_t sample;
    assay_difference difference;
};

struct data_set {
    struct sample_set *set;
    assay_tensor *read; /* by input: what the set last gave */
    size_t differing;
    struct worst_sample worst;
    struct worst_sample *outputs; /* NULL unless outputs were compared */
    bool ends_on_worst;           /* the rest of the report is about that sample alone */
    size_t top1_count, top1_agreeing;
};

/* Takes the place of reading the job's inputs, and gives it the first sample. */
void data_set_open(struct job *job);
/* Makes a sample the job's inputs, and those of its session, whose state starts afresh. */
void data_set_load(struct job *job, size_t sample);

/* Quits unless a run on the loaded sample succeeded, and names that sample. */
void data_set_check(struct job *job, assay_status status);

assay_tensor *copy_tensor(const assay_tensor *tensor);

/* Returns whether the difference has become the worst. */
bool keep_if_worse(struct worst_sample *worst, size_t sample, const assay_difference *difference);
/* The first output that has a score for each class, and no other axis but a batch; or NULL. */
const assay_tensor *find_classes(const assay_session *session, size_t *place);
void data_set_tally_top1(struct data_set *data, const assay_tensor *ours, const assay_tensor *theirs);

/* Gives the other side's results for the job's inputs, one for each of the session's outputs, to be freed. */
typedef assay_tensor **other_side_fn(const void *user, struct job *job);
/* Compares the outputs on every sample, and leaves the worst one loaded. */
void data_set_screen(struct job *job, const assay_verify_options *options, other_side_fn *other_side, const void *user);
/* Likewise, step by step against a second model. It returns a failure only if that model is not supported. */
assay_status data_set_screen_pair(struct job *job, const struct job *second, assay_verify_options options);

/* Whether a folder within `root` has expected outputs, as ONNX's test_data_set_N beside their model do. */
bool holds_expected_folders(const char *root);
/* The folder within `root` that has the loaded sample's expected outputs. Quits if there is none. */
const char *data_set_expected_folder(const struct job *job, const char *root);

/* Prints, and records, the tally. */
void data_set_describe(const struct job *job, struct json *json);

#endif
