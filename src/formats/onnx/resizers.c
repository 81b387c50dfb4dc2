/* ONNX's Resize and its forerunner, Upsample. The lists of choices are in the order of our enums. */
#include "formats/onnx/node.h"

/* Up to opset 10 there is one way to place the cells. */
static struct value *import_by_scales(struct node_import *node) {
    static const char *const MODES[] = {"nearest", "linear", NULL};
    struct resize_attrs attrs = {
        .mode = (enum resize_mode)onnx_choice(node, "mode", MODES),
        .coordinates = COORDINATES_ASYMMETRIC,
        .rounding = NEAREST_CEIL_IF_SHRINKING,
    };
    if (node->input_count > (node->opset < 9 ? 1 : 2))
        builder_fail(node->builder, ASSAY_BAD_MODEL, "it has more inputs than its opset allows");
    struct value *scales = node->opset < 9 ? onnx_floats_constant(node, "scales") : onnx_input(node, 1);
    return BUILD(node->builder, &op_resize, &attrs, node->inputs[0], NULL, scales);
}

static struct value *import_resize(struct node_import *node) {
    static const char *const MODES[] = {"nearest", "linear", "cubic", NULL};
    static const char *const COORDINATES[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    static const char *const ROUNDINGS[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};
    static const char *const ASPECTS[] = {"stretch", "not_larger", "not_smaller", NULL};
    if (node->opset < 11)
        return import_by_scales(node);
    struct resize_attrs attrs = {
        .mode = (enum resize_mode)onnx_choice(node, "mode", MODES),
        .coordinates = (enum resize_coordinates)onnx_choice(node, "coordinate_transformation_mode", COORDINATES),
        .rounding = (enum resize_rounding)onnx_choice(node, "nearest_mode", ROUNDINGS),
        .exclude_outside = onnx_flag(node, "exclude_outside", false),
        .cubic_coefficient = onnx_float(node, "cubic_coeff_a", -0.75f),
        .extrapolation_value = onnx_float(node, "extrapolation_value", 0),
    };
    struct value *axes = NULL;
    if (node->opset >= 18) {
        attrs.aspect = (enum resize_aspect)onnx_choice(node, "keep_aspect_ratio_policy", ASPECTS);
        attrs.antialias = onnx_flag(node, "antialias", false);
        axes = onnx_ints_constant(node, "axes");
    }
    return BUILD(node->builder, &op_resize, &attrs, node->inputs[RESIZE_X], onnx_input(node, RESIZE_ROI),
                 onnx_input(node, RESIZE_SCALES), onnx_input(node, RESIZE_SIZES), axes);
}

const struct onnx_operator ONNX_RESIZERS[] = {
    {"Resize", import_resize, 10, 1, 4, 0},
    {"Upsample", import_by_scales, 7, 1, 2, 0},
    {0},
};
