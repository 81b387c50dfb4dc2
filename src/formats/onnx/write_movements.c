/* Our shape operators, data movement and resampling, in ONNX's operators. */
#include "formats/onnx/writer.h"

/* For operators whose inputs after the first are all lists. */
static struct symbol *emit_with_lists(struct onnx_writer *writer, const char *op_type) {
    struct symbol *inputs[SLICE_STEPS + 1] = {writer_input(writer, 0)};
    for (size_t i = 1; i < COUNT_OF(inputs); i++)
        inputs[i] = writer_list_input(writer, i);
    return writer_emit(writer, op_type, inputs, COUNT_OF(inputs), writer->node->output_count);
}

static struct symbol *write_with_lists(struct onnx_writer *writer, const struct node *node) {
    static const struct {
        const struct op *op;
        const char *op_type;
    } NAMES[] = {{&op_identity, "Identity"}, {&op_squeeze, "Squeeze"}, {&op_unsqueeze, "Unsqueeze"},
                 {&op_expand, "Expand"},     {&op_tile, "Tile"},       {&op_slice, "Slice"},
                 {&op_non_zero, "NonZero"}};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (NAMES[i].op == node->op)
            return emit_with_lists(writer, NAMES[i].op_type);
    return writer_refuse(writer, "the operator %s", node->op->name);
}

static struct symbol *with_axis(struct onnx_writer *writer, struct symbol *y) {
    set_int(writer, "axis", ((const struct axis_attrs *)writer->node->attrs)->axis);
    return y;
}

static struct symbol *write_reshape(struct onnx_writer *writer, const struct node *node) {
    struct symbol *y = emit_with_lists(writer, "Reshape");
    if (((const struct reshape_attrs *)node->attrs)->literal_zero)
        set_int(writer, "allowzero", 1);
    return y;
}

static struct symbol *write_along_axis(struct onnx_writer *writer, const struct node *node) {
    const char *other = node->op == &op_gather ? "Gather" : "Flatten";
    return with_axis(writer, writer_emit_alike(writer, node->op == &op_concat ? "Concat" : other));
}

static struct symbol *write_split(struct onnx_writer *writer, const struct node *node) {
    struct symbol *parts = with_axis(writer, emit_with_lists(writer, "Split"));
    if (!node_input(node, 1))
        set_int(writer, "num_outputs", (int64_t)node->output_count);
    return parts;
}

static struct symbol *write_transpose(struct onnx_writer *writer, const struct node *node) {
    const struct permutation *permutation = &((const struct transpose_attrs *)node->attrs)->permutation;
    if (node_input(node, 1)) {
        if (!shape_is_known(&node->outputs[0]->type.shape))
            return writer_refuse(writer, "a transposition of a tensor whose rank is open");
        struct permutation computed = transpose_permutation(node);
        return emit_transpose(writer, writer_input(writer, 0), &computed);
    }
    return permutation->rank ? emit_transpose(writer, writer_input(writer, 0), permutation)
                             : writer_emit_alike(writer, "Transpose");
}

static struct symbol *write_pad(struct onnx_writer *writer, const struct node *node) {
    static const char *const MODES[] = {
        [PAD_CONSTANT] = "constant", [PAD_REFLECT] = "reflect", [PAD_EDGE] = "edge", [PAD_WRAP] = "wrap"};
    enum pad_mode mode = ((const struct pad_attrs *)node->attrs)->mode;
    if (mode >= COUNT_OF(MODES) || !MODES[mode])
        return writer_refuse(writer, "this way of padding");
    struct symbol *x = writer_input(writer, PAD_X), *value = writer_input(writer, PAD_VALUE), *amounts, *axes = NULL;
    if (shape_is_known(output_shape(node, 0))) {
        int64_t all[2 * ASSAY_MAX_RANK], end[ASSAY_MAX_RANK];
        int rank = output_shape(node, 0)->rank;
        pad_amounts(node, all, end);
        for (int axis = 0; axis < rank; axis++)
            all[rank + axis] = end[axis];
        amounts = writer_integers(writer, all, 2 * (size_t)rank);
    } else {
        amounts = writer_list_input(writer, PAD_AMOUNTS);
        axes = writer_list_input(writer, PAD_AXES);
    }
    struct symbol *y = EMIT(writer, "Pad", x, amounts, value, axes);
    set_string(writer, "mode", MODES[mode]);
    return y;
}

static struct symbol *write_shape(struct onnx_writer *writer, const struct node *node) {
    const struct shape_attrs *attrs = node->attrs;
    struct symbol *y = writer_emit_alike(writer, "Shape");
    set_int(writer, "start", attrs->start);
    if (attrs->end != INT32_MAX)
        set_int(writer, "end", attrs->end);
    return y;
}

static struct symbol *write_range(struct onnx_writer *writer, const struct node *node) {
    assay_dtype dtype = node->outputs[0]->type.dtype;
    if (dtype == ASSAY_FLOAT16 || dtype == ASSAY_BFLOAT16)
        return writer_refuse(writer, "a range of %s", assay_dtype_name(dtype));
    return writer_emit_alike(writer, "Range");
}

/* ---- Resampling ---- */

static bool is_given(const struct node *node, size_t index) {
    const struct value *list = node_input(node, index);
    return list && (!shape_is_known(&list->type.shape) || shape_count(&list->type.shape) > 0);
}

/* False if nothing shows that no axis shrinks. */
static bool only_grows(const struct node *node) {
    const struct value *scales = node_input(node, RESIZE_SCALES);
    if (!scales || !scales->data)
        return false;
    for (size_t i = 0; i < shape_count(&scales->type.shape); i++)
        if (constant_real(scales, i) < 1)
            return false;
    return true;
}

/* Restates the choices that only old opsets have. */
static struct resize_attrs modern_resize(struct onnx_writer *writer, const struct node *node) {
    struct resize_attrs attrs = *(const struct resize_attrs *)node->attrs;
    if (attrs.rounding == NEAREST_CEIL_IF_SHRINKING) {
        if (attrs.mode == RESIZE_NEAREST && !only_grows(node))
            writer_refuse(writer, "shrinking to the nearest cell as in opset 10");
        attrs.rounding = NEAREST_FLOOR;
    }
    if (attrs.coordinates == COORDINATES_TF_HALF_PIXEL_FOR_NEAREST) {
        if (attrs.mode != RESIZE_NEAREST || attrs.rounding != NEAREST_FLOOR)
            writer_refuse(writer, "tf_half_pixel_for_nn with anything but the floor");
        attrs.coordinates = COORDINATES_HALF_PIXEL;
        attrs.rounding = NEAREST_PREFER_CEIL;
    }
    return attrs;
}

static void set_resized_axes(struct onnx_writer *writer, const struct value *operand) {
    struct integer_list list;
    if (!operand->data || read_integers(operand, "axes", &list, NULL) != ASSAY_OK) {
        writer_refuse(writer, "resizing along computed axes");
        return;
    }
    int32_t axes[COUNT_OF(list.items)];
    for (int i = 0; i < list.count; i++)
        axes[i] = (int32_t)list.items[i];
    set_ints(writer, "axes", axes, list.count);
}

static struct symbol *write_resize(struct onnx_writer *writer, const struct node *node) {
    /* In the order of our enums. */
    static const char *const MODES[] = {"nearest", "linear", "cubic"};
    static const char *const COORDINATES[] = {"half_pixel",        "half_pixel_symmetric", "pytorch_half_pixel",
                                              "align_corners",     "asymmetric",           "tf_half_pixel_for_nn",
                                              "tf_crop_and_resize"};
    static const char *const ROUNDINGS[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"};
    static const char *const ASPECTS[] = {"stretch", "not_larger", "not_smaller"};
    struct resize_attrs attrs = modern_resize(writer, node);
    if (attrs.coordinates >= COUNT_OF(COORDINATES) || attrs.rounding >= COUNT_OF(ROUNDINGS))
        return writer_refuse(writer, "this way of resizing");
    struct symbol *inputs[RESIZE_SIZES + 1] = {writer_input(writer, RESIZE_X)};
    for (size_t i = RESIZE_ROI; i <= RESIZE_SIZES; i++)
        if (is_given(node, i))
            inputs[i] = i == RESIZE_SIZES ? writer_list_input(writer, i) : writer_input(writer, i);
    struct symbol *y = writer_emit(writer, "Resize", inputs, COUNT_OF(inputs), 1);
    set_string(writer, "mode", MODES[attrs.mode]);
    set_string(writer, "coordinate_transformation_mode", COORDINATES[attrs.coordinates]);
    set_string(writer, "nearest_mode", ROUNDINGS[attrs.rounding]);
    set_string(writer, "keep_aspect_ratio_policy", ASPECTS[inputs[RESIZE_SIZES] ? attrs.aspect : ASPECT_STRETCH]);
    set_int(writer, "antialias", attrs.antialias);
    set_int(writer, "exclude_outside", attrs.exclude_outside);
    if (attrs.mode == RESIZE_CUBIC)
        set_float(writer, "cubic_coeff_a", attrs.cubic_coefficient);
    if (attrs.coordinates == COORDINATES_CROP_AND_RESIZE)
        set_float(writer, "extrapolation_value", attrs.extrapolation_value);
    if (is_given(node, RESIZE_AXES))
        set_resized_axes(writer, node->inputs[RESIZE_AXES]);
    return y;
}

const struct onnx_spelling ONNX_WRITTEN_MOVEMENTS[] = {
    {&op_identity, write_with_lists},  {&op_squeeze, write_with_lists},
    {&op_unsqueeze, write_with_lists}, {&op_expand, write_with_lists},
    {&op_tile, write_with_lists},      {&op_slice, write_with_lists},
    {&op_non_zero, write_with_lists},  {&op_reshape, write_reshape},
    {&op_flatten, write_along_axis},   {&op_concat, write_along_axis},
    {&op_gather, write_along_axis},    {&op_split, write_split},
    {&op_transpose, write_transpose},  {&op_pad, write_pad},
    {&op_shape, write_shape},          {&op_range, write_range},
    {&op_resize, write_resize},        {0},
};
