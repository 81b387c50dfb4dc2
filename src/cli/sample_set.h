/* The unlabelled samples that --data names. Only one file for each input is in memory at a time. */
#ifndef CLI_SAMPLE_SET_H
#define CLI_SAMPLE_SET_H

#include "job.h"

struct sample_set {
    assay_samples samples; /* a file that cannot be read ends the program */
    size_t available;      /* before the limit */
    size_t last_read;

    const struct job *job;
    struct sample_feed *feeds; /* by input */
};

/* `data` are words of the form [NAME=]PATH. A path is an array of samples, a picture, or a folder of pictures, arrays,
 * archives and folders; one that holds input_N files is a single sample. An input with one sample keeps it throughout.
 * A `limit` other than 0 takes so many, evenly spread. Apply --shape first. */
struct sample_set *sample_set_open(const struct job *job, struct words data, size_t limit);
void sample_set_close(struct sample_set *set);

/* "cats/tom.png", "digits.npy[17]" */
const char *sample_name(const struct sample_set *set, size_t sample);

#endif
