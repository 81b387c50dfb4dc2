/* ONNX's classification losses. */
#include "formats/compose.h"
#include "formats/onnx/node.h"
#include "ops/indexing.h"

enum loss_reduction { LOSS_MEAN, LOSS_SUM, LOSS_NONE };

/* NULL if no class is ignored. */
static struct value *find_ignored(struct node_import *node, struct value *labels) {
    const struct onnx_attribute *ignored = onnx_attribute(node, "ignore_index", ATTRIBUTE_INT);
    if (!ignored)
        return NULL;
    struct value *label = compose_to_scalar(node->builder, INTEGERS(node->builder, ignored->integer));
    return compose_binary(node->builder, BINARY_EQUAL, labels, label);
}

static struct value *sum_of(struct builder *builder, struct value *x) {
    return BUILD(builder, &op_reduce, &(struct reduce_attrs){.kind = REDUCE_SUM}, x);
}

static struct value *likelihood_loss(struct node_import *node, struct value *log_probabilities) {
    static const char *const REDUCTIONS[] = {"mean", "sum", "none", NULL};
    enum loss_reduction reduction = (enum loss_reduction)onnx_choice(node, "reduction", REDUCTIONS);
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0], *class_weights = onnx_input(node, 2);
    /* The reshape holds the labels to the input's shape, where gathering would accept fewer. */
    struct value *shape = JOIN(builder, compose_dim(builder, x, 0), compose_shape(builder, x, 2));
    struct value *labels = compose_reshape(builder, compose_cast(builder, node->inputs[1], ASSAY_INT64), shape);
    struct value *is_ignored = find_ignored(node, labels);
    labels = compose_forbid_negative(builder, compose_zero_where(builder, is_ignored, labels));
    struct value *picked = BUILD(builder, &op_gather_elements, &(struct axis_attrs){1}, log_probabilities,
                                 compose_unsqueeze(builder, labels, 1));

    /* The sums of a large batch would overflow a 16-bit float. */
    assay_dtype dtype = x->type.dtype == ASSAY_FLOAT64 ? ASSAY_FLOAT64 : ASSAY_FLOAT32;
    struct value *loss =
        compose_unary(builder, UNARY_NEG, compose_cast(builder, compose_squeeze(builder, picked, 1), dtype));
    struct value *weights = class_weights
                                ? BUILD(builder, &op_gather, NULL, compose_cast(builder, class_weights, dtype), labels)
                                : BUILD(builder, &op_expand, NULL, builder_scalar(builder, dtype, 1), shape);
    loss = compose_zero_where(builder, is_ignored,
                              class_weights ? compose_binary(builder, BINARY_MUL, loss, weights) : loss);
    if (reduction != LOSS_NONE)
        loss = sum_of(builder, loss);
    if (reduction == LOSS_MEAN)
        loss = compose_binary(builder, BINARY_DIV, loss,
                              sum_of(builder, compose_zero_where(builder, is_ignored, weights)));
    return compose_cast(builder, loss, x->type.dtype);
}

static struct value *import_negative_log_likelihood(struct node_import *node) {
    return likelihood_loss(node, node->inputs[0]);
}

static struct value *import_softmax_cross_entropy(struct node_import *node) {
    struct softmax_attrs attrs = {.axis = 1, .log = true};
    struct value *log_probabilities = BUILD(node->builder, &op_softmax, &attrs, node->inputs[0]);
    onnx_set_output(node, 1, log_probabilities);
    return likelihood_loss(node, log_probabilities);
}

const struct onnx_operator ONNX_LOSSES[] = {
    {"NegativeLogLikelihoodLoss", import_negative_log_likelihood, 12, 2, 3, 0},
    {"SoftmaxCrossEntropyLoss", import_softmax_cross_entropy, 12, 2, 3, 0},
    {0},
};
