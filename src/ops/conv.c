/* Convolution, transposed convolution, and the gradient of a filter. */
#include "base/arithmetic.h"
#include "ops/gradients.h"
#include "ops/product.h"
#include "ops/quantized/linear.h"
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/window.h"

#include <math.h>

/* As a product, a batch is one group of one image, a row is an output pixel, and the depth runs over (tap, channel). */
struct convolution {
    struct window_geometry geometry;
    struct spatial_strides x, filter, y;
    int64_t group_inputs, group_outputs;
    bool transposed;
    union cell padding; /* zero, as x stores it */
};

static struct convolution describe(const struct node *node) {
    const struct conv_attrs *attrs = node->attrs;
    struct window_geometry geometry = window_geometry(node);
    return (struct convolution){
        .geometry = geometry,
        .x = spatial_strides(input_shape(node, LINEAR_X), attrs->layout),
        .filter = spatial_strides(input_shape(node, LINEAR_WEIGHTS), attrs->filter_layout),
        .y = spatial_strides(output_shape(node, 0), attrs->layout),
        .group_inputs = geometry.input_channels / geometry.groups,
        .group_outputs = geometry.output_channels / geometry.groups,
        .transposed = node->op == &op_conv_transpose,
        .padding = {.integer = node->rounding ? zero_point_of(&node->inputs[LINEAR_X]->type, 0) : 0},
    };
}

static size_t depth_of(const struct convolution *conv) {
    return window_taps(&conv->geometry) * (size_t)conv->group_inputs;
}

/* The input position that a tap joins to an output position, or -1. */
static int64_t tap_source(const struct convolution *conv, int index, int64_t output, int64_t tap) {
    const struct window_axis *axis = &conv->geometry.axes[index];
    int64_t position = output * axis->stride + tap * axis->dilation - axis->pad_begin;
    if (conv->transposed) {
        int64_t strided = output + axis->pad_begin - tap * axis->dilation;
        position = strided % axis->stride == 0 ? strided / axis->stride : -1;
    }
    return position < axis->input ? position : -1;
}

static void locate_pixel(const struct convolution *conv, size_t row, int64_t pixel[MAX_SPATIAL]) {
    for (int i = MAX_SPATIAL - 1; i >= 0; i--) {
        pixel[i] = (int64_t)row % conv->geometry.axes[i].output;
        row /= (size_t)conv->geometry.axes[i].output;
    }
}

static int64_t group_start(const struct convolution *conv, size_t batch, const struct spatial_strides *strides,
                           int64_t channels) {
    int64_t image = (int64_t)batch / conv->geometry.groups, group = (int64_t)batch % conv->geometry.groups;
    return image * strides->batch + group * channels * strides->channel;
}

/* A filter without channels takes no memory, however many taps it has, so neither function may walk through those. */
static void gather_patch(const void *context, size_t batch, size_t row, const union cell *x, union cell *to) {
    const struct convolution *conv = context;
    if (conv->group_inputs == 0)
        return;
    const struct window_axis *axes = conv->geometry.axes;
    int64_t pixel[MAX_SPATIAL], at[MAX_SPATIAL], start = group_start(conv, batch, &conv->x, conv->group_inputs);
    locate_pixel(conv, row, pixel);
    for (int64_t kz = 0; kz < axes[0].size; kz++) {
        at[0] = tap_source(conv, 0, pixel[0], kz);
        for (int64_t ky = 0; ky < axes[1].size; ky++) {
            at[1] = tap_source(conv, 1, pixel[1], ky);
            for (int64_t kx = 0; kx < axes[2].size; kx++) {
                at[2] = tap_source(conv, 2, pixel[2], kx);
                bool inside = at[0] >= 0 && at[1] >= 0 && at[2] >= 0;
                int64_t offset = inside ? start + index_offset(MAX_SPATIAL, at, conv->x.spatial) : 0;
                for (int64_t c = 0; c < conv->group_inputs; c++)
                    *to++ = inside ? x[offset + c * conv->x.channel] : conv->padding;
            }
        }
    }
}

static void gather_filter(const void *context, size_t batch, size_t column, const union cell *filter, union cell *to) {
    const struct convolution *conv = context;
    if (conv->group_inputs == 0)
        return;
    const struct spatial_strides *strides = &conv->filter;
    int64_t group = (int64_t)batch % conv->geometry.groups;
    int64_t start = conv->transposed ? group * conv->group_inputs * strides->batch + (int64_t)column * strides->channel
                                     : (group * conv->group_outputs + (int64_t)column) * strides->batch;
    int64_t channel_stride = conv->transposed ? strides->batch : strides->channel;
    /* The spatial axes are adjacent in either layout, so the taps lie evenly apart. */
    for (int64_t tap = 0; tap < (int64_t)window_taps(&conv->geometry); tap++)
        for (int64_t c = 0; c < conv->group_inputs; c++)
            *to++ = filter[start + tap * strides->spatial[MAX_SPATIAL - 1] + c * channel_stride];
}

static size_t locate_output(const void *context, size_t batch, size_t row) {
    const struct convolution *conv = context;
    return (size_t)(group_start(conv, batch, &conv->y, conv->group_outputs) +
                    (int64_t)row * conv->y.spatial[MAX_SPATIAL - 1]);
}

/* Winograd's algorithm mixes every input of a tile into every output, so an output inherits the largest bound in its
 * tile. The second term, which does not depend on where in the tile or the filter the large values lie, covers an
 * outlier that meets only zero weights. Its product stays in the running sum over the channels, so each addition rounds
 * at its size, and the largest channel is also allowed the random walk that summation_error allows a total. */
static const double WINOGRAD_BOUND_FACTOR = 2, WINOGRAD_NORM_ROUNDINGS = 4;

struct tile {
    int64_t image, top, left, size;
};

static double tile_input_norm(const struct convolution *conv, const union cell *x, const struct tile *tile,
                              int64_t channel) {
    const struct window_axis *rows = &conv->geometry.axes[1], *columns = &conv->geometry.axes[2];
    int64_t top = tile->top + (conv->transposed ? rows->pad_begin - (rows->size - 1) : -rows->pad_begin);
    int64_t left = tile->left + (conv->transposed ? columns->pad_begin - (columns->size - 1) : -columns->pad_begin);
    x += tile->image * conv->x.batch + channel * conv->x.channel;
    double squares = 0;
    for (int64_t i = max_int(top, 0); i < min_int(top + tile->size + rows->size - 1, rows->input); i++)
        for (int64_t j = max_int(left, 0); j < min_int(left + tile->size + columns->size - 1, columns->input); j++) {
            double value = x[i * conv->x.spatial[1] + j * conv->x.spatial[2]].real;
            squares += value * value;
        }
    return sqrt(squares);
}

static void widen_tile(const struct convolution *conv, const struct tile *tile, int64_t channel, double added,
                       double *bounds) {
    int64_t bottom = min_int(tile->top + tile->size, conv->geometry.axes[1].output);
    int64_t right = min_int(tile->left + tile->size, conv->geometry.axes[2].output);
    bounds += tile->image * conv->y.batch + channel * conv->y.channel;
    double largest = 0;
    for (int64_t i = tile->top; i < bottom; i++)
        for (int64_t j = tile->left; j < right; j++)
            largest = fmax(largest, bounds[i * conv->y.spatial[1] + j * conv->y.spatial[2]]);
    for (int64_t i = tile->top; i < bottom; i++)
        for (int64_t j = tile->left; j < right; j++)
            bounds[i * conv->y.spatial[1] + j * conv->y.spatial[2]] = WINOGRAD_BOUND_FACTOR * largest + added;
}

static void filter_norms(const struct convolution *conv, const union cell *filter, int64_t output, double *norms) {
    for (int64_t c = 0; c < conv->group_inputs; c++) {
        const union cell *taps = filter + (conv->transposed ? c : output) * conv->filter.batch +
                                 (conv->transposed ? output : c) * conv->filter.channel;
        double squares = 0;
        for (int64_t tap = 0; tap < (int64_t)window_taps(&conv->geometry); tap++)
            squares += taps[tap * conv->filter.spatial[2]].real * taps[tap * conv->filter.spatial[2]].real;
        norms[c] = sqrt(squares);
    }
}

static double norm_error(assay_dtype dtype, const double *input_norms, const double *weight_norms, int64_t channels) {
    double total = 0, largest = 0;
    for (int64_t c = 0; c < channels; c++) {
        double norm = input_norms[c] * weight_norms[c];
        total += norm;
        largest = norm > largest ? norm : largest;
    }
    return rounding_error(dtype, WINOGRAD_NORM_ROUNDINGS, total) +
           rounding_error(dtype, 2 * sqrt((double)channels), largest);
}

enum { NORM_BLOCK = 256 }; /* output channels whose filter norms the scratch memory holds */

static void widen_for_winograd(const struct evaluation *evaluation, const struct convolution *conv, int64_t first) {
    struct wide_tensor *y = &evaluation->outputs[0];
    int64_t channels = conv->group_inputs, count = min_int(NORM_BLOCK, conv->group_outputs - first);
    double *input_norms = evaluation->scratch, *weight_norms = input_norms + channels;
    for (int64_t o = 0; o < count; o++)
        filter_norms(conv, evaluation->inputs[LINEAR_WEIGHTS].cells, first + o, weight_norms + o * channels);

    struct tile tile = {.size = evaluation->rounding.winograd_tile};
    for (tile.image = 0; tile.image < conv->geometry.batch; tile.image++)
        for (tile.top = 0; tile.top < conv->geometry.axes[1].output && !pool_is_stopped(evaluation->pool);
             tile.top += tile.size)
            for (tile.left = 0; tile.left < conv->geometry.axes[2].output; tile.left += tile.size) {
                for (int64_t c = 0; c < channels; c++)
                    input_norms[c] = tile_input_norm(conv, evaluation->inputs[LINEAR_X].cells, &tile, c);
                for (int64_t o = 0; o < count; o++) {
                    double error = norm_error(y->type.dtype, input_norms, weight_norms + o * channels, channels);
                    widen_tile(conv, &tile, first + o, error, y->bounds);
                }
            }
}

void conv_product(const struct evaluation *evaluation, const struct zero_points *zero_points) {
    struct convolution conv = describe(evaluation->node);
    if (zero_points && zero_points->of_rows.cells)
        conv.padding = zero_points->of_rows.cells[0];
    struct product product = {
        .batches = (size_t)(conv.geometry.batch * conv.geometry.groups),
        .rows = window_output_pixels(&conv.geometry),
        .columns = (size_t)conv.group_outputs,
        .depth = depth_of(&conv),
        .context = &conv,
        .gather_row = gather_patch,
        .gather_column = gather_filter,
        .locate_row = locate_output,
        .column_stride = (size_t)conv.y.channel,
        .bias_groups = (size_t)conv.geometry.groups,
        .zero_points = zero_points,
    };
    product_evaluate(evaluation, &product);
    if (evaluation->rounding.winograd_tile && evaluation->outputs[0].bounds)
        for (int64_t first = 0; first < conv.group_outputs; first += NORM_BLOCK)
            widen_for_winograd(evaluation, &conv, first);
}

static assay_status conv_reference(const struct evaluation *evaluation) {
    const struct conv_attrs *attrs = evaluation->node->attrs;
    conv_product(evaluation, NULL);
    product_finish(evaluation, &attrs->activation);
    return ASSAY_OK;
}

static size_t conv_scratch_bytes(const struct node *node) {
    struct convolution conv = describe(node);
    return max_size(product_scratch_bytes(depth_of(&conv)),
                    (NORM_BLOCK + 1) * (size_t)conv.group_inputs * sizeof(double));
}

static assay_status conv_infer_shapes(const struct node *node, assay_error *error) {
    TRY(window_infer_shapes(node, error));
    return product_check_addends(node, window_geometry(node).output_channels, error);
}

static double conv_flops(const struct node *node) {
    struct convolution conv = describe(node);
    size_t pixels = conv.transposed ? window_input_pixels(&conv.geometry) : window_output_pixels(&conv.geometry);
    return 2 * (double)conv.geometry.batch * (double)pixels * (double)conv.geometry.output_channels *
           (double)depth_of(&conv);
}

/* In a filter's gradient, a batch is a group, a row is a (tap, channel), and the depth runs over all output pixels. */
static struct convolution describe_gradient(const struct node *node) {
    enum layout layout = ((const struct conv_attrs *)node->attrs)->layout;
    struct convolution conv = describe(node);
    conv.filter = spatial_strides(output_shape(node, 0), layout);
    conv.y = spatial_strides(input_shape(node, 1), layout);
    return conv;
}

static void gather_tap(const void *context, size_t group, size_t row, const union cell *x, union cell *to) {
    const struct convolution *conv = context;
    const struct window_axis *axes = conv->geometry.axes;
    int64_t tap = (int64_t)row / conv->group_inputs, at[MAX_SPATIAL];
    int64_t kz = tap / axes[2].size / axes[1].size, ky = tap / axes[2].size % axes[1].size, kx = tap % axes[2].size;
    int64_t channel = (int64_t)group * conv->group_inputs + (int64_t)row % conv->group_inputs;
    for (int64_t plane = 0; plane < conv->geometry.batch * axes[0].output; plane++) {
        int64_t start = plane / axes[0].output * conv->x.batch + channel * conv->x.channel;
        at[0] = tap_source(conv, 0, plane % axes[0].output, kz);
        for (int64_t i = 0; i < axes[1].output; i++) {
            at[1] = tap_source(conv, 1, i, ky);
            for (int64_t j = 0; j < axes[2].output; j++) {
                at[2] = tap_source(conv, 2, j, kx);
                bool inside = at[0] >= 0 && at[1] >= 0 && at[2] >= 0;
                *to++ = inside ? x[start + index_offset(MAX_SPATIAL, at, conv->x.spatial)] : conv->padding;
            }
        }
    }
}

static void gather_incoming(const void *context, size_t group, size_t column, const union cell *y, union cell *to) {
    const struct convolution *conv = context;
    int64_t pixels = (int64_t)window_output_pixels(&conv->geometry);
    int64_t start = ((int64_t)group * conv->group_outputs + (int64_t)column) * conv->y.channel;
    for (int64_t image = 0; image < conv->geometry.batch; image++)
        for (int64_t pixel = 0; pixel < pixels; pixel++)
            *to++ = y[start + image * conv->y.batch + pixel * conv->y.spatial[MAX_SPATIAL - 1]];
}

static size_t locate_tap(const void *context, size_t group, size_t row) {
    const struct convolution *conv = context;
    return (size_t)((int64_t)group * conv->group_outputs * conv->filter.batch +
                    (int64_t)row / conv->group_inputs * conv->filter.spatial[MAX_SPATIAL - 1] +
                    (int64_t)row % conv->group_inputs * conv->filter.channel);
}

static size_t pixels_of(const struct window_geometry *geometry) {
    return (size_t)geometry->batch * window_output_pixels(geometry);
}

static assay_status filter_gradient_reference(const struct evaluation *evaluation) {
    struct convolution conv = describe_gradient(evaluation->node);
    const struct wide_tensor factors[LINEAR_INPUT_COUNT] = {evaluation->inputs[0], evaluation->inputs[1]};
    struct evaluation without_bias = *evaluation;
    without_bias.inputs = factors;
    struct product product = {
        .batches = (size_t)conv.geometry.groups,
        .rows = depth_of(&conv),
        .columns = (size_t)conv.group_outputs,
        .depth = pixels_of(&conv.geometry),
        .context = &conv,
        .gather_row = gather_tap,
        .gather_column = gather_incoming,
        .locate_row = locate_tap,
        .column_stride = (size_t)conv.filter.batch,
        .bias_groups = 1,
    };
    product_evaluate(&without_bias, &product);
    return ASSAY_OK;
}

static size_t filter_gradient_scratch_bytes(const struct node *node) {
    struct window_geometry geometry = window_geometry(node);
    return product_scratch_bytes(pixels_of(&geometry));
}

static const char *const LAYOUT_NAMES[] = {
    [CHANNELS_FIRST] = "channels_first", [CHANNELS_LAST] = "channels_last", NULL};

static const struct attr_field CONV_FIELDS[] = {
    ATTR_FIELD(struct conv_attrs, window, ATTR_WINDOW),
    ATTR_FIELD(struct conv_attrs, groups, ATTR_INT),
    ATTR_FIELD(struct conv_attrs, layout, ATTR_LAYOUT),
    ATTR_ENUM_FIELD(struct conv_attrs, filter_layout, LAYOUT_NAMES),
    ATTR_FIELD(struct conv_attrs, activation, ATTR_UNARY),
    {0},
};

static const struct quantized_op QUANTIZED_CONV = {.check_types = check_quantized_linear, .reference = conv_reference};

const struct op op_conv = {
    .name = "conv",
    .min_inputs = 2,
    .max_inputs = LINEAR_INPUT_COUNT,
    .attrs_size = sizeof(struct conv_attrs),
    .fields = CONV_FIELDS,
    .aligned_inputs = INPUT(LINEAR_X) | INPUT(LINEAR_RESIDUAL),
    .infer_types = infer_common_float_type,
    .infer_shapes = conv_infer_shapes,
    .reference = conv_reference,
    .scratch_bytes = conv_scratch_bytes,
    .flops = conv_flops,
    .quantized = &QUANTIZED_CONV,
};

const struct op op_conv_transpose = {
    .name = "conv_transpose",
    .min_inputs = 2,
    .max_inputs = LINEAR_INPUT_COUNT,
    .attrs_size = sizeof(struct conv_attrs),
    .fields = CONV_FIELDS,
    .aligned_inputs = INPUT(LINEAR_X) | INPUT(LINEAR_RESIDUAL),
    .infer_types = infer_common_float_type,
    .infer_shapes = conv_infer_shapes,
    .reference = conv_reference,
    .scratch_bytes = conv_scratch_bytes,
    .flops = conv_flops,
    .quantized = &QUANTIZED_CONV,
};

static const struct attr_field GRADIENT_FIELDS[] = {
    ATTR_FIELD(struct conv_attrs, window, ATTR_WINDOW),
    ATTR_FIELD(struct conv_attrs, groups, ATTR_INT),
    ATTR_FIELD(struct conv_attrs, layout, ATTR_LAYOUT),
    {0},
};

const struct op op_filter_gradient = {
    .name = "filter_gradient",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(struct conv_attrs),
    .fields = GRADIENT_FIELDS,
    .aligned_inputs = INPUT(0) | INPUT(1),
    .infer_types = infer_common_float_type,
    .infer_shapes = window_infer_gradient_shape,
    .reference = filter_gradient_reference,
    .scratch_bytes = filter_gradient_scratch_bytes,
    .flops = conv_flops,
};
