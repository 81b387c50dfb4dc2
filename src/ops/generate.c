/* Vectors made from a description: a tensor's dimensions, or a range. */
#include "base/arithmetic.h"
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/terms.h"

static int64_t clamp_axis(int64_t axis, int rank) {
    return clamp_int(axis < 0 ? axis + rank : axis, 0, rank);
}

static assay_status shape_types(const struct node *node, assay_error *error) {
    (void)error;
    set_output_dtype(node, 0, ASSAY_INT64);
    return ASSAY_OK;
}

static assay_status shape_shapes(const struct node *node, assay_error *error) {
    (void)error;
    const struct shape_attrs *attrs = node->attrs;
    int rank = input_shape(node, 0)->rank;
    *output_shape(node, 0) =
        (assay_shape){1, {max_int(clamp_axis(attrs->end, rank) - clamp_axis(attrs->start, rank), 0)}};
    return ASSAY_OK;
}

static assay_status shape_reference(const struct evaluation *evaluation) {
    const struct shape_attrs *attrs = evaluation->node->attrs;
    const assay_shape *x = input_shape(evaluation->node, 0);
    struct wide_tensor *y = &evaluation->outputs[0];
    for (size_t i = 0; i < y->count; i++)
        y->cells[i].integer = x->dims[clamp_axis(attrs->start, x->rank) + (int64_t)i];
    return ASSAY_OK;
}

static const struct attr_field SHAPE_FIELDS[] = {
    ATTR_FIELD(struct shape_attrs, start, ATTR_INT),
    ATTR_FIELD(struct shape_attrs, end, ATTR_INT),
    {0},
};

const struct op op_shape = {
    .name = "shape",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct shape_attrs),
    .fields = SHAPE_FIELDS,
    .reads_only_type = true,
    .infer_types = shape_types,
    .infer_shapes = shape_shapes,
    .reference = shape_reference,
};

static assay_status dimension_shapes(const struct node *node, assay_error *error) {
    *output_shape(node, 0) = (assay_shape){1, {1}};
    return check_index(((const struct axis_attrs *)node->attrs)->axis, input_shape(node, 0)->rank, error);
}

static assay_status dimension_reference(const struct evaluation *evaluation) {
    const assay_shape *x = input_shape(evaluation->node, 0);
    int axis = resolve_axis(((const struct axis_attrs *)evaluation->node->attrs)->axis, x->rank);
    evaluation->outputs[0].cells[0].integer = x->dims[axis];
    return ASSAY_OK;
}

static const struct attr_field DIMENSION_FIELDS[] = {ATTR_FIELD(struct axis_attrs, axis, ATTR_INT), {0}};

const struct op op_dimension = {
    .name = "dimension",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct axis_attrs),
    .fields = DIMENSION_FIELDS,
    .reads_only_type = true,
    .infer_types = shape_types,
    .infer_shapes = dimension_shapes,
    .reference = dimension_reference,
};

enum { RANGE_START, RANGE_LIMIT, RANGE_DELTA };

static assay_status range_types(const struct node *node, assay_error *error) {
    const struct dtype_traits *traits = dtype_traits(node->inputs[0]->type.dtype);
    if (traits->kind != KIND_FLOAT && traits->kind != KIND_SIGNED)
        return FAIL(error, ASSAY_UNSUPPORTED, "it does not work on %s", traits->name);
    TRY(check_not_quantized(node, error));
    return infer_common_type(node, error);
}

/* Exact, where doubles would lose the low bits of large limits. The delta is not 0. */
static double integer_range_length(int64_t start, int64_t limit, int64_t delta) {
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;
    uint64_t span = (uint64_t)max_int(start, limit) - (uint64_t)min_int(start, limit);
    uint64_t length = (span - 1) / (delta > 0 ? (uint64_t)delta : 0 - (uint64_t)delta) + 1;
    return (double)length;
}

static assay_status range_shapes(const struct node *node, assay_error *error) {
    TRY(check_single_numbers(node, ALL_INPUTS, error));
    const struct value *start = node->inputs[RANGE_START], *limit = node->inputs[RANGE_LIMIT];
    const struct value *delta = node->inputs[RANGE_DELTA];
    if (constant_real(delta, 0) == 0)
        return FAIL(error, ASSAY_BAD_MODEL, "the delta cannot be 0");
    double length =
        dtype_is_float(start->type.dtype)
            ? ceil((constant_real(limit, 0) - constant_real(start, 0)) / constant_real(delta, 0))
            : integer_range_length(constant_integer(start, 0), constant_integer(limit, 0), constant_integer(delta, 0));
    if (!(length <= (double)MAX_ELEMENTS))
        return FAIL(error, ASSAY_BAD_MODEL, "a range cannot have %g elements", length);
    *output_shape(node, 0) = (assay_shape){1, {(int64_t)fmax(length, 0)}};
    return ASSAY_OK;
}

static assay_status range_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *start = &evaluation->inputs[RANGE_START], *delta = &evaluation->inputs[RANGE_DELTA];
    struct wide_tensor *y = &evaluation->outputs[0];
    if (!dtype_is_float(y->type.dtype)) {
        for (size_t i = 0; i < y->count; i++)
            y->cells[i].integer = (int64_t)((uint64_t)start->cells->integer + i * (uint64_t)delta->cells->integer);
        return ASSAY_OK;
    }
    struct estimate first = estimate_at(start, 0);
    for (size_t i = 0; i < y->count; i++) {
        struct estimate way = estimate_product(estimate_at(delta, 0), (struct estimate){(double)i, 0});
        double rounding = rounding_error(y->type.dtype, 3, fabs(first.value) + fabs(way.value));
        store_estimate(y, i, (struct estimate){first.value + way.value, first.bound + way.bound + rounding});
    }
    return ASSAY_OK;
}

const struct op op_range = {
    .name = "range",
    .min_inputs = 3,
    .max_inputs = 3,
    .shape_operands = ALL_INPUTS,
    .infer_types = range_types,
    .infer_shapes = range_shapes,
    .reference = range_reference,
};
