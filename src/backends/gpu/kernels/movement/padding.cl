/* The prelude defines ELEMENT. */
#include "backends/gpu/kernels/movement/row_lanes.cl"
#include "ops/kinds.h"

/* The kept cell that a position of the result takes its value from, or -1 for the constant. */
FUNCTION int source_cell(int mode, struct padded_axis axis, int position) {
    int at = position - axis.begin;
    if (at >= 0 && at < axis.kept)
        return at;
    if (mode == PAD_CONSTANT)
        return -1;
    if (mode == PAD_EDGE || axis.kept == 1)
        return at < 0 ? 0 : axis.kept - 1;
    uint32_t period = mode == PAD_WRAP ? (uint32_t)axis.kept : 2u * (uint32_t)(axis.kept - 1);
    uint32_t phase = at < 0 ? period - 1u - (uint32_t)(-1 - at) % period : (uint32_t)at % period;
    return (int)(phase < (uint32_t)axis.kept ? phase : period - phase);
}

/* y, x, the constant */
KERNEL(padding, struct padding_params) {
    struct lane lane;
    if (!find_lane(p.lanes, ITEM(0), &lane))
        return;
    int offset = p.origin, rest = lane.row;
    UNROLLED
    for (int k = 0; k < MOST_AXES; k++) {
        if (k >= p.rows.rank || offset < 0)
            break;
        int cell = source_cell(p.mode, p.axes[1 + k], take_coordinate(&rest, p.rows.extents[k]));
        offset = cell < 0 ? -1 : offset + cell * p.axes[1 + k].stride;
    }
    GLOBAL ELEMENT *y = OPERAND(ELEMENT, 0) + lane.row * p.lanes.length;
    for (uint32_t i = lane.first; i < lane.end; i += (uint32_t)p.lanes.step) {
        int cell = offset < 0 ? -1 : source_cell(p.mode, p.axes[0], (int)i);
        y[i] = cell < 0 ? *OPERAND(const ELEMENT, 2) : OPERAND(const ELEMENT, 1)[offset + cell];
    }
}
