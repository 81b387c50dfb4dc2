/* The integer recipe for unit vectors. */
#include "ops/special.h"

#include "base/arithmetic.h"
#include "ops/quantized/fixed_point.h"
#include "ops/quantized/rescale.h"
#include "ops/rules.h"

#include <math.h>

enum { UNIT_BITS = 7 };

static assay_status l2_normalize_types(const struct node *node, assay_error *error) {
    (void)node;
    return FAIL(error, ASSAY_UNSUPPORTED, "it works only on quantised tensors");
}

static assay_status l2_normalize_check_types(const struct node *node, assay_error *error) {
    const struct type *x = &node->inputs[0]->type, *y = &node->outputs[0]->type;
    if ((x->dtype != ASSAY_INT8 && x->dtype != ASSAY_UINT8) || y->dtype != x->dtype)
        return FAIL(error, ASSAY_UNSUPPORTED, "there is no recipe from %s to %s", assay_dtype_name(x->dtype),
                    assay_dtype_name(y->dtype));
    TRY(check_scales(x, "the input", false, error));
    TRY(check_scales(y, "the result", false, error));
    if (ldexpf(scale_of(y, 0), UNIT_BITS) != 1 || zero_point_of(y, 0) != (y->dtype == ASSAY_UINT8 ? 128 : 0))
        return FAIL(error, ASSAY_BAD_MODEL,
                    "the result must have the scale 1/128, and zero in the middle of its range");
    return ASSAY_OK;
}

static assay_status l2_normalize_shapes(const struct node *node, assay_error *error) {
    TRY(check_axis(-1, input_shape(node, 0)->rank, error));
    return infer_same_shape(node, error);
}

static assay_status l2_normalize_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct wide_tensor *y = &evaluation->outputs[0];
    size_t length = split_at_axis(&x->type.shape, -1).length;
    int64_t zero_point = zero_point_of(&x->type, 0);
    /* TFLite scales a uint8 up before the product, and an int8 within it. */
    int bits_before = x->type.dtype == ASSAY_UINT8 ? UNIT_BITS : 0;
    for (size_t first = 0; first < x->count; first += length) {
        int64_t squares = 0;
        for (size_t i = first; i < first + length; i++)
            squares += (x->cells[i].integer - zero_point) * (x->cells[i].integer - zero_point);
        struct rescale rescale = inverse_sqrt((int32_t)min_int(squares, INT32_MAX), evaluation->node->rounding);
        rescale.exponent += UNIT_BITS - bits_before;
        rescale.real = ldexp(rescale.real, UNIT_BITS - bits_before);
        for (size_t i = first; i < first + length; i++) {
            int64_t steps = rescale_apply(&rescale, (x->cells[i].integer - zero_point) * (1 << bits_before));
            y->cells[i].integer = clamp_int(steps, INT8_MIN, INT8_MAX) + zero_point_of(&y->type, 0);
        }
    }
    return ASSAY_OK;
}

static const struct quantized_op QUANTIZED_L2_NORMALIZE = {.check_types = l2_normalize_check_types,
                                                           .reference = l2_normalize_reference};

const struct op op_l2_normalize = {
    .name = "l2_normalize",
    .min_inputs = 1,
    .max_inputs = 1,
    .infer_types = l2_normalize_types,
    .infer_shapes = l2_normalize_shapes,
    .flops = count_output_elements,
    .quantized = &QUANTIZED_L2_NORMALIZE,
};
