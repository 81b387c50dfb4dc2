/* Adds up the partial sums of a product that was split, in their order, and finishes it. Operand 1 holds them. */
#include "backends/gpu/kernels/products/product.cl"

KERNEL(product_join, struct product_params) {
    int vectors = (p.columns + LANES - 1) / LANES, line = ITEM(0) / vectors;
    if (line >= p.batches * p.rows)
        return;
    int column = (ITEM(0) - line * vectors) * LANES, batch = line / p.rows, row = line - batch * p.rows;
    floats sums = splat(0.0f);
    for (int split = 0; split < p.splits; split++)
        sums += load_lanes(OPERAND(const float, 1) + locate_partial_sums(&p, split, batch, row) + column,
                           p.columns - column);
    struct batch_offsets at = locate_batch(&p, batch);
    struct destination to = {OPERAND(float, 0), OPERAND(const float, 3), OPERAND(const float, 4)};
    finish_lanes(p.epilogue, to, sums, at.bias + column, at.y + locate_result(&p, row) + column, p.columns - column);
}
