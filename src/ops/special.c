/* Gathering by several indices at once, running sums, and the integer recipe for unit vectors. */
#include "ops/special.h"

#include "base/arithmetic.h"
#include "ops/quantized/fixed_point.h"
#include "ops/quantized/rescale.h"
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/terms.h"

#include <inttypes.h>
#include <string.h>

/* ---- Gathering ---- */

static assay_status gather_nd_shapes(const struct node *node, assay_error *error) {
    const assay_shape *x = input_shape(node, 0), *indices = input_shape(node, 1);
    if (indices->rank < 1 || indices->dims[indices->rank - 1] > x->rank)
        return FAIL(error, ASSAY_BAD_MODEL, "indices of shape %s do not address a tensor of shape %s",
                    shape_text(indices).text, shape_text(x).text);
    assay_shape shape = *indices;
    int depth = (int)shape.dims[--shape.rank];
    TRY(check_rank((size_t)(shape.rank + x->rank - depth), error));
    for (int i = depth; i < x->rank; i++)
        shape.dims[shape.rank++] = x->dims[i];
    *output_shape(node, 0) = shape;
    return ASSAY_OK;
}

static assay_status gather_nd_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0], *indices = &evaluation->inputs[1];
    struct wide_tensor *y = &evaluation->outputs[0];
    const assay_shape *shape = &x->type.shape;
    int depth = (int)indices->type.shape.dims[indices->type.shape.rank - 1];
    size_t slice = shape_span(shape, depth, shape->rank);
    for (size_t at = 0, next = 0; at < y->count; at += slice) {
        int64_t position = 0;
        for (int axis = 0; axis < depth; axis++) {
            int64_t index = indices->cells[next++].integer;
            if (index < 0 || index >= shape->dims[axis])
                return FAIL(evaluation->error, ASSAY_BAD_INPUT,
                            "index %" PRId64 " is out of range for an axis of size %" PRId64, index, shape->dims[axis]);
            position = position * shape->dims[axis] + index;
        }
        memcpy(y->cells + at, x->cells + (size_t)position * slice, slice * sizeof *y->cells);
    }
    return ASSAY_OK;
}

const struct op op_gather_nd = {
    .name = "gather_nd",
    .min_inputs = 2,
    .max_inputs = 2,
    .moved_inputs = INPUT(0),
    .infer_types = infer_indexed_type,
    .infer_shapes = gather_nd_shapes,
    .reference = gather_nd_reference,
};

/* ---- Running sums ---- */

static assay_status cumulative_sum_types(const struct node *node, assay_error *error) {
    if (node->inputs[0]->type.dtype == ASSAY_BOOL)
        return FAIL(error, ASSAY_UNSUPPORTED, "it does not work on bool");
    TRY(check_not_quantized(node, error));
    return infer_indexed_type(node, error);
}

static assay_status cumulative_sum_shapes(const struct node *node, assay_error *error) {
    if (shape_count(input_shape(node, 1)) != 1)
        return FAIL(error, ASSAY_BAD_MODEL, "it takes one axis, not %zu", shape_count(input_shape(node, 1)));
    TRY(check_axis(constant_integer(node->inputs[1], 0), input_shape(node, 0)->rank, error));
    return infer_same_shape(node, error);
}

struct running_sum {
    uint64_t integer;
    struct sum_profile real;
    double carried;
};

static void add_to_sum(struct running_sum *sum, const struct wide_tensor *x, size_t at) {
    if (!dtype_is_float(x->type.dtype)) {
        sum->integer += (uint64_t)x->cells[at].integer;
        return;
    }
    sum->real.total += x->cells[at].real;
    sum->real.magnitude += fabs(x->cells[at].real);
    /* Counting the equal terms of every prefix would take quadratic time, so all are taken to be equal. */
    sum->real.repetition = (double)++sum->real.count;
    sum->carried += bound_at(x, at);
}

static void store_sum(const struct running_sum *sum, struct wide_tensor *y, size_t at) {
    if (dtype_is_float(y->type.dtype))
        store_estimate(y, at,
                       (struct estimate){sum->real.total, sum->carried + summation_error(y->type.dtype, &sum->real)});
    else
        y->cells[at].integer = wrap_integer(dtype_traits(y->type.dtype), sum->integer);
}

static assay_status cumulative_sum_reference(const struct evaluation *evaluation) {
    const struct cumulative_sum_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct axis_split split = split_at_axis(&x->type.shape, constant_integer(evaluation->node->inputs[1], 0));
    for (size_t line = 0; line < split.outer * split.inner; line++) {
        size_t first = line / split.inner * split.length * split.inner + line % split.inner;
        struct running_sum sum = {0};
        for (size_t i = 0; i < split.length; i++) {
            size_t at = first + (attrs->reverse ? split.length - 1 - i : i) * split.inner;
            struct running_sum before = sum;
            add_to_sum(&sum, x, at);
            store_sum(attrs->exclusive ? &before : &sum, &evaluation->outputs[0], at);
        }
    }
    return ASSAY_OK;
}

static const struct attr_field CUMULATIVE_SUM_FIELDS[] = {
    ATTR_FIELD(struct cumulative_sum_attrs, exclusive, ATTR_BOOL),
    ATTR_FIELD(struct cumulative_sum_attrs, reverse, ATTR_BOOL),
    {0},
};

const struct op op_cumulative_sum = {
    .name = "cumulative_sum",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(struct cumulative_sum_attrs),
    .fields = CUMULATIVE_SUM_FIELDS,
    .shape_operands = INPUT(1),
    .infer_types = cumulative_sum_types,
    .infer_shapes = cumulative_sum_shapes,
    .reference = cumulative_sum_reference,
    .flops = count_output_elements,
};

/* ---- Unit vectors ---- */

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
