#ifndef BACKENDS_GPU_KERNELS_TRAINING_SCATTER_PARAMS_H
#define BACKENDS_GPU_KERNELS_TRAINING_SCATTER_PARAMS_H

enum { SCATTER_AXES = 12, MERGED_RUNS = 16 };

/* x is a row of slices, and so are the updates. */
struct scatter_key_params {
    int32_t updates;
    int32_t extents[SCATTER_AXES]; /* of x */
    int32_t has_short_indices;
    int32_t tuple_length; /* 0 where each index has an element to itself, and the rest apply */
    int32_t rank, axis;
    int32_t index_extents[SCATTER_AXES];
};

struct scatter_merge_params {
    int32_t updates, run_length;
};

struct scatter_slice_params {
    int32_t updates, slices;
    int32_t slice_length; /* in words of four bytes */
};

#endif
