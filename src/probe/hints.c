/* The operators that are probed. Earlier ones count as simpler. */
#include "probe/hints.h"

#include "ops/gradients.h"
#include "ops/indexing.h"
#include "ops/packing.h"
#include "ops/quantized/integer_ops.h"
#include "ops/recurrent.h"
#include "ops/sampling.h"
#include "ops/special.h"

const struct hint HINTS[] = {
    {.op = &op_identity, .complete = complete_identity},
    {.op = &op_unary, .weight = 14},
    {.op = &op_binary, .weight = 18, .complete = complete_binary},
    {.op = &op_select, .weight = 2, .complete = complete_select},
    {.op = &op_cast, .weight = 3},
    {.op = &op_bit_cast},
    {.op = &op_quantize, .weight = 2, .complete = complete_quantize},
    {.op = &op_dequantize},
    {.op = &op_dynamic_quantize, .sums = true},

    {.op = &op_reshape, .weight = 2, .operands = {[1] = regrouped_shape}},
    {.op = &op_flatten},
    {.op = &op_squeeze, .operands = {[1] = one_axis}},
    {.op = &op_unsqueeze, .operands = {[1] = new_axis}},
    {.op = &op_transpose, .weight = 6},
    {.op = &op_concat, .weight = 4, .min_rank = 1, .complete = complete_concat},
    {.op = &op_split, .weight = 2, .min_rank = 1, .complete = complete_split},
    {.op = &op_slice, .weight = 3, .min_rank = 1, .complete = complete_slice},
    {.op = &op_pad, .weight = 3, .min_rank = 1, .complete = complete_pad},
    {.op = &op_expand, .operands = {[1] = wider_shape}},
    {.op = &op_tile, .operands = {[1] = repeats}},
    {.op = &op_depth_to_space, .weight = 2, .min_rank = 4, .max_rank = 4, .shape = block_shape},
    {.op = &op_space_to_depth, .weight = 2, .min_rank = 4, .max_rank = 4, .shape = block_shape},
    {.op = &op_gather, .weight = 2, .min_rank = 1, .operands = {[1] = axis_indices}},
    {.op = &op_gather_elements, .min_rank = 1, .operands = {[1] = element_indices}},
    {.op = &op_gather_nd, .min_rank = 1, .operands = {[1] = tuple_indices}, .complete = complete_gather_nd},
    {.op = &op_scatter, .min_rank = 1, .sums = true, .complete = complete_scatter},
    {.op = &op_shape},
    {.op = &op_dimension, .min_rank = 1},
    {.op = &op_non_zero},

    {.op = &op_reduce, .weight = 8, .sums = true},
    {.op = &op_arg_reduce, .min_rank = 1},
    {.op = &op_cumulate, .min_rank = 1, .sums = true, .operands = {[1] = one_axis}},
    {.op = &op_top_k, .min_rank = 1, .operands = {[1] = count_along_axis}},
    {.op = &op_unique, .min_rank = 1},
    {.op = &op_softmax, .weight = 4, .min_rank = 1, .complete = complete_softmax},
    {.op = &op_l2_normalize, .min_rank = 1, .sums = true},
    {.op = &op_batch_norm,
     .weight = 3,
     .min_rank = 2,
     .sums = true,
     .operands = {NULL, axis_vector, axis_vector, axis_vector, axis_variances}},
    {.op = &op_layer_norm,
     .weight = 3,
     .min_rank = 1,
     .sums = true,
     .operands = {NULL, normalized_row, normalized_row}},
    {.op = &op_group_norm, .weight = 3, .min_rank = 3, .sums = true, .complete = complete_group_norm},
    {.op = &op_lrn, .weight = 2, .min_rank = 2, .sums = true},
    {.op = &op_resize, .weight = 4, .min_rank = 1, .sums = true, .complete = complete_resize},
    {.op = &op_grid_sample, .min_rank = 4, .sums = true, .operands = {[1] = sampling_grid}},
    {.op = &op_determinant, .min_rank = 2, .shape = square_shape, .sums = true},

    {.op = &op_pool, .weight = 10, .min_rank = 3, .shape = picture_shape, .sums = true, .complete = complete_pool},
    {.op = &op_matmul, .weight = 10, .min_rank = 1, .shape = rows_shape, .sums = true, .complete = complete_matmul},
    {.op = &op_conv, .weight = 24, .min_rank = 3, .shape = picture_shape, .sums = true, .complete = complete_conv},
    {.op = &op_conv_transpose,
     .weight = 4,
     .min_rank = 3,
     .shape = picture_shape,
     .sums = true,
     .complete = complete_conv},
    {.op = &op_rnn, .min_rank = 2, .max_rank = 3, .shape = sequence_shape, .sums = true, .complete = complete_rnn},
    {.op = &op_gru, .min_rank = 2, .max_rank = 3, .shape = sequence_shape, .sums = true, .complete = complete_gru},
    {.op = &op_lstm, .min_rank = 2, .max_rank = 3, .shape = sequence_shape, .sums = true, .complete = complete_lstm},

    {.op = &op_clip_gradient, .dtype = ASSAY_FLOAT32, .operands = {[1] = same_shaped}},
    {.op = &op_pool_gradient,
     .min_rank = 3,
     .shape = picture_shape,
     .dtype = ASSAY_FLOAT32,
     .sums = true,
     .complete = complete_pool_gradient},
    {.op = &op_filter_gradient,
     .min_rank = 3,
     .shape = picture_shape,
     .dtype = ASSAY_FLOAT32,
     .sums = true,
     .complete = complete_filter_gradient},

    {.pattern_name = "gated", .pattern = add_gated, .weight = 2, .sums = true},
    {.pattern_name = "hard_swish", .pattern = add_hard_swish, .weight = 2, .sums = true},
    {.pattern_name = "gelu", .pattern = add_gelu, .weight = 2, .sums = true},
    {.pattern_name = "spelt_norm", .pattern = add_spelt_norm, .weight = 3, .min_rank = 1, .sums = true},
    {.pattern_name = "attention", .pattern = add_attention, .weight = 3, .min_rank = 4, .max_rank = 4, .sums = true},
    {.pattern_name = "channel_affine", .pattern = add_channel_affine, .weight = 4, .min_rank = 2, .sums = true},
    {.pattern_name = "excitation", .pattern = add_excitation, .weight = 2, .min_rank = 3, .sums = true},
    {.pattern_name = "transition",
     .pattern = add_transition,
     .min_rank = 4,
     .max_rank = 4,
     .shape = picture_shape,
     .sums = true},
    {.pattern_name = "dense_block",
     .pattern = add_dense_block,
     .weight = 2,
     .min_rank = 4,
     .max_rank = 4,
     .shape = picture_shape,
     .sums = true},
    {.pattern_name = "block", .pattern = add_block, .weight = 14, .min_rank = 2, .shape = picture_shape, .sums = true},
    {.pattern_name = "dynamic_product",
     .pattern = add_dynamic_product,
     .weight = 2,
     .min_rank = 2,
     .shape = rows_shape,
     .dtype = ASSAY_FLOAT32,
     .sums = true},
};

const size_t HINT_COUNT = COUNT_OF(HINTS);
_Static_assert(COUNT_OF(HINTS) <= 64, "a script has a bit for each");

const char *hint_name(const struct hint *hint) {
    return hint->op ? hint->op->name : hint->pattern_name;
}
