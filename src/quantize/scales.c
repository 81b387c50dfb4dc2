#include "quantize/scales.h"

#include "ops/ops.h"

#include <math.h>

enum { STEPS = 255, LARGEST_WEIGHT = 127 };

/* The product of two such scales is still a normal float. */
static const double SMALLEST_SCALE = 0x1p-60;
/* Of the layer's largest. Runtimes refuse a rescaling factor that is too small for their fixed point. */
static const double SMALLEST_RELATIVE_SCALE = 0x1p-20;
/* Together they leave a 32-bit sum room for rounding, which can double a weight, and for the input's zero point. */
static const double LARGEST_BIAS = 0x1p28, LARGEST_SUM = 0x1p29;

struct byte_scale scale_for_range(struct range range) {
    range = range_union(range, (struct range){0, 0});
    double span = range.low == range.high ? 1 : (double)range.high - range.low;
    float scale = (float)fmax(span / STEPS, SMALLEST_SCALE);
    /* A runtime drops a clip before the quantiser only if no level lies beyond it. */
    if ((double)scale * STEPS > span && scale > SMALLEST_SCALE)
        scale = nextafterf(scale, 0);
    return (struct byte_scale){scale, (int32_t)fminf(rintf(-range.low / scale), STEPS) + INT8_MIN};
}

/* The weights are [any][count][run]. */
struct channels {
    size_t count, run, total;
};

static struct channels channels_of(const struct float_weights *floats) {
    const assay_shape *shape = &floats->shape;
    size_t total = shape_count(shape);
    if (floats->channel_axis < 0)
        return (struct channels){1, total, total};
    return (struct channels){(size_t)shape->dims[floats->channel_axis],
                             shape_span(shape, floats->channel_axis + 1, shape->rank), total};
}

struct magnitudes {
    double largest, sum, bias;
};

static void measure_channels(const struct float_weights *floats, struct channels channels,
                             struct magnitudes *magnitudes) {
    for (size_t i = 0, c = 0; i < channels.total; c = c + 1 < channels.count ? c + 1 : 0) {
        for (size_t end = i + channels.run; i < end; i++) {
            double magnitude = fabsf(load_float(floats->weights, i));
            magnitudes[c].largest = magnitude > magnitudes[c].largest ? magnitude : magnitudes[c].largest;
            magnitudes[c].sum += magnitude;
        }
    }
    /* With one scale for all, the sums are still those of single channels. */
    if (floats->channel_axis < 0)
        magnitudes->sum = isfinite(magnitudes->sum) ? 0 : NAN;
    for (size_t i = 0; floats->bias && i < floats->bias_count; i++) {
        double magnitude = fabsf(load_float(floats->bias, i)), *largest = &magnitudes[i % channels.count].bias;
        *largest = magnitude > *largest || isnan(magnitude) ? magnitude : *largest;
    }
}

/* False if something is not finite. */
static bool choose_scales(const struct magnitudes *magnitudes, size_t count, float input_scale, float *scales) {
    double largest = 0;
    for (size_t c = 0; c < count; c++)
        largest = fmax(largest, magnitudes[c].largest);
    double smallest = fmax((largest > 0 ? largest : 1) / LARGEST_WEIGHT * SMALLEST_RELATIVE_SCALE, SMALLEST_SCALE);
    for (size_t c = 0; c < count; c++) {
        const struct magnitudes *own = &magnitudes[c];
        double against_overflow = fmax(own->bias / input_scale / LARGEST_BIAS, own->sum * STEPS / LARGEST_SUM);
        scales[c] = (float)fmax(fmax(own->largest / LARGEST_WEIGHT, against_overflow), smallest);
        if (!isfinite(own->sum + own->bias) || !isfinite(scales[c] * input_scale))
            return false;
    }
    return true;
}

assay_status quantize_weights(const struct float_weights *floats, struct arena *arena, struct integer_weights *integers,
                              assay_error *error) {
    struct channels channels = channels_of(floats);
    struct magnitudes *magnitudes = ARENA_ARRAY(arena, struct magnitudes, channels.count);
    *integers = (struct integer_weights){.weights = arena_data(arena, channels.total),
                                         .scale_count = channels.count,
                                         .scales = ARENA_ARRAY(arena, float, channels.count),
                                         .bias = floats->bias ? ARENA_ARRAY(arena, int32_t, floats->bias_count) : NULL,
                                         .bias_scales = ARENA_ARRAY(arena, float, channels.count)};
    if (!magnitudes || !integers->weights || !integers->scales || (floats->bias && !integers->bias) ||
        !integers->bias_scales)
        return fail_no_memory(error);
    if (channels.total == 0)
        return FAIL(error, ASSAY_UNSUPPORTED, "its weights are empty");
    measure_channels(floats, channels, magnitudes);
    if (!choose_scales(magnitudes, channels.count, floats->input_scale, integers->scales))
        return FAIL(error, ASSAY_BAD_MODEL, "its weights or its bias hold a NaN or an infinity, which no integer can");
    for (size_t i = 0, c = 0; i < channels.total; c = c + 1 < channels.count ? c + 1 : 0)
        for (size_t end = i + channels.run; i < end; i++)
            integers->weights[i] = (int8_t)lrintf(load_float(floats->weights, i) / integers->scales[c]);
    for (size_t c = 0; c < channels.count; c++)
        integers->bias_scales[c] = floats->input_scale * integers->scales[c];
    for (size_t i = 0; floats->bias && i < floats->bias_count; i++)
        integers->bias[i] =
            (int32_t)rint((double)load_float(floats->bias, i) / integers->bias_scales[i % channels.count]);
    return ASSAY_OK;
}

/* Where the weights of one output channel lie: `taps` of them for each of `inputs` channels. */
struct filter_layout {
    size_t inputs, taps, groups;
    size_t output_stride, input_stride, tap_stride;
};

static struct filter_layout filter_layout_of(const struct node *node, const struct float_weights *floats) {
    const assay_shape *shape = &floats->shape;
    size_t rows = (size_t)shape->dims[0], row = shape_span(shape, 1, shape->rank);
    if (node->op == &op_matmul)
        return ((const struct matmul_attrs *)node->attrs)->transpose_weights
                   ? (struct filter_layout){row, 1, 1, row, 1, 0}
                   : (struct filter_layout){rows, 1, 1, 1, row, 0};
    const struct conv_attrs *attrs = node->attrs;
    if (floats->channel_axis > 0) /* TFLite's depthwise filter has the output channels last */
        return (struct filter_layout){1, row / floats->bias_count, (size_t)attrs->groups, 1, 0, floats->bias_count};
    bool is_first = attrs->filter_layout == CHANNELS_FIRST;
    size_t inputs = (size_t)shape->dims[is_first ? 1 : shape->rank - 1], taps = row / inputs;
    return (struct filter_layout){inputs, taps, (size_t)attrs->groups, row, is_first ? taps : 1, is_first ? 1 : inputs};
}

void correct_bias(const struct node *node, const struct calibration *input, const struct float_weights *floats,
                  struct integer_weights *integers) {
    if (!integers->bias || (node->op != &op_conv && (node->op != &op_matmul || floats->shape.rank != 2)))
        return;
    struct filter_layout layout = filter_layout_of(node, floats);
    size_t outputs = floats->bias_count;
    if (input->channel_count != layout.inputs * layout.groups ||
        outputs * layout.inputs * layout.taps != shape_count(&floats->shape))
        return;
    for (size_t o = 0; o < outputs; o++) {
        const double *means = input->channel_means + o / (outputs / layout.groups) * layout.inputs;
        double scale = integers->scales[o % integers->scale_count], bias = load_float(floats->bias, o);
        for (size_t i = 0; i < layout.inputs; i++) {
            size_t at = o * layout.output_stride + i * layout.input_stride;
            for (size_t tap = 0; tap < layout.taps; tap++, at += layout.tap_stride)
                bias += (load_float(floats->weights, at) - integers->weights[at] * scale) * means[i];
        }
        bias /= integers->bias_scales[o % integers->scale_count];
        integers->bias[o] = (int32_t)rint(fmin(fmax(bias, -LARGEST_BIAS), LARGEST_BIAS));
    }
}
