/* The functions that the table of hints refers to. */
#ifndef PROBE_HINTS_H
#define PROBE_HINTS_H

#include "probe/generator.h"

typedef void complete_fn(struct draft *draft);
typedef assay_shape shape_fn(struct generator *generator, int rank);
typedef struct value *pattern_fn(struct generator *generator, struct value *x);

static inline struct value *draft_integers(struct draft *draft, const int64_t *values, int count) {
    return builder_integers(&draft->generator->builder, values, (size_t)count);
}

/* Plain numbers of x's dtype, mostly as a constant. */
static inline struct value *draft_parameter(struct draft *draft, assay_shape shape, double scale) {
    struct type type = {draft->x->type.dtype, shape, NULL};
    return new_tensor(draft->generator, type, scale, !choose_one_in(draft->choices, 4));
}

/* layers.c */
shape_fn picture_shape, rows_shape, sequence_shape;
operand_fn axis_vector, axis_variances, normalized_row, sampling_grid;
complete_fn complete_conv, complete_matmul, complete_pool, complete_group_norm, complete_softmax, complete_binary,
    complete_quantize, complete_rnn, complete_gru, complete_lstm, complete_filter_gradient, complete_pool_gradient;

/* movements.c */
shape_fn block_shape, square_shape;
operand_fn same_shaped, one_axis, new_axis, regrouped_shape, wider_shape, repeats, axis_indices, element_indices,
    tuple_indices, count_along_axis;
complete_fn complete_select, complete_concat, complete_split, complete_slice, complete_pad, complete_resize,
    complete_scatter, complete_gather_nd, complete_identity;

/* patterns.c */
pattern_fn add_gated, add_hard_swish, add_gelu, add_spelt_norm, add_attention, add_block, add_channel_affine,
    add_excitation, add_transition, add_dense_block, add_mobile_block, add_dynamic_product;

#endif
