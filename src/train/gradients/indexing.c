/* The gradients of operators that pick or place elements by a tensor of indices. */
#include "ops/indexing.h"
#include "train/gradients/rules.h"

/* Zeros of that shape, to which the updates are added. */
static struct value *add_at(const struct backward *back, struct scatter_attrs attrs, const assay_shape *shape,
                            struct value *indices, struct value *updates) {
    attrs.reduction = SCATTER_ADD;
    return BUILD(back->builder, &op_scatter, &attrs, zeros_of(back->builder, back->x->type.dtype, shape), indices,
                 updates);
}

static struct value *swap_first_axes(struct builder *builder, struct value *x) {
    if (!x)
        return NULL;
    struct permutation swap = {3, {1, 0, 2}};
    assay_shape swapped = shape_permute(&x->type.shape, &swap);
    return swapped.dims[0] == 1 || swapped.dims[1] == 1 ? reshape_to(builder, x, &swapped)
                                                        : compose_transpose(builder, x, swap);
}

static void gather_gradient(const struct backward *back) {
    struct builder *builder = back->builder;
    struct value *indices = back->node->inputs[1];
    struct axis_split split = split_at_axis(&back->x->type.shape, ((const struct axis_attrs *)back->node->attrs)->axis);
    int64_t outer = (int64_t)split.outer, length = (int64_t)split.length, inner = (int64_t)split.inner;
    int64_t count = (int64_t)shape_count(&indices->type.shape);
    struct value *picked = reshape_to(builder, back->incoming, &(assay_shape){3, {outer, count, inner}});

    int64_t only = count == 1 && indices->data ? constant_integer(indices, 0) : length;
    if (only >= -length && only < length) {
        only += only < 0 ? length : 0;
        give_reshaped(back, 0,
                      pad_or_crop(builder, picked, (int64_t[]){0, only, 0}, (int64_t[]){0, length - 1 - only, 0}));
        return;
    }
    struct value *sums =
        add_at(back, (struct scatter_attrs){.by_tuples = true}, &(assay_shape){3, {length, outer, inner}},
               reshape_to(builder, indices, &(assay_shape){2, {count, 1}}), swap_first_axes(builder, picked));
    give_reshaped(back, 0, swap_first_axes(builder, sums));
}

static void gather_elements_gradient(const struct backward *back) {
    struct scatter_attrs attrs = {.axis = ((const struct axis_attrs *)back->node->attrs)->axis};
    give(back, 0, add_at(back, attrs, &back->x->type.shape, back->node->inputs[1], back->incoming));
}

/* Scattering knows no batch axes, so each tuple gets its place along them in front. */
static void gather_nd_gradient(const struct backward *back) {
    struct builder *builder = back->builder;
    struct value *indices = back->node->inputs[1];
    const assay_shape *given = &indices->type.shape;
    int last = given->rank - 1;
    assay_shape column = *given;
    column.dims[last] = 1;
    for (int axis = ((const struct gather_nd_attrs *)back->node->attrs)->batch_axes; axis-- > 0;) {
        assay_shape along = column;
        for (int i = 0; i < last; i++)
            along.dims[i] = i == axis ? along.dims[i] : 1;
        struct value *places = BUILD(builder, &op_range, NULL, compose_scalar_like(builder, indices, 0),
                                     compose_scalar_like(builder, indices, (double)given->dims[axis]),
                                     compose_scalar_like(builder, indices, 1));
        places = expand_to(builder, reshape_to(builder, places, &along), &column);
        indices = BUILD(builder, &op_concat, &(struct axis_attrs){last}, places, indices);
    }
    give(back, 0,
         add_at(back, (struct scatter_attrs){.by_tuples = true}, &back->x->type.shape, indices, back->incoming));
}

static void top_k_gradient(const struct backward *back) {
    struct scatter_attrs attrs = {.axis = ((const struct top_k_attrs *)back->node->attrs)->axis};
    give(back, 0, add_at(back, attrs, &back->x->type.shape, back->node->outputs[1], back->incoming));
}

/* As in PyTorch, an update that a later one replaces gets a gradient all the same. */
static void scatter_gradient(const struct backward *back) {
    struct builder *builder = back->builder;
    const struct scatter_attrs *attrs = back->node->attrs;
    struct value *indices = back->node->inputs[SCATTER_INDICES];
    if (attrs->reduction != SCATTER_REPLACE && attrs->reduction != SCATTER_ADD)
        refuse_gradient(back, "a scatter that neither replaces nor adds");
    if (wants(back, SCATTER_X) && attrs->reduction == SCATTER_ADD)
        give(back, SCATTER_X, back->incoming);
    else if (wants(back, SCATTER_X))
        give(back, SCATTER_X,
             BUILD(builder, &op_scatter, attrs, back->incoming, indices,
                   zeros_of(builder, back->x->type.dtype, input_shape(back->node, SCATTER_UPDATES))));
    if (wants(back, SCATTER_UPDATES))
        give(back, SCATTER_UPDATES,
             attrs->by_tuples
                 ? BUILD(builder, &op_gather_nd, NULL, back->incoming, indices)
                 : BUILD(builder, &op_gather_elements, &(struct axis_attrs){attrs->axis}, back->incoming, indices));
}

const struct gradient_rule INDEXING_GRADIENTS[] = {
    {&op_gather, gather_gradient},       {&op_gather_elements, gather_elements_gradient},
    {&op_gather_nd, gather_nd_gradient}, {&op_top_k, top_k_gradient},
    {&op_scatter, scatter_gradient},     {0},
};
