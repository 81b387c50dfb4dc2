#include "ops/dropout.h"

#include "ops/rules.h"

enum { DROPOUT_TRAINS, DROPOUT_RATIO };

static assay_status dropout_types(const struct node *node, assay_error *error) {
    if (node->inputs[DROPOUT_TRAINS]->type.dtype != ASSAY_BOOL ||
        !dtype_is_float(node->inputs[DROPOUT_RATIO]->type.dtype))
        return FAIL(error, ASSAY_BAD_MODEL, "the training mode must be a bool, and the ratio a float");
    return ASSAY_OK;
}

static assay_status dropout_shapes(const struct node *node, assay_error *error) {
    if (shape_count(input_shape(node, DROPOUT_TRAINS)) != 1 || shape_count(input_shape(node, DROPOUT_RATIO)) != 1)
        return FAIL(error, ASSAY_BAD_MODEL, "the training mode and the ratio must be scalars");
    *output_shape(node, 0) = (assay_shape){0};
    return ASSAY_OK;
}

static assay_status dropout_reference(const struct evaluation *evaluation) {
    if (evaluation->inputs[DROPOUT_TRAINS].cells->integer && evaluation->inputs[DROPOUT_RATIO].cells->real != 0)
        return FAIL(evaluation->error, ASSAY_UNSUPPORTED, "training mode is not supported");
    evaluation->outputs[0].cells->integer = true;
    return ASSAY_OK;
}

const struct op op_dropout_mask = {
    .name = "dropout_mask",
    .min_inputs = 2,
    .max_inputs = 2,
    .infer_types = dropout_types,
    .infer_shapes = dropout_shapes,
    .reference = dropout_reference,
};
