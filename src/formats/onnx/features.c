/* The operators of ai.onnx.ml that are plain arithmetic on rows of features. */
#include "formats/compose.h"
#include "formats/onnx/node.h"

/* A vector counts as one row. */
static struct value *as_rows(struct builder *builder, struct value *x) {
    return BUILD(builder, &op_expand, NULL, x, INTEGERS(builder, 1, 1));
}

static struct value *float_input(struct node_import *node) {
    return compose_cast(node->builder, node->inputs[0], ASSAY_FLOAT32);
}

static struct value *import_array_feature_extractor(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *columns = compose_reshape(builder, node->inputs[1], INTEGERS(builder, -1));
    return BUILD(builder, &op_gather, &(struct axis_attrs){-1}, as_rows(builder, node->inputs[0]),
                 compose_forbid_negative(builder, columns));
}

static struct value *import_binarizer(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0],
                 *wide = x->type.dtype == ASSAY_FLOAT32 ? x : compose_cast(builder, x, ASSAY_FLOAT64);
    struct value *threshold = compose_scalar_like(builder, wide, onnx_float(node, "threshold", 0));
    return compose_cast(builder, compose_binary(builder, BINARY_LESS, threshold, wide), x->type.dtype);
}

static struct value *import_scaler(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *y = node->inputs[0];
    assay_dtype dtype = y->type.dtype == ASSAY_FLOAT64 ? ASSAY_FLOAT64 : ASSAY_FLOAT32;
    struct value *offset = compose_cast(builder, onnx_floats_constant(node, "offset"), dtype);
    struct value *scale = compose_cast(builder, onnx_floats_constant(node, "scale"), dtype);
    y = compose_cast(builder, y, dtype);
    if (offset)
        y = compose_binary(builder, BINARY_SUB, y, offset);
    if (scale)
        y = compose_binary(builder, BINARY_MUL, y, scale);
    return compose_cast(builder, y, ASSAY_FLOAT32);
}

static struct value *import_normalizer(struct node_import *node) {
    static const char *const NAMES[] = {"MAX", "L1", "L2", NULL};
    static const enum reduce_kind NORMS[] = {REDUCE_MAX, REDUCE_L1, REDUCE_L2};
    struct builder *builder = node->builder;
    struct value *x = float_input(node);
    struct value *norm = compose_reduce(builder, NORMS[onnx_choice(node, "norm", NAMES)], x, INTEGERS(builder, -1));
    struct value *is_zero = compose_with_scalar(builder, BINARY_EQUAL, norm, 0);
    return compose_binary(builder, BINARY_DIV, x,
                          BUILD(builder, &op_select, NULL, is_zero, compose_scalar_like(builder, x, 1), norm));
}

static struct value *import_linear_regressor(struct node_import *node) {
    static const char *const TRANSFORMS[] = {"NONE", NULL};
    struct builder *builder = node->builder;
    onnx_choice(node, "post_transform", TRANSFORMS);
    onnx_required(node, "coefficients", ATTRIBUTE_FLOATS);
    struct value *weights = compose_reshape(builder, onnx_floats_constant(node, "coefficients"),
                                            INTEGERS(builder, onnx_int(node, "targets", 1), -1));
    struct value *intercepts = onnx_floats_constant(node, "intercepts");
    struct matmul_attrs attrs = {.transpose_weights = true};
    struct value *y = BUILD(builder, &op_matmul, &attrs, as_rows(builder, float_input(node)), weights);
    return intercepts ? compose_binary(builder, BINARY_ADD, y, intercepts) : y;
}

const struct onnx_operator ONNX_FEATURES[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", import_array_feature_extractor, 1, 2, 2, 0},
    {"ai.onnx.ml.Binarizer", import_binarizer, 1, 1, 1, 0},
    {"ai.onnx.ml.LinearRegressor", import_linear_regressor, 1, 1, 1, 0},
    {"ai.onnx.ml.Normalizer", import_normalizer, 1, 1, 1, 0},
    {"ai.onnx.ml.Scaler", import_scaler, 1, 1, 1, 0},
    {0},
};
