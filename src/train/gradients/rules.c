#include "train/gradients/rules.h"

#include "base/arithmetic.h"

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
    if (!x || shape_equal(&x->type.shape, shape))
        return x;
    /* Going back to the original lets what is built on it merge with the forward pass's own nodes. */
    const struct node *reshape = value_made_by(x, &op_reshape);
    return reshape && shape_equal(input_shape(reshape, 0), shape)
               ? reshape->inputs[0]
               : compose_reshape(builder, x, dimensions_of(builder, shape));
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
    if (count == 0)
        return kind == REDUCE_SUM_SQUARE ? squared(builder, x) : x;
    return compose_reduce(builder, kind, x, builder_integers(builder, listed, count));
}

struct value *sum_to(struct builder *builder, struct value *x, const assay_shape *shape) {
    if (!x)
        return NULL;
    uint32_t axes = 0;
    for (int i = 0, added = x->type.shape.rank - shape->rank; i < x->type.shape.rank; i++)
        axes |= (uint32_t)(i < added || shape->dims[i - added] == 1) << i;
    return reshape_to(builder, reduce_over(builder, REDUCE_SUM, x, axes), shape);
}

struct value *pad_or_crop(struct builder *builder, struct value *x, const int64_t *before, const int64_t *after) {
    int64_t starts[ASSAY_MAX_RANK], ends[ASSAY_MAX_RANK], amounts[2 * ASSAY_MAX_RANK];
    size_t rank = x ? (size_t)x->type.shape.rank : 0;
    bool crops = false, pads = false;
    for (size_t i = 0; i < rank; i++) {
        starts[i] = max_int(-before[i], 0);
        ends[i] = x->type.shape.dims[i] + min_int(after[i], 0);
        amounts[i] = max_int(before[i], 0);
        amounts[rank + i] = max_int(after[i], 0);
        crops |= before[i] < 0 || after[i] < 0;
        pads |= before[i] > 0 || after[i] > 0;
    }
    if (crops)
        x = BUILD(builder, &op_slice, NULL, x, builder_integers(builder, starts, rank),
                  builder_integers(builder, ends, rank));
    return pads ? BUILD(builder, &op_pad, NULL, x, builder_integers(builder, amounts, 2 * rank)) : x;
}

struct value *zeros_of(struct builder *builder, assay_dtype dtype, const assay_shape *shape) {
    void *zeros;
    return builder_new_constant(builder, &(struct type){.dtype = dtype, .shape = *shape}, &zeros);
}
