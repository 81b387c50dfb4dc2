/* Matmul and convolution. A block of rows is staged once, and then meets each panel of weights. */

/* Returns the sum of the weights. The next word of a column lies a row of the panel further on. */
INLINE int64_t pack_words(uint8_t *to, const uint8_t *from, size_t count, size_t width, int32_t flip) {
    const uint32_t flips = (uint32_t)flip * 0x01010101U;
    int64_t total = -(int64_t)count * SIGN_FLIP;
    for (size_t k = 0; k < count; k += DOT_DEPTH) {
        uint32_t word;
        __builtin_memcpy(&word, from + k, sizeof word);
        word ^= flips;
        __builtin_memcpy(to + k * width, &word, sizeof word);
        word ^= 0x80808080U;
        total += ((word & EVEN_BYTES) + (word >> 8 & EVEN_BYTES)) * 0x10001U >> 16;
    }
    return total;
}

/* A panel holds the scalers of its vectors, then weights [sum / DOT_DEPTH][PANEL_WIDTH][DOT_DEPTH]. */
static void pack_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_pack_params *p = params;
    const size_t lanes = p->layout.lanes, width = p->layout.panel_width;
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
        uint8_t *to = panel + width * PACKED_SCALER_BYTES + j * DOT_DEPTH;
        int64_t total = 0;
        for (size_t tap = 0; tap < p->taps; tap++) {
            if (depth_stride == 1 && depth % DOT_DEPTH == 0) {
                total += pack_words(to + tap * depth * width, from + tap * tap_stride, depth, width, flip);
                continue;
            }
            for (size_t c = 0, k = tap * depth; c < depth; c++, k++) {
                int32_t weight = signed_byte(from[tap * tap_stride + c * depth_stride], flip);
                to[(k - k % DOT_DEPTH) * width + k % DOT_DEPTH] = (uint8_t)weight;
                total += weight;
            }
        }
        total -= (int64_t)(p->taps * depth) * scaler.weight_zero_point;
        set_scaler(&p->layout, panel + (j - lane) * PACKED_SCALER_BYTES, lane, &scaler,
                   (bias ? bias[channel] : 0) - (p->x_zero_point + p->layout.stage_offset) * total, total);
    }
}

/* Of the first `count` bytes of each row. */
OUTLINE void sum_rows(const uint8_t *row, size_t stride, size_t height, size_t count, int32_t *totals) {
    size_t last = (count - 1) / VECTOR_BYTES * VECTOR_BYTES;
    uint8_t some_ones[VECTOR_BYTES] = {0};
    __builtin_memset(some_ones, 1, count - last);
    const vi last_ones = vi_load(some_ones);
    for (size_t i = 0; i < height; i++, row += stride) {
        vi sums = vi_dot(vi_splat(0), vi_load(row + last), last_ones);
        for (size_t k = 0; k < last; k += VECTOR_BYTES)
            sums = vi_dot(sums, vi_load(row + k), vi_splat_byte(1));
        int32_t lanes[LANES], total = 0;
        vi_store(lanes, sums);
        for (size_t lane = 0; lane < LANES; lane++)
            total += lanes[lane];
        totals[i] = total;
    }
}

enum { MAX_BLOCK_ROWS = MAX_BLOCK_TILES * TILE_ROWS };

struct block {
    vi sums[MAX_BLOCK_ROWS][TILE_VECTORS];
    size_t offsets[MAX_BLOCK_ROWS];             /* of the rows in y */
    int32_t row_sums[MAX_BLOCK_ROWS];           /* if the weights have zero points */
    int32_t staged_zero_points[MAX_BLOCK_ROWS]; /* for all results but bytes */
    const struct integer_gemm_params *p;
    void *const *operands;
    size_t height;
};

/* `start` is where the panel's first row goes in y, in elements. */
INLINE void finish_panel(struct block *block, const struct scalers *scalers, size_t start, size_t channel,
                         size_t width) {
    const struct product_form *form = &block->p->form;
    uint8_t *y = block->operands[GEMM_Y];
    for (size_t j = 0; j * LANES < width; j++, start += LANES) {
        size_t lanes = min_size(LANES, width - j * LANES), height = block->height;
        const vi zero_points = vi_load(scalers[j].weight_zero_point);
        for (size_t i = 0, end = form->weights_have_zero_points ? height : 0; i < end; i++)
            block->sums[i][j] -= zero_points * block->row_sums[i];
        if (form->gives_bytes) {
            finish_strip(&(struct strip){&form->result, &scalers[j], (const vi *)block->sums + j, TILE_VECTORS,
                                         y + start, block->offsets, height, lanes});
            continue;
        }
        struct wide_ending ending = wide_ending_of(form, block->operands, &scalers[j], channel + j * LANES, lanes);
        for (size_t i = 0; i < height; i++)
            store_wide(y + (start + block->offsets[i]) * sizeof(int32_t), block->sums[i][j],
                       block->staged_zero_points[i], &ending, lanes);
    }
}

/* `first` counts rows through all groups. */
INLINE void describe_rows(struct block *block, const uint8_t *staged, size_t first) {
    const struct integer_gemm_params *p = block->p;
    size_t sum = p->depth * (size_t)(p->axes[DEPTH].size * p->axes[HEIGHT].size * p->axes[WIDTH].size);
    if (p->form.weights_have_zero_points)
        sum_rows(staged, p->padded_sum, block->height, sum, block->row_sums);
    for (size_t i = 0; !p->form.gives_bytes && i < block->height; i++)
        block->staged_zero_points[i] =
            zero_point_of_row(&p->form, block->operands[PRODUCT_ZERO_POINTS], first + i) + STAGE_OFFSET;
}

static void gemm_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_gemm_params *p = params;
    size_t panels = divide_up(p->columns, PANEL_WIDTH), across = divide_up(panels, p->task_panels);
    size_t down = divide_up(p->tiling.tiles, p->task_tiles), group = task / across / down;
    size_t first_tile = task / across % down * p->task_tiles, first_panel = task % across * p->task_panels;
    size_t end_tile = min_size(first_tile + p->task_tiles, p->tiling.tiles);
    size_t end_panel = min_size(first_panel + p->task_panels, panels);
    ptrdiff_t offsets[3];
    nest_locate(&p->group_nest, p->group_nest.depth, group, offsets);
    const uint8_t *x = operands[GEMM_X];
    const uint8_t *packed =
        (const uint8_t *)operands[GEMM_WEIGHTS] + (size_t)offsets[GEMM_WEIGHTS] * panels * p->panel_bytes;
    struct stager stager = {p, x + offsets[GEMM_X], x + p->x_bytes,
                            zero_point_of_row(&p->form, operands[PRODUCT_ZERO_POINTS], 0)};
    struct block block;
    block.p = p;
    block.operands = operands;
    for (size_t i = 0; i < min_size(p->block_tiles * TILE_ROWS, p->rows); i++)
        block.offsets[i] = i * p->y_row_stride;
    for (size_t t = first_tile; t < end_tile; t += p->block_tiles) {
        size_t tiles = min_size(p->block_tiles, end_tile - t), row = tile_first_row(&p->tiling, t);
        block.height = tile_first_row(&p->tiling, t + tiles) - row;
        stage_rows(&stager, scratch, row, block.height);
        describe_rows(&block, scratch, group * p->rows + row);
        struct tiled_rows rows = tiled_rows_of(
            AS_BYTES, scratch, p->padded_sum,
            (struct tiling){tiles, p->tiling.height, block.height - tiles * p->tiling.height}, p->panel_bytes);
        struct excesses excesses = {0};
        if (DOT_SATURATES)
            excesses = avoid_saturation(&rows, scratch, p->block_bytes, stager.zero_point, end_panel - first_panel);
        for (size_t panel = first_panel; panel < end_panel; panel++) {
            const struct scalers *scalers = (const struct scalers *)(packed + panel * p->panel_bytes);
            const uint8_t *weights = (const uint8_t *)(scalers + TILE_VECTORS);
            size_t column = panel * PANEL_WIDTH, width = min_size(PANEL_WIDTH, p->columns - column);
            multiply_rows(&rows, weights, divide_up(width, LANES), block.sums);
            add_excesses(excesses, weights, divide_up(width, LANES), block.sums);
            finish_panel(&block, scalers, (size_t)offsets[GEMM_Y] + row * p->y_row_stride + column,
                         group * p->columns + column, width);
        }
    }
}
