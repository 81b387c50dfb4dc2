#include "backends/gpu/axes.h"

_Static_assert((int)MOST_AXES == (int)ASSAY_MAX_RANK, "kernels take any rank");

struct strided_axes merge_axes(const assay_shape *shape, const int64_t *const *strides, size_t operand_count) {
    struct strided_axes axes = {0};
    for (int i = shape->rank - 1; i >= 0; i--) {
        if (shape->dims[i] == 1)
            continue;
        bool merges = axes.rank > 0;
        for (size_t k = 0; merges && k < operand_count; k++)
            merges = strides[k][i] == (int64_t)axes.strides[k][axes.rank - 1] * axes.extents[axes.rank - 1];
        if (!merges) {
            for (size_t k = 0; k < operand_count; k++)
                axes.strides[k][axes.rank] = (int32_t)strides[k][i];
            axes.extents[axes.rank++] = 1;
        }
        axes.extents[axes.rank - 1] *= (int32_t)shape->dims[i];
    }
    return axes;
}

void remove_axis(struct strided_axes *axes, int axis) {
    for (axes->rank--; axis < axes->rank; axis++) {
        axes->extents[axis] = axes->extents[axis + 1];
        for (size_t k = 0; k < MOST_STRIDED_OPERANDS; k++)
            axes->strides[k][axis] = axes->strides[k][axis + 1];
    }
}

/* The multiplier exceeds 2^shift / value by less than 1, which adds less than 1 / value to the quotient. */
struct divisor divisor_of(size_t value) {
    int32_t shift = 31;
    while ((uint64_t)1 << (shift - 31) < value)
        shift++;
    return (struct divisor){(int32_t)value, (uint32_t)((((uint64_t)1 << shift) + value - 1) / value), shift};
}

struct flat_axes flat_axes_of(const int32_t *extents, int rank) {
    struct flat_axes axes = {.rank = rank};
    for (int i = 0; i < rank; i++)
        axes.extents[i] = divisor_of((size_t)extents[i]);
    return axes;
}
