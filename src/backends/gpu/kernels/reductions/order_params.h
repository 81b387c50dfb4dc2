#ifndef BACKENDS_GPU_KERNELS_REDUCTIONS_ORDER_PARAMS_H
#define BACKENDS_GPU_KERNELS_REDUCTIONS_ORDER_PARAMS_H

#include "backends/gpu/kernels/reductions/reduce_params.h"

/* Operands: int64 positions along x's lines, one for each team; x; and, unless it is the first launch, the positions
 * that the launch before has found, to which `lines` then applies. */
struct arg_reduce_params {
    struct lines lines;
    struct stored_type type;
    int32_t x_length, is_first, finds_min, takes_last;
};

/* Of x [outer][length][inner]. Between launches each line is an array [length] of int32 positions, in runs of which the
 * best `kept` stand first, in order. Runs of one need no array.
 * Operands of merge_runs: positions in runs twice as long, x, positions. Of take_best: values, x, positions, indices.
 */
struct top_k_params {
    struct stored_type type;
    int32_t length, inner, finds_min;
    int32_t run, kept, k;
    int32_t line_items, items;
};

/* Operands: y, x. */
struct running_sum_params {
    struct lines lines;
    int32_t is_exclusive, is_reversed;
};

#endif
