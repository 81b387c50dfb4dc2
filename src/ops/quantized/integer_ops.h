/* Operators on bytes that take their constants as inputs, so that a model may compute them as it runs. */
#ifndef OPS_QUANTIZED_INTEGER_OPS_H
#define OPS_QUANTIZED_INTEGER_OPS_H

#include "graph/builder.h"
#include "ops/ops.h"

/* The result is the int32 sum of (x - its zero point) * (weights - theirs), or with scales float32(sum) * scale + bias.
 * A zero point has its tensor's dtype. The weights' zero points, the scales and the bias have one element, or one for
 * each output channel. In a matmul x may have a zero point for each row, and either side a set for each matrix. */
enum {
    INTEGER_X_ZERO_POINT = LINEAR_WEIGHTS + 1,
    INTEGER_WEIGHT_ZERO_POINT,
    INTEGER_SCALES,
    INTEGER_BIAS,
    INTEGER_INPUT_COUNT
};
extern const struct op op_integer_conv;   /* conv_attrs without an activation; x, filter, and the above, optional */
extern const struct op op_integer_matmul; /* matmul_attrs, likewise */

/* No int32 sum of up to so many products can overflow. */
enum { LONGEST_SAFE_SUM = INT32_MAX / (255 * 255) };

/* x of float32; gives uint8 over the range of x and 0, with their scale and zero point as scalars. */
enum { DYNAMIC_CODES, DYNAMIC_SCALE, DYNAMIC_ZERO_POINT, DYNAMIC_OUTPUT_COUNT };
extern const struct op op_dynamic_quantize;

enum { BYTE_VALUES = 256 };
/* x of bytes, and a table of the result's type whose element i belongs to the byte with the bits of i. */
extern const struct op op_look_up;

static inline bool dtype_is_byte(assay_dtype dtype) {
    return dtype == ASSAY_INT8 || dtype == ASSAY_UINT8;
}

/* With ROUNDING_FLOAT, convolution and matmul of bytes give their real result to within float32's rounding. This says
 * which other operators do so, on bytes of one dtype. */
bool has_float_recipe(const struct op *op, const void *attrs);
struct value *build_float_recipe(struct builder *builder, const struct op *op, const void *attrs,
                                 struct value *const *inputs, size_t input_count, const struct type *result);

#endif
