/* ONNX's gathers, scatters and running totals, and the operators that are a pattern of indices. */
#include "ops/indexing.h"

#include "formats/compose.h"
#include "formats/onnx/node.h"
#include "ops/rules.h"

/* A vector of `length` elements, reshaped so that it broadcasts along an axis of x. */
static struct value *lay_along(struct builder *builder, struct value *vector, struct value *length, struct value *x,
                               int32_t axis) {
    struct value *axes = compose_iota(builder, compose_rank(builder, x));
    struct value *chosen = BUILD(builder, &op_gather, NULL, axes, INTEGERS(builder, axis));
    struct value *is_chosen = compose_binary(builder, BINARY_EQUAL, axes, chosen);
    return compose_reshape(builder, vector, BUILD(builder, &op_select, NULL, is_chosen, length, INTEGERS(builder, 1)));
}

/* The coordinate of each element of x along an axis, as a tensor that broadcasts to x. */
static struct value *coordinates(struct builder *builder, struct value *x, int32_t axis) {
    if (builder->status == ASSAY_OK && x->type.shape.rank != ASSAY_OPEN)
        builder->status = check_axis(axis, x->type.shape.rank, builder->error);
    struct value *length = compose_dim(builder, x, axis);
    return lay_along(builder, compose_iota(builder, length), length, x, axis);
}

/* An integer for each index along an axis of x, likewise. */
static struct value *one_for_each(struct builder *builder, struct value *integers, struct value *x, int32_t axis) {
    return lay_along(builder, compose_cast(builder, integers, ASSAY_INT64), compose_dim(builder, x, axis), x, axis);
}

static struct value *expand_like(struct builder *builder, struct value *x, struct value *model) {
    return BUILD(builder, &op_expand, NULL, x, compose_shape(builder, model, 0));
}

/* ---- Gathering and scattering ---- */

static struct value *import_gather_elements(struct node_import *node) {
    struct axis_attrs attrs = {onnx_int(node, "axis", 0)};
    return builder_apply(node->builder, &op_gather_elements, &attrs, node->inputs, 2);
}

static struct value *import_gather_nd(struct node_import *node) {
    struct gather_nd_attrs attrs = {node->opset >= 12 ? onnx_int(node, "batch_dims", 0) : 0};
    return builder_apply(node->builder, &op_gather_nd, &attrs, node->inputs, 2);
}

enum { BY_ELEMENTS, BY_TUPLES };

static struct value *import_scatter(struct node_import *node) {
    /* As in enum scatter_reduction. */
    static const char *const REDUCTIONS[] = {"none", "add", "mul", "max", "min", "mean", NULL};
    struct scatter_attrs attrs = {
        .reduction = node->opset >= 16 ? (enum scatter_reduction)onnx_choice(node, "reduction", REDUCTIONS) : 0,
        .by_tuples = node->variant == BY_TUPLES,
        .axis = node->variant == BY_ELEMENTS ? onnx_int(node, "axis", 0) : 0,
    };
    return builder_apply(node->builder, &op_scatter, &attrs, node->inputs, SCATTER_INPUT_COUNT);
}

static struct value *import_tensor_scatter(struct node_import *node) {
    static const char *const MODES[] = {"linear", "circular", NULL};
    struct builder *builder = node->builder;
    struct scatter_attrs attrs = {.axis = onnx_int(node, "axis", -2)};
    struct value *cache = node->inputs[0], *update = node->inputs[1], *starts = onnx_input(node, 2);
    if (attrs.axis == 0)
        builder_fail(builder, ASSAY_BAD_MODEL, "the sequence cannot lie along the batch axis");
    struct value *places = coordinates(builder, update, attrs.axis);
    if (starts)
        places = compose_binary(builder, BINARY_ADD, places, one_for_each(builder, starts, cache, 0));
    if (onnx_choice(node, "mode", MODES))
        places = compose_binary(builder, BINARY_FLOOR_MOD, places, compose_dim(builder, cache, attrs.axis));
    else if (starts)
        places = compose_forbid_negative(builder, places);
    return BUILD(builder, &op_scatter, &attrs, cache, expand_like(builder, places, update), update);
}

static struct value *import_reverse_sequence(struct node_import *node) {
    struct builder *builder = node->builder;
    int32_t batch_axis = onnx_int(node, "batch_axis", 1), time_axis = onnx_int(node, "time_axis", 0);
    if (!(batch_axis == 0 && time_axis == 1) && !(batch_axis == 1 && time_axis == 0))
        builder_fail(builder, ASSAY_BAD_MODEL, "of the batch axis and the time axis, one must be 0 and the other 1");
    struct value *x = node->inputs[0], *times = coordinates(builder, x, time_axis);
    struct value *choices = compose_with_scalar(builder, BINARY_ADD, compose_dim(builder, x, time_axis), 1);
    struct value *lengths = compose_check_below(builder, node->inputs[1], choices);
    struct value *lasts = compose_with_scalar(builder, BINARY_SUB, one_for_each(builder, lengths, x, batch_axis), 1);
    struct value *sources = BUILD(builder, &op_select, NULL, compose_binary(builder, BINARY_LESS_EQUAL, times, lasts),
                                  compose_binary(builder, BINARY_SUB, lasts, times), times);
    return BUILD(builder, &op_gather_elements, &(struct axis_attrs){time_axis}, x, expand_like(builder, sources, x));
}

/* ---- Patterns ---- */

/* For each place of a matrix, how far it lies above the diagonal. */
static struct value *diagonals(struct builder *builder, struct value *rows, struct value *columns) {
    return compose_binary(builder, BINARY_SUB, compose_iota(builder, columns),
                          compose_unsqueeze(builder, compose_iota(builder, rows), 1));
}

static struct value *import_trilu(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0], *k = onnx_input(node, 1);
    k = k ? compose_to_scalar(builder, compose_cast(builder, k, ASSAY_INT64)) : builder_scalar(builder, ASSAY_INT64, 0);
    struct value *heights = diagonals(builder, compose_dim(builder, x, -2), compose_dim(builder, x, -1));
    struct value *is_kept = onnx_flag(node, "upper", true) ? compose_binary(builder, BINARY_LESS_EQUAL, k, heights)
                                                           : compose_binary(builder, BINARY_LESS_EQUAL, heights, k);
    return BUILD(builder, &op_select, NULL, is_kept, x, compose_scalar_like(builder, x, 0));
}

static struct value *import_eye_like(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0];
    struct value *heights = diagonals(builder, compose_dim(builder, x, 0), compose_shape(builder, x, 1));
    struct value *is_one = compose_with_scalar(builder, BINARY_EQUAL, heights, onnx_int(node, "k", 0));
    return compose_cast(builder, is_one, onnx_dtype_attribute(node, "dtype", x->type.dtype));
}

static struct value *import_one_hot(struct node_import *node) {
    struct builder *builder = node->builder;
    int32_t axis = onnx_int(node, "axis", -1);
    struct value *depth = compose_to_scalar(builder, compose_cast(builder, node->inputs[1], ASSAY_INT64));
    struct value *indices = compose_unsqueeze(builder, compose_cast(builder, node->inputs[0], ASSAY_INT64), axis);
    if (node->opset >= 11)
        indices = BUILD(builder, &op_select, NULL, compose_with_scalar(builder, BINARY_LESS, indices, 0),
                        compose_binary(builder, BINARY_ADD, indices, depth), indices);
    struct value *classes = lay_along(builder, compose_checked_iota(builder, depth), depth, indices, axis);
    struct value *values = compose_reshape(builder, node->inputs[2], INTEGERS(builder, 2));
    struct value *off = BUILD(builder, &op_gather, NULL, values, builder_scalar(builder, ASSAY_INT64, 0));
    struct value *on = BUILD(builder, &op_gather, NULL, values, builder_scalar(builder, ASSAY_INT64, 1));
    return BUILD(builder, &op_select, NULL, compose_binary(builder, BINARY_EQUAL, indices, classes), on, off);
}

/* ---- Running totals ---- */

static struct value *import_cumulate(struct node_import *node) {
    struct cumulate_attrs attrs = {(enum cumulate_kind)node->variant, onnx_flag(node, "exclusive", false),
                                   onnx_flag(node, "reverse", false)};
    return builder_apply(node->builder, &op_cumulate, &attrs, node->inputs, 2);
}

static struct value *import_log_cum_sum_exp(struct node_import *node) {
    struct value *axis = builder_scalar(node->builder, ASSAY_INT64, onnx_int(node, "axis", 0));
    struct cumulate_attrs attrs = {.kind = CUMULATE_LOG_SUM_EXP};
    return BUILD(node->builder, &op_cumulate, &attrs, node->inputs[0], axis);
}

const struct onnx_operator ONNX_INDEXING[] = {
    {"CumProd", import_cumulate, 26, 2, 2, CUMULATE_PRODUCT},
    {"CumSum", import_cumulate, 11, 2, 2, CUMULATE_SUM},
    {"EyeLike", import_eye_like, 9, 1, 1, 0},
    {"GatherElements", import_gather_elements, 11, 2, 2, 0},
    {"GatherND", import_gather_nd, 11, 2, 2, 0},
    {"LogCumSumExp", import_log_cum_sum_exp, 29, 1, 1, 0},
    {"OneHot", import_one_hot, 9, 3, 3, 0},
    {"ReverseSequence", import_reverse_sequence, 10, 2, 2, 0},
    {"Scatter", import_scatter, 9, 3, 3, BY_ELEMENTS},
    {"ScatterElements", import_scatter, 11, 3, 3, BY_ELEMENTS},
    {"ScatterND", import_scatter, 11, 3, 3, BY_TUPLES},
    {"TensorScatter", import_tensor_scatter, 24, 2, 3, 0},
    {"Trilu", import_trilu, 14, 1, 2, 0},
    {0},
};
