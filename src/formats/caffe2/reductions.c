/* Caffe2's reductions and losses. */
#include "formats/caffe2/node.h"
#include "ops/indexing.h"

/* Drops the reduced axes; without a list, all of them. */
static struct value *reduce_away(struct builder *builder, enum reduce_kind kind, struct value *x, struct value *axes) {
    return BUILD(builder, &op_reduce, &(struct reduce_attrs){.kind = kind}, x, axes);
}

static struct value *import_reduce(struct caffe2_node *node) {
    struct reduce_attrs attrs = {(enum reduce_kind)node->variant, caffe2_flag(node, "keepdims", true), AXES_ALL};
    node->rank = attrs.keep_dims ? node->input_ranks[0] : ASSAY_OPEN;
    return BUILD(node->builder, &op_reduce, &attrs, node->inputs[0], caffe2_ints_constant(node, "axes"));
}

static struct value *reduce_one_end(struct caffe2_node *node, bool at_back) {
    int32_t count = caffe2_int(node, "num_reduce_dim", 1);
    if (node->input_count > 1)
        return caffe2_refuse(node, "an input of lengths is not supported");
    if (count < 0 || count > ASSAY_MAX_RANK) {
        builder_fail(node->builder, ASSAY_BAD_MODEL, "it cannot reduce %d axes", count);
        return NULL;
    }
    int64_t axes[ASSAY_MAX_RANK];
    for (int32_t i = 0; i < count; i++)
        axes[i] = at_back ? i - count : i;
    struct reduce_attrs attrs = {.kind = (enum reduce_kind)node->variant, .default_axes = AXES_NONE};
    return BUILD(node->builder, &op_reduce, &attrs, node->inputs[0],
                 builder_integers(node->builder, axes, (size_t)count));
}

static struct value *import_reduce_front(struct caffe2_node *node) {
    return reduce_one_end(node, false);
}

static struct value *import_reduce_back(struct caffe2_node *node) {
    return reduce_one_end(node, true);
}

/* The sum of the powers, without the root. */
static struct value *import_lp_norm(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    int32_t power = caffe2_int(node, "p", 2);
    if (power != 1 && power != 2)
        builder_fail(builder, ASSAY_BAD_MODEL, "argument \"p\" must be 1 or 2");
    struct value *x = compose_reshape(builder, node->inputs[0], INTEGERS(builder, -1));
    struct value *terms = power == 1 ? compose_unary(builder, UNARY_ABS, x) : compose_binary(builder, BINARY_MUL, x, x);
    node->rank = 1;
    return compose_reduce(builder, caffe2_flag(node, "average", false) ? REDUCE_MEAN : REDUCE_SUM, terms, NULL);
}

static struct value *import_arg_reduce(struct caffe2_node *node) {
    struct arg_reduce_attrs attrs = {.find_min = node->variant,
                                     .axis = caffe2_int(node, "axis", -1),
                                     .keep_dims = caffe2_flag(node, "keepdims", true)};
    return BUILD(node->builder, &op_arg_reduce, &attrs, node->inputs[0]);
}

static struct value *import_top_k(struct caffe2_node *node) {
    struct top_k_attrs attrs = {.axis = caffe2_int(node, "axis", -1)};
    struct value *k = INTEGERS(node->builder, caffe2_int(node, "k", -1));
    struct value *inputs[] = {node->inputs[0], node->input_count > 1 ? node->inputs[1] : k};
    struct node_spec spec = {.op = &op_top_k, .attrs = &attrs, .inputs = inputs, .input_count = 2, .output_count = 2};
    return caffe2_build_outputs(node, &spec);
}

static struct value *import_dot_product(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    struct value *a = caffe2_matrix(node, 0, 1), *b = caffe2_matrix(node, 1, 1);
    node->rank = 1;
    return reduce_away(builder, REDUCE_SUM, compose_binary(builder, BINARY_MUL, a, b), INTEGERS(builder, 1));
}

static struct value *import_averaged_loss(struct caffe2_node *node) {
    node->rank = 0;
    return reduce_away(node->builder, REDUCE_MEAN, node->inputs[0], NULL);
}

static struct value *import_sigmoid_cross_entropy(struct caffe2_node *node) {
    struct builder *builder = node->builder;
    if (caffe2_flag(node, "log_D_trick", false) || caffe2_flag(node, "unjoined_lr_loss", false))
        return caffe2_refuse(node, "log_D_trick and unjoined_lr_loss are not supported");
    struct value *logits = node->inputs[0], *hits = compose_binary(builder, BINARY_MUL, logits, node->inputs[1]);
    struct value *losses = compose_binary(builder, BINARY_SUB, compose_unary(builder, UNARY_SOFTPLUS, logits), hits);
    return reduce_away(builder, REDUCE_MEAN, losses, INTEGERS(builder, -1));
}

const struct caffe2_operator CAFFE2_REDUCTIONS[] = {
    {"ArgMax", import_arg_reduce, 1, 1, false, 0},
    {"ArgMin", import_arg_reduce, 1, 1, true, 0},
    {"AveragedLoss", import_averaged_loss, 1, 1, 0, 0},
    {"DotProduct", import_dot_product, 2, 2, 0, 0},
    {"LpNorm", import_lp_norm, 1, 1, 0, 0},
    {"ReduceBackMax", import_reduce_back, 1, 2, REDUCE_MAX, 0},
    {"ReduceBackMean", import_reduce_back, 1, 2, REDUCE_MEAN, 0},
    {"ReduceBackSum", import_reduce_back, 1, 2, REDUCE_SUM, 0},
    {"ReduceFrontMax", import_reduce_front, 1, 2, REDUCE_MAX, 0},
    {"ReduceFrontMean", import_reduce_front, 1, 2, REDUCE_MEAN, 0},
    {"ReduceFrontSum", import_reduce_front, 1, 2, REDUCE_SUM, 0},
    {"ReduceL1", import_reduce, 1, 1, REDUCE_L1, 0},
    {"ReduceL2", import_reduce, 1, 1, REDUCE_L2, 0},
    {"ReduceMax", import_reduce, 1, 1, REDUCE_MAX, 0},
    {"ReduceMean", import_reduce, 1, 1, REDUCE_MEAN, 0},
    {"ReduceMin", import_reduce, 1, 1, REDUCE_MIN, 0},
    {"ReduceProd", import_reduce, 1, 1, REDUCE_PRODUCT, 0},
    {"ReduceSum", import_reduce, 1, 1, REDUCE_SUM, 0},
    {"ReduceSumSquare", import_reduce, 1, 1, REDUCE_SUM_SQUARE, 0},
    {"SigmoidCrossEntropyWithLogits", import_sigmoid_cross_entropy, 2, 2, 0, 0},
    {"TopK", import_top_k, 1, 2, 0, KEEPS_RANK},
    {0},
};
