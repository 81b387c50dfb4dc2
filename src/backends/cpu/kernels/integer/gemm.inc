/* Matmul and convolution. A tile's rows are staged once, with their taps side by side and in the form that the dot
 * product takes, and then meet each panel of weights. */

enum { PANEL_WIDTH = TILE_VECTORS * LANES, VECTOR_WEIGHTS = LANES * DOT_DEPTH };

/* A panel holds the scalers of its vectors, then weights [sum / DOT_DEPTH][PANEL_WIDTH][DOT_DEPTH]. */
static void pack_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_pack_params *p = params;
    const size_t lanes = p->layout.lanes, width = p->layout.panel_width, dot_depth = p->layout.dot_depth;
    size_t panels = divide_up(p->columns, width), group = task / panels, first = task % panels * width;
    uint8_t *panel = __builtin_memset((char *)operands[0] + task * p->panel_bytes, 0, p->panel_bytes);
    const int32_t *bias = operands[PACKING_BIAS];
    const uint8_t *weights = operands[PACKING_WEIGHTS];
    const size_t depth = p->depth, tap_stride = p->tap_stride, depth_stride = p->depth_stride;
    const int32_t flip = p->weight_flip;
    (void)scratch;
    for (size_t j = 0; j < min_size(width, p->columns - first); j++) {
        size_t channel = (group * p->columns + first + j) % p->period, lane = j % lanes;
        struct scaler scaler = channel_scaler(p, operands, channel);
        const uint8_t *from = weights + group * p->group_stride + (first + j) * p->column_stride;
        uint8_t *to = panel + width * PACKED_SCALER_BYTES + j * dot_depth;
        int64_t total = 0;
        for (size_t tap = 0, k = 0; tap < p->taps; tap++)
            for (size_t c = 0; c < depth; c++, k++) {
                int32_t weight = signed_byte(from[tap * tap_stride + c * depth_stride], flip);
                size_t within = k & (dot_depth - 1);
                to[(k - within) * width + within] = (uint8_t)weight;
                total += weight - scaler.weight_zero_point;
            }
        set_scaler(&p->layout, panel + (j - lane) * PACKED_SCALER_BYTES, lane, &scaler,
                   (bias ? bias[channel] : 0) - (p->x_zero_point + p->layout.stage_offset) * total, total);
    }
}

struct stager {
    const struct integer_gemm_params *p;
    const uint8_t *x, *end; /* the group's first channel, and the end of the whole tensor */
    int32_t zero_point;
};

/* May write past the run, so runs are staged from left to right. */
INLINE void stage_run(const struct stager *stager, operand *to, const uint8_t *from, size_t count) {
    int32_t flip = stager->p->form.x_flip;
    size_t i = 0, chunked = min_size(count, (size_t)(stager->end - from) / STAGE_CHUNK * STAGE_CHUNK);
    for (; i < chunked; i += STAGE_CHUNK)
        stage_chunk(to + i, from + i, flip);
    for (; i < count; i++)
        to[i] = (operand)(signed_byte(from[i], flip) + STAGE_OFFSET);
}

INLINE void stage_padding(const struct stager *stager, operand *to, size_t count) {
    uint8_t zeros[STAGE_CHUNK];
    __builtin_memset(zeros, stager->zero_point, sizeof zeros);
    for (size_t i = 0; i < count; i += STAGE_CHUNK)
        stage_chunk(to + i, zeros, 0);
}

INLINE void stage_kernel_row(const struct stager *stager, operand *to, const uint8_t *line, ptrdiff_t column) {
    const struct integer_gemm_params *p = stager->p;
    const struct slide *across = &p->axes[WIDTH];
    if (across->dilation == 1 && p->groups == 1 && column >= 0 && column + across->size <= across->input) {
        stage_run(stager, to, line + (size_t)column * p->depth, (size_t)across->size * p->depth);
        return;
    }
    for (ptrdiff_t kx = 0; kx < across->size; kx++, column += across->dilation, to += p->depth) {
        if (is_inside(across, column))
            stage_run(stager, to, line + (size_t)column * p->x_row_stride, p->depth);
        else
            stage_padding(stager, to, p->depth);
    }
}

INLINE void stage_window(const struct stager *stager, operand *to, const struct pixel *pixel) {
    const struct integer_gemm_params *p = stager->p;
    const struct slide *axes = p->axes;
    size_t run = (size_t)axes[WIDTH].size * p->depth, line_bytes = (size_t)axes[WIDTH].input * p->x_row_stride;
    ptrdiff_t z = pixel->at[DEPTH] * axes[DEPTH].stride - axes[DEPTH].pad_begin;
    ptrdiff_t column = pixel->at[WIDTH] * axes[WIDTH].stride - axes[WIDTH].pad_begin;
    for (ptrdiff_t kz = 0; kz < axes[DEPTH].size; kz++, z += axes[DEPTH].dilation) {
        ptrdiff_t y = pixel->at[HEIGHT] * axes[HEIGHT].stride - axes[HEIGHT].pad_begin;
        for (ptrdiff_t ky = 0; ky < axes[HEIGHT].size; ky++, y += axes[HEIGHT].dilation, to += run) {
            size_t line = (size_t)((pixel->image * axes[DEPTH].input + z) * axes[HEIGHT].input + y);
            if (is_inside(&axes[DEPTH], z) && is_inside(&axes[HEIGHT], y))
                stage_kernel_row(stager, to, stager->x + line * line_bytes, column);
            else
                stage_padding(stager, to, run);
        }
    }
}

/* With few channels, finding the taps costs more than multiplying them. This stages up to `count` windows of one line
 * for as long as they are flat rectangles inside x, and returns how many that was. */
INLINE size_t stage_inner_windows(const struct stager *stager, operand *to, const struct pixel *pixel, size_t count) {
    const struct integer_gemm_params *p = stager->p;
    const struct slide down = p->axes[HEIGHT], across = p->axes[WIDTH];
    ptrdiff_t top = pixel->at[HEIGHT] * down.stride - down.pad_begin, bottom = top + (down.size - 1) * down.dilation;
    ptrdiff_t left = pixel->at[WIDTH] * across.stride - across.pad_begin;
    bool is_flat = p->axes[DEPTH].input == 1 && p->axes[DEPTH].size == 1 &&
                   p->axes[DEPTH].pad_begin == pixel->at[DEPTH] * p->axes[DEPTH].stride;
    if (!is_flat || p->groups > 1 || across.dilation > 1 || top < 0 || bottom >= down.input || left < 0)
        return 0;
    size_t depth = p->depth, line = (size_t)across.input * depth, run = (size_t)across.size * depth,
           staged_row = p->staged_row;
    size_t start = (size_t)(pixel->image * down.input + top) * line, line_step = (size_t)down.dilation * line;
    size_t reach = (size_t)(bottom - top) * line + round_up(run, STAGE_CHUNK), x_bytes = p->x_bytes, done = 0;
    const uint8_t *x = stager->x;
    int32_t flip = p->form.x_flip;
    for (; done < count && left + across.size <= across.input; done++, left += across.stride, to += staged_row) {
        size_t corner = start + (size_t)left * depth;
        if (corner + reach > x_bytes)
            break;
        for (size_t ky = 0; ky < (size_t)down.size; ky++)
            for (size_t i = 0; i < run; i += STAGE_CHUNK)
                stage_chunk(to + ky * run + i, x + corner + ky * line_step + i, flip);
    }
    return done;
}

OUTLINE void stage_rows(const struct stager *stager, operand *to, size_t first, size_t count) {
    const struct integer_gemm_params *p = stager->p;
    if (p->is_dense) {
        for (size_t i = 0; i < count; i++)
            stage_run(stager, to + i * p->staged_row, stager->x + (first + i) * p->x_row_stride, p->depth);
        return;
    }
    for (size_t done = 0, run; done < count; done += run) {
        struct pixel pixel = pixel_of_row(p->axes, first + done);
        run = min_size(count - done, (size_t)(p->axes[WIDTH].output - pixel.at[WIDTH]));
        size_t i = stage_inner_windows(stager, to + done * p->staged_row, &pixel, run);
        for (pixel.at[WIDTH] += (ptrdiff_t)i; i < run; i++, pixel.at[WIDTH]++)
            stage_window(stager, to + (done + i) * p->staged_row, &pixel);
    }
}

static int32_t sum_row(operand *row, size_t count) {
    uint8_t ones[VECTOR_WEIGHTS];
    __builtin_memset(ones, 1, sizeof ones);
    __builtin_memset(row + count, 0, VECTOR_WEIGHTS * sizeof *row);
    vi sums = vi_splat(0);
    for (size_t k = 0; k < count; k += VECTOR_WEIGHTS)
        sums = vi_dot(sums, vi_load(row + k), vi_load_weights(ones));
    int32_t lanes[LANES], total = 0;
    vi_store(lanes, sums);
    for (size_t i = 0; i < LANES; i++)
        total += lanes[i];
    return total;
}

/* A tile of rows against a run of panels. */
struct tile {
    const struct integer_gemm_params *p;
    const operand *rows;
    const int32_t *row_sums; /* NULL unless the weights have zero points */
    const uint8_t *panels;
    uint8_t *y;
    size_t height, width;
    /* For all results but bytes: */
    int32_t staged_zero_points[TILE_ROWS];
    void *const *operands;
    size_t first_channel;
};

/* The sums wait in memory: scaling them needs more registers than the tile leaves. */
struct tile_sums {
    vi at[TILE_ROWS][TILE_VECTORS];
};

INLINE void multiply_step(vi sums[][TILE_VECTORS], const operand *rows, size_t stride, const uint8_t *weights, size_t k,
                          const int height, const int vectors) {
    vi panel_row[TILE_VECTORS] = {0};
    UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
        panel_row[j] = vi_load_weights(weights + k * PANEL_WIDTH + j * VECTOR_WEIGHTS);
    UNROLLED_FOR (int i = 0; i < height; i++) {
        int32_t word;
        __builtin_memcpy(&word, rows + i * stride + k, sizeof word);
        UNROLLED_FOR (int j = 0; j < vectors; j++)
            sums[i][j] = vi_dot(sums[i][j], vi_splat(word), panel_row[j]);
    }
}

INLINE void multiply_panel(const struct tile *tile, const uint8_t *weights, struct tile_sums *result, const int height,
                           const int vectors) {
    enum { LONE_ROW_STEPS = 4, FETCH_DISTANCE = 1024 };
    vi sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED_FOR (int i = 0; i < height; i++)
        UNROLLED_FOR (int j = 0; j < vectors; j++)
            sums[i][j] = vi_splat(0);
    size_t stride = tile->p->staged_row, depth = tile->p->padded_sum, k = 0;
    /* A lone row has too little work in a step, so several steps add into the sums that other rows would use. */
    if (height == 1 && vectors == TILE_VECTORS) {
        UNROLLED_FOR (int step = 1; step < LONE_ROW_STEPS; step++)
            UNROLLED_FOR (int j = 0; j < vectors; j++)
                sums[step][j] = vi_splat(0);
        for (; k + (size_t)LONE_ROW_STEPS * DOT_DEPTH <= depth; k += (size_t)LONE_ROW_STEPS * DOT_DEPTH)
            UNROLLED_FOR (size_t step = 0; step < LONE_ROW_STEPS; step++) {
                if (step * DOT_DEPTH * PANEL_WIDTH % LINE_BYTES == 0)
                    fetch_line((uintptr_t)weights + (k + step * DOT_DEPTH) * PANEL_WIDTH + FETCH_DISTANCE, true);
                multiply_step(sums + step, tile->rows, stride, weights, k + step * DOT_DEPTH, 1, vectors);
            }
        UNROLLED_FOR (int step = 1; step < LONE_ROW_STEPS; step++)
            UNROLLED_FOR (int j = 0; j < vectors; j++)
                sums[0][j] += sums[step][j];
    }
    for (; k < depth; k += DOT_DEPTH)
        multiply_step(sums, tile->rows, stride, weights, k, height, vectors);
    UNROLLED_FOR (int i = 0; i < height; i++)
        UNROLLED_FOR (int j = 0; j < vectors; j++)
            result->at[i][j] = sums[i][j];
}

OUTLINE void multiply_any_panel(const struct tile *tile, const uint8_t *weights, struct tile_sums *sums,
                                size_t needed) {
    UNROLLED_FOR (int height = TILE_ROWS; height > 0; height--)
        UNROLLED_FOR (int vectors = TILE_VECTORS; vectors > 0; vectors--) {
            if (IS_USED(USED_INTEGER_TILE_HEIGHTS, height) && (size_t)height == tile->height &&
                (size_t)vectors == needed)
                multiply_panel(tile, weights, sums, height, vectors);
        }
}

INLINE void finish_vector(const enum scaling scaling, const struct tile *tile, const struct tile_sums *sums, size_t j,
                          const struct scalers *restrict scalers, uint8_t *restrict y, size_t height, size_t lanes) {
    struct result_range range = range_of(&tile->p->form.result);
    size_t stride = tile->p->y_row_stride;
    for (size_t i = 0; i < height; i++)
        store_result(y + i * stride, scale(scaling, sums->at[i][j], scalers), range, lanes);
}

/* For a lone row, panels are multiplied a few at a time and then finished, so that the long latency of scaling
 * overlaps. */
enum { PANELS_PER_ROUND = 8 };

INLINE void remove_weight_zero_points(const struct tile *tile, struct tile_sums *sums, const struct scalers *scalers,
                                      size_t height, size_t width) {
    for (size_t i = 0; tile->row_sums && i < height; i++)
        for (size_t v = 0; v < divide_up(width, LANES); v++)
            sums->at[i][v] -= vi_load(scalers[v].weight_zero_point) * tile->row_sums[i];
}

INLINE void finish_panel(const enum scaling scaling, const struct tile *tile, struct tile_sums *sums,
                         const struct scalers *scalers, uint8_t *y, size_t width, const bool is_lone_row) {
    size_t height = is_lone_row ? 1 : tile->height, j = 0;
    remove_weight_zero_points(tile, sums, scalers, height, width);
    for (; j < width / LANES; j++)
        finish_vector(scaling, tile, sums, j, &scalers[j], y + j * LANES, height, LANES);
    if (width % LANES)
        finish_vector(scaling, tile, sums, j, &scalers[j], y + j * LANES, height, width % LANES);
}

INLINE void multiply_tile_scaling(const enum scaling scaling, const struct tile *tile, const bool is_lone_row) {
    const size_t round_width = (size_t)(is_lone_row ? PANELS_PER_ROUND : 1) * PANEL_WIDTH;
    size_t panel_bytes = tile->p->panel_bytes;
    for (size_t first = 0; first < tile->width; first += round_width) {
        struct tile_sums sums[PANELS_PER_ROUND];
        const uint8_t *panels = tile->panels + first / PANEL_WIDTH * panel_bytes;
        size_t width = min_size(round_width, tile->width - first);
        for (size_t n = 0; n * PANEL_WIDTH < width; n++) {
            const uint8_t *weights = panels + n * panel_bytes + TILE_VECTORS * sizeof(struct scalers);
            size_t vectors = min_size(divide_up(width - n * PANEL_WIDTH, LANES), TILE_VECTORS);
            if (is_lone_row && vectors == TILE_VECTORS)
                multiply_panel(tile, weights, &sums[n], 1, TILE_VECTORS);
            else
                multiply_any_panel(tile, weights, &sums[n], vectors);
        }
        for (size_t n = 0; n * PANEL_WIDTH < width; n++)
            finish_panel(scaling, tile, &sums[n], (const struct scalers *)(panels + n * panel_bytes),
                         tile->y + first + n * PANEL_WIDTH, min_size(width - n * PANEL_WIDTH, PANEL_WIDTH),
                         is_lone_row);
    }
}

OUTLINE void multiply_tile(const struct tile *tile) {
    UNROLLED_FOR (int scaling = 0; scaling <= SCALE_REAL; scaling++) {
        if (!IS_USED(USED_SCALINGS, scaling) || scaling != (int)tile->p->form.result.scaling)
            continue;
        if (IS_USED(USED_INTEGER_TILE_HEIGHTS, 1) && tile->height == 1)
            multiply_tile_scaling((enum scaling)scaling, tile, true);
        else if (USED_INTEGER_TILE_HEIGHTS >> 2)
            multiply_tile_scaling((enum scaling)scaling, tile, false);
    }
}

OUTLINE void multiply_wide_tile(const struct tile *tile) {
    for (size_t first = 0; first < tile->width; first += PANEL_WIDTH) {
        const void *panel = tile->panels + first / PANEL_WIDTH * tile->p->panel_bytes;
        const struct scalers *scalers = panel;
        size_t width = min_size(PANEL_WIDTH, tile->width - first);
        struct tile_sums sums;
        multiply_any_panel(tile, (const uint8_t *)(scalers + TILE_VECTORS), &sums, divide_up(width, LANES));
        remove_weight_zero_points(tile, &sums, scalers, tile->height, width);
        for (size_t j = 0; j * LANES < width; j++) {
            size_t column = first + j * LANES, lanes = min_size(LANES, width - j * LANES);
            struct wide_ending ending =
                wide_ending_of(&tile->p->form, tile->operands, &scalers[j], tile->first_channel + column, lanes);
            for (size_t i = 0; i < tile->height; i++)
                store_wide(tile->y + (i * tile->p->y_row_stride + column) * sizeof(int32_t), sums.at[i][j],
                           tile->staged_zero_points[i], &ending, lanes);
        }
    }
}

static void gemm_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_gemm_params *p = params;
    size_t panels = divide_up(p->columns, PANEL_WIDTH), across = divide_up(panels, p->task_panels);
    size_t down = divide_up(p->tiling.tiles, p->task_tiles), group = task / across / down;
    size_t first_tile = task / across % down * p->task_tiles, first_panel = task % across * p->task_panels;
    size_t first_column = first_panel * PANEL_WIDTH;
    size_t result_bytes = p->form.gives_bytes ? 1 : sizeof(int32_t);
    ptrdiff_t offsets[3];
    nest_locate(&p->group_nest, p->group_nest.depth, group, offsets);
    const uint8_t *x = operands[GEMM_X], *zero_points = operands[PRODUCT_ZERO_POINTS];
    struct stager stager = {p, x + offsets[GEMM_X], x + p->x_bytes, zero_point_of_row(&p->form, zero_points, 0)};
    size_t panels_before = (size_t)offsets[GEMM_WEIGHTS] * panels + first_panel;
    int32_t row_sums[TILE_ROWS];
    struct tile tile = {
        .p = p,
        .rows = scratch,
        .row_sums = p->form.weights_have_zero_points ? row_sums : NULL,
        .panels = (const uint8_t *)operands[GEMM_WEIGHTS] + panels_before * p->panel_bytes,
        .width = min_size(p->task_panels * PANEL_WIDTH, p->columns - first_column),
        .operands = operands,
        .first_channel = group * p->columns + first_column,
    };
    size_t sum = p->depth * (size_t)(p->axes[DEPTH].size * p->axes[HEIGHT].size * p->axes[WIDTH].size);
    for (size_t t = first_tile; t < min_size(first_tile + p->task_tiles, p->tiling.tiles); t++) {
        size_t row = tile_first_row(&p->tiling, t);
        tile.height = tile_height(&p->tiling, t);
        tile.y = (uint8_t *)operands[GEMM_Y] +
                 ((size_t)offsets[GEMM_Y] + row * p->y_row_stride + first_column) * result_bytes;
        stage_rows(&stager, scratch, row, tile.height);
        for (size_t i = 0; p->form.weights_have_zero_points && i < tile.height; i++)
            row_sums[i] = sum_row((operand *)scratch + i * p->staged_row, sum);
        for (size_t i = 0; !p->form.gives_bytes && i < tile.height; i++)
            tile.staged_zero_points[i] =
                zero_point_of_row(&p->form, zero_points, group * p->rows + row + i) + STAGE_OFFSET;
        (p->form.gives_bytes ? multiply_tile : multiply_wide_tile)(&tile);
    }
}
