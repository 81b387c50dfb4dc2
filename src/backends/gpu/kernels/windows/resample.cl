/* Resizing along one or two axes. An item takes RUN neighbouring channels of one pixel. The prelude also names the type
 * `element`, and says whether the result INTERPOLATES or only picks. */
#include "backends/gpu/kernels/windows/resample_params.h"

/* As the host lays them out. */
struct resample_tap {
    int32_t index;
    float weight;
};

struct taps {
    GLOBAL const struct resample_tap *list;
    int count;
};

FUNCTION int line_under(const struct resampling_params *p, struct taps down, int tap) {
    return p->down.tap_limit ? down.list[tap].index * p->between * p->across.inputs : 0;
}

/* x is at the first channel, in the first row and column of the plane. */
INLINED void resample_lanes(const struct resampling_params *p, struct taps down, struct taps across, const int lanes,
                            GLOBAL element *y, GLOBAL const element *x) {
    if (!down.count || !across.count) {
        for (int j = 0; j < lanes; j++)
            y[j] = (element)p->fill;
        return;
    }
#if INTERPOLATES
    float sums[RUN] = {0};
    for (int i = 0; i < down.count; i++) {
        int line = line_under(p, down, i);
        float line_weight = p->down.tap_limit ? down.list[i].weight : 1;
        for (int k = 0; k < across.count; k++) {
            GLOBAL const float *terms = x + (line + across.list[k].index) * p->inner;
            for (int j = 0; j < lanes; j++)
                sums[j] = fma(terms[j], line_weight * across.list[k].weight, sums[j]);
        }
    }
    for (int j = 0; j < lanes; j++)
        y[j] = sums[j];
#else
    x += (line_under(p, down, 0) + across.list[0].index) * p->inner;
    for (int j = 0; j < lanes; j++)
        y[j] = x[j];
#endif
}

KERNEL(resample, struct resampling_params) {
    if (ITEM(0) >= p.items)
        return;
    int runs = (p.inner - 1) / RUN + 1, pixel = ITEM(0) / runs, channel = ITEM(0) % runs * RUN;
    int column = pixel % p.across.outputs, line = pixel / p.across.outputs;
    int row = line / p.between % p.down.outputs, plane = line / p.between / p.down.outputs;
    struct taps down = {OPERAND(const struct resample_tap, 2) + (size_t)row * p.down.tap_limit,
                        p.down.tap_limit ? OPERAND(const int32_t, 3)[row] : 1};
    struct taps across = {OPERAND(const struct resample_tap, 4) + (size_t)column * p.across.tap_limit,
                          OPERAND(const int32_t, 5)[column]};
    GLOBAL element *y = OPERAND(element, 0) + pixel * p.inner;
    GLOBAL const element *x =
        OPERAND(const element, 1) + (plane * p.down.inputs * p.between + line % p.between) * p.across.inputs * p.inner;
    if (p.inner - channel >= RUN) {
        resample_lanes(&p, down, across, RUN, y + channel, x + channel);
        return;
    }
    for (; channel < p.inner; channel++)
        resample_lanes(&p, down, across, 1, y + channel, x + channel);
}
