/* The operators that are one or a few strided copies, whatever kernel makes those. */
#ifndef BACKENDS_COMMON_COPIES_H
#define BACKENDS_COMMON_COPIES_H

#include "plan/backend.h"

/* A box of elements, and the strides with which two tensors hold it. */
struct copy {
    assay_shape shape;
    int64_t to_strides[ASSAY_MAX_RANK], from_strides[ASSAY_MAX_RANK];
    struct place to, from;
};

/* The box may be empty. */
typedef void copy_fn(struct lowering *lowering, const struct copy *copy);

/* A back end's `lower` for transpose, slice, expand, tile, concat, split, and depth to space and back. */
bool lower_as_copies(struct lowering *lowering, copy_fn *launch_copy);

/* Of the node's first result. */
static inline size_t element_size(const struct lowering *lowering) {
    return assay_dtype_size(lowering->node->outputs[0]->type.dtype);
}

void advance_place(const struct lowering *lowering, struct place *place, int64_t elements);
/* From an input to an output, each with its own strides, over the output's shape. */
struct copy plain_copy(struct lowering *lowering, size_t input, size_t output);
/* Turns the strides of a dense operand, whose rows have `length` elements, into those of one with that row stride. */
void spread_rows(int rank, int64_t *strides, size_t length, size_t row_stride);

#endif
