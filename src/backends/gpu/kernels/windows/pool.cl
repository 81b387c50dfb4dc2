/* Pooling. An item takes RUN neighbouring channels of one pixel. The prelude also names the type `element`, the
 * POOLING, and the value that it STARTs from. */
#include "backends/gpu/kernels/windows/reach.cl"

enum { MAXIMUM, MAXIMUM_AND_INDEX, AVERAGE, NORM };

struct pool_site {
    struct reach deep, down, across;
    int plane, channel, result;
};

FUNCTION bool beats(element term, element best) {
    return term > best || (term != term && best == best);
}

FUNCTION element include(element so_far, element term, int power) {
    if (POOLING == AVERAGE)
        return so_far + term;
    if (POOLING == NORM)
        return so_far + (power == 2   ? term * term
                         : power == 1 ? fabs((float)term)
                                      : pow(fabs((float)term), (float)power));
    return beats(term, so_far) ? term : so_far;
}

FUNCTION element conclude(element total, float divisor, int power) {
    if (POOLING == AVERAGE)
        return total / divisor;
    if (POOLING == NORM && power > 1)
        return power == 2 ? sqrt((float)total) : pow((float)total, 1 / (float)power);
    return total;
}

FUNCTION float divisor_of(const struct pool_params *p, const struct pool_site *site) {
    if (p->counts_padding)
        return fmax((float)site->deep.padded_count * (float)site->down.padded_count * (float)site->across.padded_count,
                    1.0F);
    return fmax((float)(site->deep.count * site->down.count * site->across.count), 1.0F);
}

/* Counted with channels first. `pixel` counts through the plane, and is negative for an empty window. */
FUNCTION int64_t index_of(const struct pool_params *p, const struct pool_site *site, int lane, int pixel) {
    int depth = p->axes[0].input, height = p->axes[1].input, width = p->axes[2].input;
    if (pixel < 0)
        return -1;
    if (p->has_column_major_indices)
        pixel = (pixel % width * height + pixel / width % height) * depth + pixel / width / height;
    return (site->plane * p->inner + site->channel + lane) * depth * height * width + pixel;
}

INLINED void pool_lanes(const struct pool_params *p, const struct pool_site *site, const int lanes, GLOBAL element *y,
                        GLOBAL const element *x, GLOBAL int64_t *indices) {
    element results[RUN];
    int winners[RUN];
    for (int j = 0; j < lanes; j++) {
        results[j] = START;
        winners[j] = -1;
    }
    x += site->plane * p->axes[0].input * p->axes[1].input * p->axes[2].input * p->inner + site->channel;
    for (int d = 0; d < site->deep.count; d++)
        for (int h = 0; h < site->down.count; h++) {
            int line = (site->deep.first + d * p->axes[0].dilation) * p->axes[1].input + site->down.first +
                       h * p->axes[1].dilation;
            for (int w = 0; w < site->across.count; w++) {
                int pixel = line * p->axes[2].input + site->across.first + w * p->axes[2].dilation;
                GLOBAL const element *terms = x + pixel * p->inner;
                for (int j = 0; j < lanes; j++) {
                    if (POOLING == MAXIMUM_AND_INDEX && (winners[j] < 0 || beats(terms[j], results[j])))
                        winners[j] = pixel;
                    results[j] = include(results[j], terms[j], p->power);
                }
            }
        }
    float divisor = divisor_of(p, site);
    for (int j = 0; j < lanes; j++) {
        y[site->result + j] = conclude(results[j], divisor, p->power);
        if (POOLING == MAXIMUM_AND_INDEX)
            indices[site->result + j] = index_of(p, site, j, winners[j]);
    }
}

KERNEL(pool, struct pool_params) {
    if (ITEM(0) >= p.items)
        return;
    int runs = (p.inner - 1) / RUN + 1, pixel = ITEM(0) / runs, line = pixel / p.axes[2].output;
    int slice = line / p.axes[1].output;
    struct pool_site site;
    site.across = reach_at(p.axes[2], pixel % p.axes[2].output);
    site.down = reach_at(p.axes[1], line % p.axes[1].output);
    site.deep = reach_at(p.axes[0], slice % p.axes[0].output);
    site.plane = slice / p.axes[0].output;
    site.channel = ITEM(0) % runs * RUN;
    site.result = pixel * p.inner + site.channel;
    if (p.inner - site.channel >= RUN) {
        pool_lanes(&p, &site, RUN, OPERAND(element, 0), OPERAND(const element, 1), OPERAND(int64_t, 2));
        return;
    }
    for (; site.channel < p.inner; site.channel++, site.result++)
        pool_lanes(&p, &site, 1, OPERAND(element, 0), OPERAND(const element, 1), OPERAND(int64_t, 2));
}
