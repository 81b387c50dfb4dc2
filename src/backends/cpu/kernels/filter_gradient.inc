/* A filter's gradient, on the register tile. The sum over pixels runs in stretches. For each, the incoming gradient is
 * transposed into the tile's rows, and the windows of x are copied into one panel after another. */

/* Where a pixel's window starts. */
struct window_corner {
    ptrdiff_t offset; /* in x, which it may lie outside of */
    ptrdiff_t at[WINDOW_AXES];
    bool is_inner; /* the window meets no padding */
};

static void find_corners(const struct filter_gradient_params *p, size_t first, size_t count,
                         struct window_corner *corners) {
    struct pixel pixel = pixel_of_row(p->axes, first);
    for (struct window_corner *corner = corners; corner < corners + count; corner++) {
        ptrdiff_t place = pixel.image;
        bool is_inner = true;
        UNROLLED_FOR (int i = 0; i < WINDOW_AXES; i++) {
            const struct slide *axis = &p->axes[i];
            ptrdiff_t at = corner->at[i] = pixel.at[i] * axis->stride - axis->pad_begin;
            is_inner &= at >= 0 && at + (axis->size - 1) * axis->dilation < axis->input;
            place = place * axis->input + at;
        }
        corner->offset = place * (ptrdiff_t)(p->groups * p->inputs);
        corner->is_inner = is_inner;
        int axis = WIDTH;
        for (; axis >= 0 && ++pixel.at[axis] == p->axes[axis].output; axis--)
            pixel.at[axis] = 0;
        pixel.image += axis < 0;
    }
}

/* At most a vector of a panel's columns, which are neighbours in x. Places are relative to a window's corner. */
struct panel_piece {
    size_t column, lanes;
    ptrdiff_t offset, at[WINDOW_AXES];
};

/* No piece crosses a multiple of `run`. Returns how many there are. */
static size_t cut_panel(const struct filter_gradient_params *p, size_t first, size_t width, size_t run,
                        struct panel_piece *pieces) {
    const struct slide *axes = p->axes;
    struct panel_piece *piece = pieces;
    for (size_t column = 0; column < width; column += piece++->lanes) {
        ptrdiff_t tap = (ptrdiff_t)((first + column) / p->inputs);
        for (int i = WIDTH; i >= 0; tap /= axes[i--].size)
            piece->at[i] = tap % axes[i].size * axes[i].dilation;
        ptrdiff_t line = piece->at[DEPTH] * axes[HEIGHT].input + piece->at[HEIGHT];
        piece->offset = (line * axes[WIDTH].input + piece->at[WIDTH]) * (ptrdiff_t)(p->groups * p->inputs) +
                        (ptrdiff_t)((first + column) % p->inputs);
        piece->column = column;
        piece->lanes = min_size(min_size(LANES, width - column), run - (first + column) % run);
    }
    return (size_t)(piece - pieces);
}

INLINE bool meets_input(const struct slide *axes, const struct window_corner *corner, const struct panel_piece *piece) {
    return is_inside(&axes[WIDTH], corner->at[WIDTH] + piece->at[WIDTH]) &&
           is_inside(&axes[HEIGHT], corner->at[HEIGHT] + piece->at[HEIGHT]) &&
           is_inside(&axes[DEPTH], corner->at[DEPTH] + piece->at[DEPTH]);
}

/* A short piece spills zeros over what is written after it. */
static void pack_windows(const struct filter_gradient_params *p, const float *x, const struct window_corner *corners,
                         size_t pixels, size_t first, size_t width, float *panel) {
    struct panel_piece by_tap[PANEL_WIDTH], by_row[PANEL_WIDTH];
    bool taps_adjoin = p->groups == 1 && p->axes[WIDTH].dilation == 1;
    size_t tap_pieces = cut_panel(p, first, width, p->inputs, by_tap);
    size_t row_pieces = cut_panel(p, first, width, p->inputs * (taps_adjoin ? (size_t)p->axes[WIDTH].size : 1), by_row);
    for (const struct window_corner *corner = corners; corner < corners + pixels; corner++, panel += PANEL_WIDTH) {
        if (corner->is_inner) {
            for (const struct panel_piece *piece = by_row; piece < by_row + row_pieces; piece++)
                vf_store(panel + piece->column, vf_load_some(x + corner->offset + piece->offset, piece->lanes));
            continue;
        }
        for (const struct panel_piece *piece = by_tap; piece < by_tap + tap_pieces; piece++)
            vf_store(panel + piece->column, meets_input(p->axes, corner, piece)
                                                ? vf_load_some(x + (corner->offset + piece->offset), piece->lanes)
                                                : vf_zero());
    }
}

static void multiply_panel(struct tile tile, const float *transposed, size_t count) {
    const float *rows[TILE_ROWS];
    struct tiling tiling = tiling_of(count);
    tile.rows = rows;
    float *y = tile.y;
    for (size_t t = 0; t < tiling.tiles; t++) {
        tile.y = y + tile_first_row(&tiling, t) * tile.y_stride;
        tile.height = tile_height(&tiling, t);
        for (size_t i = 0; i < tile.height; i++)
            rows[i] = transposed + (tile_first_row(&tiling, t) + i) * STRETCH_STRIDE;
        multiply_tile(&tile);
    }
}

static void filter_gradient_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct filter_gradient_params *p = params;
    size_t across = divide_up(p->columns, p->task_columns), down = divide_up(p->rows, p->task_rows);
    size_t first_column = task % across * p->task_columns, first_row = task / across % down * p->task_rows;
    size_t group = task / across / down % p->groups, block = task / across / down / p->groups;
    size_t end_column = min_size(first_column + p->task_columns, p->columns), outputs = p->groups * p->rows;
    size_t rows = min_size(p->task_rows, p->rows - first_row), channel = group * p->rows + first_row;
    size_t start = block * p->block_pixels, end = min_size(start + p->block_pixels, p->pixels);
    float *sums = (float *)operands[0] + (block * outputs + channel) * p->columns;
    float *transposed = scratch, *panel = transposed + p->task_rows * STRETCH_STRIDE;
    struct window_corner corners[STRETCH_PIXELS];
    struct tile tile = {.segments = 1, .weights = panel, .y_stride = p->columns, .ahead = (uintptr_t)panel};

    for (size_t pixel = start; pixel < end; pixel += STRETCH_PIXELS) {
        tile.depth = min_size(STRETCH_PIXELS, end - pixel);
        tile.accumulates = pixel > start;
        find_corners(p, pixel, tile.depth, corners);
        transpose_words(transposed, STRETCH_STRIDE, (const float *)operands[2] + pixel * outputs + channel,
                        (ptrdiff_t)outputs, tile.depth, rows);
        for (size_t column = first_column; column < end_column; column += PANEL_WIDTH) {
            tile.width = min_size(PANEL_WIDTH, end_column - column);
            tile.y = sums + column;
            pack_windows(p, (const float *)operands[1] + group * p->inputs, corners, tile.depth, column, tile.width,
                         panel);
            multiply_panel(tile, transposed, rows);
        }
    }
}

/* What one tap of a depthwise filter meets along a line. */
struct tap_run {
    float *sums;
    const float *x, *incoming;
    ptrdiff_t count, x_step, incoming_step;
};

INLINE void sum_tap_run(const struct tap_run *run, size_t channel, const int vectors, size_t lanes) {
    vf sums[LONE_PIXEL_VECTORS];
    UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
        sums[j] = vf_zero();
    for (ptrdiff_t i = 0; i < run->count; i++)
        UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
            sums[j] =
                vf_madd(vf_load_some(run->x + i * run->x_step + channel + j * LANES, lanes),
                        vf_load_some(run->incoming + i * run->incoming_step + channel + j * LANES, lanes), sums[j]);
    UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++) {
        float *total = run->sums + channel + j * LANES;
        vf_store_some(total, vf_load_some(total, lanes) + sums[j], lanes);
    }
}

static void sum_kernel_row(const struct channelwise_params *p, float *sums, const float *x, const float *incoming) {
    const struct slide *across = &p->axes[WIDTH];
    ptrdiff_t channels = (ptrdiff_t)p->channels;
    for (ptrdiff_t kx = 0; kx < across->size; kx++) {
        struct tap_range outputs = positions_of_tap(across, kx, across->output, across->input);
        if (outputs.first >= outputs.end)
            continue;
        struct tap_run run = {sums + kx * channels,
                              x + (outputs.origin + outputs.first * across->stride) * channels,
                              incoming + outputs.first * channels,
                              outputs.end - outputs.first,
                              across->stride * channels,
                              channels};
        size_t channel = 0, step = (size_t)LONE_PIXEL_VECTORS * LANES;
        for (; channel + step <= p->channels; channel += step)
            sum_tap_run(&run, channel, LONE_PIXEL_VECTORS, LANES);
        for (; channel < p->channels; channel += LANES)
            sum_tap_run(&run, channel, 1, min_size(LANES, p->channels - channel));
    }
}

static void depthwise_filter_gradient_kernel(const void *params, void *const *operands, size_t block, void *scratch) {
    const struct channelwise_params *p = params;
    const struct slide *axes = p->axes;
    ptrdiff_t channels = (ptrdiff_t)p->channels;
    size_t taps = (size_t)(axes[DEPTH].size * axes[HEIGHT].size * axes[WIDTH].size);
    float *sums = __builtin_memset(scratch, 0, taps * p->channels * sizeof(float));
    for (size_t line = block * p->lines_per_task; line < min_size((block + 1) * p->lines_per_task, p->lines); line++) {
        struct pixel pixel = pixel_of_row(axes, line * (size_t)axes[WIDTH].output);
        const struct tap_range inside[WINDOW_AXES] = {taps_at(&axes[DEPTH], pixel.at[DEPTH], false),
                                                      taps_at(&axes[HEIGHT], pixel.at[HEIGHT], false)};
        ptrdiff_t image = pixel.image * axes[DEPTH].input * axes[HEIGHT].input * axes[WIDTH].input;
        for (ptrdiff_t kz = inside[DEPTH].first; kz < inside[DEPTH].end; kz++)
            for (ptrdiff_t ky = inside[HEIGHT].first; ky < inside[HEIGHT].end; ky++)
                sum_kernel_row(p, sums + (kz * axes[HEIGHT].size + ky) * axes[WIDTH].size * channels,
                               (const float *)operands[1] + (image + pixel_of_taps(axes, inside, kz, ky)) * channels,
                               (const float *)operands[2] + (ptrdiff_t)line * axes[WIDTH].output * channels);
    }
    transpose_words((float *)operands[0] + block * taps * p->channels, (ptrdiff_t)taps, sums, channels, taps,
                    p->channels);
}
