/* A product of one row or a few, which uses each weight so seldom that main memory sets its pace. Several panels are
 * read side by side, since a processor fetches several streams faster than one. It adds in the order that gemm does. */

/* Adds a block of the sum to totals [rows][panels * PANEL_WIDTH], whose rows lie THIN_PANELS panels apart. */
INLINE void stream_panels(const struct thin_product_params *p, float *totals, const float *x, const float *weights,
                          size_t depth, const int rows, const int panels) {
    vf sums[MOST_THIN_ROWS][THIN_PANELS * TILE_VECTORS];
    const size_t panel_size = p->depth * PANEL_WIDTH;
    UNROLLED_FOR (int i = 0; i < rows; i++)
        UNROLLED_FOR (int j = 0; j < panels * TILE_VECTORS; j++)
            sums[i][j] = vf_zero();
    for (size_t k = 0; k < depth; k++, weights += PANEL_WIDTH)
        UNROLLED_FOR (int j = 0; j < panels * TILE_VECTORS; j++) {
            vf weight = vf_load(weights + (size_t)j / TILE_VECTORS * panel_size + (size_t)j % TILE_VECTORS * LANES);
            UNROLLED_FOR (int i = 0; i < rows; i++)
                sums[i][j] = vf_madd(vf_splat(x[(size_t)i * p->depth + k]), weight, sums[i][j]);
        }
    UNROLLED_FOR (int i = 0; i < rows; i++)
        UNROLLED_FOR (int j = 0; j < panels * TILE_VECTORS; j++) {
            float *total = totals + (size_t)(i * THIN_PANELS * PANEL_WIDTH + j * LANES);
            vf_store(total, sums[i][j] + vf_load(total));
        }
}

/* `panels` is 1, or all that the registers hold. */
OUTLINE void stream_block(const struct thin_product_params *p, float *totals, const float *x, const float *weights,
                          size_t depth, size_t panels) {
    UNROLLED_FOR (int rows = 1; rows <= MOST_THIN_ROWS; rows++) {
        if ((size_t)rows == p->rows && (panels == 1 || thin_panels((size_t)rows) == 1))
            stream_panels(p, totals, x, weights, depth, rows, 1);
        else if ((size_t)rows == p->rows)
            stream_panels(p, totals, x, weights, depth, rows, (int)thin_panels((size_t)rows));
    }
}

static void finish_thin_row(const struct thin_product_params *p, float *y, const float *totals, const float *bias,
                            const float *residual, size_t width) {
    for (size_t j = 0; j < width; j += LANES) {
        size_t lanes = min_size(LANES, width - j);
        vf sum = bias ? vf_load(totals + j) + vf_load_some(bias + j, lanes) : vf_load(totals + j);
        vf_store_some(y + j, residual ? sum + vf_load_some(residual + j, lanes) : sum, lanes);
    }
    if (p->activation.kind != FUNCTION_IDENTITY)
        map_function(&p->activation, y, y, width);
}

static void thin_product_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct thin_product_params *p = params;
    const float *x = operands[GEMM_X], *weights = operands[GEMM_WEIGHTS];
    size_t end = min_size((task + 1) * p->task_columns, p->columns), most = thin_panels(p->rows);
    (void)scratch;
    for (size_t column = task * p->task_columns, width; column < end; column += width) {
        float totals[MOST_THIN_ROWS][THIN_PANELS * PANEL_WIDTH];
        size_t panels = divide_up(end - column, PANEL_WIDTH) >= most ? most : 1;
        width = min_size(panels * PANEL_WIDTH, end - column);
        __builtin_memset(totals, 0, p->rows * sizeof *totals);
        for (size_t k = 0; k < p->depth; k += p->block_depth)
            stream_block(p, (float *)totals, x + k, weights + column * p->depth + k * PANEL_WIDTH,
                         min_size(p->block_depth, p->depth - k), panels);
        for (size_t i = 0, at = column; i < p->rows; i++, at += p->columns)
            finish_thin_row(p, (float *)operands[GEMM_Y] + at, totals[i], optional_at(operands[GEMM_BIAS], column),
                            optional_at(operands[GEMM_RESIDUAL], at), width);
    }
}
