/* What every product of bytes starts and ends with. The prelude says whether it IS_RECIPE. */
#include "codes.cl"
#include "exact.cl"
#include "integer_products_params.h"

/* What a byte of x, made unsigned, has to lose in that row of all batches. */
FUNCTION int x_offset_of(const struct byte_product_form *form, const GLOBAL uint8_t *zero_points, int row) {
    if (IS_RECIPE || form->zero_point_count == 0)
        return form->x.sign + form->x.zero_point;
    return zero_points[row % form->zero_point_count] ^ form->x.sign;
}

FUNCTION ints load_packed(const GLOBAL uint8_t *from) {
    return TO(int32_t, LOAD_VECTOR(LANES, from));
}

struct product_result {
    GLOBAL uint8_t *y;
    const GLOBAL int32_t *table;
    const GLOBAL float *scales, *bias;
};

#define PRODUCT_RESULT                                                                                                 \
    { OPERAND(uint8_t, 0), OPERAND(int32_t, 3), OPERAND(float, 4), OPERAND(float, 5) }

#if IS_RECIPE

/* The sums belong to `count` channels from `channel` on, and to the result's elements from `at` on. */
FUNCTION void finish_sums(const struct byte_product_form *form, struct product_result result, int at, int channel,
                          int count, ints sums) {
    const GLOBAL int32_t *entry = result.table + channel;
    int stride = form->table_stride;
    struct factors factors = {LOAD_VECTOR(LANES, entry + CHANNEL_MULTIPLIERS * stride),
                              LOAD_VECTOR(LANES, entry + CHANNEL_EXPONENTS * stride),
                              TO(uint32_t, LOAD_VECTOR(LANES, entry + CHANNEL_FRACTIONS * stride))};
    sums = wrapping_sum(sums, LOAD_VECTOR(LANES, entry + CHANNEL_BIASES * stride));
    store_bytes(result.y + at, count, stored_of(rescale(form->rule, sums, factors), form->y));
}

#else

FUNCTION void finish_sums(const struct byte_product_form *form, struct product_result result, int at, int channel,
                          int count, ints sums) {
    int32_t lanes[LANES];
    STORE_VECTOR(LANES, lanes, sums);
    for (int i = 0; i < LANES && i < count; i++) {
        if (form->scale_count == 0) {
            ((GLOBAL int32_t *)result.y)[at + i] = lanes[i];
            continue;
        }
        float real = exact_product((float)lanes[i], result.scales[form->scale_count > 1 ? channel + i : 0]);
        if (form->bias_count)
            real = exact_sum(real, result.bias[form->bias_count > 1 ? channel + i : 0]);
        ((GLOBAL float *)result.y)[at + i] = real;
    }
}

#endif
