/* The sums that one item of a product keeps: ITEM_ROWS rows of ITEM_VECTORS vectors, which lie ITEMS_ACROSS apart. */
#include "backends/gpu/kernels/products/product.cl"

enum { PANEL_VECTORS = ITEMS_ACROSS * ITEM_VECTORS };

INLINED void clear_sums(floats sums[ITEM_ROWS][ITEM_VECTORS]) {
    UNROLLED
    for (int i = 0; i < ITEM_ROWS; i++) {
        UNROLLED
        for (int j = 0; j < ITEM_VECTORS; j++)
            sums[i][j] = splat(0.0f);
    }
}

/* Most tiles have all their columns, and no activation but a clip. They go from the registers straight to memory. */
INLINED void finish_plain_sums(const struct product_params *p, struct share share, struct destination to,
                               floats sums[ITEM_ROWS][ITEM_VECTORS], int first_row, int first_column) {
    struct epilogue epilogue = p->epilogue;
    bool clips = epilogue.activation == UNARY_CLIP;
    float low = clips ? epilogue.alpha : -INFINITY, high = clips ? epilogue.beta : INFINITY;
    floats biases[ITEM_VECTORS];
    UNROLLED
    for (int j = 0; j < ITEM_VECTORS; j++) {
        biases[j] = splat(0.0f);
        if (epilogue.has_bias)
            biases[j] = LOAD_VECTOR(LANES, to.bias + share.batch.bias + first_column + j * ITEMS_ACROSS * LANES);
    }
    UNROLLED
    for (int i = 0; i < ITEM_ROWS; i++) {
        if (first_row + i >= p->rows)
            continue;
        size_t at = locate_sums(p, share, first_row + i) + first_column;
        UNROLLED
        for (int j = 0; j < ITEM_VECTORS; j++, at += ITEMS_ACROSS * LANES) {
            floats y = sums[i][j] + biases[j];
            if (epilogue.has_residual)
                y += LOAD_VECTOR(LANES, to.residual + at);
            STORE_VECTOR(LANES, to.y + at, clip_between(y, low, high));
        }
    }
}

INLINED void finish_sums(const struct product_params *p, struct share share, struct destination to,
                         floats sums[ITEM_ROWS][ITEM_VECTORS], int first_row, int first_vector) {
    int first_column = (share.panel * PANEL_VECTORS + first_vector) * LANES;
    int end_column = (share.panel + 1) * PANEL_VECTORS * LANES;
    if (end_column <= p->columns && p->epilogue.activation <= UNARY_CLIP) {
        finish_plain_sums(p, share, to, sums, first_row, first_column);
        return;
    }
    /* The loop below takes a copy, because a variable index into the sums would keep them out of registers all along,
     * and unrolling it would repeat the code of every activation. */
    floats copy[ITEM_ROWS][ITEM_VECTORS];
    UNROLLED
    for (int i = 0; i < ITEM_ROWS; i++) {
        UNROLLED
        for (int j = 0; j < ITEM_VECTORS; j++)
            copy[i][j] = sums[i][j];
    }
    end_column = min(end_column, p->columns);
    for (int i = 0; i < min((int)ITEM_ROWS, p->rows - first_row); i++) {
        int at = locate_sums(p, share, first_row + i);
        for (int j = 0, column = first_column; column < end_column; j++, column += ITEMS_ACROSS * LANES)
            finish_lanes(p->epilogue, to, copy[i][j], share.batch.bias + column, at + column, p->columns - column);
    }
}
