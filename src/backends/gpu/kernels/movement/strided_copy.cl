/* The prelude defines ELEMENT. */
#include "backends/gpu/kernels/movement/row_lanes.cl"

/* to, from */
KERNEL(strided_copy, struct strided_copy_params) {
    struct lane lane;
    if (!find_lane(p.lanes, ITEM(0), &lane))
        return;
    GLOBAL ELEMENT *to = OPERAND(ELEMENT, 0) + strided_offset(&p.rows, p.rows.rank, p.to_strides + 1, lane.row);
    GLOBAL const ELEMENT *from =
        OPERAND(const ELEMENT, 1) + strided_offset(&p.rows, p.rows.rank, p.from_strides + 1, lane.row);
    for (uint32_t i = lane.first; i < lane.end; i += (uint32_t)p.lanes.step)
        to[(int)i * p.to_strides[0]] = from[(int)i * p.from_strides[0]];
}
