#include "backends/gpu/kernels/common/elements.cl"

/* Between float32 and a 16-bit float: to, from. */
KERNEL(widening, struct widening_params) {
    int i = ITEM(0);
    if ((uint32_t)i >= (uint32_t)p.count)
        return;
    if (p.widens)
        OPERAND(float, 0)[i] = from_short_float(p.type, OPERAND(const uint16_t, 1)[i]);
    else
        OPERAND(uint16_t, 0)[i] = (uint16_t)to_short_float(p.type, OPERAND(const float, 1)[i]);
}
