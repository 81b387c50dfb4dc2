/* QuantizeLinear and DequantizeLinear. Between the two, ONNX's tensors are plain integers, which any operator may work
 * on as such. So the quantised type ends right after the one, and begins right before the other. */
#include "formats/onnx/quantizers.h"

#include "formats/compose.h"
#include "formats/onnx/casts.h"
#include "ops/quantized/integer_ops.h"

enum { QUANTIZER_X, QUANTIZER_SCALE, QUANTIZER_ZERO_POINT };

/* ---- Constant scales, which go into the type ---- */

static struct value *convert(struct builder *builder, const struct op *op, struct value *x, struct type result) {
    const struct node *node =
        builder_node(builder, &(struct node_spec){.op = op, .inputs = &x, .input_count = 1, .result = &result});
    return node ? node->outputs[0] : NULL;
}

static const struct quantization *copy_quantization(struct builder *builder, const struct value *scale,
                                                    const struct value *zero_point, int32_t axis) {
    size_t count = shape_count(&scale->type.shape);
    if (count == 0 || scale->type.shape.rank > 1 || (zero_point && shape_count(&zero_point->type.shape) != count))
        builder_fail(builder, ASSAY_BAD_MODEL, "the scale must be a number or a vector, and the zero point its like");
    struct quantization *quantization = builder_allocate(builder, 1, sizeof *quantization);
    float *scales = builder_allocate(builder, count, sizeof *scales);
    int64_t *zero_points = builder_allocate(builder, count, sizeof *zero_points);
    if (!quantization || !scales || !zero_points)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        scales[i] = (float)constant_real(scale, i);
        zero_points[i] = zero_point ? constant_integer(zero_point, i) : 0;
    }
    *quantization = (struct quantization){count, count > 1 ? axis : 0, scales, zero_points};
    return quantization;
}

/* NULL if a type cannot hold it. */
static const struct quantization *read_quantization(struct node_import *node, assay_dtype dtype,
                                                    const struct linear_quantizer *by) {
    if (!dtype_is_integer(dtype) || by->block_size != 0)
        return NULL;
    const struct value *scale = onnx_constant_input(node, by->scale);
    const struct value *zero_point = onnx_constant_input(node, by->zero_point);
    if (!scale || !dtype_is_float(scale->type.dtype) || (!zero_point && onnx_input(node, by->zero_point)))
        return NULL;
    return copy_quantization(node->builder, scale, zero_point, by->axis);
}

/* ---- Any other scales ---- */

/* A scale or a zero point as `dtype`, in a shape that broadcasts to that of `x`. NULL if it is left out. */
static struct value *spread(struct builder *builder, struct value *operand, assay_dtype dtype, struct value *x,
                            const struct linear_quantizer *by) {
    if (!operand)
        return NULL;
    assay_shape shape = operand->type.shape;
    operand = compose_cast(builder, operand, dtype);
    if (shape.rank == 0)
        return operand;
    if (shape_is_known(&shape) && shape_count(&shape) == 1)
        return compose_to_scalar(builder, operand);
    if (by->block_size) {
        struct value *places = compose_iota(builder, compose_dim(builder, x, by->axis));
        struct value *blocks = compose_with_scalar(builder, BINARY_DIV, places, by->block_size);
        return BUILD(builder, &op_gather, &(struct axis_attrs){by->axis}, operand, blocks);
    }
    if (shape.rank > 1)
        builder_fail(builder, ASSAY_BAD_MODEL, "without blocks, a scale or zero point must be a number or a vector");
    struct value *later_dims = compose_shape(builder, x, axis_after(by->axis));
    struct value *ones = compose_with_scalar(builder, BINARY_POW, later_dims, 0);
    return compose_reshape(builder, operand, JOIN(builder, compose_shape(builder, operand, 0), ones));
}

/* Keeps scales that do not fit from broadcasting the result to another shape. */
static struct value *shaped_like(struct node_import *node, struct value *y, struct value *x, size_t scale) {
    bool is_scalar = node->inputs[scale]->type.shape.rank == 0;
    return is_scalar ? y : compose_reshape(node->builder, y, compose_shape(node->builder, x, 0));
}

struct value *onnx_round_to_codes(struct builder *builder, struct value *steps, struct value *zero_point,
                                  assay_dtype to) {
    steps = compose_unary(builder, UNARY_ROUND, steps);
    return onnx_clip_and_cast(builder, zero_point ? compose_binary(builder, BINARY_ADD, steps, zero_point) : steps, to);
}

static assay_dtype at_least_float32(assay_dtype dtype) {
    return dtype == ASSAY_FLOAT64 ? dtype : ASSAY_FLOAT32;
}

static struct value *spell_out_quantize(struct node_import *node, struct value *x, assay_dtype to,
                                        const struct linear_quantizer *by) {
    struct builder *builder = node->builder;
    assay_dtype wide = at_least_float32(by->precision);
    struct value *scale = spread(builder, node->inputs[by->scale], by->precision, x, by);
    struct value *zero_point = spread(builder, onnx_input(node, by->zero_point), wide, x, by);
    struct value *steps = compose_cast(builder, compose_binary(builder, BINARY_DIV, x, scale), wide);
    steps = shaped_like(node, steps, x, by->scale);
    if (!dtype_is_float(to))
        return onnx_round_to_codes(builder, steps, zero_point, to);
    if (zero_point)
        steps = compose_binary(builder, BINARY_ADD, steps, zero_point);
    return onnx_cast_to_narrow_float(node, steps, to, !by->overflows);
}

static struct value *spell_out_dequantize(struct node_import *node, struct value *x,
                                          const struct linear_quantizer *by) {
    struct builder *builder = node->builder;
    assay_dtype wide = at_least_float32(by->precision);
    struct value *steps = compose_cast(builder, x, wide);
    struct value *zero_point = spread(builder, onnx_input(node, by->zero_point), wide, x, by);
    if (zero_point)
        steps = compose_binary(builder, BINARY_SUB, steps, zero_point);
    struct value *y = compose_binary(builder, BINARY_MUL, steps, spread(builder, node->inputs[by->scale], wide, x, by));
    return compose_cast(builder, shaped_like(node, y, x, by->scale), by->precision);
}

/* ---- Either kind ---- */

/* Fills in the precision. False if the builder has failed. */
static bool settle_quantizer(struct node_import *node, assay_dtype stored, struct linear_quantizer *by) {
    const struct value *scale = onnx_input(node, by->scale), *zero_point = onnx_input(node, by->zero_point);
    if (!scale || by->block_size < 0) {
        builder_fail(node->builder, ASSAY_BAD_MODEL, "it needs a scale, and a block size that is not negative");
        return false;
    }
    if (zero_point && zero_point->type.dtype != stored)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "the zero point is %s, but the quantised tensor is %s",
                     assay_dtype_name(zero_point->type.dtype), assay_dtype_name(stored));
    if (!dtype_is_narrow(stored) && (!dtype_is_integer(stored) || assay_dtype_size(stored) > 4))
        builder_fail(node->builder, ASSAY_UNSUPPORTED, "%s cannot hold quantised values", assay_dtype_name(stored));
    if (!by->precision)
        by->precision = scale->type.dtype;
    if (!dtype_is_float(by->precision))
        by->precision = ASSAY_FLOAT64;
    else if (dtype_is_narrow(by->precision))
        by->precision = ASSAY_FLOAT32;
    return node->builder->status == ASSAY_OK;
}

struct value *onnx_quantize(struct node_import *node, struct value *x, assay_dtype to, struct linear_quantizer by) {
    if (!x || !settle_quantizer(node, to, &by))
        return NULL;
    x = compose_cast(node->builder, x, by.precision);
    bool rounds_scale = assay_dtype_size(by.precision) < 4 && by.precision != node->inputs[by.scale]->type.dtype;
    struct type quantized = {.dtype = to, .quantization = rounds_scale ? NULL : read_quantization(node, to, &by)};
    if (!quantized.quantization)
        return spell_out_quantize(node, x, to, &by);
    return convert(node->builder, &op_reinterpret, convert(node->builder, &op_quantize, x, quantized),
                   (struct type){.dtype = to});
}

struct value *onnx_dequantize(struct node_import *node, struct value *x, struct linear_quantizer by) {
    if (!x || !settle_quantizer(node, x->type.dtype, &by))
        return NULL;
    struct type quantized = {.dtype = x->type.dtype, .quantization = read_quantization(node, x->type.dtype, &by)};
    if (!quantized.quantization)
        return spell_out_dequantize(node, x, &by);
    return BUILD(node->builder, &op_dequantize, &(struct cast_attrs){by.precision},
                 convert(node->builder, &op_reinterpret, x, quantized));
}

struct dynamic_quantization onnx_quantize_dynamically(struct builder *builder, struct value *x) {
    struct node_spec spec = {
        .op = &op_dynamic_quantize, .inputs = &x, .input_count = 1, .output_count = DYNAMIC_OUTPUT_COUNT};
    const struct node *node = builder_node(builder, &spec);
    if (!node)
        return (struct dynamic_quantization){0};
    return (struct dynamic_quantization){node->outputs[DYNAMIC_CODES], node->outputs[DYNAMIC_SCALE],
                                         node->outputs[DYNAMIC_ZERO_POINT]};
}

/* ---- The operators ---- */

/* As a variant: com.microsoft's are those of opset 13, with more types. */
enum { MICROSOFT_TWIN = 1 };

static struct linear_quantizer read_quantizer(struct node_import *node, const char *precision) {
    return (struct linear_quantizer){
        .scale = QUANTIZER_SCALE,
        .zero_point = QUANTIZER_ZERO_POINT,
        .axis = node->opset >= 13 || node->variant == MICROSOFT_TWIN ? onnx_int(node, "axis", 1) : 1,
        .block_size = node->opset >= 21 ? onnx_int(node, "block_size", 0) : 0,
        .precision = node->opset >= 23 ? onnx_dtype_attribute(node, precision, ASSAY_NO_DTYPE) : ASSAY_NO_DTYPE,
    };
}

static struct value *import_quantize(struct node_import *node) {
    struct linear_quantizer by = read_quantizer(node, "precision");
    by.overflows = node->opset >= 19 && !onnx_flag(node, "saturate", true);
    const struct value *zero_point = onnx_input(node, QUANTIZER_ZERO_POINT);
    assay_dtype dtype = zero_point ? zero_point->type.dtype : ASSAY_UINT8;
    if (node->opset >= 21)
        dtype = onnx_dtype_attribute(node, "output_dtype", dtype);
    return onnx_quantize(node, node->inputs[QUANTIZER_X], dtype, by);
}

static struct value *import_dequantize(struct node_import *node) {
    return onnx_dequantize(node, node->inputs[QUANTIZER_X], read_quantizer(node, "output_dtype"));
}

static struct value *import_dynamic_quantize(struct node_import *node) {
    struct dynamic_quantization result = onnx_quantize_dynamically(node->builder, node->inputs[QUANTIZER_X]);
    onnx_set_output(node, QUANTIZER_SCALE, result.scale);
    onnx_set_output(node, QUANTIZER_ZERO_POINT, result.zero_point);
    return result.codes;
}

const struct onnx_operator ONNX_QUANTIZERS[] = {
    {"DequantizeLinear", import_dequantize, 10, 2, 3, 0},
    {"DynamicQuantizeLinear", import_dynamic_quantize, 11, 1, 1, 0},
    {"QuantizeLinear", import_quantize, 10, 2, 3, 0},
    {"com.microsoft.DequantizeLinear", import_dequantize, 1, 2, 3, MICROSOFT_TWIN},
    {"com.microsoft.QuantizeLinear", import_quantize, 1, 2, 3, MICROSOFT_TWIN},
    {0},
};
