/* The register tile, which does the multiplying for every convolution and matmul. */

enum { PANEL_WIDTH = TILE_VECTORS * LANES };

/* y = clamp(sum over segments of rows * weights + [y] + [bias] + [residual]) */
struct tile {
    /* [segments][TILE_ROWS], each `depth` long. A segment whose first row is NULL is all zeros. */
    const float *const *rows;
    size_t segments, depth;
    const float *weights; /* [segments][depth][PANEL_WIDTH] */
    size_t height, width;
    float *y;
    size_t y_stride; /* and the residual's */
    const float *bias, *residual;
    bool accumulates;
    struct clamp clamp;
    /* Weights are used once per run, so they come from main memory. Each step of the sum fetches a little of those that
     * are needed next; an address, not a pointer, as it may run past their end. */
    uintptr_t ahead;
    size_t ahead_step;
    /* So many more tiles of this shape follow, each this much further on. A call costs as much as a short sum. */
    size_t repeats;
    struct {
        size_t x, weights, y, bias, ahead;
    } advance;
};

/* Shares out the fetching of `depth` rows of a panel among the tiles that come before their use. */
INLINE void tile_fetch_ahead(struct tile *tile, const float *panel, size_t depth, size_t step, size_t tiles_before) {
    tile->ahead = (uintptr_t)panel + tiles_before * depth * step;
    tile->ahead_step = step;
}

INLINE size_t fetch_step(size_t tiles) {
    return min_size(divide_up(PANEL_WIDTH * sizeof(float), tiles), (size_t)PREFETCHES_PER_STEP * LINE_BYTES);
}

INLINE void fetch_lines(uintptr_t address) {
    UNROLLED_FOR (ptrdiff_t line = 0; line < PREFETCHES_PER_STEP; line++)
        fetch_line(address + line * LINE_BYTES, false);
}

INLINE void add_rows(vf sums[TILE_ROWS][TILE_VECTORS], const float *from, size_t stride, const int height,
                     const int vectors, size_t last_lanes) {
    UNROLLED_FOR (int i = 0; i < height; i++, from += stride)
        UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
            sums[i][j] += vf_load_some(from + j * LANES, j + 1 < vectors ? LANES : last_lanes);
}

INLINE void tile_finish(const struct tile *tile, size_t repeat, vf sums[TILE_ROWS][TILE_VECTORS], const int height,
                        const int vectors, size_t last_lanes) {
    float *y = tile->y + repeat * tile->advance.y;
    size_t stride = tile->y_stride;
    if (tile->accumulates)
        add_rows(sums, y, stride, height, vectors, last_lanes);
    if (tile->bias)
        add_rows(sums, tile->bias + repeat * tile->advance.bias, 0, height, vectors, last_lanes);
    if (tile->residual)
        add_rows(sums, tile->residual + repeat * tile->advance.y, stride, height, vectors, last_lanes);
    if (tile->clamp.has_low)
        UNROLLED_FOR (int i = 0; i < height; i++)
            UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
                sums[i][j] = vf_max(vf_splat(tile->clamp.low), sums[i][j]);
    if (tile->clamp.has_high)
        UNROLLED_FOR (int i = 0; i < height; i++)
            UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
                sums[i][j] = vf_min(vf_splat(tile->clamp.high), sums[i][j]);
    UNROLLED_FOR (int i = 0; i < height; i++, y += stride)
        UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
            vf_store_some(y + j * LANES, sums[i][j], j + 1 < vectors ? LANES : last_lanes);
}

INLINE void multiply_one_tile(const struct tile *tile, size_t repeat, const int height, const int vectors,
                              size_t last_lanes) {
    vf sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED_FOR (int i = 0; i < height; i++)
        UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
            sums[i][j] = vf_zero();

    size_t depth = tile->depth, ahead_step = tile->ahead_step, first = repeat * tile->advance.x;
    uintptr_t ahead = tile->ahead + repeat * tile->advance.ahead;
    const float *weights = tile->weights + repeat * tile->advance.weights, *const *segment = tile->rows;
    for (size_t left = tile->segments; left > 0; left--, segment += TILE_ROWS) {
        const float *rows[TILE_ROWS];
        UNROLLED_FOR (int i = 0; i < height; i++)
            rows[i] = segment[i];
        if (!rows[0]) {
            weights += depth * PANEL_WIDTH;
            continue;
        }
        for (size_t k = first; k < first + depth; k++, weights += PANEL_WIDTH, ahead += ahead_step) {
            vf panel_row[TILE_VECTORS];
            fetch_lines(ahead);
            UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
                panel_row[j] = vf_load(weights + j * LANES);
            UNROLLED_FOR (int i = 0; i < height; i++) {
                vf x = vf_splat(rows[i][k]);
                UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
                    sums[i][j] = vf_madd(x, panel_row[j], sums[i][j]);
            }
        }
    }
    tile_finish(tile, repeat, sums, height, vectors, last_lanes);
}

INLINE void multiply_tile_of(const struct tile *tile, const int height, const int vectors, size_t last_lanes) {
    for (size_t repeat = 0; repeat <= tile->repeats; repeat++)
        multiply_one_tile(tile, repeat, height, vectors, last_lanes);
}

OUTLINE void multiply_full_width(const struct tile *tile) {
    UNROLLED_FOR (int height = TILE_ROWS; height > 0; height--) {
        if (IS_USED(USED_TILE_HEIGHTS, height) && (size_t)height == tile->height)
            multiply_tile_of(tile, height, TILE_VECTORS, LANES);
    }
}

OUTLINE void multiply_narrow(const struct tile *tile) {
    size_t needed = divide_up(tile->width, LANES), last_lanes = tile->width - (needed - 1) * LANES;
    UNROLLED_FOR (int height = TILE_ROWS; height > 0; height--)
        UNROLLED_FOR (int vectors = 1; vectors <= TILE_VECTORS; vectors++) {
            bool is_used = IS_USED(USED_TILE_HEIGHTS, height) && IS_USED(USED_TILE_WIDTHS, vectors);
            if (is_used && (size_t)height == tile->height && (size_t)vectors == needed)
                multiply_tile_of(tile, height, vectors, last_lanes);
        }
}

/* A kernel that calls this tells src/aot/variants.c which shapes it needs. */
INLINE void multiply_tile(const struct tile *tile) {
    if (IS_USED(USED_TILE_WIDTHS, 0) && tile->width == PANEL_WIDTH)
        multiply_full_width(tile);
    else if (USED_TILE_WIDTHS >> 1)
        multiply_narrow(tile);
}

enum { PACKING_ROWS_AHEAD = 16 }; /* rows lie pages apart, where the processor does not look ahead by itself */

/* Fills `count` rows of a panel from weights that lie `step` apart. */
static void pack_rows(float *to, ptrdiff_t to_step, const float *from, size_t step, size_t column_stride, size_t count,
                      size_t width) {
    if (step == 1 && column_stride != 1) {
        transpose_words(to, to_step, from, (ptrdiff_t)column_stride, width, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const float *source = from + i * step;
        float *row = to + (ptrdiff_t)i * to_step;
        size_t j = 0;
        fetch_line((uintptr_t)source + PACKING_ROWS_AHEAD * step * sizeof(float) + LINE_BYTES - 1, false);
        for (; column_stride == 1 && j + LANES <= width; j += LANES)
            vf_store(row + j, vf_load(source + j));
        for (; j < width; j++)
            row[j] = source[j * column_stride];
    }
}

static void pack_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct pack_params *p = params;
    size_t panels = divide_up(p->columns, p->panel_width), first = task % panels * p->panel_width;
    size_t width = min_size(p->panel_width, p->columns - first), tap_size = p->depth * p->panel_width;
    const float *from = (const float *)operands[1] + task / panels * p->group_stride + first * p->column_stride;
    float *to = (float *)operands[0] + task * p->taps * tap_size;
    (void)scratch;
    if (width < p->panel_width)
        __builtin_memset(to, 0, p->taps * tap_size * sizeof(float));
    ptrdiff_t tap_step = p->flips ? -(ptrdiff_t)tap_size : (ptrdiff_t)tap_size;
    to += p->flips ? (p->taps - 1) * tap_size : 0;
    if (p->taps > 1 && (p->tap_stride == 1 || p->depth == 1))
        for (size_t k = 0; k < p->depth; k++)
            pack_rows(to + k * p->panel_width, tap_step, from + k * p->depth_stride, p->tap_stride, p->column_stride,
                      p->taps, width);
    else
        for (size_t tap = 0; tap < p->taps; tap++)
            pack_rows(to + (ptrdiff_t)tap * tap_step, (ptrdiff_t)p->panel_width, from + tap * p->tap_stride,
                      p->depth_stride, p->column_stride, p->depth, width);
}

static double saturate(size_t rounds) {
    enum { CHAINS = TILE_ROWS * TILE_VECTORS };
    volatile float opaque = 0.5F;
    vf sums[CHAINS], factor = vf_splat(opaque);
    UNROLLED_FOR (int i = 0; i < CHAINS; i++)
        sums[i] = vf_splat(opaque);
    for (size_t round = 0; round < rounds; round++)
        UNROLLED_FOR (int i = 0; i < CHAINS; i++)
            sums[i] = vf_madd(sums[i], factor, factor);
    UNROLLED_FOR (int i = 0; i < CHAINS; i++) {
        float lanes[LANES];
        vf_store(lanes, sums[i]);
        opaque = lanes[0];
    }
    return 2.0 * (double)rounds * CHAINS * LANES;
}
