/* The parameters of the kernels for matrix products of particular shapes. Their operands are those of gemm. */
#ifndef BACKENDS_CPU_KERNELS_MATMUL_PARAMS_H
#define BACKENDS_CPU_KERNELS_MATMUL_PARAMS_H

#include "backends/cpu/kernels/params.h"

enum { MOST_THIN_ROWS = 4, THIN_PANELS = 4 };

/* A task is some whole panels. */
struct thin_product_params {
    size_t rows, columns, depth;
    size_t block_depth, task_columns;
    struct function activation;
};

/* The panels that are read at once, in no more registers than a tile has. */
static inline size_t thin_panels(size_t rows) {
    return rows == 1 ? THIN_PANELS : TILE_ROWS / rows;
}

#endif
