/* ONNX's constants, shape operators and data movement. */
#include "base/arithmetic.h"
#include "formats/compose.h"
#include "formats/onnx/node.h"

static struct value *import_constant(struct node_import *node) {
    struct builder *builder = node->builder;
    if (node->parsed->attributes.count != 1)
        builder_fail(builder, ASSAY_BAD_MODEL, "it must have exactly one attribute");
    const struct onnx_attribute *real = onnx_attribute(node, "value_float", ATTRIBUTE_FLOAT);
    const struct onnx_attribute *integer = onnx_attribute(node, "value_int", ATTRIBUTE_INT);
    struct value *forms[] = {
        onnx_tensor_constant(node, "value"),
        onnx_sparse_constant(node, "sparse_value"),
        onnx_floats_constant(node, "value_floats"),
        onnx_ints_constant(node, "value_ints"),
        real ? builder_scalar(builder, ASSAY_FLOAT32, real->real) : NULL,
        integer ? builder_integers(builder, &integer->integer, 1) : NULL,
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (forms[i] && integer)
            forms[i]->type.shape.rank = 0;
        if (forms[i])
            return forms[i];
    }
    return NULL;
}

static struct value *import_constant_of_shape(struct node_import *node) {
    struct value *fill = onnx_tensor_constant(node, "value");
    if (fill && shape_count(&fill->type.shape) != 1)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "attribute \"value\" must hold one number");
    else if (fill)
        fill->type.shape.rank = 0;
    else
        fill = builder_scalar(node->builder, ASSAY_FLOAT32, 0);
    return BUILD(node->builder, &op_expand, NULL, fill, node->inputs[0]);
}

static int32_t read_clamped(struct node_import *node, const char *name, int32_t fallback) {
    const struct onnx_attribute *attribute = node->opset >= 15 ? onnx_attribute(node, name, ATTRIBUTE_INT) : NULL;
    return attribute ? (int32_t)clamp_int(attribute->integer, INT32_MIN, INT32_MAX) : fallback;
}

static struct value *import_shape(struct node_import *node) {
    struct shape_attrs attrs = {read_clamped(node, "start", 0), read_clamped(node, "end", INT32_MAX)};
    return BUILD(node->builder, &op_shape, &attrs, node->inputs[0]);
}

static struct value *import_size(struct node_import *node) {
    struct value *shape = compose_shape(node->builder, node->inputs[0], 0);
    return BUILD(node->builder, &op_reduce, &(struct reduce_attrs){.kind = REDUCE_PRODUCT}, shape);
}

static struct value *import_range(struct node_import *node) {
    if (node->opset >= 27)
        onnx_dtype_attribute(node, "stash_type", ASSAY_FLOAT32); /* ours is computed in double */
    return builder_apply(node->builder, &op_range, NULL, node->inputs, 3);
}

static struct value *import_non_zero(struct node_import *node) {
    return BUILD(node->builder, &op_non_zero, NULL, node->inputs[0]);
}

static struct value *import_reshape(struct node_import *node) {
    struct reshape_attrs attrs = {.literal_zero = node->opset >= 14 && onnx_flag(node, "allowzero", false)};
    return BUILD(node->builder, &op_reshape, &attrs, node->inputs[0], onnx_list_operand(node, "shape", 1, 5));
}

static struct value *import_flatten(struct node_import *node) {
    return BUILD(node->builder, &op_flatten, &(struct axis_attrs){onnx_int(node, "axis", 1)}, node->inputs[0]);
}

static struct value *import_squeeze(struct node_import *node) {
    struct value *axes = onnx_list_operand(node, "axes", 1, 13);
    if (axes && node->opset < 13 && shape_count(&axes->type.shape) == 0)
        axes = NULL; /* an empty attribute is how some exporters leave it out */
    return BUILD(node->builder, &op_squeeze, NULL, node->inputs[0], axes);
}

static struct value *import_unsqueeze(struct node_import *node) {
    return BUILD(node->builder, &op_unsqueeze, NULL, node->inputs[0], onnx_list_operand(node, "axes", 1, 13));
}

static struct value *import_transpose(struct node_import *node) {
    struct transpose_attrs attrs = {0};
    size_t rank = onnx_int_list(node, "perm", attrs.permutation.axes, ASSAY_MAX_RANK);
    if (rank > ASSAY_MAX_RANK)
        return onnx_refuse(node, "a rank above %d is not supported", ASSAY_MAX_RANK);
    attrs.permutation.rank = (int32_t)rank;
    return BUILD(node->builder, &op_transpose, &attrs, node->inputs[0]);
}

static struct value *import_concat(struct node_import *node) {
    struct axis_attrs attrs = {node->opset < 4 ? onnx_int(node, "axis", 1) : onnx_required_int(node, "axis")};
    return builder_apply(node->builder, &op_concat, &attrs, node->inputs, node->input_count);
}

static struct value *import_split(struct node_import *node) {
    struct axis_attrs attrs = {onnx_int(node, "axis", 0)};
    struct value *inputs[] = {node->inputs[0], onnx_list_operand(node, "split", 1, 13)};
    const struct onnx_attribute *parts = node->opset >= 18 ? onnx_attribute(node, "num_outputs", ATTRIBUTE_INT) : NULL;
    if (parts && parts->integer != (int64_t)node->output_count)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "attribute \"num_outputs\" does not match its %zu outputs",
                     node->output_count);
    return onnx_build_outputs(node, &(struct node_spec){.op = &op_split,
                                                        .attrs = &attrs,
                                                        .inputs = inputs,
                                                        .input_count = COUNT_OF(inputs),
                                                        .output_count = node->output_count});
}

static struct value *import_slice(struct node_import *node) {
    struct value *starts = onnx_list_operand(node, "starts", SLICE_STARTS, 10);
    struct value *ends = onnx_list_operand(node, "ends", SLICE_ENDS, 10);
    struct value *axes = onnx_list_operand(node, "axes", SLICE_AXES, 10);
    return BUILD(node->builder, &op_slice, NULL, node->inputs[SLICE_X], starts, ends, axes,
                 onnx_input(node, SLICE_STEPS));
}

static struct value *import_gather(struct node_import *node) {
    return builder_apply(node->builder, &op_gather, &(struct axis_attrs){onnx_int(node, "axis", 0)}, node->inputs, 2);
}

static struct value *import_expand(struct node_import *node) {
    return builder_apply(node->builder, &op_expand, NULL, node->inputs, 2);
}

static struct value *import_tile(struct node_import *node) {
    return builder_apply(node->builder, &op_tile, NULL, node->inputs, 2);
}

static struct value *import_pad(struct node_import *node) {
    static const char *const MODES[] = {"constant", "reflect", "edge", "wrap", NULL}; /* as in enum pad_mode */
    struct pad_attrs attrs = {(enum pad_mode)onnx_choice(node, "mode", MODES)};
    struct value *x = node->inputs[PAD_X], *value = onnx_input(node, PAD_VALUE);
    struct value *amounts = onnx_list_operand(node, "pads", PAD_AMOUNTS, 11);
    if (node->opset < 11)
        value = compose_scalar_like(node->builder, x, onnx_float(node, "value", 0));
    return BUILD(node->builder, &op_pad, &attrs, x, amounts, value, onnx_input(node, PAD_AXES));
}

static struct value *rearrange_blocks(struct node_import *node, const struct op *op, int mode_since) {
    static const char *const MODES[] = {"DCR", "CRD", NULL};
    struct block_attrs attrs = {
        .block_size = onnx_required_int(node, "blocksize"),
        .channel_major = node->opset >= mode_since && onnx_choice(node, "mode", MODES),
    };
    return BUILD(node->builder, op, &attrs, node->inputs[0]);
}

static struct value *import_depth_to_space(struct node_import *node) {
    return rearrange_blocks(node, &op_depth_to_space, 11);
}

static struct value *import_space_to_depth(struct node_import *node) {
    return rearrange_blocks(node, &op_space_to_depth, 28);
}

const struct onnx_operator ONNX_MOVEMENTS[] = {
    {"Concat", import_concat, 1, 1, ONNX_VARIADIC, 0},
    {"Constant", import_constant, 1, 0, 0, 0},
    {"ConstantOfShape", import_constant_of_shape, 9, 1, 1, 0},
    {"DepthToSpace", import_depth_to_space, 1, 1, 1, 0},
    {"Expand", import_expand, 8, 2, 2, 0},
    {"Flatten", import_flatten, 1, 1, 1, 0},
    {"Gather", import_gather, 1, 2, 2, 0},
    {"NonZero", import_non_zero, 9, 1, 1, 0},
    {"Pad", import_pad, 2, 1, 4, 0},
    {"Range", import_range, 11, 3, 3, 0},
    {"Reshape", import_reshape, 1, 1, 2, 0},
    {"Shape", import_shape, 1, 1, 1, 0},
    {"Size", import_size, 1, 1, 1, 0},
    {"Slice", import_slice, 1, 1, 5, 0},
    {"SpaceToDepth", import_space_to_depth, 1, 1, 1, 0},
    {"Split", import_split, 2, 1, 2, 0},
    {"Squeeze", import_squeeze, 1, 1, 2, 0},
    {"Tile", import_tile, 6, 2, 2, 0},
    {"Transpose", import_transpose, 1, 1, 1, 0},
    {"Unsqueeze", import_unsqueeze, 1, 1, 2, 0},
    {0},
};
