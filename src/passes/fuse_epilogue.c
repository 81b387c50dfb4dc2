#include "ops/gradients.h"
#include "passes/integer_nodes.h"
#include "passes/linear.h"
#include "passes/passes.h"

#include <string.h>

static void fuse_residual(struct builder *builder, struct node *add) {
    const assay_shape *shape = &add->outputs[0]->type.shape;
    if (!shape_is_known(shape) || !shape_equal(shape, &add->inputs[0]->type.shape) ||
        !shape_equal(shape, &add->inputs[1]->type.shape))
        return;
    /* Of two candidates take the later, so that no work moves and no input lives longer. */
    const struct node *first = open_linear_producer(add->inputs[0]), *second = open_linear_producer(add->inputs[1]);
    const struct node *linear = first && (!second || first->id > second->id) ? first : second;
    if (!linear)
        return;
    struct value *inputs[] = {linear->inputs[LINEAR_X], linear->inputs[LINEAR_WEIGHTS], node_input(linear, LINEAR_BIAS),
                              add->inputs[linear == first ? 1 : 0]};
    node_take_over(builder, add, linear, linear->attrs, inputs, COUNT_OF(inputs));
}

static void fuse_activation(struct builder *builder, struct node *unary) {
    const struct unary_attrs *activation = unary->attrs;
    const struct node *producer = open_producer(unary->inputs[0]);
    if (!producer || activation->kind > UNARY_LAST_ACTIVATION)
        return;
    char *attrs = node_copy_attrs(builder, producer);
    if (!attrs)
        return;
    memcpy(attrs + op_find_field(producer->op, ATTR_UNARY)->offset, activation, sizeof *activation);
    node_take_over(builder, unary, producer, attrs, producer->inputs, producer->input_count);
}

/* Only a window's maximum gets a gradient, so only that need be held against the clip. */
static void fuse_clip_gradient(struct builder *builder, struct node *clip) {
    const struct node *pool = value_made_by(clip->inputs[1], &op_pool_gradient);
    if (!pool || clip->inputs[1]->use_count != 1 || pool->inputs[0] != clip->inputs[0])
        return;
    struct pool_attrs attrs = *(const struct pool_attrs *)pool->attrs;
    const struct unary_attrs *limits = clip->attrs;
    if (attrs.kind != POOL_MAX || attrs.input_clip.kind != UNARY_IDENTITY)
        return;
    attrs.input_clip = (struct unary_attrs){UNARY_CLIP, limits->alpha, limits->beta};
    node_take_over(builder, clip, pool, &attrs, pool->inputs, pool->input_count);
}

static void rule(struct builder *builder, struct node *node, void *state) {
    (void)state;
    fuse_integer_epilogue(builder, node);
    if (is_binary(node, BINARY_ADD))
        fuse_residual(builder, node);
    else if (node->op == &op_unary)
        fuse_activation(builder, node);
    else if (node->op == &op_clip_gradient)
        fuse_clip_gradient(builder, node);
}

static void run(struct builder *builder) {
    rewrite_graph(builder, rule, NULL);
}

const struct pass pass_fuse_epilogue = {"fuse_epilogue", run};
