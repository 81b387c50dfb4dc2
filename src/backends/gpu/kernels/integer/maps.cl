/* Tables, and conversions between floats and their codes. */
#include "backends/gpu/kernels/integer/exact.cl"
#include "backends/gpu/kernels/integer/maps_params.h"

FUNCTION int load_bits(const GLOBAL uint8_t *x, int at, bool is_wide) {
    return is_wide ? ((const GLOBAL uint16_t *)x)[at] : x[at];
}

FUNCTION void store_bits(GLOBAL uint8_t *y, int at, bool is_wide, int bits) {
    if (is_wide)
        ((GLOBAL uint16_t *)y)[at] = (uint16_t)bits;
    else
        y[at] = (uint8_t)bits;
}

KERNEL(look_up_codes, struct code_look_up_params) {
    int at = ITEM(0);
    if (at >= p.count)
        return;
    int bits = load_bits(OPERAND(uint8_t, 2), load_bits(OPERAND(uint8_t, 1), at, p.x_is_wide), p.y_is_wide);
    store_bits(OPERAND(uint8_t, 0), p.run == p.y_stride ? at : at / p.run * p.y_stride + at % p.run, p.y_is_wide, bits);
}

/* For a whole number of steps. A NaN is stored as 0, whatever the zero point. */
FUNCTION int code_of(float steps, int zero_point, int low, int high) {
    return steps == steps ? (int)fmin(fmax(steps + (float)zero_point, (float)low), (float)high) : 0;
}

FUNCTION int channel_of(const struct code_conversion_params *p, int at) {
    return p->channels > 1 ? at / p->run % p->channels : 0;
}

KERNEL(quantize, struct code_conversion_params) {
    int at = ITEM(0);
    if (at >= p.count)
        return;
    struct code_scale scale = OPERAND(struct code_scale, 2)[channel_of(&p, at)];
    float steps = exact_quotient(OPERAND(float, 1)[at], scale.scale);
    int code = code_of(p.ties_away ? round(steps) : rint(steps), scale.zero_point, p.format.low, p.format.high);
    store_bits(OPERAND(uint8_t, 0), at, p.format.is_wide, code);
}

KERNEL(dequantize, struct code_conversion_params) {
    int at = ITEM(0);
    if (at >= p.count)
        return;
    struct code_scale scale = OPERAND(struct code_scale, 2)[channel_of(&p, at)];
    int code = (load_bits(OPERAND(uint8_t, 1), at, p.format.is_wide) ^ p.format.sign) - p.format.sign;
    OPERAND(float, 0)[at] = exact_product((float)(code - scale.zero_point), scale.scale);
}

FUNCTION struct float_extent both_extents(struct float_extent a, struct float_extent b) {
    struct float_extent extent = {a.above > b.above ? a.above : b.above, a.below > b.below ? a.below : b.below};
    return extent;
}

/* That of all the items' own. */
FUNCTION struct float_extent extent_of_group(LOCAL struct float_extent *extents, struct float_extent own) {
    int item = ITEM_IN_GROUP(0);
    extents[item] = own;
    BARRIER();
    for (int half_way = GROUP_ITEMS / 2; half_way > 0; half_way /= 2) {
        if (item < half_way)
            extents[item] = both_extents(extents[item], extents[item + half_way]);
        BARRIER();
    }
    return extents[0];
}

KERNEL(measure_range, struct dynamic_range_params) {
    SHARED struct float_extent extents[GROUP_ITEMS];
    struct float_extent own = {0, 0};
    for (uint32_t at = ITEM(0); at < (uint32_t)p.count; at += GROUP_ITEMS * p.extents) {
        uint32_t bits = OPERAND(uint32_t, 1)[at], size = bits & ~SIGN_BIT;
        bool is_below = bits != size && size <= INFINITY_BITS;
        struct float_extent element = {is_below ? 0 : size, is_below ? size : 0};
        own = both_extents(own, element);
    }
    own = extent_of_group(extents, own);
    if (ITEM_IN_GROUP(0) == 0)
        OPERAND(struct float_extent, 0)[GROUP(0)] = own;
}

/* There are at most GROUP_ITEMS extents, which each group merges for itself. */
KERNEL(quantize_by_range, struct dynamic_range_params) {
    SHARED struct float_extent extents[GROUP_ITEMS];
    struct float_extent own = OPERAND(struct float_extent, 2)[ITEM_IN_GROUP(0) % p.extents];
    struct float_extent all = extent_of_group(extents, own);
    float below = FLOAT_FROM_BITS(all.below);
    float scale = all.above | all.below ? exact_quotient(exact_sum(FLOAT_FROM_BITS(all.above), below), 255) : 1;
    int zero_point = code_of(rint(exact_quotient(below, scale)), 0, 0, 255);
    for (uint32_t at = ITEM(0); at < (uint32_t)p.count; at += GROUP_ITEMS * GROUP_COUNT())
        OPERAND(uint8_t, 0)
    [at] = (uint8_t)code_of(rint(exact_quotient(OPERAND(float, 1)[at], scale)), zero_point, 0, 255);
    if (ITEM(0) == 0) {
        *OPERAND(float, 3) = scale;
        *OPERAND(uint8_t, 4) = (uint8_t)zero_point;
    }
}
