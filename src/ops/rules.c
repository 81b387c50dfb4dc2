#include "ops/rules.h"

#include <inttypes.h>
#include <string.h>

assay_status check_axis(int64_t axis, int rank, assay_error *error) {
    if (axis < -rank || axis >= rank)
        return FAIL(error, ASSAY_BAD_MODEL, "axis %" PRId64 " does not exist in a tensor of rank %d", axis, rank);
    return ASSAY_OK;
}

assay_status infer_common_type(const struct node *node, assay_error *error) {
    assay_dtype dtype = node->inputs[0]->type.dtype;
    for (size_t i = 1; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->type.dtype != dtype)
            return FAIL(error, ASSAY_BAD_MODEL, "input 0 is %s but input %zu is %s", assay_dtype_name(dtype), i,
                        assay_dtype_name(node->inputs[i]->type.dtype));
    return ASSAY_OK;
}

assay_status infer_common_float_type(const struct node *node, assay_error *error) {
    assay_dtype dtype = node->inputs[0]->type.dtype;
    if (!dtype_is_float(dtype))
        return FAIL(error, ASSAY_UNSUPPORTED, "it works on floats, not on %s", assay_dtype_name(dtype));
    return infer_common_type(node, error);
}

assay_status infer_same_shape(const struct node *node, assay_error *error) {
    (void)error;
    *output_shape(node, 0) = *input_shape(node, 0);
    return ASSAY_OK;
}

assay_status check_rank(size_t rank, assay_error *error) {
    if (rank > ASSAY_MAX_RANK)
        return FAIL(error, ASSAY_UNSUPPORTED, "rank %zu is above the highest, %d", rank, ASSAY_MAX_RANK);
    return ASSAY_OK;
}

assay_status check_no_lists(const struct node *node, assay_error *error) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->type.dtype == ASSAY_LIST)
            return FAIL(error, ASSAY_BAD_MODEL, "input %zu must be a tensor, not a sequence or an optional", i);
    return ASSAY_OK;
}

assay_status check_not_quantized(const struct node *node, assay_error *error) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->type.quantization)
            return FAIL(error, ASSAY_UNSUPPORTED, "it does not work on quantised tensors");
    return check_no_lists(node, error);
}

assay_status check_index(int64_t index, int64_t extent, assay_error *error) {
    if (index >= -extent && index < extent)
        return ASSAY_OK;
    if (index == INT32_MIN || index == INT64_MIN) /* which importers put for any that is negative and may not be */
        return FAIL(error, ASSAY_BAD_INPUT, "a negative index is out of range for an axis of size %" PRId64, extent);
    return FAIL(error, ASSAY_BAD_INPUT, "index %" PRId64 " is out of range for an axis of size %" PRId64, index,
                extent);
}

assay_status check_single_numbers(const struct node *node, input_set inputs, assay_error *error) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && input_set_has(inputs, i) && shape_count(input_shape(node, i)) != 1)
            return FAIL(error, ASSAY_BAD_MODEL, "input %zu must be one number, not of shape %s", i,
                        shape_text(input_shape(node, i)).text);
    return ASSAY_OK;
}

assay_status check_index_types(const struct node *node, input_set inputs, assay_error *error) {
    for (size_t i = 0; i < node->input_count; i++) {
        if (!node->inputs[i] || !input_set_has(inputs, i))
            continue;
        assay_dtype dtype = node->inputs[i]->type.dtype;
        if (dtype != ASSAY_INT32 && dtype != ASSAY_INT64)
            return FAIL(error, ASSAY_BAD_MODEL, "input %zu must be int32 or int64, not %s", i, assay_dtype_name(dtype));
    }
    return ASSAY_OK;
}

assay_status read_integers(const struct value *operand, const char *what, struct integer_list *list,
                           assay_error *error) {
    *list = (struct integer_list){0};
    if (!operand)
        return ASSAY_OK;
    const assay_shape *shape = &operand->type.shape;
    if (shape->rank > 1)
        return FAIL(error, ASSAY_BAD_MODEL, "the %s must be a vector, not of shape %s", what, shape_text(shape).text);
    if (shape_count(shape) > COUNT_OF(list->items))
        return FAIL(error, ASSAY_UNSUPPORTED, "%zu entries in the %s are too many for the highest rank, %d",
                    shape_count(shape), what, ASSAY_MAX_RANK);
    list->count = (int)shape_count(shape);
    for (int i = 0; i < list->count; i++)
        list->items[i] = constant_integer(operand, i);
    return ASSAY_OK;
}

assay_status read_shape(const struct value *operand, const char *what, assay_shape *shape, assay_error *error) {
    struct integer_list list;
    TRY(read_integers(operand, what, &list, error));
    TRY(check_rank(list.count, error));
    shape->rank = list.count;
    memcpy(shape->dims, list.items, sizeof shape->dims);
    return ASSAY_OK;
}

assay_status read_axes(const struct value *operand, int rank, int default_count, struct integer_list *axes,
                       assay_error *error) {
    TRY(read_integers(operand, "axes", axes, error));
    for (; !operand && axes->count < default_count; axes->count++)
        axes->items[axes->count] = axes->count;
    bool seen[ASSAY_MAX_RANK] = {false};
    for (int i = 0; i < axes->count; i++) {
        TRY(check_axis(axes->items[i], rank, error));
        int axis = resolve_axis(axes->items[i], rank);
        if (seen[axis])
            return FAIL(error, ASSAY_BAD_MODEL, "axis %d is listed twice", axis);
        seen[axis] = true;
        axes->items[i] = axis;
    }
    return ASSAY_OK;
}

uint32_t axes_mask(const struct integer_list *axes) {
    uint32_t mask = 0;
    for (int i = 0; i < axes->count; i++)
        mask |= 1U << axes->items[i];
    return mask;
}

struct axis_split split_at_axis(const assay_shape *shape, int64_t axis) {
    int at = resolve_axis(axis, shape->rank);
    return (struct axis_split){shape_span(shape, 0, at), (size_t)shape->dims[at],
                               shape_span(shape, at + 1, shape->rank)};
}

void set_output_dtype(const struct node *node, size_t index, assay_dtype dtype) {
    node->outputs[index]->type.dtype = dtype;
    node->outputs[index]->type.quantization = NULL;
}

double count_output_elements(const struct node *node) {
    return (double)shape_count(output_shape(node, 0));
}

double count_input_elements(const struct node *node) {
    return (double)shape_count(input_shape(node, 0));
}

assay_status infer_indexed_type(const struct node *node, assay_error *error) {
    return check_index_types(node, ALL_INPUTS & ~INPUT(0), error);
}

assay_status infer_floats_and_indices(const struct node *node, input_set indices, assay_error *error) {
    assay_dtype dtype = node->inputs[0]->type.dtype;
    if (!dtype_is_float(dtype))
        return FAIL(error, ASSAY_UNSUPPORTED, "it does not work on %s", assay_dtype_name(dtype));
    for (size_t i = 1; i < node->input_count; i++)
        if (node->inputs[i] && !input_set_has(indices, i) && node->inputs[i]->type.dtype != dtype)
            return FAIL(error, ASSAY_BAD_MODEL, "input %zu is %s, but input 0 is %s", i,
                        assay_dtype_name(node->inputs[i]->type.dtype), assay_dtype_name(dtype));
    set_output_dtype(node, 0, dtype);
    return check_index_types(node, indices, error);
}

assay_status infer_indexed_float_type(const struct node *node, assay_error *error) {
    return infer_floats_and_indices(node, ~INPUT(0), error);
}

assay_status infer_broadcast_shape(const struct node *node, assay_error *error) {
    assay_shape shape = *input_shape(node, 0);
    for (size_t i = 1; i < node->input_count; i++)
        if (!shape_broadcast(&shape, input_shape(node, i), &shape))
            return FAIL(error, ASSAY_BAD_MODEL, "shapes %s and %s do not broadcast", shape_text(&shape).text,
                        shape_text(input_shape(node, i)).text);
    *output_shape(node, 0) = shape;
    return ASSAY_OK;
}

assay_status copy_reference(const struct evaluation *evaluation) {
    struct wide_tensor *y = &evaluation->outputs[0];
    memcpy(y->cells, evaluation->inputs[0].cells, y->count * sizeof *y->cells);
    return ASSAY_OK;
}
