#include "passes/linear.h"
#include "passes/passes.h"

static const struct unary_attrs *unary_behind(const struct value *value, enum unary_kind kind) {
    const struct node *node = value_made_by(value, &op_unary);
    const struct unary_attrs *attrs = node ? node->attrs : NULL;
    return attrs && attrs->kind == kind ? attrs : NULL;
}

/* A constant of one element that cannot raise the rank of what it meets. */
static bool read_scalar(const struct value *constant, const struct value *other, double *scalar) {
    const assay_shape *shape = &constant->type.shape;
    if (!constant->data || shape_count(shape) != 1 || (shape->rank > 0 && shape->rank > other->type.shape.rank))
        return false;
    *scalar = constant_real(constant, 0);
    return true;
}

/* If the node is `kind` of a value and a scalar, in that order unless the order is immaterial: that value. */
static struct value *with_scalar(const struct node *node, enum binary_kind kind, double *scalar) {
    if (!node || !is_binary(node, kind))
        return NULL;
    if (read_scalar(node->inputs[1], node->inputs[0], scalar))
        return node->inputs[0];
    return kind != BINARY_DIV && read_scalar(node->inputs[0], node->inputs[1], scalar) ? node->inputs[1] : NULL;
}

static void become_unary(struct builder *builder, struct node *node, struct value *x, struct unary_attrs attrs) {
    node_become(builder, node, &op_unary, &attrs, &x, 1);
}

/* x * sigmoid(x) and x * hard_sigmoid(x) */
static void recognize_gated(struct builder *builder, struct node *node) {
    for (size_t side = 0; side < 2 && is_binary(node, BINARY_MUL); side++) {
        struct value *x = node->inputs[side], *gate = node->inputs[1 - side];
        if (!value_made_by(gate, &op_unary) || gate->producer->inputs[0] != x)
            continue;
        const struct unary_attrs *hard = unary_behind(gate, UNARY_HARD_SIGMOID);
        if (hard)
            become_unary(builder, node, x, (struct unary_attrs){UNARY_HARD_SWISH, hard->alpha, hard->beta});
        else if (unary_behind(gate, UNARY_SIGMOID))
            become_unary(builder, node, x, (struct unary_attrs){.kind = UNARY_SILU});
    }
}

/* x * clip(x + 3, 0, 6) / 6 */
static void recognize_hard_swish(struct builder *builder, struct node *node) {
    double divisor = 0, offset = 0;
    const struct value *product = with_scalar(node, BINARY_DIV, &divisor);
    if (!product || divisor != 6 || !product->producer || !is_binary(product->producer, BINARY_MUL))
        return;
    for (size_t side = 0; side < 2; side++) {
        struct value *x = product->producer->inputs[side], *gate = product->producer->inputs[1 - side];
        const struct unary_attrs *clip = unary_behind(gate, UNARY_CLIP);
        /* What is likely to be quantised again keeps its exact bits. */
        if (clip && !value_made_by(x, &op_dequantize) && clip->alpha == 0 && clip->beta == 6 &&
            with_scalar(gate->producer->inputs[0]->producer, BINARY_ADD, &offset) == x && offset == 3) {
            become_unary(builder, node, x, (struct unary_attrs){UNARY_HARD_SWISH, 1.0F / 6, 0.5F});
            return;
        }
    }
}

static void rule(struct builder *builder, struct node *node, void *state) {
    (void)state;
    if (node->op != &op_binary || node->outputs[0]->type.dtype != ASSAY_FLOAT32)
        return;
    recognize_gated(builder, node);
    recognize_hard_swish(builder, node);
}

static void run(struct builder *builder) {
    rewrite_graph(builder, rule, NULL);
}

const struct pass pass_recognize_activations = {"recognize_activations", run};
