/* Every kind of gather. The executor has checked the indices. The prelude defines ELEMENT. */
#include "backends/gpu/kernels/movement/row_lanes.cl"

/* y, x, indices */
KERNEL(indexed_copy, struct indexed_copy_params) {
    struct lane lane;
    if (!find_lane(p.lanes, ITEM(0), &lane))
        return;
    int offset = strided_offset(&p.rows, p.rows.rank, p.x_strides + 1, lane.row);
    int tuple = strided_offset(&p.rows, p.rows.rank, p.index_strides + 1, lane.row);
    UNROLLED
    for (int k = 0; k < MOST_AXES; k++) {
        if (k >= p.tuple_length)
            continue;
        int index =
            p.has_short_indices ? OPERAND(const int32_t, 2)[tuple + k] : (int)OPERAND(const int64_t, 2)[tuple + k];
        offset += (index < 0 ? index + p.indexed_extents[k] : index) * p.indexed_strides[k];
    }
    GLOBAL ELEMENT *y = OPERAND(ELEMENT, 0) + lane.row * p.lanes.length;
    GLOBAL const ELEMENT *x = OPERAND(const ELEMENT, 1) + offset;
    for (uint32_t i = lane.first; i < lane.end; i += (uint32_t)p.lanes.step)
        y[i] = x[(int)i * p.x_strides[0]];
}
