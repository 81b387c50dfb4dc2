/* Lays out the weights of a product of bytes. */
#include "backends/gpu/kernels/integer/products_params.h"

KERNEL(pack_bytes, struct byte_packing_params) {
    int at = ITEM(0);
    if (at >= p.count)
        return;
    int column = at % p.padded_columns, row = at / p.padded_columns;
    int matrix = row / p.matrix_rows, term = row % p.matrix_rows - 1;
    int bits = p.zero_point_count ? OPERAND(uint8_t, 2)[(matrix * p.columns + column) % p.zero_point_count] : 0;
    if (term >= 0 && column < p.columns && term % p.padded_run < p.run) {
        int k = term / p.padded_run * p.run + term % p.padded_run;
        bits = OPERAND(uint8_t, 1)[matrix * p.matrix_stride + column * p.column_stride + k / p.depth * p.tap_stride +
                                   k % p.depth * p.depth_stride];
    }
    OPERAND(uint8_t, 0)[at] = (uint8_t)(bits ^ p.sign);
}
