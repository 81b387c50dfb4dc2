/* The gradients of operators that move elements to places that their shapes decide. */
#include "train/gradients/rules.h"

static void view_gradient(const struct backward *back) {
    give_reshaped(back, 0, back->incoming);
}

static void transpose_gradient(const struct backward *back) {
    struct permutation forward = transpose_permutation(back->node);
    give(back, 0, compose_transpose(back->builder, back->incoming, permutation_inverse(&forward)));
}

static void expand_gradient(const struct backward *back) {
    give_summed(back, 0, back->incoming);
}

static void tile_gradient(const struct backward *back) {
    const assay_shape *x = &back->x->type.shape, *y = &back->y->type.shape;
    struct value *sum = back->incoming;
    for (int i = 0; i < x->rank; i++) {
        if (x->dims[i] == y->dims[i])
            continue;
        assay_shape copies = {3,
                              {(int64_t)shape_span(x, 0, i), y->dims[i] / x->dims[i],
                               x->dims[i] * (int64_t)shape_span(y, i + 1, y->rank)}};
        sum = reduce_over(back->builder, REDUCE_SUM, reshape_to(back->builder, sum, &copies), 1 << 1);
    }
    give_reshaped(back, 0, sum);
}

static void concat_gradient(const struct backward *back) {
    struct builder *builder = back->builder;
    int axis = resolve_axis(((const struct axis_attrs *)back->node->attrs)->axis, back->y->type.shape.rank);
    int64_t end = 0;
    for (size_t i = 0; i < back->node->input_count; i++) {
        const assay_shape *part = input_shape(back->node, i);
        int64_t start = end;
        end += shape_count(part) ? part->dims[axis] : 0;
        if (wants(back, i))
            give(back, i,
                 compose_slice(builder, back->incoming, axis, INTEGERS(builder, start), INTEGERS(builder, end)));
    }
}

static void split_gradient(const struct backward *back) {
    const struct node *node = back->node;
    struct value **parts = builder_allocate(back->builder, node->output_count, sizeof(struct value *));
    for (size_t i = 0; parts && i < node->output_count; i++) {
        struct value *total = back->totals[node->outputs[i]->id];
        parts[i] = total ? total : zeros_of(back->builder, back->x->type.dtype, output_shape(node, i));
    }
    give(back, 0, builder_apply(back->builder, &op_concat, node->attrs, parts, node->output_count));
}

static void blocks_gradient(const struct backward *back) {
    const struct op *inverse = back->node->op == &op_depth_to_space ? &op_space_to_depth : &op_depth_to_space;
    give(back, 0, BUILD(back->builder, inverse, back->node->attrs, back->incoming));
}

const struct gradient_rule MOVEMENT_GRADIENTS[] = {
    {&op_identity, view_gradient},
    {&op_reshape, view_gradient},
    {&op_flatten, view_gradient},
    {&op_squeeze, view_gradient},
    {&op_unsqueeze, view_gradient},
    {&op_transpose, transpose_gradient},
    {&op_expand, expand_gradient},
    {&op_tile, tile_gradient},
    {&op_concat, concat_gradient},
    {&op_split, split_gradient},
    {&op_depth_to_space, blocks_gradient},
    {&op_space_to_depth, blocks_gradient},
    {0},
};
