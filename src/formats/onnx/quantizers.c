/* QuantizeLinear and DequantizeLinear. Between the two, ONNX's tensors are plain integers, which any operator may work
 * on as such. So the quantised type ends right after the one, and begins right before the other. */
#include "formats/compose.h"
#include "formats/onnx/node.h"

enum { QUANTIZER_X, QUANTIZER_SCALE, QUANTIZER_ZERO_POINT };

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

/* NULL if the node is refused. */
static const struct quantization *read_quantization(struct node_import *node, assay_dtype dtype) {
    int32_t axis = node->opset >= 13 ? onnx_int(node, "axis", 1) : 1;
    if (node->opset >= 21 && onnx_int(node, "block_size", 0) != 0) {
        onnx_refuse(node, "blocked quantisation is not supported");
        return NULL;
    }
    const struct value *scale = onnx_constant_input(node, QUANTIZER_SCALE);
    const struct value *zero_point = onnx_constant_input(node, QUANTIZER_ZERO_POINT);
    if (!scale || (!zero_point && onnx_input(node, QUANTIZER_ZERO_POINT))) {
        onnx_refuse(node, "a scale or zero point that is not a constant is not supported");
        return NULL;
    }
    if (zero_point && zero_point->type.dtype != dtype)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "the zero point is %s, but the quantised tensor is %s",
                     assay_dtype_name(zero_point->type.dtype), assay_dtype_name(dtype));
    return copy_quantization(node->builder, scale, zero_point, axis);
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
    struct type quantized = {.dtype = dtype, .quantization = read_quantization(node, dtype)};
    return convert(builder, &op_reinterpret, convert(builder, &op_quantize, x, quantized),
                   (struct type){.dtype = dtype});
}

static struct value *import_dequantize(struct node_import *node) {
    struct cast_attrs attrs = {node->inputs[QUANTIZER_SCALE]->type.dtype};
    if (node->opset >= 23)
        attrs.to = onnx_dtype_attribute(node, "output_dtype", attrs.to);
    struct value *x = node->inputs[QUANTIZER_X];
    struct type quantized = {.dtype = x->type.dtype, .quantization = read_quantization(node, x->type.dtype)};
    return BUILD(node->builder, &op_dequantize, &attrs, convert(node->builder, &op_reinterpret, x, quantized));
}

const struct onnx_operator ONNX_QUANTIZERS[] = {
    {"DequantizeLinear", import_dequantize, 10, 2, 3, 0},
    {"QuantizeLinear", import_quantize, 10, 2, 3, 0},
    {0},
};
