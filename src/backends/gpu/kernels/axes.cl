#include "axes_params.h"

/* Returns *rest % divisor, and leaves the quotient. */
FUNCTION int take_coordinate(int *rest, struct divisor divisor) {
    int whole = *rest;
    *rest = (int)((uint64_t)(uint32_t)whole * divisor.multiplier >> divisor.shift);
    return whole - *rest * divisor.value;
}

/* Where element `index` of the axes lies under these strides. `rank` is theirs, given apart so that a text can fix it.
 */
INLINED int strided_offset(const struct flat_axes *axes, int rank, const int32_t *strides, int index) {
    int offset = 0;
    for (int axis = 0; axis < rank - 1; axis++)
        offset += take_coordinate(&index, axes->extents[axis]) * strides[axis];
    return rank > 0 ? offset + index * strides[rank - 1] : 0;
}
