/* Convolutions, pools and products. */
#include "base/arithmetic.h"
#include "formats/tflite/export/draft.h"
#include "ops/window.h"

#include <math.h>

enum { PADDED_SAME, PADDED_VALID };
enum { HEIGHT = 1, WIDTH = 2 }; /* in an image, and in a window's geometry too */

static const struct permutation SWAP_ENDS = {4, {3, 1, 2, 0}};

/* As [batch, height, width, channels]; a sequence gets a height of 1. It serves for filters too. */
static struct operand as_image(struct draft *draft, const struct value *value, enum layout layout) {
    struct operand x = draft_value(draft, value);
    if (x.shape.rank > 4)
        return draft_refuse(draft, "a window over three axes");
    if (x.dtype != ASSAY_FLOAT32 && !x.quantization)
        return draft_refuse(draft, "a window over plain %s", assay_dtype_name(x.dtype));
    x = draft_to_channels_last(draft, x, layout);
    const int64_t *dims = x.shape.dims;
    return x.shape.rank == 4 ? x : draft_reshape(draft, x, &(assay_shape){4, {dims[0], 1, dims[1], dims[2]}});
}

static struct operand from_image(struct draft *draft, const struct node *node, struct operand x, enum layout layout) {
    const int64_t *dims = x.shape.dims;
    if (output_shape(node, 0)->rank == 3)
        x = draft_reshape(draft, x, &(assay_shape){3, {dims[0], dims[2], dims[3]}});
    return draft_from_channels_last(draft, x, layout);
}

static struct operand output_image(const struct window_geometry *geometry) {
    const struct window_axis *axes = geometry->axes;
    return (struct operand){
        .dtype = ASSAY_FLOAT32,
        .shape = {4, {geometry->batch, axes[HEIGHT].output, axes[WIDTH].output, geometry->output_channels}}};
}

/* How far the windows reach, from the start of the first. */
static int64_t reach(const struct window_axis *axis, int64_t windows) {
    return (windows - 1) * axis->stride + (axis->size - 1) * axis->dilation + 1;
}

static bool is_valid(const struct window_axis *axis) {
    return axis->pad_begin == 0 && reach(axis, axis->output) <= axis->input;
}

static bool is_same(const struct window_axis *axis) {
    return axis->output == (axis->input + axis->stride - 1) / axis->stride &&
           axis->pad_begin == max_int(reach(axis, axis->output) - axis->input, 0) / 2;
}

static bool pads_as_same(const struct window_geometry *geometry) {
    const struct window_axis *height = &geometry->axes[HEIGHT], *width = &geometry->axes[WIDTH];
    return is_same(height) && is_same(width) && !(is_valid(height) && is_valid(width));
}

/* Pads x so that every window lies within it. */
static struct operand pad_for_windows(struct draft *draft, struct operand x, const struct window_geometry *geometry,
                                      const struct operand *value) {
    int64_t begin[4] = {0}, end[4] = {0};
    for (int i = HEIGHT; i <= WIDTH; i++) {
        const struct window_axis *axis = &geometry->axes[i];
        begin[i] = axis->pad_begin;
        end[i] = max_int(reach(axis, axis->output) - axis->pad_begin - axis->input, 0);
    }
    return draft_pad(draft, x, begin, end, value);
}

/* Not every kernel can do without one. */
static struct operand bias_or_zeros(struct draft *draft, const struct node *node, int64_t channels) {
    assay_shape shape = {1, {channels}};
    if (node_input(node, LINEAR_BIAS))
        return draft_reshape(draft, draft_value(draft, node->inputs[LINEAR_BIAS]), &shape);
    if (node->rounding)
        return draft_quantized_bias(draft, node, channels);
    return (struct operand){
        .dtype = ASSAY_FLOAT32, .shape = shape, .data = draft_allocate(draft, (size_t)channels, sizeof(float))};
}

static struct operand add_epilogue(struct draft *draft, const struct node *node, struct operand x,
                                   const struct unary_attrs *activation) {
    if (node_input(node, LINEAR_RESIDUAL))
        x = draft_binary(draft, TFLITE_ADD, x, draft_value(draft, node->inputs[LINEAR_RESIDUAL]));
    return draft_activation(draft, activation, x);
}

/* Where the weights have a scale for each output channel, says which axis those now lie on. */
static struct operand with_channels_on(struct draft *draft, struct operand weights, int32_t axis) {
    struct quantization *moved = weights.quantization ? draft_allocate(draft, 1, sizeof *moved) : NULL;
    if (moved) {
        *moved = *weights.quantization;
        moved->axis = axis;
        weights.quantization = moved;
    }
    return weights;
}

static struct operand write_conv(struct draft *draft, const struct node *node) {
    const struct conv_attrs *attrs = node->attrs;
    struct window_geometry geometry = window_geometry(node);
    struct operand x = as_image(draft, node->inputs[LINEAR_X], attrs->layout);
    struct operand filter = as_image(draft, node->inputs[LINEAR_WEIGHTS], attrs->filter_layout);
    struct operand bias = bias_or_zeros(draft, node, geometry.output_channels), result = output_image(&geometry);
    double padding = pads_as_same(&geometry) ? PADDED_SAME : PADDED_VALID;
    if (padding == PADDED_VALID)
        x = pad_for_windows(draft, x, &geometry, NULL);

    double stride_w = (double)geometry.axes[WIDTH].stride, stride_h = (double)geometry.axes[HEIGHT].stride;
    double dilation_w = (double)geometry.axes[WIDTH].dilation, dilation_h = (double)geometry.axes[HEIGHT].dilation;
    if (geometry.groups > 1 && geometry.groups == geometry.input_channels) {
        double multiplier = (double)geometry.output_channels / (double)geometry.groups;
        result = DRAFT(draft, TFLITE_DEPTHWISE_CONV_2D,
                       OPTIONS(padding, stride_w, stride_h, multiplier, 0, dilation_w, dilation_h), result, x,
                       with_channels_on(draft, draft_transpose(draft, filter, &SWAP_ENDS), 3), bias);
    } else {
        result = DRAFT(draft, TFLITE_CONV_2D, OPTIONS(padding, stride_w, stride_h, 0, dilation_w, dilation_h), result,
                       x, with_channels_on(draft, filter, 0), bias);
    }
    return add_epilogue(draft, node, from_image(draft, node, result, attrs->layout), &attrs->activation);
}

/* Padding other than TFLite's SAME is cut off the full result. */
static struct operand write_conv_transpose(struct draft *draft, const struct node *node) {
    const struct conv_attrs *attrs = node->attrs;
    struct window_geometry geometry = window_geometry(node);
    struct operand result = output_image(&geometry), full = result;
    int64_t starts[4] = {0};
    bool same = true;
    for (int i = HEIGHT; i <= WIDTH; i++) {
        const struct window_axis *axis = &geometry.axes[i];
        if (geometry.groups > 1 || axis->dilation > 1)
            return draft_refuse(draft, "a transposed convolution with groups or dilation");
        starts[i] = axis->pad_begin;
        full.shape.dims[i] = max_int(reach(axis, axis->input), axis->pad_begin + axis->output);
        if (axis->pad_begin < 0 || full.shape.dims[i] >= reach(axis, axis->input + 1))
            return draft_refuse(draft, "a transposed convolution whose output lies beyond the reach of its filter");
        same &=
            axis->output == axis->input * axis->stride && axis->pad_begin == max_int(axis->size - axis->stride, 0) / 2;
    }
    if (same)
        full = result;
    struct operand x = as_image(draft, node->inputs[LINEAR_X], attrs->layout);
    struct operand filter = as_image(draft, node->inputs[LINEAR_WEIGHTS], attrs->filter_layout);
    full = DRAFT(draft, TFLITE_TRANSPOSE_CONV,
                 OPTIONS(same ? PADDED_SAME : PADDED_VALID, (double)geometry.axes[WIDTH].stride,
                         (double)geometry.axes[HEIGHT].stride),
                 full, draft_ints(draft, full.shape.dims, 4),
                 with_channels_on(draft, draft_transpose(draft, filter, &SWAP_ENDS), 0), x,
                 bias_or_zeros(draft, node, geometry.output_channels));
    result = draft_crop(draft, full, starts, &result.shape);
    return add_epilogue(draft, node, from_image(draft, node, result, attrs->layout), &attrs->activation);
}

/* The part of a window that the node's divisor counts. */
static double counted_share(const struct window_axis *axis, int64_t position, bool count_padding) {
    int64_t start = position * axis->stride - axis->pad_begin;
    int64_t low = count_padding ? start : max_int(start, 0);
    int64_t high = min_int(start + axis->size, axis->input + (count_padding ? axis->pad_end : 0));
    return (double)(high - low) / (double)axis->size;
}

/* An average over a padded image has divided by whole windows. */
static struct operand correct_divisors(struct draft *draft, struct operand x, const struct window_geometry *geometry,
                                       bool count_padding) {
    const struct window_axis *height = &geometry->axes[HEIGHT], *width = &geometry->axes[WIDTH];
    float *factors = draft_allocate(draft, window_output_pixels(geometry), sizeof *factors);
    bool is_needed = false;
    for (int64_t i = 0; factors && i < height->output * width->output; i++) {
        factors[i] = (float)(1 / (counted_share(height, i / width->output, count_padding) *
                                  counted_share(width, i % width->output, count_padding)));
        is_needed |= factors[i] != 1;
    }
    struct operand table = {.dtype = ASSAY_FLOAT32, .shape = {3, {height->output, width->output, 1}}, .data = factors};
    return is_needed ? draft_binary(draft, TFLITE_MUL, x, table) : x;
}

static struct operand lowest_like(struct draft *draft, struct operand x) {
    void *data = draft_allocate(draft, 1, sizeof(union cell));
    if (data)
        cells_store(x.dtype, (union cell[]){cell_from_real(x.dtype, -INFINITY)}, 1, data);
    return (struct operand){.dtype = x.dtype, .data = data, .quantization = x.quantization};
}

static struct operand write_pool(struct draft *draft, const struct node *node) {
    const struct pool_attrs *attrs = node->attrs;
    struct window_geometry geometry = window_geometry(node);
    const struct window_axis *height = &geometry.axes[HEIGHT], *width = &geometry.axes[WIDTH];
    if (attrs->kind == POOL_LP)
        return draft_refuse(draft, "pooling by a norm");
    if (node->output_count > 1 || height->dilation > 1 || width->dilation > 1)
        return draft_refuse(draft, "pooling with dilation, or with indices");
    bool is_max = attrs->kind == POOL_MAX, same = pads_as_same(&geometry) && (is_max || !attrs->count_padding);
    struct operand x = as_image(draft, node->inputs[0], attrs->layout), lowest = lowest_like(draft, x);
    if (!same)
        x = pad_for_windows(draft, x, &geometry, is_max ? &lowest : NULL);
    x = DRAFT(draft, is_max ? TFLITE_MAX_POOL_2D : TFLITE_AVERAGE_POOL_2D,
              OPTIONS(same ? PADDED_SAME : PADDED_VALID, (double)width->stride, (double)height->stride,
                      (double)width->size, (double)height->size),
              output_image(&geometry), x);
    if (!is_max && !same)
        x = correct_divisors(draft, x, &geometry, attrs->count_padding);
    return from_image(draft, node, x, attrs->layout);
}

static struct operand write_fully_connected(struct draft *draft, const struct node *node) {
    const struct matmul_attrs *attrs = node->attrs;
    struct operand weights = draft_value(draft, node->inputs[LINEAR_WEIGHTS]);
    if (!attrs->transpose_weights)
        weights = draft_transpose(draft, weights, &(struct permutation){2, {1, 0}});
    int64_t channels = weights.shape.dims[0];
    struct operand x = draft_value(draft, node->inputs[LINEAR_X]);
    if (x.shape.rank == 1)
        x = draft_reshape(draft, x, &(assay_shape){2, {1, x.shape.dims[0]}});
    if (draft->status != ASSAY_OK)
        return x;
    struct operand result = x;
    result.shape.dims[x.shape.rank - 1] = channels;
    return DRAFT(draft, TFLITE_FULLY_CONNECTED, OPTIONS(0, 0, x.shape.rank > 2), result, x,
                 with_channels_on(draft, weights, 0), bias_or_zeros(draft, node, channels));
}

static struct operand write_batch_matmul(struct draft *draft, const struct node *node) {
    bool transposed = ((const struct matmul_attrs *)node->attrs)->transpose_weights;
    struct operand a = draft_value(draft, node->inputs[LINEAR_X]), b = draft_value(draft, node->inputs[LINEAR_WEIGHTS]);
    if (a.shape.rank == 1)
        a = draft_reshape(draft, a, &(assay_shape){2, {1, a.shape.dims[0]}});
    if (b.shape.rank == 1) {
        b = draft_reshape(draft, b, &(assay_shape){2, {1, b.shape.dims[0]}});
        transposed = true;
    }
    struct operand result = a;
    assay_shape batch = b.shape;
    result.shape.rank -= 2;
    batch.rank -= 2;
    if (!shape_broadcast(&result.shape, &batch, &result.shape))
        return draft_refuse(draft, "batches that do not broadcast");
    result.shape.dims[result.shape.rank++] = a.shape.dims[a.shape.rank - 2];
    result.shape.dims[result.shape.rank++] = b.shape.dims[b.shape.rank - (transposed ? 2 : 1)];
    result = DRAFT(draft, TFLITE_BATCH_MATMUL, OPTIONS(0, transposed), result, a, b);
    const struct value *bias = node_input(node, LINEAR_BIAS);
    return bias ? draft_binary(draft, TFLITE_ADD, result, draft_value(draft, bias)) : result;
}

static struct operand write_matmul(struct draft *draft, const struct node *node) {
    assay_dtype dtype = node->inputs[LINEAR_X]->type.dtype;
    if (dtype != ASSAY_FLOAT32 && !node->rounding)
        return draft_refuse(draft, "a product of plain %s", assay_dtype_name(dtype));
    bool is_layer = node->inputs[LINEAR_WEIGHTS]->data && input_shape(node, LINEAR_WEIGHTS)->rank == 2;
    struct operand x = is_layer ? write_fully_connected(draft, node) : write_batch_matmul(draft, node);
    return add_epilogue(draft, node, draft_reshape(draft, x, output_shape(node, 0)),
                        &((const struct matmul_attrs *)node->attrs)->activation);
}

const struct tflite_exporter EXPORTED_LAYERS[] = {
    {&op_conv, write_conv},     {&op_conv_transpose, write_conv_transpose},
    {&op_pool, write_pool},     {&op_matmul, write_matmul},
    {&op_resize, draft_resize}, {NULL, NULL},
};
