/* Choosing by a condition: elements, or the places where it holds. */
#include "ops/rules.h"
#include "ops/walk.h"

static assay_status select_types(const struct node *node, assay_error *error) {
    const struct type *condition = &node->inputs[0]->type, *a = &node->inputs[1]->type, *b = &node->inputs[2]->type;
    if (condition->dtype != ASSAY_BOOL)
        return FAIL(error, ASSAY_BAD_MODEL, "the condition must be bool, not %s", assay_dtype_name(condition->dtype));
    if (a->dtype != b->dtype)
        return FAIL(error, ASSAY_BAD_MODEL, "input 1 is %s but input 2 is %s", assay_dtype_name(a->dtype),
                    assay_dtype_name(b->dtype));
    if (!quantization_equal(a->quantization, b->quantization) || (a->quantization && a->quantization->count > 1))
        return FAIL(error, ASSAY_UNSUPPORTED, "inputs 1 and 2 must share one scale and zero point");
    set_output_dtype(node, 0, a->dtype);
    node->outputs[0]->type.quantization = a->quantization;
    return ASSAY_OK;
}

static assay_status select_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *inputs = evaluation->inputs;
    struct wide_tensor *y = &evaluation->outputs[0];
    for (struct walk walk = walk_broadcast(&y->type.shape, inputs, 3); walk_has_row(&walk); walk_advance(&walk))
        for (size_t i = 0; i < walk.length; i++) {
            size_t chosen = inputs[0].cells[walk_offset(&walk, 0, i)].integer ? 1 : 2;
            y->cells[walk.position + i] = inputs[chosen].cells[walk_offset(&walk, chosen, i)];
        }
    return ASSAY_OK;
}

const struct op op_select = {
    .name = "select",
    .min_inputs = 3,
    .max_inputs = 3,
    .moved_inputs = INPUT(1) | INPUT(2),
    .aligned_inputs = INPUT(0) | INPUT(1) | INPUT(2),
    .infer_types = select_types,
    .infer_shapes = infer_broadcast_shape,
    .reference = select_reference,
};

static assay_status non_zero_types(const struct node *node, assay_error *error) {
    set_output_dtype(node, 0, ASSAY_INT64);
    return check_not_quantized(node, error);
}

static void non_zero_measure(const struct node *node, const struct tensor *inputs, assay_shape *shapes) {
    (void)node;
    const struct value x = {.type = inputs[0].type, .data = inputs[0].data};
    int64_t found = 0;
    for (size_t i = 0, count = shape_count(&x.type.shape); i < count; i++)
        found += constant_real(&x, i) != 0;
    shapes[0] = (assay_shape){2, {x.type.shape.rank, found}};
}

static assay_status non_zero_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct wide_tensor *y = &evaluation->outputs[0];
    int64_t index[ASSAY_MAX_RANK] = {0}, found = 0, measured = y->type.shape.dims[1];
    for (size_t i = 0; i < x->count; i++, shape_next_index(&x->type.shape, index)) {
        if (cell_to_real(x->type.dtype, x->cells[i]) == 0)
            continue;
        for (int axis = 0; found < measured && axis < x->type.shape.rank; axis++)
            y->cells[axis * measured + found].integer = index[axis];
        found++;
    }
    if (found != measured)
        return FAIL(evaluation->error, ASSAY_BAD_INPUT,
                    "the number of non-zero elements changed after it was measured");
    return ASSAY_OK;
}

const struct op op_non_zero = {
    .name = "non_zero",
    .min_inputs = 1,
    .max_inputs = 1,
    .infer_types = non_zero_types,
    .measure = non_zero_measure,
    .reference = non_zero_reference,
};
