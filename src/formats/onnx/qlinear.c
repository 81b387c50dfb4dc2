#include "formats/onnx/qlinear.h"

#include "formats/onnx/quantizers.h"
#include "ops/quantized/integer_ops.h"
#include "ops/quantized/rescale.h"

struct value *qlinear_input(struct node_import *node, size_t index) {
    if (!onnx_input(node, index))
        builder_fail(node->builder, ASSAY_BAD_MODEL, "input %zu is missing", index);
    return onnx_input(node, index);
}

struct value *qlinear_dequantize(struct node_import *node, struct value *values, struct qlinear tensor) {
    return onnx_dequantize(node, values,
                           (struct linear_quantizer){.scale = tensor.scale, .zero_point = tensor.zero_point});
}

struct type qlinear_type(struct node_import *node, struct qlinear tensor, assay_dtype dtype, int32_t axis) {
    struct type plain = {.dtype = dtype};
    const struct value *scale = onnx_constant_input(node, tensor.scale);
    const struct value *zero_point = onnx_constant_input(node, tensor.zero_point);
    if (!scale || !dtype_is_byte(dtype) || scale->type.shape.rank > 1 ||
        (zero_point ? zero_point->type.dtype != dtype || zero_point->type.shape.rank > 1
                    : onnx_input(node, tensor.zero_point) != NULL))
        return plain;
    size_t scale_count = shape_count(&scale->type.shape);
    size_t zero_point_count = zero_point ? shape_count(&zero_point->type.shape) : 1;
    size_t count = scale_count == 1 ? zero_point_count : scale_count;
    if ((zero_point_count != 1 && zero_point_count != count) || (count > 1 && axis == PER_TENSOR))
        return plain;
    struct quantization *quantization = builder_allocate(node->builder, 1, sizeof *quantization);
    float *scales = builder_allocate(node->builder, count, sizeof *scales);
    int64_t *zero_points = builder_allocate(node->builder, count, sizeof *zero_points);
    if (!quantization || !scales || !zero_points)
        return plain;
    for (size_t i = 0; i < count; i++) {
        scales[i] = (float)constant_real(scale, i % scale_count);
        zero_points[i] = zero_point ? constant_integer(zero_point, i % zero_point_count) : 0;
    }
    *quantization = (struct quantization){count, count > 1 ? axis : 0, scales, zero_points};
    struct type quantized = {.dtype = dtype, .quantization = quantization};
    return check_scales(&quantized, "it", axis != PER_TENSOR, NULL) == ASSAY_OK ? quantized : plain;
}

struct value *qlinear_reinterpret(struct builder *builder, struct value *x, const struct quantization *quantization) {
    struct type result = {.quantization = quantization};
    const struct node *node = builder_node(
        builder, &(struct node_spec){.op = &op_reinterpret, .inputs = &x, .input_count = 1, .result = &result});
    return node ? node->outputs[0] : NULL;
}
