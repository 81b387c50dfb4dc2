#include "backends/gpu/kernels/windows/pool_params.h"

/* A window along one axis: its taps that fall on the input, and how many fall on the input or its padding. */
struct reach {
    int first, count, padded_count;
};

FUNCTION int taps_before(struct pool_axis axis, int start, int limit) {
    if (limit <= start)
        return 0;
    int taps = axis.dilation == 1 ? limit - start : (limit - start - 1) / axis.dilation + 1;
    return taps < axis.size ? taps : axis.size;
}

FUNCTION struct reach reach_at(struct pool_axis axis, int position) {
    int start = position * axis.stride - axis.pad_begin, skipped = taps_before(axis, start, 0);
    struct reach reach = {start + skipped * axis.dilation, taps_before(axis, start, axis.input) - skipped,
                          taps_before(axis, start, axis.input + axis.pad_end)};
    return reach;
}
