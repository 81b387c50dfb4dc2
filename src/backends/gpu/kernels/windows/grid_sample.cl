/* Sampling a picture at positions that come from data. An item takes RUN channels at one point. */
#include "backends/gpu/kernels/windows/resample_params.h"

/* Where the first tap lies along an axis, and how far the position is past it. */
struct grid_reach {
    int first, count;
    float offset;
};

FUNCTION int reflection_period(struct grid_sample_params p, int size) {
    return 2 * (size - p.aligns_corners);
}

FUNCTION float to_pixels(struct grid_sample_params p, float coordinate, int size) {
    return ((coordinate + 1) * (float)(size - p.aligns_corners) - (float)!p.aligns_corners) * 0.5F;
}

FUNCTION struct grid_reach grid_reach(struct grid_sample_params p, float coordinate, int size) {
    const float farthest = 0x1p52F;
    float position = to_pixels(p, coordinate, size);
    /* Reflections repeat when a coordinate grows by 4. Taking that off is exact, and keeps the fraction that a far
     * position would lose. The nearest pixel is by definition that of the rounded position. */
    if (p.reflects && p.taps > 1 && fabs(position) < farthest)
        position = to_pixels(p, fmod(coordinate, 4.0F), size);
    struct grid_reach reach = {0, isnan(position) ? 0 : p.taps, 0};
    position = fmin(fmax(position, -farthest), farthest);
    float whole = p.taps == 1 ? rint(position) : floor(position);
    reach.offset = position - whole + (float)(p.taps == 4);
    /* Far positions are brought in to where they meet the same pixels. */
    if (p.reflects && size > 1)
        whole = fmod(whole, (float)reflection_period(p, size));
    else
        whole = fmin(fmax(whole, -4.0F), (float)(size + 4));
    reach.first = (int)whole - (p.taps == 4);
    return reach;
}

/* Negative for a zero. */
FUNCTION int pixel_for(struct grid_sample_params p, int index, int size) {
    if (index >= 0 && index < size)
        return index;
    if (p.has_zeros_outside)
        return -1;
    if (!p.reflects || size == 1)
        return index < 0 ? 0 : size - 1;
    int period = reflection_period(p, size), phase = (index % period + period) % period;
    return phase < size ? phase : period - phase - !p.aligns_corners;
}

/* A triangle, or Keys's cubic with a = -3/4. */
FUNCTION float tap_weight(struct grid_reach reach, int tap) {
    float d = fabs(reach.offset - (float)tap);
    if (reach.count < 4)
        return reach.count == 1 ? 1 : 1 - d;
    return d <= 1 ? (d - 1) * (1.25F * d * d - d - 1) : -0.75F * (d - 1) * (d - 2) * (d - 2);
}

KERNEL(grid_sample, struct grid_sample_params) {
    if (ITEM(0) >= p.items)
        return;
    int runs = (p.channels - 1) / RUN + 1, point = ITEM(0) % p.points, image = ITEM(0) / p.points / runs;
    int channel = ITEM(0) / p.points % runs * RUN, pixels = p.sizes[0] * p.sizes[1] * p.sizes[2];
    GLOBAL const float *x = OPERAND(const float, 1) + (image * p.channels + channel) * pixels;
    GLOBAL const float *coordinates = OPERAND(const float, 2) + (image * p.points + point) * p.axes;
    const struct grid_reach absent = {0, 1, 0};
    struct grid_reach across = grid_reach(p, coordinates[0], p.sizes[0]);
    struct grid_reach down = p.axes > 1 ? grid_reach(p, coordinates[1], p.sizes[1]) : absent;
    struct grid_reach deep = p.axes > 2 ? grid_reach(p, coordinates[2], p.sizes[2]) : absent;

    float sums[RUN] = {0};
    for (int d = 0; d < deep.count; d++)
        for (int h = 0; h < down.count; h++) {
            int slice = pixel_for(p, deep.first + d, p.sizes[2]), row = pixel_for(p, down.first + h, p.sizes[1]);
            for (int w = 0; w < across.count; w++) {
                int column = pixel_for(p, across.first + w, p.sizes[0]);
                if (slice < 0 || row < 0 || column < 0)
                    continue;
                int pixel = (slice * p.sizes[1] + row) * p.sizes[0] + column;
                float weight = tap_weight(deep, d) * tap_weight(down, h) * tap_weight(across, w);
                for (int j = 0; j < RUN; j++)
                    if (j < p.channels - channel)
                        sums[j] = fma(weight, x[j * pixels + pixel], sums[j]);
            }
        }
    for (int j = 0; j < RUN; j++)
        if (j < p.channels - channel)
            OPERAND(float, 0)[(image * p.channels + channel + j) * p.points + point] = sums[j];
}
