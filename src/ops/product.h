/* The reference that convolutions and matmul share: every result is the dot product of a row gathered from x and a
 * column gathered from the weights. */
#ifndef OPS_PRODUCT_H
#define OPS_PRODUCT_H

#include "ops/ops.h"

/* What is subtracted from each row and each column, counted through all batches and taken round and round. One without
 * cells stands for zero. */
struct zero_points {
    struct wide_tensor of_rows, of_columns;
};

struct product {
    size_t batches, rows, columns, depth;
    const void *context;
    /* Each writes `depth` cells, picked from a tensor's cells or from its bounds. */
    void (*gather_row)(const void *context, size_t batch, size_t row, const union cell *x, union cell *to);
    void (*gather_column)(const void *context, size_t batch, size_t column, const union cell *weights, union cell *to);
    /* Where column 0 of a row lies in the result; the next lie `column_stride` apart. */
    size_t (*locate_row)(const void *context, size_t batch, size_t row);
    size_t column_stride;
    size_t bias_groups;                    /* batch b takes the biases from (b % bias_groups) * columns on */
    const struct zero_points *zero_points; /* NULL: none */
};

size_t product_scratch_bytes(size_t depth);
/* x * weights + bias. */
void product_evaluate(const struct evaluation *evaluation, const struct product *product);
/* The same for a node with the attributes of a convolution, or of a matmul. */
void conv_product(const struct evaluation *evaluation, const struct zero_points *zero_points);
void matmul_product(const struct evaluation *evaluation, const struct zero_points *zero_points);
/* Adds the residual and applies the activation. */
void product_finish(const struct evaluation *evaluation, const struct unary_attrs *activation);

/* Checks the shapes of the bias and the residual against the result's. */
MUST_USE assay_status product_check_addends(const struct node *node, int64_t channels, assay_error *error);

#endif
