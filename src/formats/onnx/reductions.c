/* ONNX's reductions. */
#include "formats/onnx/node.h"
#include "ops/special.h"

static struct value *import_reduce(struct node_import *node) {
    struct reduce_attrs attrs = {.kind = (enum reduce_kind)node->variant,
                                 .keep_dims = onnx_flag(node, "keepdims", true)};
    int axes_input_since = attrs.kind == REDUCE_SUM ? 13 : 18;
    if (node->opset >= axes_input_since && onnx_flag(node, "noop_with_empty_axes", false))
        attrs.default_axes = AXES_NONE;
    struct value *axes = onnx_list_operand(node, "axes", 1, axes_input_since);
    return BUILD(node->builder, &op_reduce, &attrs, node->inputs[0], axes);
}

static struct value *import_arg_reduce(struct node_import *node) {
    struct arg_reduce_attrs attrs = {
        .find_min = node->variant == REDUCE_MIN,
        .axis = onnx_int(node, "axis", 0),
        .keep_dims = onnx_flag(node, "keepdims", true),
        .last_of_ties = node->opset >= 12 && onnx_flag(node, "select_last_index", false),
    };
    return BUILD(node->builder, &op_arg_reduce, &attrs, node->inputs[0]);
}

static struct value *import_det(struct node_import *node) {
    return BUILD(node->builder, &op_determinant, NULL, node->inputs[0]);
}

const struct onnx_operator ONNX_REDUCTIONS[] = {
    {"ArgMax", import_arg_reduce, 1, 1, 1, REDUCE_MAX},
    {"ArgMin", import_arg_reduce, 1, 1, 1, REDUCE_MIN},
    {"Det", import_det, 11, 1, 1, 0},
    {"ReduceL1", import_reduce, 1, 1, 2, REDUCE_L1},
    {"ReduceL2", import_reduce, 1, 1, 2, REDUCE_L2},
    {"ReduceLogSum", import_reduce, 1, 1, 2, REDUCE_LOG_SUM},
    {"ReduceLogSumExp", import_reduce, 1, 1, 2, REDUCE_LOG_SUM_EXP},
    {"ReduceMax", import_reduce, 1, 1, 2, REDUCE_MAX},
    {"ReduceMean", import_reduce, 1, 1, 2, REDUCE_MEAN},
    {"ReduceMin", import_reduce, 1, 1, 2, REDUCE_MIN},
    {"ReduceProd", import_reduce, 1, 1, 2, REDUCE_PRODUCT},
    {"ReduceSum", import_reduce, 1, 1, 2, REDUCE_SUM},
    {"ReduceSumSquare", import_reduce, 1, 1, 2, REDUCE_SUM_SQUARE},
    {0},
};
