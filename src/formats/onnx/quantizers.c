/* QuantizeLinear and DequantizeLinear. Between the two, ONNX's tensors are plain integers, which any operator may work
 * on as such. So the quantised type ends right after the one, and begins right before the other. */
#include "formats/onnx/compose.h"
#include "formats/onnx/node.h"

enum { QUANTIZER_X, QUANTIZER_SCALE, QUANTIZER_ZERO_POINT };

static struct value *prototype(struct builder *builder, assay_dtype dtype, const struct quantization *quantization) {
    return builder_constant(builder, &(struct type){dtype, {1, {0}}, quantization}, NULL);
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

/* A prototype of that dtype, quantised as the node's inputs and attributes say. */
static struct value *read_prototype(struct node_import *node, assay_dtype dtype) {
    int32_t axis = node->opset >= 13 ? onnx_int(node, "axis", 1) : 1;
    if (node->opset >= 21 && onnx_int(node, "block_size", 0) != 0)
        return onnx_refuse(node, "blocked quantisation is not supported");
    const struct value *scale = onnx_constant_input(node, QUANTIZER_SCALE);
    const struct value *zero_point = onnx_constant_input(node, QUANTIZER_ZERO_POINT);
    if (!scale || (!zero_point && onnx_input(node, QUANTIZER_ZERO_POINT)))
        return onnx_refuse(node, "a scale or zero point that is not a constant is not supported");
    if (zero_point && zero_point->type.dtype != dtype)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "the zero point is %s, but the quantised tensor is %s",
                     assay_dtype_name(zero_point->type.dtype), assay_dtype_name(dtype));
    return prototype(node->builder, dtype, copy_quantization(node->builder, scale, zero_point, axis));
}

static struct value *import_quantize(struct node_import *node) {
    struct builder *builder = node->builder;
    const struct value *zero_point = onnx_input(node, QUANTIZER_ZERO_POINT);
    assay_dtype dtype = zero_point ? zero_point->type.dtype : ASSAY_UINT8;
    assay_dtype precision = node->inputs[QUANTIZER_SCALE]->type.dtype;
    if (node->opset >= 19)
        onnx_dismiss(node, "saturate"); /* concerns only the 8-bit floats, which are refused as types */
    if (node->opset >= 21)
        dtype = onnx_dtype_attribute(node, "output_dtype", dtype);
    if (node->opset >= 23)
        precision = onnx_dtype_attribute(node, "precision", precision);
    struct value *x =
        compose_cast(builder, node->inputs[QUANTIZER_X], dtype_is_float(precision) ? precision : ASSAY_FLOAT64);
    struct value *quantized = BUILD(builder, &op_quantize, NULL, x, read_prototype(node, dtype));
    return BUILD(builder, &op_reinterpret, NULL, quantized, prototype(builder, dtype, NULL));
}

static struct value *import_dequantize(struct node_import *node) {
    struct cast_attrs attrs = {node->inputs[QUANTIZER_SCALE]->type.dtype};
    if (node->opset >= 23)
        attrs.to = onnx_dtype_attribute(node, "output_dtype", attrs.to);
    struct value *x = node->inputs[QUANTIZER_X];
    struct value *quantized = BUILD(node->builder, &op_reinterpret, NULL, x, read_prototype(node, x->type.dtype));
    return BUILD(node->builder, &op_dequantize, &attrs, quantized);
}

const struct onnx_operator ONNX_QUANTIZERS[] = {
    {"DequantizeLinear", import_dequantize, 10, 2, 3, 0},
    {"QuantizeLinear", import_quantize, 10, 2, 3, 0},
    {0},
};
