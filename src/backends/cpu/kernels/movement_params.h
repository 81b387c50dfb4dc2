/* The parameters of pooling, and of the kernels that rearrange pictures. A `y_stride` or an `x_stride` is the distance
 * between pixels, which may be more than their channels. */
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

#endif
