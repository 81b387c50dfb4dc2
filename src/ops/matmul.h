/* The geometry of a matrix product, settled for one pair of shapes. */
#ifndef OPS_MATMUL_H
#define OPS_MATMUL_H

#include "ops/ops.h"

/* For each index of `batch`, a rows x depth matrix times a depth x columns one. Strides count elements. */
struct matmul_geometry {
    size_t rows, columns, depth;
    size_t weight_depth_stride, weight_column_stride;
    assay_shape batch;
    int64_t x_batch_strides[ASSAY_MAX_RANK], weight_batch_strides[ASSAY_MAX_RANK]; /* in whole matrices */
};

/* For a node whose shape rule has passed. */
struct matmul_geometry matmul_geometry(const struct node *node);

#endif
