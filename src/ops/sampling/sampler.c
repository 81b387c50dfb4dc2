#include "ops/sampling/sampler.h"

#include "base/arithmetic.h"
#include "ops/rounding.h"

#include <string.h>

enum { MAX_AXIS_TAPS = 4, WEIGHT_ROUNDINGS = 32 };
static const size_t AXIS_TAPS[] = {[SAMPLE_LINEAR] = 2, [SAMPLE_NEAREST] = 1, [SAMPLE_CUBIC] = MAX_AXIS_TAPS};

/* Farther positions are brought in to here, where they still fit an integer. */
static const double FARTHEST = 0x1p52;

assay_status check_picture(const struct node *node, assay_error *error) {
    const assay_shape *x = input_shape(node, 0);
    if (x->rank < 3 || shape_span(x, 2, x->rank) == 0)
        return FAIL(error, ASSAY_BAD_MODEL, "an input of shape %s has no pixels to sample", shape_text(x).text);
    return ASSAY_OK;
}

size_t sampler_scratch_bytes(const struct node *node, enum sample_mode mode) {
    const assay_shape *x = input_shape(node, 0);
    size_t taps = 1;
    for (int axis = 2; axis < x->rank; axis++)
        taps *= AXIS_TAPS[mode];
    return 2 * (size_t)x->dims[1] * sizeof(struct estimate) + taps * sizeof(struct resize_tap);
}

struct sampler sampler_start(const struct evaluation *evaluation, struct grid_attrs attrs) {
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct estimate *samples = evaluation->scratch, *spare = samples + x->type.shape.dims[1];
    return (struct sampler){.x = x,
                            .attrs = attrs,
                            .bounded = evaluation->outputs[0].bounds != NULL,
                            .samples = samples,
                            .spare = spare,
                            .taps = (struct resize_tap *)(spare + x->type.shape.dims[1])};
}

/* Keys' kernel, with a = -3/4. */
static double cubic_weight(double distance) {
    const double a = -0.75;
    return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                         : a * (((distance - 5) * distance + 8) * distance - 4);
}

/* Negative for a zero. */
static int64_t pixel_for(const struct grid_attrs *attrs, int64_t index, int64_t size) {
    if (index >= 0 && index < size)
        return index;
    if (attrs->padding == OUTSIDE_ZEROS)
        return -1;
    if (attrs->padding != OUTSIDE_REFLECTION || size == 1)
        return clamp_int(index, 0, size - 1);
    int64_t period = 2 * (attrs->align_corners ? size - 1 : size), phase = (index % period + period) % period;
    return phase < size ? phase : period - phase - !attrs->align_corners;
}

static size_t find_axis_taps(const struct grid_attrs *attrs, double position, int64_t size, struct resize_tap *taps) {
    bool has_margin = attrs->padding == OUTSIDE_MARGIN;
    if (isnan(position) || (has_margin && (position < -1 || position > (double)size)))
        return 0;
    position = has_margin ? fmin(fmax(position, 0), (double)(size - 1)) : fmin(fmax(position, -FARTHEST), FARTHEST);
    double first =
        attrs->mode == SAMPLE_NEAREST ? nearbyint(position) : floor(position) - (attrs->mode == SAMPLE_CUBIC);
    size_t count = 0;
    for (size_t i = 0; i < AXIS_TAPS[attrs->mode]; i++) {
        double distance = fabs(first + (double)i - position);
        double weight = attrs->mode == SAMPLE_CUBIC ? cubic_weight(distance) : 1 - distance;
        taps[count] = (struct resize_tap){pixel_for(attrs, (int64_t)first + (int64_t)i, size),
                                          attrs->mode == SAMPLE_NEAREST ? 1 : weight};
        count += taps[count].index >= 0;
    }
    return count;
}

/* Each axis multiplies the list in place, from its end. */
static size_t find_taps(const struct sampler *sampler, const struct estimate *position) {
    const assay_shape *x = &sampler->x->type.shape;
    struct resize_tap *taps = sampler->taps, along[MAX_AXIS_TAPS];
    size_t count = 1;
    taps[0] = (struct resize_tap){0, 1};
    for (int axis = 2; axis < x->rank; axis++) {
        size_t width = find_axis_taps(&sampler->attrs, position[axis - 2].value, x->dims[axis], along);
        count *= width;
        for (size_t i = count; i-- > 0;) {
            struct resize_tap outer = taps[i / width], inner = along[i % width];
            taps[i] = (struct resize_tap){outer.index * x->dims[axis] + inner.index, outer.weight * inner.weight};
        }
    }
    return count;
}

static struct estimate combine_taps(const struct sampler *sampler, size_t tap_count, size_t first_pixel) {
    struct estimate result = {0, 0};
    double magnitude = 0;
    for (size_t i = 0; i < tap_count; i++) {
        const struct resize_tap *tap = &sampler->taps[i];
        struct estimate pixel = estimate_at(sampler->x, first_pixel + (size_t)tap->index);
        double term = tap->weight * pixel.value;
        if (!sampler->takes_largest)
            result.value += term;
        else if (i == 0 || term > result.value || isnan(term))
            result.value = term;
        result.bound += scale_bound(pixel.bound, tap->weight);
        magnitude += fabs(pixel.value); /* a small weight comes from a difference, so its error is not small */
    }
    if (sampler->bounded && sampler->attrs.mode != SAMPLE_NEAREST)
        result.bound += rounding_error(sampler->x->type.dtype, WEIGHT_ROUNDINGS, magnitude);
    return result;
}

void sample_channels(const struct sampler *sampler, size_t first_plane, size_t count, const struct estimate *position) {
    const assay_shape *x = &sampler->x->type.shape;
    size_t pixels = shape_span(x, 2, x->rank), axes = (size_t)x->rank - 2, tap_count = find_taps(sampler, position);
    struct estimate *samples = sampler->samples;
    for (size_t i = 0; i < count; i++)
        samples[i] = combine_taps(sampler, tap_count, (first_plane + i) * pixels);

    for (size_t side = 0; sampler->bounded && side < 2 * axes; side++) {
        struct estimate moved[ASSAY_MAX_RANK];
        memcpy(moved, position, axes * sizeof *moved);
        moved[side / 2].value += side % 2 ? position[side / 2].bound : -position[side / 2].bound;
        tap_count = find_taps(sampler, moved);
        for (size_t i = 0; i < count; i++)
            samples[i].bound +=
                widen_bound(0, samples[i].value, combine_taps(sampler, tap_count, (first_plane + i) * pixels).value);
    }
}
