/* A group takes one tile through local memory, so that neighbouring items both read and write neighbouring elements.
 * The prelude defines ELEMENT. */
#include "backends/gpu/kernels/common/axes.cl"
#include "backends/gpu/kernels/movement/movement_params.h"

/* to, from */
KERNEL(tiled_transpose, struct tiled_transpose_params) {
    /* One spare element in each row spreads a column over the banks. */
    SHARED ELEMENT tile[(1 << TILE_BITS) + (1 << (TILE_BITS - SHORTEST_SIDE_BITS))];
    int row_bits = TILE_BITS - p.column_bits, pitch = (1 << p.column_bits) + 1, matrix = GROUP(0);
    int left = take_coordinate(&matrix, p.column_tiles) << p.column_bits;
    int top = take_coordinate(&matrix, p.row_tiles) << row_bits;
    GLOBAL ELEMENT *to = OPERAND(ELEMENT, 0) + strided_offset(&p.batch, p.batch.rank, p.to_strides, matrix);
    GLOBAL const ELEMENT *from =
        OPERAND(const ELEMENT, 1) + strided_offset(&p.batch, p.batch.rank, p.from_strides, matrix);

    for (int k = ITEM_IN_GROUP(0); k < 1 << TILE_BITS; k += GROUP_SIZE(0)) {
        int row = k & ((1 << row_bits) - 1), column = k >> row_bits;
        if (row < p.rows - top && column < p.columns - left)
            tile[row * pitch + column] = from[(left + column) * p.from_stride + top + row];
    }
    BARRIER();
    for (int k = ITEM_IN_GROUP(0); k < 1 << TILE_BITS; k += GROUP_SIZE(0)) {
        int row = k >> p.column_bits, column = k & ((1 << p.column_bits) - 1);
        if (row < p.rows - top && column < p.columns - left)
            to[(top + row) * p.to_stride + left + column] = tile[row * pitch + column];
    }
}
