/* Antialiased scaling. Most vision models were trained on pictures that Pillow scaled, so this rounds where Pillow
 * does: weights to 22 bits, and samples to integers after the horizontal pass and again after the vertical one. */
#include "formats/image/raster.h"

#include "base/arithmetic.h"

#include <math.h>

enum { WEIGHT_ONE = 1 << 22 };

static double triangle(double distance) {
    return distance < 1 ? 1 - distance : 0;
}

/* Keys's cubic with a = -1/2. */
static double cubic(double distance) {
    if (distance < 1)
        return (1.5 * distance - 2.5) * distance * distance + 1;
    return distance < 2 ? ((2.5 - 0.5 * distance) * distance - 4) * distance + 2 : 0;
}

static const struct filter {
    double radius;
    double (*weight)(double distance);
} FILTERS[] = {[ASSAY_BILINEAR] = {1, triangle}, [ASSAY_BICUBIC] = {2, cubic}};

/* One axis of the samples, seen as [outer][length][inner]. */
struct axis {
    size_t outer, length, inner;
    size_t scaled, kept;
};

/* The run of source cells that one result cell is a weighted sum of. */
struct taps {
    size_t first, count;
    int32_t *weights;
};

static bool find_taps(const struct axis *axis, const struct filter *filter, size_t position, struct arena *arena,
                      struct taps *taps) {
    double scale = (double)axis->length / (double)axis->scaled;
    double spread = fmax(scale, 1); /* a wider filter when shrinking is what stops aliasing */
    double centre = ((double)position + 0.5) * scale, reach = filter->radius * spread;
    taps->first = (size_t)fmax(centre - reach + 0.5, 0);
    taps->count = min_size((size_t)(centre + reach + 0.5), axis->length) - taps->first;
    taps->weights = ARENA_ARRAY(arena, int32_t, taps->count);
    if (!taps->weights)
        return false;
    double start = (double)taps->first + 0.5 - centre, total = 0;
    for (size_t i = 0; i < taps->count; i++)
        total += filter->weight(fabs(start + (double)i) / spread);
    for (size_t i = 0; i < taps->count; i++)
        taps->weights[i] = (int32_t)lround(filter->weight(fabs(start + (double)i) / spread) / total * WEIGHT_ONE);
    return true;
}

static uint16_t weigh(const struct taps *taps, const uint16_t *line, size_t stride, unsigned white) {
    int64_t sum = WEIGHT_ONE / 2;
    for (size_t i = 0; i < taps->count; i++)
        sum += (int64_t)taps->weights[i] * line[(taps->first + i) * stride];
    return (uint16_t)clamp_int(sum / WEIGHT_ONE, 0, white);
}

/* Only the cells that are kept get computed. */
static bool resample_axis(struct raster *raster, const struct axis *axis, const struct filter *filter,
                          struct arena *arena) {
    if (axis->scaled == axis->length && axis->kept == axis->length)
        return true;
    uint16_t *result = arena_data(arena, axis->outer * axis->kept * axis->inner * sizeof *result);
    struct taps *taps = ARENA_ARRAY(arena, struct taps, axis->kept);
    if (!result || !taps)
        return false;
    size_t margin = (size_t)nearbyint((double)(axis->scaled - axis->kept) / 2); /* halves to even, as torchvision */
    for (size_t k = 0; k < axis->kept; k++)
        if (!find_taps(axis, filter, margin + k, arena, &taps[k]))
            return false;

    uint16_t *next = result;
    for (size_t o = 0; o < axis->outer; o++)
        for (size_t k = 0; k < axis->kept; k++)
            for (size_t i = 0; i < axis->inner; i++)
                *next++ =
                    weigh(&taps[k], raster->samples + o * axis->length * axis->inner + i, axis->inner, raster->white);
    raster->samples = result;
    return true;
}

assay_status raster_resample(struct raster *raster, struct extent scaled, struct extent kept, assay_image_filter filter,
                             struct arena *arena, assay_error *error) {
    struct axis across = {raster->size.height, raster->size.width, raster->channels, scaled.width, kept.width};
    struct axis down = {1, raster->size.height, kept.width * raster->channels, scaled.height, kept.height};
    if (!resample_axis(raster, &across, &FILTERS[filter], arena) ||
        !resample_axis(raster, &down, &FILTERS[filter], arena))
        return fail_no_memory(error);
    raster->size = kept;
    return ASSAY_OK;
}
