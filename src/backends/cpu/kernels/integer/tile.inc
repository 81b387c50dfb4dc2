/* The register tile: staged rows against one panel of weights. A step takes a word of each row, and a row of the panel.
 */

enum { PANEL_WIDTH = TILE_VECTORS * LANES, PANEL_ROW_BYTES = TILE_VECTORS * VECTOR_BYTES };

enum { SMALL_TILE_ROWS = 3 };

/* Only an instruction set whose dot product saturates has use for more than the first. */
enum row_form {
    AS_BYTES,
    AS_SMALL_BYTES, /* which may go two words at a time, in tiles of up to SMALL_TILE_ROWS */
    AS_HALVES,      /* each word's even bytes as two int16, and likewise its odd ones `odd_half` further on */
    AS_PAIRS        /* two int16, as are the weights */
};

struct tiled_rows {
    enum row_form form;
    const uint8_t *start;
    size_t row_bytes, odd_half;
    struct tiling tiling;
    /* The tiles share the fetching of the weights that come next, so far on from these. */
    size_t fetch_distance, fetch_step;
};

INLINE struct tiled_rows tiled_rows_of(enum row_form form, const uint8_t *start, size_t row_bytes, struct tiling tiling,
                                       size_t fetch_distance) {
    return (struct tiled_rows){
        form, start, row_bytes, 0, tiling, fetch_distance, divide_up(PANEL_ROW_BYTES, tiling.tiles)};
}

INLINE vi splat_word(const uint8_t *from) {
    int32_t word;
    __builtin_memcpy(&word, from, sizeof word);
    return vi_splat(word);
}

INLINE void multiply_step(const enum row_form form, vi sums[][TILE_VECTORS], const uint8_t *rows, size_t stride,
                          const uint8_t *weights, const int height, const int vectors) {
    vi panel_row[TILE_VECTORS] = {0};
    UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++) {
        panel_row[j] = vi_load(weights + j * VECTOR_BYTES);
        if (form == AS_HALVES)
            panel_row[j] = vi_high_bytes(panel_row[j]);
    }
    UNROLLED_FOR (int i = 0; i < height; i++) {
        vi word = splat_word(rows + i * stride);
        UNROLLED_FOR (int j = 0; j < vectors; j++)
            sums[i][j] = form == AS_BYTES ? vi_dot(sums[i][j], word, panel_row[j])
                                          : vi_dot_pairs(sums[i][j], word, panel_row[j]);
    }
}

INLINE void multiply_two_steps(vi sums[][TILE_VECTORS], const uint8_t *rows, size_t stride, const uint8_t *weights,
                               const int height, const int vectors) {
    UNROLLED_FOR (int i = 0; i < height; i++) {
        const vi words[] = {splat_word(rows + i * stride), splat_word(rows + i * stride + DOT_DEPTH)};
        UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
            sums[i][j] = vi_dot_twice(sums[i][j], words, vi_load(weights + j * VECTOR_BYTES),
                                      vi_load(weights + PANEL_ROW_BYTES + j * VECTOR_BYTES));
    }
}

/* A lone row has too little work in a step, so several steps add into the sums that other rows would use. Returns how
 * far it came. */
INLINE size_t multiply_lone_row(const enum row_form form, vi sums[][TILE_VECTORS], const uint8_t *row, size_t depth,
                                const uint8_t *weights) {
    enum { STEPS = 4, ROUND_DEPTH = STEPS * DOT_DEPTH, FETCH_DISTANCE = 1024 };
    size_t k = 0;
    UNROLLED_FOR (int step = 1; step < STEPS; step++)
        UNROLLED_FOR (int j = 0; j < TILE_VECTORS; j++)
            sums[step][j] = vi_splat(0);
    for (; k + ROUND_DEPTH <= depth; k += ROUND_DEPTH)
        UNROLLED_FOR (size_t step = 0; step < STEPS; step++) {
            const uint8_t *panel_row = weights + (k + step * DOT_DEPTH) * PANEL_WIDTH;
            if (step * PANEL_ROW_BYTES % LINE_BYTES == 0)
                fetch_line((uintptr_t)panel_row + FETCH_DISTANCE, true);
            multiply_step(form, sums + step, row + k + step * DOT_DEPTH, 0, panel_row, 1, TILE_VECTORS);
        }
    UNROLLED_FOR (int step = 1; step < STEPS; step++)
        UNROLLED_FOR (int j = 0; j < TILE_VECTORS; j++)
            sums[0][j] = add_wrapping(sums[0][j], sums[step][j]);
    return k;
}

/* From one end of a tile's rows to the other. */
INLINE void multiply_through(const enum row_form form, vi sums[][TILE_VECTORS], const uint8_t *row, size_t depth,
                             const uint8_t *panel_row, uintptr_t *ahead, size_t fetch_step, const int height,
                             const int vectors) {
    const size_t steps = form == AS_SMALL_BYTES ? 2 : 1;
    const uint8_t *stop = row + depth;
    if (form != AS_SMALL_BYTES && height == 1 && vectors == TILE_VECTORS) {
        size_t done = multiply_lone_row(form, sums, row, depth, panel_row);
        row += done;
        panel_row += done * PANEL_WIDTH;
    }
    for (; row < stop; row += steps * DOT_DEPTH, panel_row += steps * PANEL_ROW_BYTES) {
        if (form != AS_HALVES) {
            fetch_line(*ahead, false);
            *ahead += steps * fetch_step;
        }
        if (form == AS_SMALL_BYTES)
            multiply_two_steps(sums, row, depth, panel_row, height, vectors);
        else
            multiply_step(form, sums, row, depth, panel_row, height, vectors);
    }
}

/* Tiles of one height, from `first` up to `end`. */
INLINE void multiply_tiles_of(const enum row_form form, const struct tiled_rows *rows, size_t first, size_t end,
                              const uint8_t *weights, vi results[][TILE_VECTORS], const int height, const int vectors) {
    const size_t depth = rows->row_bytes, fetch_step = rows->fetch_step, odd_half = rows->odd_half;
    const uint8_t *tile = rows->start + tile_first_row(&rows->tiling, first) * depth;
    uintptr_t ahead = (uintptr_t)weights + rows->fetch_distance + first * (depth / DOT_DEPTH) * fetch_step;
    results += tile_first_row(&rows->tiling, first);
    for (size_t t = first; t < end; t++, tile += height * depth, results += height) {
        vi sums[TILE_ROWS][TILE_VECTORS];
        UNROLLED_FOR (int i = 0; i < height; i++)
            UNROLLED_FOR (int j = 0; j < vectors; j++)
                sums[i][j] = vi_splat(0);
        /* Loaded a byte early, the even weights are the high bytes. */
        for (int half = 0; half < (form == AS_HALVES ? 2 : 1); half++)
            multiply_through(form, sums, tile + half * odd_half, depth,
                             form == AS_HALVES ? weights + half - 1 : weights, &ahead, fetch_step, height, vectors);
        UNROLLED_FOR (int i = 0; i < height; i++)
            UNROLLED_FOR (int j = 0; j < vectors; j++)
                results[i][j] = sums[i][j];
    }
}

INLINE void multiply_tiles_as(const enum row_form form, const struct tiled_rows *rows, size_t first, size_t end,
                              const uint8_t *weights, size_t needed, vi results[][TILE_VECTORS]) {
    size_t used = tile_height(&rows->tiling, first);
    UNROLLED_FOR (int height = TILE_ROWS; height > 0; height--)
        UNROLLED_FOR (int vectors = TILE_VECTORS; vectors > 0; vectors--) {
            bool may_come =
                form == AS_SMALL_BYTES ? height <= SMALL_TILE_ROWS : IS_USED(USED_INTEGER_TILE_HEIGHTS, height);
            if (may_come && (size_t)height == used && (size_t)vectors == needed)
                multiply_tiles_of(form, rows, first, end, weights, results, height, vectors);
        }
}

OUTLINE void multiply_tiles(const struct tiled_rows *rows, size_t first, size_t end, const uint8_t *weights,
                            size_t vectors, vi results[][TILE_VECTORS]) {
    if (!DOT_SATURATES || rows->form == AS_BYTES)
        multiply_tiles_as(AS_BYTES, rows, first, end, weights, vectors, results);
    else if (rows->form == AS_SMALL_BYTES)
        multiply_tiles_as(AS_SMALL_BYTES, rows, first, end, weights, vectors, results);
    else if (rows->form == AS_HALVES)
        multiply_tiles_as(AS_HALVES, rows, first, end, weights, vectors, results);
    else
        multiply_tiles_as(AS_PAIRS, rows, first, end, weights, vectors, results);
}

/* Against the first `vectors` of the panel. */
INLINE void multiply_rows(const struct tiled_rows *rows, const uint8_t *weights, size_t vectors,
                          vi results[][TILE_VECTORS]) {
    if (rows->tiling.taller_tiles > 0)
        multiply_tiles(rows, 0, rows->tiling.taller_tiles, weights, vectors, results);
    if (rows->tiling.taller_tiles < rows->tiling.tiles)
        multiply_tiles(rows, rows->tiling.taller_tiles, rows->tiling.tiles, weights, vectors, results);
}
