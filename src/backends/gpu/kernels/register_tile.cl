/* The sums that one item of a product keeps: ITEM_ROWS rows of ITEM_VECTORS vectors, which lie ITEMS_ACROSS apart. */
#include "product.cl"

enum { PANEL_VECTORS = ITEMS_ACROSS * ITEM_VECTORS };

INLINED void clear_sums(floats sums[ITEM_ROWS][ITEM_VECTORS]) {
    UNROLLED
    for (int i = 0; i < ITEM_ROWS; i++) {
        UNROLLED
        for (int j = 0; j < ITEM_VECTORS; j++)
            sums[i][j] = splat(0.0f);
    }
}

/* The loop takes a copy, because a variable index into the sums would keep them out of registers all along, and
 * unrolling it would repeat the code of every activation. */
INLINED void finish_sums(const struct product_params *p, struct share share, struct destination to,
                         floats sums[ITEM_ROWS][ITEM_VECTORS], int first_row, int first_vector) {
    floats copy[ITEM_ROWS][ITEM_VECTORS];
    UNROLLED
    for (int i = 0; i < ITEM_ROWS; i++) {
        UNROLLED
        for (int j = 0; j < ITEM_VECTORS; j++)
            copy[i][j] = sums[i][j];
    }
    int first_column = (share.panel * PANEL_VECTORS + first_vector) * LANES;
    int end_column = min(p->columns, (share.panel + 1) * PANEL_VECTORS * LANES);
    for (int i = 0; i < min((int)ITEM_ROWS, p->rows - first_row); i++) {
        int at = locate_sums(p, share, first_row + i);
        for (int j = 0, column = first_column; column < end_column; j++, column += ITEMS_ACROSS * LANES)
            finish_lanes(p->epilogue, to, copy[i][j], share.batch.bias + column, at + column, p->columns - column);
    }
}
