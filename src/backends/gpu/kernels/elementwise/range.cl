#include "backends/gpu/kernels/common/elements.cl"

KERNEL(range, struct range_params) {
    int i = ITEM(0);
    if ((uint32_t)i >= (uint32_t)p.count)
        return;
    word start = joined(p.start), delta = joined(p.delta);
    store_element(OPERAND(char, 0), p.type, i,
                  p.type & TYPE_FLOAT ? word_of(fma((float)i, real_of(delta), real_of(start)))
                                      : start + (word)i * delta);
}
