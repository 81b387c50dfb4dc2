/* ONNX's operators that sample a picture where data says. The lists of choices are in the order of our enums. */
#include "formats/compose.h"
#include "formats/onnx/layers.h"
#include "ops/sampling.h"

/* Integers are interpolated as floats, and truncated. */
static struct value *import_grid_sample(struct node_import *node) {
    static const char *const MODES[] = {"linear", "nearest", "cubic", NULL};
    static const char *const OLD_MODES[] = {"bilinear", "nearest", "bicubic", NULL};
    static const char *const PADDINGS[] = {"zeros", "border", "reflection", NULL};
    struct grid_attrs attrs = {(enum sample_mode)onnx_choice(node, "mode", node->opset < 20 ? OLD_MODES : MODES),
                               (enum sample_padding)onnx_choice(node, "padding_mode", PADDINGS),
                               onnx_flag(node, "align_corners", false)};
    assay_dtype dtype = node->inputs[0]->type.dtype;
    struct value *x = compose_cast(node->builder, node->inputs[0], dtype_is_float(dtype) ? dtype : ASSAY_FLOAT64);
    return compose_cast(node->builder, BUILD(node->builder, &op_grid_sample, &attrs, x, node->inputs[1]), dtype);
}

static struct value *import_affine_grid(struct node_import *node) {
    struct grid_attrs attrs = {.align_corners = onnx_flag(node, "align_corners", false)};
    return builder_apply(node->builder, &op_affine_grid, &attrs, node->inputs, node->input_count);
}

/* For each group, the product of its filters with the samples that their taps fall on. */
static struct value *import_deform_conv(struct node_import *node) {
    struct builder *builder = node->builder;
    struct deform_attrs attrs = {onnx_window(node, true, false), onnx_int(node, "offset_group", 1)};
    int32_t groups = onnx_int(node, "group", 1);
    if (groups < 1 || attrs.window.padding != PADDING_EXPLICIT)
        builder_fail(builder, ASSAY_BAD_MODEL, "it needs a positive number of groups, and explicit padding");
    struct value *x = node->inputs[0], *filter = node->inputs[1], *offsets = node->inputs[2],
                 *bias = onnx_input(node, 3);
    struct value *taps =
        BUILD(builder, &op_deform_taps, &attrs, x, compose_shape(builder, filter, 2), offsets, onnx_input(node, 4));
    struct value *batch = compose_dim(builder, x, 0), *outputs = compose_dim(builder, filter, 0);
    struct value *pixels = compose_shape(builder, offsets, 2), *group_count = INTEGERS(builder, groups);
    struct value *depth = compose_reduce(builder, REDUCE_PRODUCT, compose_shape(builder, filter, 1), NULL);
    struct value *columns = compose_reshape(
        builder, taps, JOIN(builder, batch, group_count, depth, compose_reduce(builder, REDUCE_PRODUCT, pixels, NULL)));
    struct value *rows = compose_reshape(builder, filter, JOIN(builder, group_count, INTEGERS(builder, -1), depth));
    struct value *y = BUILD(builder, &op_matmul, NULL, rows, columns);
    if (bias)
        y = compose_binary(builder, BINARY_ADD, y, compose_reshape(builder, bias, INTEGERS(builder, groups, -1, 1)));
    return compose_reshape(builder, y, JOIN(builder, batch, outputs, pixels));
}

static struct value *import_roi_align(struct node_import *node) {
    static const char *const MODES[] = {"avg", "max", NULL};
    static const char *const COORDINATES[] = {"half_pixel", "output_half_pixel", NULL};
    int32_t sampling_ratio = onnx_int(node, "sampling_ratio", 0);
    struct region_attrs attrs = {
        .height = onnx_int(node, "output_height", 1),
        .width = onnx_int(node, "output_width", 1),
        .scale = onnx_float(node, "spatial_scale", 1),
        .sampling_ratio = sampling_ratio > 0 ? sampling_ratio : 0,
        .half_pixel = node->opset >= 16 && onnx_choice(node, "coordinate_transformation_mode", COORDINATES) == 0,
        .takes_largest = onnx_choice(node, "mode", MODES),
    };
    return builder_apply(node->builder, &op_roi_align, &attrs, node->inputs, node->input_count);
}

static struct value *import_max_roi_pool(struct node_import *node) {
    int32_t bins[2] = {0};
    if (onnx_int_list(node, "pooled_shape", bins, COUNT_OF(bins)) != COUNT_OF(bins))
        builder_fail(node->builder, ASSAY_BAD_MODEL, "attribute \"pooled_shape\" must hold a height and a width");
    struct region_attrs attrs = {.height = bins[0], .width = bins[1], .scale = onnx_float(node, "spatial_scale", 1)};
    return builder_apply(node->builder, &op_roi_max_pool, &attrs, node->inputs, node->input_count);
}

const struct onnx_operator ONNX_SAMPLERS[] = {
    {"AffineGrid", import_affine_grid, 20, 2, 2, 0}, {"DeformConv", import_deform_conv, 19, 3, 5, 0},
    {"GridSample", import_grid_sample, 16, 2, 2, 0}, {"MaxRoiPool", import_max_roi_pool, 1, 2, 2, 0},
    {"RoiAlign", import_roi_align, 10, 3, 3, 0},     {0},
};
