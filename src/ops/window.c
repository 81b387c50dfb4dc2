#include "ops/window.h"

#include "base/arithmetic.h"
#include "ops/gradients.h"
#include "ops/rules.h"

#include <inttypes.h>

/* With int32 attributes, this keeps every coordinate within an int64. */
#define MAX_EXTENT ((int64_t)1 << 30)

static int first_spatial_axis(enum layout layout) {
    return layout == CHANNELS_FIRST ? 2 : 1;
}

struct spatial_strides spatial_strides(const assay_shape *shape, enum layout layout) {
    int64_t strides[ASSAY_MAX_RANK] = {0};
    shape_strides(shape, strides);
    struct spatial_strides result = {.batch = strides[0], .channel = strides[channel_axis(layout, shape->rank)]};
    int spatial_rank = shape->rank - 2;
    for (int i = 0; i < spatial_rank; i++)
        result.spatial[MAX_SPATIAL - spatial_rank + i] = strides[first_spatial_axis(layout) + i];
    return result;
}

static int64_t dilated_size(const struct window_axis *axis) {
    return (axis->size - 1) * axis->dilation + 1;
}

static void split_padding(struct window_axis *axis, int64_t total, bool odd_at_end) {
    int64_t half = total >= 0 ? total / 2 : -((1 - total) / 2);
    axis->pad_begin = odd_at_end ? half : total - half;
    axis->pad_end = total - axis->pad_begin;
}

static assay_status settle_forward(struct window_axis *axis, const struct window *window, assay_error *error) {
    if (window->padding != PADDING_EXPLICIT) {
        axis->output = (axis->input + axis->stride - 1) / axis->stride;
        int64_t total = (axis->output - 1) * axis->stride + dilated_size(axis) - axis->input;
        split_padding(axis, max_int(total, 0), window->padding == PADDING_SAME_UPPER);
        return ASSAY_OK;
    }
    int64_t padded = axis->input + axis->pad_begin + axis->pad_end;
    int64_t slack = padded - dilated_size(axis) + (window->ceil_mode ? axis->stride - 1 : 0);
    if (slack < 0)
        return FAIL(error, ASSAY_BAD_MODEL, "a window of %" PRId64 " does not fit an input of %" PRId64 " with padding",
                    dilated_size(axis), padded);
    axis->output = slack / axis->stride + 1;
    if (window->ceil_mode && (axis->output - 1) * axis->stride >= axis->input + axis->pad_begin)
        axis->output--;
    return ASSAY_OK;
}

static assay_status settle_transposed(struct window_axis *axis, const struct conv_attrs *attrs, int index,
                                      assay_error *error) {
    if (attrs->output_padding[index] < 0 || attrs->output_size[index] < 0)
        return FAIL(error, ASSAY_BAD_MODEL, "the output's padding and size cannot be negative");
    int64_t full = (axis->input - 1) * axis->stride + dilated_size(axis) + attrs->output_padding[index];
    if (attrs->output_size[index] || attrs->window.padding != PADDING_EXPLICIT) {
        axis->output = attrs->output_size[index] ? attrs->output_size[index] : axis->input * axis->stride;
        /* An output that was asked to be longer than the taps reach grows at its end. */
        if (attrs->output_size[index] && axis->output > full && attrs->window.padding == PADDING_EXPLICIT)
            axis->pad_begin = 0, axis->pad_end = full - axis->output;
        else
            split_padding(axis, full - axis->output, attrs->window.padding == PADDING_SAME_UPPER);
        return ASSAY_OK;
    }
    axis->output = full - axis->pad_begin - axis->pad_end;
    if (axis->output < 0)
        return FAIL(error, ASSAY_BAD_MODEL, "the padding is larger than the output");
    return ASSAY_OK;
}

static assay_status settle_channels(const struct node *node, struct window_geometry *geometry, assay_error *error) {
    const struct conv_attrs *attrs = node->attrs;
    const assay_shape *filter = input_shape(node, LINEAR_WEIGHTS);
    if (filter->rank != input_shape(node, LINEAR_X)->rank)
        return FAIL(error, ASSAY_BAD_MODEL, "a filter of shape %s does not suit an input of shape %s",
                    shape_text(filter).text, shape_text(input_shape(node, LINEAR_X)).text);
    if (attrs->groups < 1 || filter->dims[0] % attrs->groups != 0)
        return FAIL(error, ASSAY_BAD_MODEL, "a filter of shape %s cannot be divided into %d groups",
                    shape_text(filter).text, attrs->groups);
    int64_t grouped;
    if (__builtin_mul_overflow(filter->dims[channel_axis(attrs->filter_layout, filter->rank)], attrs->groups, &grouped))
        return FAIL(error, ASSAY_BAD_MODEL, "it has too many channels");
    bool transposed = node->op == &op_conv_transpose;
    int64_t expected = transposed ? filter->dims[0] : grouped;
    if (geometry->input_channels != expected)
        return FAIL(error, ASSAY_BAD_MODEL, "the input has %" PRId64 " channels, but the filter takes %" PRId64,
                    geometry->input_channels, expected);
    geometry->groups = attrs->groups;
    geometry->output_channels = transposed ? grouped : filter->dims[0];
    return ASSAY_OK;
}

static assay_status settle_gradient_channels(const struct node *node, struct window_geometry *geometry,
                                             assay_error *error) {
    const struct conv_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, 0), *incoming = input_shape(node, 1);
    if (incoming->rank != x->rank)
        return FAIL(error, ASSAY_BAD_MODEL, "a gradient of shape %s does not suit an input of shape %s",
                    shape_text(incoming).text, shape_text(x).text);
    geometry->groups = attrs->groups;
    geometry->output_channels = incoming->dims[channel_axis(attrs->layout, incoming->rank)];
    if (attrs->groups < 1 || geometry->input_channels % attrs->groups || geometry->output_channels % attrs->groups)
        return FAIL(error, ASSAY_BAD_MODEL, "its channels cannot be divided into %d groups", attrs->groups);
    return ASSAY_OK;
}

static bool has_filter(const struct node *node) {
    return node->op != &op_pool && node->op != &op_pool_gradient && node->op != &op_filter_gradient;
}

static const struct window *node_window(const struct node *node) {
    return node_attr(node, ATTR_WINDOW);
}

static enum layout node_layout(const struct node *node) {
    return *(const enum layout *)node_attr(node, ATTR_LAYOUT);
}

static assay_status settle_axis(const struct node *node, int index, struct window_axis *axis, assay_error *error) {
    const struct window *window = node_window(node);
    *axis = (struct window_axis){
        .input = input_shape(node, 0)->dims[first_spatial_axis(node_layout(node)) + index],
        .size = window->size[index],
        .stride = window->stride[index],
        .dilation = window->dilation[index],
        .pad_begin = window->pad_begin[index],
        .pad_end = window->pad_end[index],
    };
    if (has_filter(node)) {
        const struct conv_attrs *attrs = node->attrs;
        axis->size = input_shape(node, LINEAR_WEIGHTS)->dims[first_spatial_axis(attrs->filter_layout) + index];
        if (window->size[index] && window->size[index] != axis->size)
            return FAIL(error, ASSAY_BAD_MODEL, "the kernel is declared as %d wide, but the filter has shape %s",
                        window->size[index], shape_text(input_shape(node, LINEAR_WEIGHTS)).text);
    }
    if (axis->size < 1 || axis->stride < 1 || axis->dilation < 1)
        return FAIL(error, ASSAY_BAD_MODEL, "kernel sizes, strides and dilations must be at least 1");
    if (axis->pad_begin < 0 || axis->pad_end < 0)
        return FAIL(error, ASSAY_BAD_MODEL, "padding cannot be negative");
    if (axis->input > MAX_EXTENT || axis->size > MAX_EXTENT)
        return FAIL(error, ASSAY_UNSUPPORTED, "a spatial axis is longer than 2^30");
    return node->op == &op_conv_transpose ? settle_transposed(axis, node->attrs, index, error)
                                          : settle_forward(axis, window, error);
}

static assay_status settle(const struct node *node, struct window_geometry *geometry, assay_error *error) {
    const assay_shape *x = input_shape(node, 0);
    int spatial_rank = x->rank - 2, declared_rank = node_window(node)->rank;
    if (spatial_rank > MAX_SPATIAL)
        return FAIL(error, ASSAY_UNSUPPORTED, "it has %d spatial axes; at most 3 are supported", spatial_rank);
    if (spatial_rank < 1 || (declared_rank && declared_rank != spatial_rank))
        return FAIL(error, ASSAY_BAD_MODEL, "an input of shape %s is not a batch, channels and %s spatial axes",
                    shape_text(x).text, declared_rank ? "the window's" : "some");
    int64_t channels = x->dims[channel_axis(node_layout(node), x->rank)];
    *geometry = (struct window_geometry){
        .batch = x->dims[0], .input_channels = channels, .output_channels = channels, .groups = channels};
    if (has_filter(node))
        TRY(settle_channels(node, geometry, error));
    if (node->op == &op_filter_gradient)
        TRY(settle_gradient_channels(node, geometry, error));
    for (int i = 0; i < MAX_SPATIAL; i++) {
        int index = i - (MAX_SPATIAL - spatial_rank);
        geometry->axes[i] = (struct window_axis){.input = 1, .output = 1, .size = 1, .stride = 1, .dilation = 1};
        if (index >= 0)
            TRY(settle_axis(node, index, &geometry->axes[i], error));
    }
    assay_shape taps = {MAX_SPATIAL, {geometry->axes[0].size, geometry->axes[1].size, geometry->axes[2].size}};
    return shape_check(&taps, ASSAY_BAD_MODEL, error);
}

static assay_status forward_shape(const struct node *node, assay_shape *result, assay_error *error) {
    struct window_geometry geometry;
    TRY(settle(node, &geometry, error));
    enum layout layout = node_layout(node);
    assay_shape shape = *input_shape(node, 0);
    int spatial_rank = shape.rank - 2;
    shape.dims[channel_axis(layout, shape.rank)] = geometry.output_channels;
    for (int i = 0; i < spatial_rank; i++)
        shape.dims[first_spatial_axis(layout) + i] = geometry.axes[MAX_SPATIAL - spatial_rank + i].output;
    *result = shape;
    return ASSAY_OK;
}

assay_status window_infer_shapes(const struct node *node, assay_error *error) {
    TRY(forward_shape(node, output_shape(node, 0), error));
    for (size_t i = 1; i < node->output_count; i++)
        *output_shape(node, i) = *output_shape(node, 0);
    return ASSAY_OK;
}

assay_status window_infer_gradient_shape(const struct node *node, assay_error *error) {
    assay_shape result, *shape = output_shape(node, 0);
    TRY(forward_shape(node, &result, error));
    if (!shape_equal(&result, input_shape(node, 1)))
        return FAIL(error, ASSAY_BAD_MODEL, "a gradient of shape %s does not suit a result of shape %s",
                    shape_text(input_shape(node, 1)).text, shape_text(&result).text);
    *shape = *input_shape(node, 0);
    if (node->op != &op_filter_gradient)
        return ASSAY_OK;
    int channels = channel_axis(node_layout(node), shape->rank);
    shape->dims[0] = result.dims[channels];
    shape->dims[channels] /= ((const struct conv_attrs *)node->attrs)->groups;
    for (int i = 0; i < shape->rank - 2; i++)
        shape->dims[first_spatial_axis(node_layout(node)) + i] = node_window(node)->size[i];
    return ASSAY_OK;
}

struct window_geometry window_geometry(const struct node *node) {
    struct window_geometry geometry = {0};
    (void)settle(node, &geometry, NULL);
    return geometry;
}

size_t window_input_pixels(const struct window_geometry *geometry) {
    return (size_t)(geometry->axes[0].input * geometry->axes[1].input * geometry->axes[2].input);
}

size_t window_output_pixels(const struct window_geometry *geometry) {
    return (size_t)(geometry->axes[0].output * geometry->axes[1].output * geometry->axes[2].output);
}

size_t window_taps(const struct window_geometry *geometry) {
    return (size_t)(geometry->axes[0].size * geometry->axes[1].size * geometry->axes[2].size);
}

bool windows_overlap(const struct window_geometry *geometry) {
    for (const struct window_axis *axis = geometry->axes; axis < geometry->axes + MAX_SPATIAL; axis++)
        if ((axis->size - 1) * axis->dilation >= axis->stride)
            return true;
    return false;
}
