/* Turns a row of attention's scores into weights. A group of ITEMS items, a power of two, takes one row. */
#include "backends/gpu/kernels/common/lanes.cl"
#include "backends/gpu/kernels/products/attention_params.h"

INLINED float join_two(float a, float b, bool adds) {
    return adds ? a + b : b > a ? b : a;
}

/* The sum or the largest of all lanes of all items, in a fixed order. */
INLINED float join_row(floats own, bool adds, LOCAL float *shared) {
    float lanes[LANES];
    STORE_VECTOR(LANES, lanes, own);
    UNROLLED
    for (int apart = LANES / 2; apart > 0; apart /= 2)
        for (int i = 0; i < apart; i++)
            lanes[i] = join_two(lanes[i], lanes[i + apart], adds);
    int item = ITEM_IN_GROUP(0);
    shared[item] = lanes[0];
    for (int apart = ITEMS / 2; apart > 0; apart /= 2) {
        BARRIER();
        if (item < apart)
            shared[item] = join_two(shared[item], shared[item + apart], adds);
    }
    BARRIER();
    return shared[0];
}

/* Lanes from `count` on become `filler`. */
INLINED floats fill_rest(floats x, int count, float filler) {
    if (count >= LANES)
        return x;
    float lanes[LANES];
    STORE_VECTOR(LANES, lanes, x);
    for (int i = 0; i < LANES; i++)
        lanes[i] = i < count ? lanes[i] : filler;
    return LOAD_VECTOR(LANES, lanes);
}

INLINED floats fill_hidden(const struct weighing_params *p, floats x, const GLOBAL uint8_t *condition, int count) {
    float lanes[LANES];
    STORE_VECTOR(LANES, lanes, x);
    for (int i = 0; i < LANES; i++)
        lanes[i] = i < count && (condition[i] != 0) == p->fills_where ? p->filler : lanes[i];
    return LOAD_VECTOR(LANES, lanes);
}

KERNEL(weigh_scores, struct weighing_params) {
    SHARED float peaks[ITEMS], totals[ITEMS];
    GLOBAL float *scores = OPERAND(float, 0) + (size_t)GROUP(0) * p.keys;
    int bias = 0, condition = 0;
    UNROLLED
    for (int i = SCORE_LOOPS - 1, row = GROUP(0); i >= 0; i--)
        if (row > 0) {
            bias += row % p.extents[i] * p.bias_strides[i];
            condition += row % p.extents[i] * p.condition_strides[i];
            row /= p.extents[i];
        }
    const int first = ITEM_IN_GROUP(0) * LANES, stride = ITEMS * LANES;

    floats largest = splat(-INFINITY);
    for (int key = first; key < p.keys; key += stride) {
        floats x = load_lanes(scores + key, p.keys - key) * splat(p.scale);
        if (p.has_condition)
            x = fill_hidden(&p, x, OPERAND(const uint8_t, 2) + condition + key, p.keys - key);
        if (p.has_bias)
            x += load_lanes(OPERAND(const float, 1) + bias + key, p.keys - key);
        store_lanes(scores + key, x, p.keys - key);
        x = fill_rest(x, p.keys - key, -INFINITY);
        largest = x > largest ? x : largest;
    }
    float peak = join_row(largest, false, peaks);

    floats sums = splat(0.0f);
    for (int key = first; key < p.keys; key += stride) {
        floats x = exp(load_lanes(scores + key, p.keys - key) - splat(peak));
        store_lanes(scores + key, x, p.keys - key);
        sums += fill_rest(x, p.keys - key, 0.0f);
    }
    float total = join_row(sums, true, totals);

    for (int key = first; key < p.keys; key += stride) {
        floats x = load_lanes(scores + key, p.keys - key) * splat(1.0f / total);
        store_lanes(scores + key, p.zeroes_nan && isnan(total) ? splat(0.0f) : x, p.keys - key);
    }
}
