/* ONNX's casts, and its operators on packed codes. */
#include "formats/onnx/casts.h"

#include "formats/compose.h"
#include "ops/packing.h"

static struct unary_attrs clip_to_range(assay_dtype dtype) {
    return (struct unary_attrs){UNARY_CLIP, (float)dtype_traits(dtype)->lowest, (float)dtype_traits(dtype)->highest};
}

struct value *onnx_clip_and_cast(struct builder *builder, struct value *x, assay_dtype to) {
    struct unary_attrs range = clip_to_range(to);
    return compose_cast(builder, BUILD(builder, &op_unary, &range, x), to);
}

struct value *onnx_cast_to_narrow_float(struct node_import *node, struct value *x, assay_dtype to, bool saturate) {
    struct builder *builder = node->builder;
    if (!x || !saturate || dtype_traits(to)->bits < 8)
        return compose_cast(builder, x, to);
    if (x->type.dtype != ASSAY_FLOAT64)
        x = compose_cast(builder, x, ASSAY_FLOAT32);
    if (node->opset < 24 && (to == ASSAY_FLOAT8_E4M3FNUZ || to == ASSAY_FLOAT8_E5M2FNUZ)) /* infinity gave NaN then */
        x = compose_binary(builder, BINARY_ADD, x, compose_binary(builder, BINARY_SUB, x, x));
    return onnx_clip_and_cast(builder, x, to);
}

enum round_mode { ROUND_UP, ROUND_DOWN, ROUND_NEAREST };

/* Our cast rounds to the nearest power of two, so it changes over at 3/4 of the upper one. */
static struct value *cast_to_power_of_two(struct builder *builder, struct value *x, enum round_mode mode,
                                          bool saturate) {
    struct unary_attrs range = clip_to_range(ASSAY_FLOAT8_E8M0);
    struct value *size = compose_unary(builder, UNARY_ABS, compose_cast(builder, x, ASSAY_FLOAT64));
    if (saturate)
        size = BUILD(builder, &op_unary, &range, size);
    if (mode == ROUND_NEAREST)
        return compose_cast(builder, size, ASSAY_FLOAT8_E8M0);
    struct value *below =
        compose_cast(builder, compose_with_scalar(builder, BINARY_MUL, size, 0.75), ASSAY_FLOAT8_E8M0);
    if (mode == ROUND_DOWN)
        return below;
    below = compose_cast(builder, below, ASSAY_FLOAT64);
    struct value *is_inexact = compose_binary(builder, BINARY_LESS, below, size);
    struct value *above = compose_with_scalar(builder, BINARY_MUL, below, 2);
    return compose_cast(builder, BUILD(builder, &op_select, NULL, is_inexact, above, below), ASSAY_FLOAT8_E8M0);
}

/* As int32. ONNX leaves a float beyond the range of `to` undefined; for the narrow integers its reference gives 0. */
static struct value *truncate_or_zero(struct builder *builder, struct value *x, assay_dtype to) {
    struct value *whole = compose_cast(builder, x, ASSAY_INT32);
    struct unary_attrs range = clip_to_range(to);
    struct value *fits = compose_binary(builder, BINARY_EQUAL, whole, BUILD(builder, &op_unary, &range, whole));
    return BUILD(builder, &op_select, NULL, fits, whole, compose_scalar_like(builder, whole, 0));
}

static struct value *cast_input(struct node_import *node, assay_dtype to) {
    static const char *const MODES[] = {"up", "down", "nearest", NULL};
    struct builder *builder = node->builder;
    bool saturate = node->opset < 19 || onnx_flag(node, "saturate", true);
    enum round_mode mode = node->opset < 24 ? ROUND_UP : (enum round_mode)onnx_choice(node, "round_mode", MODES);
    struct value *x = node->inputs[0];
    if (!dtype_is_narrow(to))
        return compose_cast(builder, x, to);
    if (to == ASSAY_FLOAT8_E8M0)
        return cast_to_power_of_two(builder, x, mode, saturate);
    if (dtype_is_float(to))
        return onnx_cast_to_narrow_float(node, x, to, saturate);
    return compose_cast(builder, dtype_is_float(x->type.dtype) ? truncate_or_zero(builder, x, to) : x, to);
}

static assay_dtype read_target(struct node_import *node) {
    if (onnx_required_int(node, "to") == 0)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "attribute \"to\" names no type");
    return onnx_dtype_attribute(node, "to", ASSAY_FLOAT32);
}

static struct value *import_cast(struct node_import *node) {
    return cast_input(node, read_target(node));
}

static struct value *import_cast_like(struct node_import *node) {
    return cast_input(node, node->inputs[1]->type.dtype);
}

static struct value *import_bit_cast(struct node_import *node) {
    assay_dtype to = read_target(node);
    struct cast_attrs attrs = {to == ASSAY_BOOL ? ASSAY_UINT8 : to}; /* a bool must come out as 0 or 1 */
    return compose_cast(node->builder, BUILD(node->builder, &op_bit_cast, &attrs, node->inputs[0]), to);
}

static struct pack_attrs read_packing(struct node_import *node, assay_dtype word) {
    struct pack_attrs attrs = {onnx_int(node, "axis", -1), onnx_int(node, "radix", 0), onnx_int(node, "group_size", 0),
                               word};
    if (!onnx_attribute(node, "bits", ATTRIBUTE_INT))
        return attrs;
    int32_t bits = onnx_int(node, "bits", 0);
    if (bits >= 1 && bits <= 8 && !attrs.radix && !attrs.group_size)
        return (struct pack_attrs){attrs.axis, 1 << bits, 1, word};
    builder_fail(node->builder, ASSAY_BAD_MODEL, "attribute \"bits\" must be 1 to 8, and excludes a radix and groups");
    return attrs;
}

static struct value *import_pack(struct node_import *node) {
    struct pack_attrs attrs = read_packing(node, onnx_dtype_attribute(node, "output_type", ASSAY_UINT8));
    return BUILD(node->builder, &op_pack, &attrs, node->inputs[0]);
}

static struct value *import_unpack(struct node_import *node) {
    struct pack_attrs attrs = read_packing(node, node->inputs[0]->type.dtype);
    return builder_apply(node->builder, &op_unpack, &attrs, node->inputs, 2);
}

static struct value *import_dequantize_packed(struct node_import *node) {
    struct builder *builder = node->builder;
    const struct onnx_attribute *format = onnx_required(node, "format", ATTRIBUTE_STRING);
    const struct onnx_attribute *shape = onnx_required(node, "shape", ATTRIBUTE_INTS);
    struct gguf_attrs attrs = {onnx_choice(node, "format", GGUF_FORMAT_NAMES)};
    assay_dtype dtype = onnx_dtype_attribute(node, "output_dtype", ASSAY_FLOAT32);
    if (!format || !shape || node->refusal)
        return NULL;
    int64_t row = shape->integers.count ? shape->integers.items[shape->integers.count - 1] : -1;
    if (format->bytes.length == 0 || row < 0 || (size_t)row % gguf_block_elements(attrs.format) != 0)
        builder_fail(builder, ASSAY_BAD_MODEL, "it needs a format, and a shape whose rows are whole blocks of it");
    struct value *elements = BUILD(builder, &op_gguf_decode, &attrs, node->inputs[0]);
    return compose_cast(builder, compose_reshape(builder, elements, onnx_ints_constant(node, "shape")), dtype);
}

const struct onnx_operator ONNX_CASTS[] = {
    {"BitCast", import_bit_cast, 26, 1, 1, 0},
    {"Cast", import_cast, 6, 1, 1, 0},
    {"CastLike", import_cast_like, 15, 2, 2, 0},
    {"DequantizePacked", import_dequantize_packed, 29, 1, 1, 0},
    {"Pack", import_pack, 29, 1, 1, 0},
    {"Unpack", import_unpack, 29, 2, 2, 0},
    {0},
};
