#include "train/gradients/rules.h"

const struct gradient_rule *gradient_rule_of(const struct op *op) {
    static const struct gradient_rule *const FAMILIES[] = {UNARY_GRADIENTS, BINARY_GRADIENTS, LINEAR_GRADIENTS,
                                                           REDUCTION_GRADIENTS, MOVEMENT_GRADIENTS};
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        for (const struct gradient_rule *rule = FAMILIES[i]; rule->op; rule++)
            if (rule->op == op)
                return rule;
    return NULL;
}

bool wants(const struct backward *back, size_t input) {
    const struct value *value = node_input(back->node, input);
    return value && back->varies[value->id];
}

void give(const struct backward *back, size_t input, struct value *addend) {
    const struct value *value = back->node->inputs[input];
    struct value **total = &back->totals[value->id];
    *total = compose_add_optional(back->builder, compose_cast(back->builder, addend, value->type.dtype), *total);
}

void give_summed(const struct backward *back, size_t input, struct value *addend) {
    give(back, input, sum_to(back->builder, addend, input_shape(back->node, input)));
}

void give_reshaped(const struct backward *back, size_t input, struct value *addend) {
    give(back, input, reshape_to(back->builder, addend, input_shape(back->node, input)));
}

void refuse_gradient(const struct backward *back, const char *what) {
    if (back->builder->status != ASSAY_OK)
        return;
    builder_fail(back->builder, ASSAY_UNSUPPORTED, "it cannot be trained through, as %s has no gradient", what);
    error_name_node(back->builder->error, back->node);
}

static struct value *dimensions_of(struct builder *builder, const assay_shape *shape) {
    return builder_integers(builder, shape->dims, (size_t)shape->rank);
}

struct value *reshape_to(struct builder *builder, struct value *x, const assay_shape *shape) {
    return !x || shape_equal(&x->type.shape, shape) ? x : compose_reshape(builder, x, dimensions_of(builder, shape));
}

struct value *expand_to(struct builder *builder, struct value *x, const assay_shape *shape) {
    if (!x || shape_count(&x->type.shape) == shape_count(shape))
        return reshape_to(builder, x, shape);
    return BUILD(builder, &op_expand, NULL, x, dimensions_of(builder, shape));
}

struct value *reduce_over(struct builder *builder, enum reduce_kind kind, struct value *x, uint32_t axes) {
    int64_t listed[ASSAY_MAX_RANK];
    size_t count = 0;
    for (int i = 0; x && i < x->type.shape.rank; i++)
        if (axes >> i & 1 && x->type.shape.dims[i] != 1)
            listed[count++] = i;
    return count ? compose_reduce(builder, kind, x, builder_integers(builder, listed, count)) : x;
}

struct value *sum_to(struct builder *builder, struct value *x, const assay_shape *shape) {
    if (!x)
        return NULL;
    uint32_t axes = 0;
    for (int i = 0, added = x->type.shape.rank - shape->rank; i < x->type.shape.rank; i++)
        axes |= (uint32_t)(i < added || shape->dims[i - added] == 1) << i;
    return reshape_to(builder, reduce_over(builder, REDUCE_SUM, x, axes), shape);
}

struct value *zeros_of(struct builder *builder, assay_dtype dtype, const assay_shape *shape) {
    void *zeros;
    return builder_new_constant(builder, &(struct type){.dtype = dtype, .shape = *shape}, &zeros);
}
