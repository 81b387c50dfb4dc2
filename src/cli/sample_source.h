/* The samples for one input of a model: an array or pictures, fitted to that input one at a time as they are read. */
#ifndef CLI_SAMPLE_SOURCE_H
#define CLI_SAMPLE_SOURCE_H

#include "job.h"

struct sample_source {
    const char *path;
    size_t count;
    assay_tensor sample; /* the type and shape of a batch of one */

    assay_tensor *array; /* the caller's to free */
    /* For bytes that become floats: the value of each in each channel, which changes every `run` elements. */
    float (*levels)[UINT8_MAX + 1];
    size_t channels, run;

    const char **pictures;
    assay_image_options image;
};

/* FILE or ARCHIVE:MEMBER. Of an archive, the first that it has of `members`, which end with NULL, or its only one. */
assay_status read_array(const char *word, const char *const *members, assay_dtype raw_dtype,
                        const assay_shape *raw_shape, assay_tensor **array, assay_error *error);

assay_tensor *read_input_array(const struct job *job, size_t input, const char *word);

/* The array is `count` samples of that shape. */
struct sample_source source_from_pieces(const struct job *job, size_t input, const char *word, assay_tensor *array,
                                        size_t count, const assay_shape *shape);
/* A sample for each index of the array's first axis. */
struct sample_source source_from_rows(const struct job *job, size_t input, const char *word, assay_tensor *array);
/* The same, for the array that `word` names. */
struct sample_source source_from_array(const struct job *job, size_t input, const char *word);
/* The first picture settles what `shape` leaves open. */
struct sample_source source_from_pictures(const struct job *job, assay_shape shape, const char *root,
                                          struct words pictures);
assay_status source_read(const struct sample_source *source, size_t index, void *data, assay_error *error);

static inline size_t tensor_bytes(const assay_tensor *tensor) {
    return assay_tensor_count(tensor) * assay_dtype_size(tensor->dtype);
}

#endif
