/* Joining, splitting and picking along one axis. */
#include "base/arithmetic.h"
#include "ops/quantized/records.h"
#include "ops/rules.h"

#include <inttypes.h>
#include <string.h>

static const struct attr_field AXIS_FIELDS[] = {ATTR_FIELD(struct axis_attrs, axis, ATTR_AXIS), {0}};

static assay_status find_axis(const struct node *node, int *axis, assay_error *error) {
    const struct axis_attrs *attrs = node->attrs;
    TRY(check_axis(attrs->axis, input_shape(node, 0)->rank, error));
    *axis = resolve_axis(attrs->axis, input_shape(node, 0)->rank);
    return ASSAY_OK;
}

static struct axis_split split_of(const struct evaluation *evaluation, const struct wide_tensor *tensor) {
    const struct axis_attrs *attrs = evaluation->node->attrs;
    return split_at_axis(&tensor->type.shape, attrs->axis);
}

static void copy_rows(union cell *to, size_t to_stride, const union cell *from, size_t from_stride, size_t rows,
                      size_t length) {
    for (size_t row = 0; length && row < rows; row++)
        memcpy(to + row * to_stride, from + row * from_stride, length * sizeof *to);
}

static assay_status concat_types(const struct node *node, assay_error *error) {
    for (size_t i = 1; i < node->input_count; i++) {
        if (!node->inputs[i])
            return FAIL(error, ASSAY_BAD_MODEL, "input %zu is missing", i);
        if (!quantization_equal(node->inputs[i]->type.quantization, node->inputs[0]->type.quantization))
            return FAIL(error, ASSAY_UNSUPPORTED, "inputs 0 and %zu are quantised differently", i);
    }
    return infer_common_type(node, error);
}

static assay_status concat_shapes(const struct node *node, assay_error *error) {
    int axis;
    TRY(find_axis(node, &axis, error));
    assay_shape shape = *input_shape(node, 0);
    for (size_t i = 1; i < node->input_count; i++) {
        assay_shape part = *input_shape(node, i);
        int64_t length = part.dims[axis];
        part.dims[axis] = shape.dims[axis];
        if (!shape_equal(&part, &shape))
            return FAIL(error, ASSAY_BAD_MODEL, "shapes %s and %s cannot be joined along axis %d",
                        shape_text(input_shape(node, 0)).text, shape_text(input_shape(node, i)).text, axis);
        shape.dims[axis] += length;
        TRY(shape_check(&shape, ASSAY_BAD_MODEL, error));
    }
    *output_shape(node, 0) = shape;
    return ASSAY_OK;
}

static assay_status concat_reference(const struct evaluation *evaluation) {
    struct wide_tensor *y = &evaluation->outputs[0];
    struct axis_split whole = split_of(evaluation, y);
    for (size_t i = 0, offset = 0; i < evaluation->node->input_count; i++) {
        const struct wide_tensor *part = &evaluation->inputs[i];
        size_t length = split_of(evaluation, part).length * whole.inner;
        copy_rows(y->cells + offset, whole.length * whole.inner, part->cells, length, whole.outer, length);
        offset += length;
    }
    return ASSAY_OK;
}

const struct op op_concat = {
    .name = "concat",
    .min_inputs = 1,
    .max_inputs = ANY_COUNT,
    .attrs_size = sizeof(struct axis_attrs),
    .fields = AXIS_FIELDS,
    .moved_inputs = ALL_INPUTS,
    .aligned_inputs = ALL_INPUTS,
    .infer_types = concat_types,
    .infer_shapes = concat_shapes,
    .reference = concat_reference,
    .quantized = &QUANTIZED_CONCAT,
};

static assay_status split_shapes(const struct node *node, assay_error *error) {
    int axis;
    TRY(find_axis(node, &axis, error));
    const struct value *sizes = node_input(node, 1);
    if (sizes && shape_count(&sizes->type.shape) != node->output_count)
        return FAIL(error, ASSAY_BAD_MODEL, "it has %zu sizes for %zu outputs", shape_count(&sizes->type.shape),
                    node->output_count);
    int64_t length = input_shape(node, 0)->dims[axis], rest = length;
    int64_t equal_part = (int64_t)divide_up((size_t)length, node->output_count);
    for (size_t i = 0; i < node->output_count; i++) {
        bool is_last = i + 1 == node->output_count;
        int64_t size = sizes ? constant_integer(sizes, i) : min_int(equal_part, rest);
        if (size < 0 || size > rest || (is_last && size != rest))
            return FAIL(error, ASSAY_BAD_MODEL, "the sizes do not add up to %" PRId64 ", the size of axis %d", length,
                        axis);
        *output_shape(node, i) = *input_shape(node, 0);
        output_shape(node, i)->dims[axis] = size;
        rest -= size;
    }
    return ASSAY_OK;
}

static assay_status split_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct axis_split whole = split_of(evaluation, x);
    for (size_t i = 0, offset = 0; i < evaluation->node->output_count; i++) {
        struct wide_tensor *part = &evaluation->outputs[i];
        size_t length = split_of(evaluation, part).length * whole.inner;
        copy_rows(part->cells, length, x->cells + offset, whole.length * whole.inner, whole.outer, length);
        offset += length;
    }
    return ASSAY_OK;
}

const struct op op_split = {
    .name = "split",
    .min_inputs = 1,
    .max_inputs = 2,
    .max_outputs = ANY_COUNT,
    .attrs_size = sizeof(struct axis_attrs),
    .fields = AXIS_FIELDS,
    .shape_operands = INPUT(1),
    .moved_inputs = INPUT(0),
    .aligned_inputs = INPUT(0),
    .infer_types = infer_indexed_type,
    .infer_shapes = split_shapes,
    .reference = split_reference,
};

static assay_status gather_shapes(const struct node *node, assay_error *error) {
    int axis;
    TRY(find_axis(node, &axis, error));
    const assay_shape *x = input_shape(node, 0), *indices = input_shape(node, 1);
    TRY(check_rank((size_t)(x->rank - 1 + indices->rank), error));
    assay_shape shape = {0};
    for (int i = 0; i < axis; i++)
        shape.dims[shape.rank++] = x->dims[i];
    for (int i = 0; i < indices->rank; i++)
        shape.dims[shape.rank++] = indices->dims[i];
    for (int i = axis + 1; i < x->rank; i++)
        shape.dims[shape.rank++] = x->dims[i];
    *output_shape(node, 0) = shape;
    return ASSAY_OK;
}

static assay_status gather_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0], *indices = &evaluation->inputs[1];
    struct axis_split split = split_of(evaluation, x);
    int64_t length = (int64_t)split.length;
    for (size_t i = 0; i < indices->count; i++) {
        int64_t index = indices->cells[i].integer;
        TRY(check_index(index, length, evaluation->error));
        copy_rows(evaluation->outputs[0].cells + i * split.inner, indices->count * split.inner,
                  x->cells + (size_t)(index < 0 ? index + length : index) * split.inner, split.length * split.inner,
                  split.outer, split.inner);
    }
    return ASSAY_OK;
}

const struct op op_gather = {
    .name = "gather",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(struct axis_attrs),
    .fields = AXIS_FIELDS,
    .moved_inputs = INPUT(0),
    .infer_types = infer_indexed_type,
    .infer_shapes = gather_shapes,
    .reference = gather_reference,
};
