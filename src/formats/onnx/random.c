/* ONNX's random operators. Each node draws from a stream of its own, numbered in the order of import. */
#include "ops/random.h"
#include "formats/compose.h"
#include "formats/onnx/scope.h"
#include "formats/onnx/subgraph.h"

#include <string.h>

static struct value *draw(struct node_import *node, struct random_attrs attrs, struct value *shape) {
    struct onnx_importer *importer = node->importer;
    attrs.stream = (int32_t)importer->random_streams++;
    if (importer->loop_depth == 0)
        return BUILD(node->builder, &op_random, &attrs, shape);
    /* Each iteration must draw afresh, so its number is the step. */
    if (node->builder->graph != importer->loop_body)
        onnx_refuse(node, "random draws in a subgraph of a loop's body are not supported");
    struct value *iteration = node->refusal ? NULL : subgraph_argument(node->builder, BODY_ITERATION);
    return BUILD(node->builder, &op_random, &attrs, shape, iteration);
}

/* The seed is a float, and is taken by its bits. */
static struct value *draw_seeded(struct node_import *node, enum distribution distribution, assay_dtype dtype,
                                 struct value *shape) {
    struct random_attrs attrs = {.distribution = distribution, .dtype = dtype};
    float seed = onnx_float(node, "seed", 0);
    memcpy(&attrs.seed, &seed, sizeof attrs.seed);
    return draw(node, attrs, shape);
}

/* In the shape of the input if there is one, and otherwise in that of the attribute. */
static struct value *import_random(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *like = onnx_input(node, 0);
    if (!like)
        onnx_required(node, "shape", ATTRIBUTE_INTS);
    struct value *shape = like ? compose_shape(builder, like, 0) : onnx_ints_constant(node, "shape");
    assay_dtype dtype = onnx_dtype_attribute(node, "dtype", like ? like->type.dtype : ASSAY_FLOAT32);
    bool is_normal = node->variant == RANDOM_NORMAL;
    double offset = onnx_float(node, is_normal ? "mean" : "low", 0);
    double scale = is_normal ? onnx_float(node, "scale", 1) : onnx_float(node, "high", 1) - offset;
    struct value *y = draw_seeded(node, (enum distribution)node->variant, dtype, shape);
    if (scale != 1)
        y = compose_with_scalar(builder, BINARY_MUL, y, scale);
    return offset != 0 ? compose_with_scalar(builder, BINARY_ADD, y, offset) : y;
}

static struct value *import_bernoulli(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *chance = node->inputs[0];
    struct value *drawn = draw_seeded(node, RANDOM_UNIFORM, ASSAY_FLOAT64, compose_shape(builder, chance, 0));
    struct value *hits = compose_binary(builder, BINARY_LESS, drawn, compose_cast(builder, chance, ASSAY_FLOAT64));
    return compose_cast(builder, hits, onnx_dtype_attribute(node, "dtype", chance->type.dtype));
}

/* With Gumbel noise added to the logits, each class is the largest as often as its probability says. */
static struct value *import_multinomial(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *logits = compose_cast(builder, node->inputs[0], ASSAY_FLOAT64);
    struct value *shape = JOIN(builder, compose_dim(builder, logits, 0),
                               INTEGERS(builder, onnx_int(node, "sample_size", 1)), compose_shape(builder, logits, 1));
    struct value *drawn = draw_seeded(node, RANDOM_UNIFORM, ASSAY_FLOAT64, shape);
    struct value *waits = compose_unary(builder, UNARY_NEG, compose_unary(builder, UNARY_LOG, drawn));
    struct value *noisy = compose_binary(builder, BINARY_SUB, compose_unsqueeze(builder, logits, 1),
                                         compose_unary(builder, UNARY_LOG, waits));
    struct value *classes = BUILD(builder, &op_arg_reduce, &(struct arg_reduce_attrs){.axis = 2}, noisy);
    return compose_cast(builder, classes, onnx_dtype_attribute(node, "dtype", ASSAY_INT32));
}

static bool is_constant_zero(struct node_import *node, size_t index) {
    const struct value *constant = onnx_constant_input(node, index);
    return constant && shape_count(&constant->type.shape) == 1 && constant_real(constant, 0) == 0;
}

static struct value *drop_nothing(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0];
    struct identity_attrs attrs = {node->opset < 12 ? onnx_float(node, "ratio", 0.5F) : 0.5F};
    if (node->opset >= 12)
        onnx_dismiss(node, "seed");
    const struct value *ratio = onnx_constant_input(node, 1);
    if (ratio && shape_count(&ratio->type.shape) == 1)
        attrs.dropout = (float)constant_real(ratio, 0);
    attrs.dropout = attrs.dropout > 0 && attrs.dropout < 1 ? attrs.dropout : 0;
    if (node->opset < 7)
        onnx_dismiss(node, "is_test");
    if (onnx_wants_output(node, 1)) {
        struct value *one = builder_scalar(builder, node->opset < 10 ? x->type.dtype : ASSAY_BOOL, 1);
        onnx_set_output(node, 1, BUILD(builder, &op_expand, NULL, one, compose_shape(builder, x, 0)));
    }
    return BUILD(builder, &op_identity, &attrs, x);
}

static struct value *import_dropout(struct node_import *node) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0], *ratio = onnx_input(node, 1), *is_training = onnx_input(node, 2);
    bool has_no_ratio = is_constant_zero(node, 1);
    if (!is_training || is_constant_zero(node, 2) || has_no_ratio)
        return drop_nothing(node);
    ratio = ratio ? compose_cast(builder, ratio, ASSAY_FLOAT64) : builder_scalar(builder, ASSAY_FLOAT64, 0.5);
    ratio = compose_to_scalar(
        builder, BUILD(builder, &op_select, NULL, is_training, ratio, compose_scalar_like(builder, ratio, 0)));
    /* ONNX's reference and its tests take a seed to mean NumPy's stream. */
    const struct onnx_attribute *seed = onnx_attribute(node, "seed", ATTRIBUTE_INT);
    struct random_attrs attrs = {.distribution =
                                     seed && node->importer->loop_depth == 0 ? RANDOM_TWISTER : RANDOM_UNIFORM,
                                 .dtype = ASSAY_FLOAT64,
                                 .seed = seed ? (int32_t)seed->integer : 0};
    struct value *mask =
        compose_binary(builder, BINARY_LESS_EQUAL, ratio, draw(node, attrs, compose_shape(builder, x, 0)));
    onnx_set_output(node, 1, mask);
    struct value *kept_share = compose_binary(builder, BINARY_SUB, compose_scalar_like(builder, ratio, 1), ratio);
    struct value *scaled = compose_binary(builder, BINARY_DIV, x, compose_cast(builder, kept_share, x->type.dtype));
    return BUILD(builder, &op_select, NULL, mask, scaled, compose_scalar_like(builder, x, 0));
}

const struct onnx_operator ONNX_RANDOM[] = {
    {"Bernoulli", import_bernoulli, 15, 1, 1, 0},
    {"Dropout", import_dropout, 1, 1, 3, 0},
    {"Multinomial", import_multinomial, 7, 1, 1, 0},
    {"RandomNormal", import_random, 1, 0, 0, RANDOM_NORMAL},
    {"RandomNormalLike", import_random, 1, 1, 1, RANDOM_NORMAL},
    {"RandomUniform", import_random, 1, 0, 0, RANDOM_UNIFORM},
    {"RandomUniformLike", import_random, 1, 1, 1, RANDOM_UNIFORM},
    {0},
};
