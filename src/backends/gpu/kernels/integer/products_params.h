/* The parameters of convolutions and matrix products of bytes. */
#ifndef BACKENDS_GPU_KERNELS_INTEGER_PRODUCTS_PARAMS_H
#define BACKENDS_GPU_KERNELS_INTEGER_PRODUCTS_PARAMS_H

#include "backends/gpu/kernels/integer/codes_params.h"

/* A packed matrix is a row of zero points and then a row for each term of the sum, all made unsigned. Its rows have
 * whole vectors, and so has each run of terms that lie side by side in x; what pads a run stands for zero.
 * Operands: packed, weights, [zero points]. An item writes a byte. */
struct byte_packing_params {
    int32_t count, matrix_rows, columns, padded_columns;
    int32_t run, padded_run, depth; /* a run is the depths of one or more taps */
    int32_t matrix_stride, column_stride, tap_stride, depth_stride;
    int32_t sign, zero_point_count; /* they are taken round and round, through all matrices */
};

/* The rows of a table that has an entry for each channel. */
enum { CHANNEL_MULTIPLIERS, CHANNEL_EXPONENTS, CHANNEL_FRACTIONS, CHANNEL_BIASES, CHANNEL_ROWS };

/* Operands: y, x, packed weights, and then for a recipe its table of channels. Otherwise [the zero points of x],
 * [scales], [bias], which are each taken round and round. */
struct byte_product_form {
    struct code_format x, y;
    int32_t rule, table_stride;
    int32_t zero_point_count, scale_count, bias_count;
};

/* A batch is a group of a convolution, or a matrix of a product whose weights have several. */
struct byte_product_params {
    struct byte_product_form form;
    int32_t rows, columns, padded_columns, terms; /* the terms with their padding */
    struct code_loops batches;                    /* through x in elements, and through the packed matrices */
    int32_t y_batch_stride, y_row_stride, batch_channels;
    /* Across, the taps of one run count as one, and the input counts elements rather than pixels. */
    struct code_slide axes[SLIDE_AXES];
    int32_t spacings[SLIDE_AXES]; /* of x's pixels among the places that taps fall on: a transposition's strides */
    int32_t is_transposed, pixel_stride, padded_run;
};

struct byte_depthwise_params {
    struct byte_product_form form;
    struct code_slide axes[SLIDE_AXES];
    int32_t channels, padded_channels, x_count;
    int32_t strips, items; /* of a line, and of the launch: an item has a strip of a vector of channels */
};

#endif
