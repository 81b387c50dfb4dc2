/* Views: the same elements in the same order, under another shape. */
#include "ops/rules.h"

#include <inttypes.h>

static const struct attr_field IDENTITY_FIELDS[] = {ATTR_FIELD(struct identity_attrs, dropout, ATTR_FLOAT), {0}};

const struct op op_identity = {
    .name = "identity",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct identity_attrs),
    .fields = IDENTITY_FIELDS,
    .moved_inputs = INPUT(0),
    .is_view = true,
    .infer_shapes = infer_same_shape,
    .reference = copy_reference,
};

static assay_status reshape_shapes(const struct node *node, assay_error *error) {
    const struct reshape_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, 0);
    assay_shape wanted;
    TRY(read_shape(node->inputs[1], "shape", &wanted, error));
    assay_shape shape = wanted;
    int inferred = -1;
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dims[i] == 0 && !attrs->literal_zero) {
            if (i >= x->rank)
                return FAIL(error, ASSAY_BAD_MODEL, "a 0 copies dimension %d, which shape %s lacks", i,
                            shape_text(x).text);
            shape.dims[i] = x->dims[i];
        } else if (shape.dims[i] == -1) {
            if (inferred >= 0)
                return FAIL(error, ASSAY_BAD_MODEL, "only one dimension can be -1");
            inferred = i;
            shape.dims[i] = 1;
        }
    }
    TRY(shape_check(&shape, ASSAY_BAD_MODEL, error));
    size_t given = shape_count(&shape);
    if (inferred >= 0 && given == 0)
        return FAIL(error, ASSAY_BAD_MODEL, "a dimension of -1 cannot be inferred beside one of 0");
    if (inferred >= 0)
        shape.dims[inferred] = (int64_t)(shape_count(x) / given);
    if (shape_count(&shape) != shape_count(x))
        return FAIL(error, ASSAY_BAD_MODEL, "shape %s cannot be reshaped to %s", shape_text(x).text,
                    shape_text(&wanted).text);
    *output_shape(node, 0) = shape;
    return ASSAY_OK;
}

static const struct attr_field RESHAPE_FIELDS[] = {ATTR_FIELD(struct reshape_attrs, literal_zero, ATTR_BOOL), {0}};

const struct op op_reshape = {
    .name = "reshape",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(struct reshape_attrs),
    .fields = RESHAPE_FIELDS,
    .shape_operands = INPUT(1),
    .moved_inputs = INPUT(0),
    .is_view = true,
    .infer_types = infer_indexed_type,
    .infer_shapes = reshape_shapes,
    .reference = copy_reference,
};

static assay_status flatten_shapes(const struct node *node, assay_error *error) {
    const struct axis_attrs *attrs = node->attrs;
    const assay_shape *x = input_shape(node, 0);
    if (attrs->axis != x->rank)
        TRY(check_axis(attrs->axis, x->rank, error));
    int axis = resolve_axis(attrs->axis, x->rank);
    *output_shape(node, 0) = (assay_shape){2, {(int64_t)shape_span(x, 0, axis), (int64_t)shape_span(x, axis, x->rank)}};
    return ASSAY_OK;
}

static const struct attr_field FLATTEN_FIELDS[] = {ATTR_FIELD(struct axis_attrs, axis, ATTR_INT), {0}};

const struct op op_flatten = {
    .name = "flatten",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct axis_attrs),
    .fields = FLATTEN_FIELDS,
    .moved_inputs = INPUT(0),
    .is_view = true,
    .infer_shapes = flatten_shapes,
    .reference = copy_reference,
};

static assay_status squeeze_shapes(const struct node *node, assay_error *error) {
    const assay_shape *x = input_shape(node, 0);
    struct integer_list axes;
    TRY(read_axes(node_input(node, 1), x->rank, 0, &axes, error));
    assay_shape shape = {0};
    for (int i = 0; i < x->rank; i++) {
        bool dropped = node_input(node, 1) ? axes_mask(&axes) >> i & 1 : x->dims[i] == 1;
        if (!dropped)
            shape.dims[shape.rank++] = x->dims[i];
        else if (x->dims[i] != 1)
            return FAIL(error, ASSAY_BAD_MODEL, "axis %d cannot be squeezed: it has size %" PRId64, i, x->dims[i]);
    }
    *output_shape(node, 0) = shape;
    return ASSAY_OK;
}

const struct op op_squeeze = {
    .name = "squeeze",
    .min_inputs = 1,
    .max_inputs = 2,
    .shape_operands = INPUT(1),
    .moved_inputs = INPUT(0),
    .is_view = true,
    .infer_types = infer_indexed_type,
    .infer_shapes = squeeze_shapes,
    .reference = copy_reference,
};

static assay_status unsqueeze_shapes(const struct node *node, assay_error *error) {
    const assay_shape *x = input_shape(node, 0);
    size_t rank = (size_t)x->rank + shape_count(input_shape(node, 1));
    TRY(check_rank(rank, error));
    assay_shape shape = {.rank = (int32_t)rank};
    struct integer_list axes;
    TRY(read_axes(node->inputs[1], shape.rank, 0, &axes, error));
    for (int i = 0, kept = 0; i < shape.rank; i++)
        shape.dims[i] = axes_mask(&axes) >> i & 1 ? 1 : x->dims[kept++];
    *output_shape(node, 0) = shape;
    return ASSAY_OK;
}

const struct op op_unsqueeze = {
    .name = "unsqueeze",
    .min_inputs = 2,
    .max_inputs = 2,
    .shape_operands = INPUT(1),
    .moved_inputs = INPUT(0),
    .is_view = true,
    .infer_types = infer_indexed_type,
    .infer_shapes = unsqueeze_shapes,
    .reference = copy_reference,
};
