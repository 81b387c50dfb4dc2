/* A product whose items read both factors where they lie. That suits a CPU, whose cache does what local memory would,
 * and a few rows anywhere, since no two items then want the same weight. A group is one row of ITEMS_ACROSS items. */
#include "backends/gpu/kernels/products/register_tile.cl"

INLINED void multiply_run(const GLOBAL float *rows[ITEM_ROWS], const GLOBAL float *weights, int terms,
                          floats sums[ITEM_ROWS][ITEM_VECTORS]) {
    for (int term = 0; term < terms; term++, weights += PANEL_VECTORS * LANES) {
        floats vectors[ITEM_VECTORS];
        UNROLLED
        for (int j = 0; j < ITEM_VECTORS; j++)
            vectors[j] = LOAD_VECTOR(LANES, weights + j * ITEMS_ACROSS * LANES);
        UNROLLED
        for (int i = 0; i < ITEM_ROWS; i++) {
            floats x = splat(rows[i][term]);
            UNROLLED
            for (int j = 0; j < ITEM_VECTORS; j++)
                sums[i][j] = fma(x, vectors[j], sums[i][j]);
        }
    }
}

/* How many of a window's terms lie side by side in x: a whole line of taps, if no padding comes between them. */
INLINED int window_run(const struct product_params *p, const struct pixel corners[ITEM_ROWS]) {
    struct sweep across = p->axes[SWEEP_WIDTH];
    bool merges = across.dilation == 1 && p->x_stride == p->depth;
    UNROLLED
    for (int i = 0; i < ITEM_ROWS; i++)
        merges = merges && corners[i].x >= 0 && corners[i].x + across.size <= across.input;
    return merges ? across.size * p->depth : p->depth;
}

KERNEL(product_direct, struct product_params) {
    struct share share = share_of_group(&p, ITEM_ROWS);
    const GLOBAL float *x = OPERAND(const float, 1) + share.batch.x;
    const GLOBAL float *panel =
        OPERAND(const float, 2) + locate_panel(&p, share, PANEL_VECTORS * LANES) + ITEM_IN_GROUP(0) * LANES;

    /* Rows past the last repeat it. */
    struct pixel corners[ITEM_ROWS];
    int run = p.terms;
    if (p.is_window) {
        UNROLLED
        for (int i = 0; i < ITEM_ROWS; i++)
            corners[i] = window_corner(&p, min(share.first_row + i, p.rows - 1));
        run = window_run(&p, corners);
    }
    floats sums[ITEM_ROWS][ITEM_VECTORS];
    clear_sums(sums);
    for (int term = share.first_term; term < share.end_term;) {
        int skipped = term % run, terms = min(run - skipped, share.end_term - term);
        const GLOBAL float *rows[ITEM_ROWS];
        if (p.is_window) {
            struct pixel reach = tap_reach(&p, (term - skipped) / p.depth);
            UNROLLED
            for (int i = 0; i < ITEM_ROWS; i++) {
                int at = locate_tap(&p, corners[i], reach);
                rows[i] = at < 0 ? OPERAND(const float, 5) : x + at + skipped;
            }
        } else {
            UNROLLED
            for (int i = 0; i < ITEM_ROWS; i++)
                rows[i] = x + min(share.first_row + i, p.rows - 1) * p.x_stride + skipped;
        }
        multiply_run(rows, panel + (size_t)term * PANEL_VECTORS * LANES, terms, sums);
        term += terms;
    }
    struct destination to = {OPERAND(float, 0), OPERAND(const float, 3), OPERAND(const float, 4)};
    finish_sums(&p, share, to, sums, share.first_row, ITEM_IN_GROUP(0));
}
