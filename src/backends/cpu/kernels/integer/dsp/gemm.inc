/* Matmul and convolution. Four rows are widened to int16 and interleaved, so that one pointer reads them all, and then
 * meet each pair of columns, whose weights stay bytes. A lone row is widened on the way, and needs no memory. */

/* A panel holds its two scalers, then a word for each pair of terms. Widening a word of x pairs its bytes 0 and 2, and
 * then 1 and 3; widening one of weights parts the two columns. A lone column stands for both. */
static void dsp_pack_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_pack_params *p = params;
    struct dsp_scaler *scalers = __builtin_memset((char *)operands[0] + task * p->panel_bytes, 0, p->panel_bytes);
    uint8_t *to = (uint8_t *)(scalers + DSP_PANEL_WIDTH);
    (void)scratch;
    for (size_t j = 0; j < DSP_PANEL_WIDTH; j++) {
        size_t column = p->columns == 1 ? 0 : group_start(task, DSP_PANEL_WIDTH, p->columns) + j;
        const uint8_t *from = (const uint8_t *)operands[PACKING_WEIGHTS] + column * p->column_stride;
        int64_t total = 0;
        for (size_t k = 0; k < p->taps * p->depth; k++) {
            int32_t weight =
                signed_byte(from[k / p->depth * p->tap_stride + k % p->depth * p->depth_stride], p->weight_flip);
            size_t word = k / DSP_WORD * 2 + k % 2;
            to[word * DSP_WORD + (k & 2) + j] = (uint8_t)weight;
            total += weight - channel_scaler(p, operands, column).weight_zero_point;
        }
        pack_scaler(&scalers[j], p, operands, column, total);
    }
}

INLINE void copy_run(uint8_t *to, const uint8_t *from, size_t count) {
    if (count < DSP_WORD) {
        UNROLLED_FOR (size_t i = 0; i < DSP_WORD - 1; i++) {
            if (i < count)
                to[i] = from[i];
        }
        return;
    }
    for (size_t i = 0; i < count - DSP_WORD; i += DSP_WORD)
        vi_store(to + i, vi_load(from + i));
    vi_store(to + count - DSP_WORD, vi_load(from + count - DSP_WORD));
}

/* Lays the taps of an output pixel side by side. */
OUTLINE void gather_window(const struct dsp_conv_params *p, const uint8_t *x, size_t row, uint8_t *restrict to) {
    const struct slide *down = &p->down, *across = &p->across;
    ptrdiff_t depth = (ptrdiff_t)p->x_channels, run = across->size * depth, line = (ptrdiff_t)row / across->output;
    ptrdiff_t left = (ptrdiff_t)row % across->output * across->stride - across->pad_begin;
    ptrdiff_t y = line % down->output * down->stride - down->pad_begin;
    x += line / down->output * down->input * across->input * depth;
    bool is_one_run = across->dilation == 1 && left >= 0 && left + across->size <= across->input;
    for (const uint8_t *end = to + down->size * run; to < end; y += down->dilation, to += run) {
        ptrdiff_t start = (y * across->input + left) * depth;
        if (is_one_run && is_inside(down, y)) {
            copy_run(to, x + start, (size_t)run);
            continue;
        }
        __builtin_memset(to, p->x_zero_point ^ p->x_flip, (size_t)run);
        for (ptrdiff_t kx = 0; kx < across->size && is_inside(down, y); kx++)
            if (is_inside(across, left + kx * across->dilation))
                copy_run(to + kx * depth, x + (start + kx * across->dilation * depth), (size_t)depth);
    }
}

INLINE void widen_row(int32_t *to, const uint8_t *from, size_t words, int32_t flips) {
    const uint8_t *end = from + words * DSP_WORD;
    do {
        int32_t word = vi_load(from) ^ flips;
        to[0] = even_bytes(word);
        to[DSP_TILE_ROWS] = odd_bytes(word);
        to += (ptrdiff_t)2 * DSP_TILE_ROWS;
        from += DSP_WORD;
    } while (from != end);
}

/* What the loop over terms leaves no registers for. */
struct dsp_tile {
    const void *rows, *rows_end;
    bool has_odd_words;
    int32_t flips;
    int32_t starts[DSP_TILE_ROWS]; /* of each row's sums, which makes up for the weights' zero point */
    const void *panel;
    uint8_t *y;
    size_t columns;
    struct byte_result result;
};

struct dsp_cursor {
    const void *rows;
    const int32_t *weights;
};

/* The terms of `words` words of x. */
INLINE struct dsp_cursor add_terms(int32_t sums[][DSP_PANEL_WIDTH], struct dsp_cursor at, int32_t flips,
                                   const size_t words, const size_t height) {
    int32_t x[2] = {0};
    UNROLLED_FOR (size_t pair = 0; pair < 2 * words; pair++) {
        int32_t weights;
        at.weights = take_word(at.weights, &weights);
        int32_t left = even_bytes(weights), right = odd_bytes(weights);
        if (height == 1 && pair % 2 == 0) {
            x[1] = vi_load(at.rows) ^ flips;
            at.rows = (const uint8_t *)at.rows + DSP_WORD;
        }
        UNROLLED_FOR (size_t i = 0; i < height; i++) {
            if (height == 1)
                x[0] = pair % 2 ? odd_bytes(x[1]) : even_bytes(x[1]);
            else if (i % 2 == 0)
                at.rows = take_two_words(at.rows, &x[0], &x[1]);
            sums[i][0] = add_both_products(sums[i][0], x[i % 2], left);
            sums[i][1] = add_both_products(sums[i][1], x[i % 2], right);
        }
    }
    return at;
}

INLINE void multiply_dsp_panel(struct dsp_tile *tile, const size_t height, const enum dsp_case kind) {
    int32_t sums[DSP_TILE_ROWS][DSP_PANEL_WIDTH];
    UNROLLED_FOR (size_t i = 0; i < height; i++)
        sums[i][0] = sums[i][1] = kind == DSP_PLAIN ? 0 : tile->starts[i];
    struct dsp_cursor at = {tile->rows, (const int32_t *)((const struct dsp_scaler *)tile->panel + DSP_PANEL_WIDTH)};
    if (tile->has_odd_words)
        at = add_terms(sums, at, tile->flips, 1, height);
    while (at.rows != tile->rows_end)
        at = add_terms(sums, at, tile->flips, 2, height);
    const struct dsp_scaler *scalers = tile->panel;
    const struct byte_result result = tile->result;
    size_t stride = tile->columns, to_second = kind == DSP_PLAIN || stride > 1;
    uint8_t *y = tile->y;
    tile->panel = at.weights;
    UNROLLED_FOR (size_t j = 0; j < DSP_PANEL_WIDTH; j++) {
        const struct dsp_scaler scaler = scalers[j];
        UNROLLED_FOR (size_t i = 0; i < height; i++)
            y[i * stride + j * to_second] = dsp_result(sums[i][j], &scaler, &result, kind);
    }
}

INLINE void multiply_dsp_panels(struct dsp_tile *tile, const size_t height, const enum dsp_case kind) {
    const uint8_t *last = tile->y + (max_size(tile->columns, DSP_PANEL_WIDTH) - DSP_PANEL_WIDTH);
    for (;; tile->y += tile->y + 1 == last ? 1 : DSP_PANEL_WIDTH) {
        multiply_dsp_panel(tile, height, kind);
        if (tile->y == last)
            return;
    }
}

/* The tile comes by value, so that the stack pointer reaches it. */
typedef void dsp_multiplier(struct dsp_tile tile);

static void multiply_plain_tile(struct dsp_tile tile) {
    multiply_dsp_panels(&tile, DSP_TILE_ROWS, DSP_PLAIN);
}

static void multiply_fixed_tile(struct dsp_tile tile) {
    multiply_dsp_panels(&tile, DSP_TILE_ROWS, DSP_FIXED);
}

static void multiply_fixed_row(struct dsp_tile tile) {
    multiply_dsp_panels(&tile, 1, DSP_FIXED);
}

static void multiply_float_tile(struct dsp_tile tile) {
    multiply_dsp_panels(&tile, DSP_TILE_ROWS, DSP_FLOAT);
}

static void multiply_float_row(struct dsp_tile tile) {
    multiply_dsp_panels(&tile, 1, DSP_FLOAT);
}

/* The scratch memory holds one window unless x is dense, and then the widened rows. */
OUTLINE void multiply_dsp_rows(const struct dsp_conv_params *p, void *const *operands, dsp_multiplier *of_tile,
                               dsp_multiplier *of_row) {
    size_t rows = p->images * (size_t)(p->down.output * p->across.output);
    size_t terms = (size_t)(p->down.size * p->across.size) * p->x_channels, words = divide_up(terms, DSP_WORD);
    const uint8_t *x = operands[GEMM_X];
    uint8_t *window = operands[DSP_SCRATCH];
    int32_t *widened = (int32_t *)operands[DSP_SCRATCH] + (p->is_dense ? 0 : words);
    struct dsp_tile tile = {.has_odd_words = words % 2,
                            .flips = in_each_byte(p->x_flip),
                            .panel = operands[GEMM_WEIGHTS],
                            .columns = p->y_channels,
                            .result = p->result};
    for (size_t row = 0, height; row < rows; row += height) {
        /* For two or three last rows it is quicker to do some others again. */
        height = rows >= DSP_TILE_ROWS && rows - row > 1 ? DSP_TILE_ROWS : 1;
        row = min_size(row, rows - height);

        tile.y = (uint8_t *)operands[GEMM_Y] + row * p->y_channels;
        const uint8_t *bytes = window;
        for (size_t i = 0; i < height; i++) {
            if (p->is_dense)
                bytes = x + (row + i) * terms;
            else
                gather_window(p, x, row + i, window);
            if (height > 1)
                widen_row(widened + i, bytes, words, tile.flips);
            int32_t sum = 0;
            for (size_t k = 0; p->weight_zero_point && k < terms; k++)
                sum += signed_byte(bytes[k], p->x_flip);
            tile.starts[i] = -p->weight_zero_point * sum;
        }
        tile.rows = height == 1 ? bytes : (const uint8_t *)widened;
        tile.rows_end = (const uint8_t *)tile.rows + words * DSP_WORD * (height == 1 ? 1 : sizeof(int16_t) * height);
        (height == 1 ? of_row : of_tile)(tile);
    }
}

static void dsp_gemm_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct dsp_conv_params *p = params;
    (void)task, (void)scratch;
    multiply_dsp_rows(p, operands, is_plain(p) ? multiply_plain_tile : multiply_fixed_tile, multiply_fixed_row);
}

static void dsp_float_gemm_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct dsp_conv_params *p = params;
    (void)task, (void)scratch;
    multiply_dsp_rows(p, operands, multiply_float_tile, multiply_float_row);
}
