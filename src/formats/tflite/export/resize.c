/* A resize becomes one of TFLite's two if that reads the very same cells, and otherwise a sum of gathers. */
#include "formats/tflite/export/draft.h"

#include <math.h>

enum sampling { FROM_CORNER, ALIGN_CORNERS, HALF_PIXEL, SAMPLING_COUNT };
/* Every position along a side is compared. That needs no memory, so nothing else would bound its time. */
enum { LONGEST_SIDE = 1 << 20 };

/* Where TFLite reads for an output position, in its own float arithmetic. */
static double sampled_coordinate(enum sampling sampling, bool nearest, int64_t input, int64_t output,
                                 int64_t position) {
    bool aligned = sampling == ALIGN_CORNERS && output > 1;
    float scale = (float)(input - aligned) / (float)(output - aligned), offset = sampling == HALF_PIXEL ? 0.5F : 0;
    float coordinate = ((float)position + offset) * scale;
    if (nearest)
        coordinate = sampling == ALIGN_CORNERS ? roundf(coordinate) : floorf(coordinate);
    else
        coordinate -= offset;
    return fmin(fmax(coordinate, 0), (double)input - 1);
}

static bool samples_alike(const struct node *node, int axis, enum sampling sampling, bool nearest) {
    int64_t input = input_shape(node, RESIZE_X)->dims[axis], output = output_shape(node, 0)->dims[axis];
    struct resize_tap taps[2];
    if (resize_tap_limit(node, axis) > COUNT_OF(taps))
        return false;
    double float_rounding = nearest ? 0 : (double)input * 0x1p-22;
    for (int64_t position = 0; position < output; position++) {
        size_t count = resize_taps(node, axis, position, taps);
        double coordinate = 0;
        for (size_t i = 0; i < count; i++)
            coordinate += (double)taps[i].index * taps[i].weight;
        if (count == 0 ||
            fabs(coordinate - sampled_coordinate(sampling, nearest, input, output, position)) > float_rounding)
            return false;
    }
    return true;
}

static struct operand gather_along(struct draft *draft, const struct node *node, struct operand x, int axis) {
    size_t limit = resize_tap_limit(node, axis), length = (size_t)output_shape(node, 0)->dims[axis];
    struct resize_tap *taps = draft_allocate(draft, limit, sizeof *taps);
    int32_t *indices = draft_allocate(draft, limit, length * sizeof *indices);
    float *weights = draft_allocate(draft, limit, length * sizeof *weights);
    if (!taps || !indices || !weights)
        return x;
    for (size_t position = 0; position < length; position++) {
        size_t count = resize_taps(node, axis, (int64_t)position, taps);
        if (count == 0)
            return draft_refuse(draft, "a resize that extrapolates");
        for (size_t i = 0; i < limit; i++) {
            indices[i * length + position] = (int32_t)taps[i < count ? i : 0].index;
            weights[i * length + position] = i < count ? (float)taps[i].weight : 0;
        }
    }
    if (limit == 1)
        return draft_gather(draft, x, axis, indices, (int64_t)length);

    struct operand sum = x, factors = {.dtype = ASSAY_FLOAT32, .shape = {x.shape.rank - axis, {(int64_t)length}}};
    for (int i = 1; i < factors.shape.rank; i++)
        factors.shape.dims[i] = 1;
    for (size_t i = 0; i < limit; i++) {
        factors.data = weights + i * length;
        struct operand cells = draft_gather(draft, x, axis, indices + i * length, (int64_t)length);
        struct operand term = draft_binary(draft, TFLITE_MUL, cells, factors);
        sum = i == 0 ? term : draft_binary(draft, TFLITE_ADD, sum, term);
    }
    return sum;
}

struct operand draft_resize(struct draft *draft, const struct node *node) {
    const struct resize_attrs *attrs = node->attrs;
    struct operand x = draft_value(draft, node->inputs[RESIZE_X]);
    struct operand result = {.dtype = x.dtype, .shape = *output_shape(node, 0)};
    if ((x.dtype != ASSAY_FLOAT32 && !x.quantization) || shape_count(&result.shape) == 0)
        return draft_refuse(draft, "a resize of plain integers, or to nothing");
    bool nearest = attrs->mode == RESIZE_NEAREST;
    bool is_image = x.shape.rank == 4 && !resize_tap_limit(node, 0) && !resize_tap_limit(node, 3) &&
                    result.shape.dims[1] <= LONGEST_SIDE && result.shape.dims[2] <= LONGEST_SIDE;
    for (int sampling = 0; is_image && attrs->mode != RESIZE_CUBIC && sampling < SAMPLING_COUNT; sampling++) {
        if (!samples_alike(node, 1, sampling, nearest) || !samples_alike(node, 2, sampling, nearest))
            continue;
        struct operand size = draft_ints(draft, result.shape.dims + 1, 2);
        bool aligned = sampling == ALIGN_CORNERS, centred = sampling == HALF_PIXEL;
        return nearest ? DRAFT(draft, TFLITE_RESIZE_NEAREST_NEIGHBOR, OPTIONS(aligned, centred), result, x, size)
                       : DRAFT(draft, TFLITE_RESIZE_BILINEAR, OPTIONS(0, 0, aligned, centred), result, x, size);
    }
    for (int axis = 0; axis < result.shape.rank; axis++)
        if (resize_tap_limit(node, axis))
            x = gather_along(draft, node, x, axis);
    return x;
}
