#include "backends/gpu/kernels/training/gradients_params.h"

/* Adds the blocks of a long sum in their order. Operands: the totals, the sums of each block. */
KERNEL(add_blocks, struct block_sum_params) {
    int at = ITEM(0);
    if (at >= p.count)
        return;
    float total = 0.0f;
    for (int block = 0; block < p.blocks; block++)
        total += OPERAND(const float, 1)[block * p.count + at];
    OPERAND(float, 0)[at] = total;
}
