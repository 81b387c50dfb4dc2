/* A product whose groups stage both factors in local memory, STAGE_TERMS terms at a time. The prelude shapes a group as
 * ITEMS_DOWN by ITEMS_ACROSS items, each of which keeps ITEM_ROWS rows of ITEM_VECTORS vectors in registers.
 * Whatever is handed local memory must be INLINED: PoCL 3.1 otherwise gives it another copy of the array. */
#include "backends/gpu/kernels/products/register_tile.cl"

enum {
    ITEMS = ITEMS_DOWN * ITEMS_ACROSS,
    TILE_ROWS = ITEMS_DOWN * ITEM_ROWS,
    /* A term's rows lie side by side, and a vector of slack spreads the terms over the banks. */
    X_STAGE_STRIDE = TILE_ROWS + LANES,
    ROWS_PER_FETCH = ITEMS / STAGE_TERMS,
    X_FETCHES = TILE_ROWS / ROWS_PER_FETCH,
    WEIGHT_FETCHES = STAGE_TERMS * PANEL_VECTORS / ITEMS,
};

/* An item's part of the next stage, on its way from global memory while the present one is multiplied. */
struct fetched {
    float x[X_FETCHES];
    floats weights[WEIGHT_FETCHES];
};

/* Neighbouring items take neighbouring terms of a row. Rows past the last repeat it. */
INLINED void fetch_x(const struct product_params *p, struct share share, const GLOBAL float *x,
                     const LOCAL struct pixel *corners, int first_term, struct fetched *fetched) {
    int term = first_term + ITEM_IN_GROUP(0) % STAGE_TERMS, row = ITEM_IN_GROUP(0) / STAGE_TERMS;
    bool is_term = term < share.end_term;
    if (!p->is_window || !is_term) {
        UNROLLED
        for (int i = 0; i < X_FETCHES; i++, row += ROWS_PER_FETCH)
            fetched->x[i] = is_term ? x[min(share.first_row + row, p->rows - 1) * p->x_stride + term] : 0.0f;
        return;
    }
    int tap = term / p->depth, channel = term - tap * p->depth;
    struct pixel reach = tap_reach(p, tap);
    UNROLLED
    for (int i = 0; i < X_FETCHES; i++, row += ROWS_PER_FETCH) {
        int at = locate_tap(p, corners[row], reach);
        fetched->x[i] = at >= 0 ? x[at + channel] : 0.0f;
    }
}

INLINED void fetch_weights(struct share share, const GLOBAL float *panel, int first_term, struct fetched *fetched) {
    UNROLLED
    for (int i = 0; i < WEIGHT_FETCHES; i++) {
        int vector = i * ITEMS + ITEM_IN_GROUP(0);
        fetched->weights[i] = splat(0.0f);
        if (first_term + vector / PANEL_VECTORS < share.end_term)
            fetched->weights[i] = LOAD_VECTOR(LANES, panel + ((size_t)first_term * PANEL_VECTORS + vector) * LANES);
    }
}

INLINED void stage(const struct fetched *fetched, LOCAL float *x_stage, LOCAL floats *weight_stage) {
    int item = ITEM_IN_GROUP(0);
    UNROLLED
    for (int i = 0; i < X_FETCHES; i++)
        x_stage[item % STAGE_TERMS * X_STAGE_STRIDE + item / STAGE_TERMS + i * ROWS_PER_FETCH] = fetched->x[i];
    UNROLLED
    for (int i = 0; i < WEIGHT_FETCHES; i++)
        weight_stage[i * ITEMS + item] = fetched->weights[i];
}

/* The stages are given from the item's own first row and first vector on. */
INLINED void multiply_stage(const LOCAL float *x_stage, const LOCAL floats *weight_stage,
                            floats sums[ITEM_ROWS][ITEM_VECTORS]) {
    for (int term = 0; term < STAGE_TERMS; term++) {
        UNROLLED
        for (int j = 0; j < ITEM_VECTORS; j++) {
            floats weights = weight_stage[term * PANEL_VECTORS + j * ITEMS_ACROSS];
            UNROLLED
            for (int i = 0; i < ITEM_ROWS; i++)
                sums[i][j] = fma(splat(x_stage[term * X_STAGE_STRIDE + i]), weights, sums[i][j]);
        }
    }
}

KERNEL(product_tiled, struct product_params) {
    /* Declared as vectors, so that a compiler knows that it may read them so. */
    SHARED floats x_vectors[STAGE_TERMS * X_STAGE_STRIDE / LANES], weight_stage[STAGE_TERMS * PANEL_VECTORS];
    SHARED struct pixel corners[TILE_ROWS];
    LOCAL float *x_stage = (LOCAL float *)x_vectors;
    struct share share = share_of_group(&p, TILE_ROWS);
    const GLOBAL float *x = OPERAND(const float, 1) + share.batch.x;
    const GLOBAL float *panel = OPERAND(const float, 2) + locate_panel(&p, share, PANEL_VECTORS * LANES);
    int down = ITEM_IN_GROUP(0) / ITEMS_ACROSS * ITEM_ROWS, across = ITEM_IN_GROUP(0) % ITEMS_ACROSS;

    for (int row = ITEM_IN_GROUP(0); p.is_window && row < TILE_ROWS; row += ITEMS)
        corners[row] = window_corner(&p, min(share.first_row + row, p.rows - 1));
    BARRIER();

    floats sums[ITEM_ROWS][ITEM_VECTORS];
    clear_sums(sums);
    struct fetched fetched;
    fetch_x(&p, share, x, corners, share.first_term, &fetched);
    fetch_weights(share, panel, share.first_term, &fetched);
    for (int term = share.first_term; term < share.end_term; term += STAGE_TERMS) {
        stage(&fetched, x_stage, weight_stage);
        BARRIER();
        fetch_x(&p, share, x, corners, term + STAGE_TERMS, &fetched);
        fetch_weights(share, panel, term + STAGE_TERMS, &fetched);
        multiply_stage(x_stage + down, weight_stage + across, sums);
        BARRIER();
    }
    struct destination to = {OPERAND(float, 0), OPERAND(const float, 3), OPERAND(const float, 4)};
    finish_sums(&p, share, to, sums, share.first_row + down, across);
}
