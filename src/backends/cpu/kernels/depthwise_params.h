/* The parameters of the kernel in depthwise.inc. */
#ifndef BACKENDS_CPU_KERNELS_DEPTHWISE_PARAMS_H
#define BACKENDS_CPU_KERNELS_DEPTHWISE_PARAMS_H

#include "backends/cpu/kernels/params.h"

/* Outputs are made in runs of the one length, and the last of a line in one of the other if that will do. */
enum { LONG_RUN = 7, SHORT_RUN = 4, MAX_RUN_STRIDE = 2 };

/* Operands: y, x, the filter in panels, [bias], then either [residual], or the panels and the [bias] of the expansion:
 * a pointwise convolution that comes first. */
enum { EXPANSION_WEIGHTS = GEMM_RESIDUAL, EXPANSION_BIAS };

/* A task is some lines of an image times some panels of channels. Its scratch memory holds a line of outputs and a ring
 * of padded lines of the input, all one panel deep. */
struct depthwise_ring_params {
    struct slide down, across;
    size_t channels, x_stride, y_stride;
    size_t expansion_depth; /* the channels of x if there is an expansion, and otherwise 0 */
    size_t ring_lines, line_pixels;
    size_t band_lines, task_panels;
    struct function activation, expansion_activation;
};

static inline size_t ring_scratch_pixels(const struct depthwise_ring_params *p) {
    return (size_t)p->across.output + p->ring_lines * p->line_pixels;
}

#endif
