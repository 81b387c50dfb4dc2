/* What every product of bytes starts and ends with. The prelude gives ITEM_ROWS, and says whether it IS_RECIPE. */
#include "backends/gpu/kernels/integer/codes.cl"
#include "backends/gpu/kernels/integer/exact.cl"
#include "backends/gpu/kernels/integer/products_params.h"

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

/* Where an item's sums belong: `count` channels from `channel` on, in each of `rows` rows that lie `stride` apart. */
struct sums_place {
    int at, stride, rows, channel, count;
};

#if IS_RECIPE

INLINED void finish_rows(const struct byte_product_form *form, struct product_result result, struct sums_place place,
                         const ints *sums) {
    const GLOBAL int32_t *entry = result.table + place.channel;
    int stride = form->table_stride;
    struct factors factors = {LOAD_VECTOR(LANES, entry + CHANNEL_MULTIPLIERS * stride),
                              LOAD_VECTOR(LANES, entry + CHANNEL_EXPONENTS * stride),
                              TO(uint32_t, LOAD_VECTOR(LANES, entry + CHANNEL_FRACTIONS * stride))};
    ints biases = LOAD_VECTOR(LANES, entry + CHANNEL_BIASES * stride);
    for (int i = 0; i < place.rows; i++)
        store_bytes(result.y + place.at + i * place.stride, place.count,
                    stored_of(rescale(form->rule, wrapping_sum(sums[i], biases), factors), form->y));
}

#else

FUNCTION float real_of(const struct byte_product_form *form, struct product_result result, int channel, int sum) {
    float real = exact_product((float)sum, result.scales[form->scale_count > 1 ? channel : 0]);
    return form->bias_count ? exact_sum(real, result.bias[form->bias_count > 1 ? channel : 0]) : real;
}

INLINED void finish_rows(const struct byte_product_form *form, struct product_result result, struct sums_place place,
                         const ints *sums) {
    for (int i = 0; i < place.rows; i++) {
        int32_t lanes[LANES], at = place.at + i * place.stride;
        STORE_VECTOR(LANES, lanes, sums[i]);
        for (int lane = 0; lane < LANES && lane < place.count; lane++)
            if (form->scale_count)
                ((GLOBAL float *)result.y)[at + lane] = real_of(form, result, place.channel + lane, lanes[lane]);
            else
                ((GLOBAL int32_t *)result.y)[at + lane] = lanes[lane];
    }
}

#endif

/* A variable index into the sums themselves would keep them out of registers all along. */
INLINED void finish_sums(const struct byte_product_form *form, struct product_result result, struct sums_place place,
                         const ints sums[ITEM_ROWS]) {
    ints copy[ITEM_ROWS];
    UNROLLED
    for (int i = 0; i < ITEM_ROWS; i++)
        copy[i] = sums[i];
    place.rows = place.rows < ITEM_ROWS ? place.rows : ITEM_ROWS;
    finish_rows(form, result, place, copy);
}
