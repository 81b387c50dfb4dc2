/* Taking an item's number apart into coordinates. */
#ifndef KERNELS_AXES_PARAMS_H
#define KERNELS_AXES_PARAMS_H

enum { MOST_AXES = 12 };

/* GPUs have no instruction to divide integers. For n below 2^31, n / value is n * multiplier >> shift. */
struct divisor {
    int32_t value;
    uint32_t multiplier;
    int32_t shift;
};

/* The innermost comes first, here and in the strides that go with them. */
struct flat_axes {
    int32_t rank;
    struct divisor extents[MOST_AXES];
};

#endif
