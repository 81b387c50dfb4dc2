/* The parameters of pooling and its kin, and of the kernels that rearrange pictures. A `y_stride` or an `x_stride` is
 * the distance between pixels, which may be more than their channels. */
#ifndef BACKENDS_CPU_KERNELS_MOVEMENT_PARAMS_H
#define BACKENDS_CPU_KERNELS_MOVEMENT_PARAMS_H

#include "backends/cpu/kernels/params.h"

/* Operands: y, x. If windows span several lines, the scratch memory holds a line of x. */
struct pool_params {
    struct slide axes[WINDOW_AXES];
    size_t channels, x_stride, y_stride;
    size_t lines, lines_per_task; /* of the output */
    bool counts_padding;
};

/* Operands of short_softmax: y, x; axis_params. The scratch memory holds this many rows. */
enum { TRANSPOSED_ROWS = 64 };

/* A reduction takes this many vectors of columns at a time where it can, to hide the latency of its additions. */
enum { WIDE_STRIPS = 4 };

/* Operands: y [outer][inner] as int64_t, x. A task is some results. */
struct arg_reduce_params {
    struct axis_params axis;
    bool find_min, last_of_ties;
};

struct resample_axis {
    size_t inputs, outputs, tap_limit;
};

/* Resizes two adjacent axes. Operands: y, x, then the taps and the counts of each axis, as resample_params has them.
 * The scratch memory holds a line of x. */
struct resample_plane_params {
    struct resample_axis down, across;
    size_t channels, y_stride;
    size_t lines, lines_per_task; /* of the output */
};

/* A transposed filter has `taps` taps for each phase of the stride. */
struct phase_axis {
    size_t stride, taps;
};

/* Operands: the plain filter [phases][outputs][inputs][taps], the transposed one. A task is some inputs. */
enum { PHASE_TASK_INPUTS = 8 };

struct phase_filter_params {
    struct phase_axis down, across;
    size_t inputs, outputs;
    size_t input_stride, output_stride, tap_stride;
};

/* Operands: y, sums [images][lines][pixels][phases][channels], [bias], [residual]. The slides are the transposed
 * convolution's, with the sums as their input. */
struct spread_phases_params {
    struct slide down, across;
    size_t channels, y_stride;
    size_t lines, lines_per_task; /* of the output */
    struct function activation;
};

#endif
