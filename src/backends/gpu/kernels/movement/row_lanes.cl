#include "backends/gpu/kernels/common/axes.cl"
#include "backends/gpu/kernels/movement/movement_params.h"

/* Unsigned, so that a step past the end of the longest row does not overflow. */
struct lane {
    int row;
    uint32_t first, end;
};

/* False for an item past the last. */
FUNCTION bool find_lane(struct row_lanes lanes, int item, struct lane *lane) {
    if ((uint32_t)item >= (uint32_t)lanes.items)
        return false;
    lane->row = item;
    lane->first = (uint32_t)(take_coordinate(&lane->row, lanes.lanes) * lanes.lane_step);
    uint32_t end = lane->first + (uint32_t)lanes.span;
    lane->end = end < (uint32_t)lanes.length ? end : (uint32_t)lanes.length;
    return true;
}
