#ifndef BACKENDS_GPU_KERNELS_WINDOWS_RESAMPLE_PARAMS_H
#define BACKENDS_GPU_KERNELS_WINDOWS_RESAMPLE_PARAMS_H

/* With a tap limit of 0 there is no such axis, nor are there tables for it. */
struct resampled_axis {
    int32_t inputs, outputs, tap_limit;
};

/* Operands: y and x, as [outer][down][between][across][inner]; then for each of the two axes its taps
 * [outputs][tap_limit], and their counts. */
struct resampling_params {
    struct resampled_axis down, across;
    int32_t between, inner, items;
    float fill; /* where there are no taps */
};

/* A float holds the number of every pixel of such an axis, and of its reflection. */
enum { GRID_AXES = 3, LONGEST_GRID_AXIS = 1 << 22 };

/* Operands: y [images][channels][points], x [images][channels][pixels], grid [images][points][axes]. */
struct grid_sample_params {
    int32_t axes, sizes[GRID_AXES]; /* the last axis first, as in the grid */
    int32_t channels, points, items;
    int32_t taps; /* along each axis: 1 for the nearest pixel, 2 for linear and 4 for cubic interpolation */
    int32_t has_zeros_outside, reflects, aligns_corners;
};

#endif
