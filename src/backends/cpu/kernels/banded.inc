/* Direct convolution of few channels, where finding each tap's pixels would take as long as multiplying them. A task
 * copies a band of x with its padding, so that a window is one pointer and a table of offsets that all windows share.
 */

INLINE void multiply_windows_once(const struct tile *tile, size_t repeat, const uint32_t *offsets, const int vectors,
                                  size_t last_lanes) {
    vf sums[TILE_ROWS][TILE_VECTORS];
    const float *windows[TILE_ROWS], *weights = tile->weights;
    UNROLLED_FOR (int i = 0; i < TILE_ROWS; i++) {
        windows[i] = tile->rows[i] + repeat * tile->advance.x;
        UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
            sums[i][j] = vf_zero();
    }
    for (const uint32_t *end = offsets + tile->depth; offsets < end; offsets++, weights += PANEL_WIDTH) {
        vf panel_row[TILE_VECTORS];
        UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
            panel_row[j] = vf_load(weights + j * LANES);
        UNROLLED_FOR (int i = 0; i < TILE_ROWS; i++) {
            vf x = vf_splat(windows[i][*offsets]);
            UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
                sums[i][j] = vf_madd(x, panel_row[j], sums[i][j]);
        }
    }
    tile_finish(tile, repeat, sums, TILE_ROWS, vectors, last_lanes);
}

INLINE void multiply_windows_of(const struct tile *tile, const uint32_t *offsets, const int vectors,
                                size_t last_lanes) {
    for (size_t repeat = 0; repeat <= tile->repeats; repeat++)
        multiply_windows_once(tile, repeat, offsets, vectors, last_lanes);
}

OUTLINE void multiply_full_windows(const struct tile *tile, const uint32_t *offsets) {
    multiply_windows_of(tile, offsets, TILE_VECTORS, LANES);
}

OUTLINE void multiply_narrow_windows(const struct tile *tile, const uint32_t *offsets) {
    size_t needed = divide_up(tile->width, LANES);
    UNROLLED_FOR (int vectors = 1; vectors <= TILE_VECTORS; vectors++) {
        if (IS_USED(USED_TILE_WIDTHS, vectors) && (size_t)vectors == needed)
            multiply_windows_of(tile, offsets, vectors, tile->width - (needed - 1) * LANES);
    }
}

static void copy_band(const struct banded_params *p, const float *image, size_t top, size_t lines, float *band) {
    size_t width = (size_t)p->across.input, count = band_input_lines(p, lines);
    size_t pieces = p->x_stride == p->inputs ? 1 : width, length = width / pieces * p->inputs;
    ptrdiff_t line = (ptrdiff_t)top * p->down.stride - p->down.pad_begin;
    __builtin_memset(band, 0, count * p->line_stride * sizeof(float));
    for (size_t i = 0; i < count; i++, line++)
        for (size_t j = 0; j < pieces && is_inside(&p->down, line); j++)
            __builtin_memcpy(band + i * p->line_stride + ((size_t)p->across.pad_begin + j) * p->inputs,
                             image + ((size_t)line * width + j) * p->x_stride, length * sizeof(float));
}

static void banded_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct banded_params *p = params;
    size_t height = (size_t)p->down.output, width = (size_t)p->across.output, bands = divide_up(height, p->band_lines);
    size_t image = task / bands, top = task % bands * p->band_lines, lines = min_size(p->band_lines, height - top);
    size_t pixels = lines * width, start = (image * height + top) * width * p->y_stride;
    size_t line_step = (size_t)p->down.stride * p->line_stride, pixel_step = (size_t)p->across.stride * p->inputs;
    copy_band(p, (const float *)operands[GEMM_X] + image * (size_t)(p->down.input * p->across.input) * p->x_stride, top,
              lines, scratch);

    const float *windows[TILE_ROWS];
    struct tile tile = {.rows = windows,
                        .depth = p->depth,
                        .y_stride = p->y_stride,
                        .clamp = activation_clamp(&p->activation),
                        .advance = {.x = TILE_ROWS * pixel_step, .y = TILE_ROWS * p->y_stride}};
    for (size_t first = 0, line = 0, column = 0; first < pixels; first += (tile.repeats + 1) * TILE_ROWS) {
        if (first + TILE_ROWS > pixels) { /* the last tile overlaps the one before it */
            first = pixels - TILE_ROWS;
            line = lines - 1;
            column = width - TILE_ROWS;
        }
        tile.repeats = max_size((width - column) / TILE_ROWS, 1) - 1; /* along the line */
        UNROLLED_FOR (int i = 0; i < TILE_ROWS; i++) {
            windows[i] = (const float *)scratch + line * line_step + column * pixel_step;
            line += ++column == width;
            column = column == width ? 0 : column;
        }
        column += tile.repeats * TILE_ROWS;
        line += column == width;
        column = column == width ? 0 : column;
        for (size_t output = 0; output < p->outputs; output += PANEL_WIDTH) {
            size_t at = start + first * p->y_stride + output;
            tile.weights = (const float *)operands[GEMM_WEIGHTS] + output * p->depth;
            tile.width = min_size(PANEL_WIDTH, p->outputs - output);
            tile.y = (float *)operands[GEMM_Y] + at;
            tile.bias = optional_at(operands[GEMM_BIAS], output);
            tile.residual = optional_at(operands[GEMM_RESIDUAL], at);
            if (IS_USED(USED_TILE_WIDTHS, 0) && tile.width == PANEL_WIDTH)
                multiply_full_windows(&tile, operands[GEMM_OFFSETS]);
            else if (USED_TILE_WIDTHS >> 1)
                multiply_narrow_windows(&tile, operands[GEMM_OFFSETS]);
        }
    }
    size_t pieces = p->y_stride == p->outputs ? 1 : pixels, length = pixels / pieces * p->outputs;
    for (size_t i = 0; i < pieces; i++)
        finish_activation(&p->activation, (float *)operands[GEMM_Y] + start + i * p->y_stride, length);
}
