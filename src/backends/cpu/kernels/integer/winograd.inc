/* Winograd's F(4 x 4, 3 x 3), exactly, on the 16-bit multiply. With its fractions scaled away it gives 576 times each
 * sum, modulo 2^32. Nine has an inverse there, so that leaves the sum's low 26 bits, and the lowering has seen to it
 * that there are no more. */

enum { WINOGRAD_SIDE = INTEGER_WINOGRAD_SIDE, PAIRED_CHANNELS = 2 * LANES };

/* 24 times the usual transform, but for a factor of 4 in the last row: that would not fit, and comes with the output.
 */
INLINE void transform_three_weights(const int32_t *w, size_t from_step, int32_t *to, size_t to_step) {
    int32_t a = w[0], b = w[from_step], c = w[2 * from_step];
    const int32_t points[] = {6 * a, -4 * (a + b + c), -4 * (a - b + c), a + 2 * b + 4 * c, a - 2 * b + 4 * c, 6 * c};
    UNROLLED_FOR (size_t i = 0; i < WINOGRAD_SIDE; i++)
        to[i * to_step] = points[i];
}

/* The filters of two inputs at once, as low + 65536 * high. Returns the sum of their weights. */
INLINE int32_t transform_filter_pair(const struct integer_pack_params *p, const uint8_t *low, const uint8_t *high,
                                     uint8_t *to, size_t point_bytes) {
    int32_t filter[9], half_done[3 * WINOGRAD_SIDE], points[INTEGER_WINOGRAD_POINTS], total = 0;
    UNROLLED_FOR (size_t tap = 0; tap < 9; tap++) {
        int32_t first = signed_byte(low[tap * p->tap_stride], p->weight_flip);
        int32_t second = signed_byte(high[tap * p->tap_stride], p->weight_flip);
        filter[tap] = first + second * 0x10000;
        total += first + second;
    }
    UNROLLED_FOR (size_t i = 0; i < 3; i++)
        transform_three_weights(filter + i, 3, half_done + i, 3);
    UNROLLED_FOR (size_t i = 0; i < WINOGRAD_SIDE; i++)
        transform_three_weights(half_done + 3 * i, 1, points + WINOGRAD_SIDE * i, 1);
    UNROLLED_FOR (size_t i = 0; i < INTEGER_WINOGRAD_POINTS; i++) {
        int32_t halves = (points[i] + 0x8000) ^ 0x8000; /* gives back what a negative low half borrowed */
        __builtin_memcpy(to + i * point_bytes, &halves, sizeof halves);
    }
    return total;
}

/* A panel holds the scalers of its vectors, then weights [points][inputs / 2][panel width][2] as int16. An input's
 * partner is the one that lies a vector's lanes further on. */
static void winograd_pack_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    enum { MAX_PANEL_WIDTH = 64 };
    const struct integer_pack_params p = *(const struct integer_pack_params *)params;
    const size_t lanes = p.layout.lanes, width = p.layout.panel_width, first = task * width;
    const size_t columns = min_size(width, p.columns - first), row_bytes = width * sizeof(int32_t);
    uint8_t *panel = (uint8_t *)operands[0] + task * p.panel_bytes, *weights = panel + width * PACKED_SCALER_BYTES;
    const int32_t *bias = operands[PACKING_BIAS];
    int32_t totals[MAX_PANEL_WIDTH] = {0};
    (void)scratch;
    __builtin_memset(panel, 0, p.panel_bytes);
    for (size_t pair = 0; pair < p.depth / 2; pair++) {
        /* Gathered here first, since the points lie a power of two apart and would evict each other. */
        uint8_t rows[INTEGER_WINOGRAD_POINTS][MAX_PANEL_WIDTH * sizeof(int32_t)];
        const uint8_t *from = (const uint8_t *)operands[PACKING_WEIGHTS] + first * p.column_stride +
                              (pair + pair / lanes * lanes) * p.depth_stride;
        for (size_t j = 0; j < columns; j++, from += p.column_stride)
            totals[j] += transform_filter_pair(&p, from, from + lanes * p.depth_stride,
                                               (uint8_t *)rows + j * sizeof(int32_t), sizeof rows[0]);
        for (size_t point = 0; point < INTEGER_WINOGRAD_POINTS; point++)
            __builtin_memcpy(weights + (point * p.depth / 2 + pair) * row_bytes, rows[point],
                             columns * sizeof(int32_t));
    }
    for (size_t j = 0; j < columns; j++) {
        struct scaler scaler = channel_scaler(&p, operands, first + j);
        set_scaler(&p.layout, panel + (j - j % lanes) * PACKED_SCALER_BYTES, j % lanes, &scaler,
                   (bias ? bias[first + j] : 0) - (int64_t)(p.x_zero_point + SIGN_FLIP) * totals[j], totals[j]);
    }
}

INLINE void transform_six_inputs(const vi d[WINOGRAD_SIDE], vi to[WINOGRAD_SIDE]) {
    vi even = d[4] - d[2], odd = d[3] - d[1], far_even = d[4] - 4 * d[2], far_odd = d[3] - 4 * d[1];
    to[0] = 4 * (d[0] - d[2]) + even;
    to[1] = far_even + far_odd;
    to[2] = far_even - far_odd;
    to[3] = even + 2 * odd;
    to[4] = even - 2 * odd;
    to[5] = d[5] - d[3] - 4 * odd;
}

struct tile_corner {
    ptrdiff_t image, top, left; /* in y */
};

INLINE struct tile_corner corner_of_tile(const struct integer_winograd_params *p, size_t tile) {
    return (struct tile_corner){(ptrdiff_t)(tile / p->tiles_across / p->tiles_down),
                                (ptrdiff_t)(tile / p->tiles_across % p->tiles_down * INTEGER_WINOGRAD_TILE),
                                (ptrdiff_t)(tile % p->tiles_across * INTEGER_WINOGRAD_TILE)};
}

/* Two channels share a lane, as for the weights. They are taken as unsigned, and grow a hundredfold at most. */
OUTLINE void transform_input_tile(const struct integer_winograd_params *p, const uint8_t *x, struct tile_corner corner,
                                  const uint8_t *padding, uint8_t *to) {
    const uint8_t *pixels[WINOGRAD_SIDE][WINOGRAD_SIDE];
    for (ptrdiff_t i = 0, y = corner.top - p->down.pad_begin; i < WINOGRAD_SIDE; i++, y++)
        for (ptrdiff_t j = 0, column = corner.left - p->across.pad_begin; j < WINOGRAD_SIDE; j++, column++)
            pixels[i][j] = is_inside(&p->down, y) && is_inside(&p->across, column)
                               ? x + (size_t)((corner.image * p->down.input + y) * p->across.input + column) * p->inputs
                               : padding;
    const size_t point_bytes = p->transformed_point, inputs = p->inputs;
    const int32_t flip = p->form.x_flip ^ SIGN_FLIP;
    for (size_t c = 0; c < inputs; c += PAIRED_CHANNELS, to += VECTOR_BYTES) {
        vi half_done[WINOGRAD_SIDE][WINOGRAD_SIDE], line[WINOGRAD_SIDE], points[WINOGRAD_SIDE];
        for (size_t i = 0; i < WINOGRAD_SIDE; i++) {
            UNROLLED_FOR (size_t j = 0; j < WINOGRAD_SIDE; j++)
                line[j] = vi_load_pairs(pixels[i][j] + c, pixels[i][j] + c + LANES, flip) & EVEN_BYTES;
            transform_six_inputs(line, half_done[i]);
        }
        for (size_t j = 0; j < WINOGRAD_SIDE; j++) {
            UNROLLED_FOR (size_t i = 0; i < WINOGRAD_SIDE; i++)
                line[i] = half_done[i][j];
            transform_six_inputs(line, points);
            UNROLLED_FOR (size_t i = 0; i < WINOGRAD_SIDE; i++)
                vi_store(to + (i * WINOGRAD_SIDE + j) * point_bytes, (points[i] + 0x8000) ^ 0x8000);
        }
    }
}

INLINE void transform_six_products(const vu m[WINOGRAD_SIDE], vu to[INTEGER_WINOGRAD_TILE]) {
    vu near_sum = m[1] + m[2], near_difference = m[1] - m[2], far_sum = m[3] + m[4],
       far_difference = (m[3] - m[4]) << 1;
    to[0] = m[0] + near_sum + far_sum;
    to[1] = near_difference + far_difference;
    to[2] = near_sum + (far_sum << 2);
    to[3] = near_difference + ((far_difference + m[5]) << 2);
}

INLINE void transform_output_tile(const uint8_t *products, size_t point_bytes, vi sums[][INTEGER_WINOGRAD_TILE]) {
    enum { INVERSE_OF_9 = 0x38e38e39, LOG_OF_64 = 6 };
    vu half_done[WINOGRAD_SIDE][INTEGER_WINOGRAD_TILE], line[WINOGRAD_SIDE], column[INTEGER_WINOGRAD_TILE];
    for (size_t i = 0; i < WINOGRAD_SIDE; i++) {
        UNROLLED_FOR (size_t j = 0; j < WINOGRAD_SIDE; j++)
            line[j] = wrapping(vi_load(products + (i * WINOGRAD_SIDE + j) * point_bytes));
        transform_six_products(line, half_done[i]);
    }
    for (size_t j = 0; j < INTEGER_WINOGRAD_TILE; j++) {
        UNROLLED_FOR (size_t i = 0; i < WINOGRAD_SIDE; i++)
            line[i] = half_done[i][j];
        transform_six_products(line, column);
        UNROLLED_FOR (size_t i = 0; i < INTEGER_WINOGRAD_TILE; i++)
            sums[i][j] = vi_of_wrapping(column[i] * (uint32_t)INVERSE_OF_9) >> LOG_OF_64;
    }
}

/* One tile, for the `width` channels of a panel from `y` on. */
OUTLINE void finish_output_tile(const struct integer_winograd_params *p, const uint8_t *products,
                                struct tile_corner corner, const struct scalers *scalers, uint8_t *y, size_t width) {
    enum { TILE = INTEGER_WINOGRAD_TILE };
    size_t rows = min_size(TILE, (size_t)(p->down.output - corner.top));
    size_t columns = min_size(TILE, (size_t)(p->across.output - corner.left)), offsets[TILE * TILE];
    size_t line = (size_t)p->across.output * p->outputs;
    y += (size_t)(corner.image * p->down.output + corner.top) * line + (size_t)corner.left * p->outputs;
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            offsets[i * columns + j] = i * line + j * p->outputs;
    for (size_t v = 0; v * LANES < width; v++) {
        vi sums[TILE][TILE], *kept = (vi *)sums;
        transform_output_tile(products + v * VECTOR_BYTES, p->product_point, sums);
        for (size_t i = 1; columns < TILE && i < rows; i++)
            for (size_t j = 0; j < columns; j++)
                kept[i * columns + j] = kept[i * TILE + j];
        finish_strip(&(struct strip){&p->form.result, &scalers[v], kept, 1, y + v * LANES, offsets, rows * columns,
                                     min_size(LANES, width - v * LANES)});
    }
}

/* The scratch memory holds products [points][tiles][panel width], transformed tiles [points][tiles][inputs], and a
 * pixel of padding. */
static void winograd_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_winograd_params *p = params;
    size_t panels = divide_up(p->outputs, PANEL_WIDTH), across = divide_up(panels, p->task_panels);
    size_t first_tile = task / across * p->task_tiles, tiles = min_size(p->task_tiles, p->tiles - first_tile);
    size_t first_panel = task % across * p->task_panels, row_bytes = p->inputs * sizeof(int16_t);
    uint8_t *products = scratch, *transformed = products + INTEGER_WINOGRAD_POINTS * p->product_point;
    uint8_t *padding = transformed + INTEGER_WINOGRAD_POINTS * p->transformed_point;
    struct tile_corner corners[MAX_BLOCK_ROWS];
    __builtin_memset(padding, p->form.x_zero_point ^ p->form.x_flip, p->inputs);
    for (size_t t = 0; t < tiles; t++) {
        corners[t] = corner_of_tile(p, first_tile + t);
        transform_input_tile(p, operands[GEMM_X], corners[t], padding, transformed + t * row_bytes);
    }
    size_t point_weights = row_bytes * PANEL_WIDTH;
    struct tiled_rows rows = tiled_rows_of(AS_PAIRS, transformed, row_bytes, tiling_of(tiles), point_weights);
    for (size_t panel = first_panel; panel < min_size(first_panel + p->task_panels, panels); panel++) {
        const struct scalers *scalers =
            (const struct scalers *)((const char *)operands[GEMM_WEIGHTS] + panel * p->panel_bytes);
        size_t column = panel * PANEL_WIDTH, width = min_size(PANEL_WIDTH, p->outputs - column);
        for (size_t point = 0; point < INTEGER_WINOGRAD_POINTS; point++) {
            rows.start = transformed + point * p->transformed_point;
            multiply_rows(&rows, (const uint8_t *)(scalers + TILE_VECTORS) + point * point_weights,
                          divide_up(width, LANES), (void *)(products + point * p->product_point));
        }
        for (size_t t = 0; t < tiles; t++)
            finish_output_tile(p, products + t * PANEL_ROW_BYTES, corners[t], scalers,
                               (uint8_t *)operands[GEMM_Y] + column, width);
    }
}
