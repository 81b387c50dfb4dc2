/* What the importers of operators on quantised tensors share. In ONNX such a tensor is three inputs. */
#ifndef FORMATS_ONNX_QLINEAR_H
#define FORMATS_ONNX_QLINEAR_H

#include "formats/onnx/node.h"

/* The places of a quantised tensor's inputs. Only the zero point may be left out. A result has no `values`. */
struct qlinear {
    size_t values, scale, zero_point;
};

static inline struct qlinear qlinear_at(size_t first) {
    return (struct qlinear){first, first + 1, first + 2};
}

static inline struct qlinear qlinear_result_at(size_t scale) {
    return (struct qlinear){.scale = scale, .zero_point = scale + 1};
}

/* Its absence fails the builder. */
struct value *qlinear_input(struct node_import *node, size_t index);

/* For a tensor with one scale. `values` stands in for its own. */
struct value *qlinear_dequantize(struct node_import *node, struct value *values, struct qlinear tensor);

enum { PER_TENSOR = INT32_MAX };
/* The quantised type, for a recipe, of bytes whose scales and zero points are constants: one of each, or unless `axis`
 * is PER_TENSOR, one for each index along it. Otherwise a type without a quantization. */
struct type qlinear_type(struct node_import *node, struct qlinear tensor, assay_dtype dtype, int32_t axis);
/* The same integers under another quantization. */
struct value *qlinear_reinterpret(struct builder *builder, struct value *x, const struct quantization *quantization);

/* The product of two quantised matrices as floats of the scales' dtype. The second may have a scale for each column. */
struct value *qlinear_float_product(struct node_import *node, struct qlinear a, struct qlinear b);

#endif
