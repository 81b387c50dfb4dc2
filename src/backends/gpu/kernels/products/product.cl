/* Where the rows, the weights and the results of a product lie. Group axis 0 counts tiles, 1 splits and 2 batches. */
#include "backends/gpu/kernels/products/epilogue.cl"

struct batch_offsets {
    int x, y, bias, weights;
};

INLINED struct batch_offsets locate_batch(const struct product_params *p, int batch) {
    struct batch_offsets at = {0, 0, 0, 0};
    UNROLLED
    for (int i = 0; i < MOST_BATCH_LOOPS; i++) {
        if (i >= p->loop_count)
            break;
        int index = batch % p->loops[i].extent;
        batch /= p->loops[i].extent;
        at.x += index * p->loops[i].x;
        at.y += index * p->loops[i].y;
        at.bias += index * p->loops[i].bias;
        at.weights += index * p->loops[i].weights;
    }
    return at;
}

struct pixel {
    int image, z, y, x;
};

INLINED struct pixel pixel_of_row(const struct product_params *p, int row) {
    int line = row / p->axes[SWEEP_WIDTH].output, plane = line / p->axes[SWEEP_HEIGHT].output;
    int image = plane / p->axes[SWEEP_DEPTH].output;
    struct pixel pixel = {image, plane - image * p->axes[SWEEP_DEPTH].output,
                          line - plane * p->axes[SWEEP_HEIGHT].output, row - line * p->axes[SWEEP_WIDTH].output};
    return pixel;
}

INLINED int locate_result(const struct product_params *p, int row) {
    if (!p->is_window)
        return row * p->y_stride;
    struct pixel pixel = pixel_of_row(p, row);
    return pixel.image * p->y_stride + pixel.z * p->axes[SWEEP_DEPTH].y_stride +
           pixel.y * p->axes[SWEEP_HEIGHT].y_stride + pixel.x * p->axes[SWEEP_WIDTH].y_stride;
}

/* The input pixel under a row's first tap. */
INLINED struct pixel window_corner(const struct product_params *p, int row) {
    struct pixel pixel = pixel_of_row(p, row);
    pixel.z = pixel.z * p->axes[SWEEP_DEPTH].stride + p->axes[SWEEP_DEPTH].origin;
    pixel.y = pixel.y * p->axes[SWEEP_HEIGHT].stride + p->axes[SWEEP_HEIGHT].origin;
    pixel.x = pixel.x * p->axes[SWEEP_WIDTH].stride + p->axes[SWEEP_WIDTH].origin;
    return pixel;
}

/* How far a tap lies from the first. */
INLINED struct pixel tap_reach(const struct product_params *p, int tap) {
    int line = tap / p->axes[SWEEP_WIDTH].size, plane = line / p->axes[SWEEP_HEIGHT].size;
    struct pixel reach = {0, plane * p->axes[SWEEP_DEPTH].dilation,
                          (line - plane * p->axes[SWEEP_HEIGHT].size) * p->axes[SWEEP_HEIGHT].dilation,
                          (tap - line * p->axes[SWEEP_WIDTH].size) * p->axes[SWEEP_WIDTH].dilation};
    return reach;
}

/* Where a tap's channels start in x; -1 in the padding. */
INLINED int locate_tap(const struct product_params *p, struct pixel corner, struct pixel reach) {
    int z = corner.z + reach.z, y = corner.y + reach.y, x = corner.x + reach.x;
    int planes = p->axes[SWEEP_DEPTH].input, height = p->axes[SWEEP_HEIGHT].input, width = p->axes[SWEEP_WIDTH].input;
    if ((uint32_t)z >= (uint32_t)planes || (uint32_t)y >= (uint32_t)height || (uint32_t)x >= (uint32_t)width)
        return -1;
    return (((corner.image * planes + z) * height + y) * width + x) * p->x_stride;
}

/* What one group computes. */
struct share {
    int first_row, panel, first_term, end_term;
    struct batch_offsets batch;
};

INLINED struct share share_of_group(const struct product_params *p, int tile_rows) {
    int inner = p->rows_vary_fastest ? p->row_tiles : p->panels;
    int slow = GROUP(0) / inner, fast = GROUP(0) - slow * inner;
    struct share share;
    share.first_row = (p->rows_vary_fastest ? fast : slow) * tile_rows;
    share.panel = p->rows_vary_fastest ? slow : fast;
    share.first_term = GROUP(1) * p->split_terms;
    share.end_term = share.first_term + min(p->split_terms, p->terms - share.first_term);
    share.batch = locate_batch(p, GROUP(2));
    return share;
}

INLINED size_t locate_panel(const struct product_params *p, struct share share, int panel_width) {
    return ((size_t)share.batch.weights * p->panels + share.panel) * p->terms * panel_width;
}

INLINED int locate_partial_sums(const struct product_params *p, int split, int batch, int row) {
    return ((split * p->batches + batch) * p->rows + row) * p->columns;
}

/* Where the group's sums of a row go. */
INLINED int locate_sums(const struct product_params *p, struct share share, int row) {
    return p->splits > 1 ? locate_partial_sums(p, GROUP(1), GROUP(2), row) : share.batch.y + locate_result(p, row);
}
