#include "backends/gpu/kernels/common/axes_params.h"

/* Returns *rest % divisor, and leaves the quotient. */
FUNCTION int take_coordinate(int *rest, struct divisor divisor) {
    int whole = *rest;
    *rest = (int)((uint64_t)(uint32_t)whole * divisor.multiplier >> divisor.shift);
    return whole - *rest * divisor.value;
}

/* Where element `index` of the axes lies under these strides. `rank` is theirs, given apart so that a text can fix it.
 * The loop is unrolled because, for one variable index into the parameters, some compilers give each item a copy of
 * them all in memory. */
INLINED int strided_offset(const struct flat_axes *axes, int rank, const int32_t *strides, int index) {
    int offset = 0;
    UNROLLED
    for (int axis = 0; axis < MOST_AXES; axis++)
        if (axis < rank)
            offset += (axis == rank - 1 ? index : take_coordinate(&index, axes->extents[axis])) * strides[axis];
    return offset;
}
