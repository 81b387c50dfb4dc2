/* The geometry of convolution and pooling, settled for one input shape. */
#ifndef OPS_WINDOW_H
#define OPS_WINDOW_H

#include "ops/ops.h"

/* Along one axis, tap k of output o reads input o * stride + k * dilation - pad_begin. In a transposed convolution,
 * tap k of input i adds to output i * stride + k * dilation - pad_begin. */
struct window_axis {
    int64_t input, output, size, stride, dilation, pad_begin, pad_end;
};

/* Where a tensor's elements lie. For a filter, `batch` is its axis 0 and `channel` its axis 1. */
struct spatial_strides {
    int64_t batch, channel, spatial[MAX_SPATIAL];
};

struct window_geometry {
    int64_t batch, input_channels, output_channels, groups;
    struct window_axis axes[MAX_SPATIAL]; /* depth, height, width; the first ones have size 1 in a lower rank */
};

static inline int channel_axis(enum layout layout, int rank) {
    return layout == CHANNELS_FIRST ? 1 : rank - 1;
}

struct spatial_strides spatial_strides(const assay_shape *shape, enum layout layout);

/* For a conv, conv_transpose or pool node whose inputs' shapes are settled. */
MUST_USE assay_status window_infer_shapes(const struct node *node, assay_error *error);
/* Likewise, for a filter_gradient or pool_gradient node. */
MUST_USE assay_status window_infer_gradient_shape(const struct node *node, assay_error *error);
/* For any of these once its shape rule has passed. A gradient has the geometry of its forward node. */
struct window_geometry window_geometry(const struct node *node);

size_t window_input_pixels(const struct window_geometry *geometry);
size_t window_output_pixels(const struct window_geometry *geometry);
size_t window_taps(const struct window_geometry *geometry);
bool windows_overlap(const struct window_geometry *geometry);

#endif
