/* The host's side of kernels/common/axes.cl. */
#ifndef BACKENDS_GPU_AXES_H
#define BACKENDS_GPU_AXES_H

#include "graph/type.h"

#include "backends/gpu/kernels/common/axes_params.h"

enum { MOST_STRIDED_OPERANDS = 5 };

/* Axes, innermost first, and the strides of some operands along them. All zeros is a single element. */
struct strided_axes {
    int rank;
    int32_t extents[MOST_AXES];
    int32_t strides[MOST_STRIDED_OPERANDS][MOST_AXES];
};

/* The fewest axes that take the operands through a shape, which is not empty, in C order. */
struct strided_axes merge_axes(const assay_shape *shape, const int64_t *const *strides, size_t operand_count);
void remove_axis(struct strided_axes *axes, int axis);

/* The value is at least 1. */
struct divisor divisor_of(size_t value);
struct flat_axes flat_axes_of(const int32_t *extents, int rank);

#endif
