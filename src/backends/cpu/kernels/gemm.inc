/* Matmul and direct convolution. A block of weights stays in the cache while the task's rows pass by it. There is no
 * im2col buffer: a tile gets a pointer into x for each of its rows and taps. */

struct gemm_task {
    const struct gemm_params *p;
    const float *x, *weights, *bias, *residual; /* of the task's group */
    float *y;
    size_t first_tile, end_tile, first_panel, end_panel;
    const float *next_weights; /* of the task that this thread is likely to do next */
    const float *zeros;        /* for padding */
    float *edges;              /* for merged taps that are partly padding */
};

/* A stretch of the sum. */
struct sum_block {
    size_t first_tap, taps, first_k, depth;
};

/* Rows of the result that lie evenly apart. */
struct row_span {
    size_t first, count, step;
};

static inline struct row_span span_of_tile(const struct gemm_params *p, size_t tile) {
    if (p->source != ROWS_TRANSPOSED_WINDOW)
        return (struct row_span){tile_first_row(&p->tiling, tile), tile_height(&p->tiling, tile), 1};
    /* Outputs a stride apart use the same taps. */
    size_t width = (size_t)p->axes[WIDTH].output, stride = (size_t)p->axes[WIDTH].stride;
    size_t phases = min_size(stride, width), run = tile / p->tiling.tiles, within = tile % p->tiling.tiles;
    size_t column = run % phases + tile_first_row(&p->tiling, within) * stride;
    size_t count = column < width ? min_size(tile_height(&p->tiling, within), divide_up(width - column, stride)) : 0;
    return (struct row_span){run / phases * width + column, count, stride};
}

#define NO_POSITION PTRDIFF_MIN

/* The position, inside the input or not, that a tap joins to an output position. Between strides there is none. */
INLINE ptrdiff_t tap_position(const struct slide *axis, ptrdiff_t output, ptrdiff_t tap, const bool transposed) {
    if (!transposed)
        return output * axis->stride + tap * axis->dilation - axis->pad_begin;
    ptrdiff_t strided = output + axis->pad_begin - tap * axis->dilation;
    return strided % axis->stride == 0 ? strided / axis->stride : NO_POSITION;
}

/* The merged taps of a kernel row that starts at `column` of a line of x. */
static const float *merged_taps(const struct gemm_task *task, const float *line, ptrdiff_t column, float *edge) {
    const struct slide *across = &task->p->axes[WIDTH];
    ptrdiff_t channels = (ptrdiff_t)task->p->x_row_stride;
    if (column >= 0 && column + across->size <= across->input)
        return line + column * channels;
    for (ptrdiff_t k = 0, at = column * channels; k < across->size * channels; k++, at++)
        edge[k] = at >= 0 && at < across->input * channels ? line[at] : 0;
    return edge;
}

/* Points `count` rows at the pixels of a line of x from `column` on, which lie `step` apart. `line` may be NULL. */
INLINE void gather_tap(const struct gemm_task *task, const float *line, ptrdiff_t column, ptrdiff_t step, size_t count,
                       const float **rows, float *edges, const bool is_merged) {
    const struct slide *across = &task->p->axes[WIDTH];
    ptrdiff_t stride = (ptrdiff_t)task->p->x_row_stride;
    ptrdiff_t last = column + ((ptrdiff_t)count - 1) * step + (is_merged ? across->size - 1 : 0);
    if (line && column >= 0 && last < across->input) {
        for (size_t i = 0; i < count; i++, column += step)
            rows[i] = line + column * stride;
        return;
    }
    for (size_t i = 0; i < count; i++, column += step) {
        if (is_merged && line)
            rows[i] = merged_taps(task, line, column, edges + i * task->p->depth);
        else
            rows[i] = line && is_inside(across, column) ? line + column * stride : task->zeros;
    }
}

/* Points rows first to end - 1 of a tile, which lie in one line of the output from `pixel` on, at their taps. */
INLINE void gather_line(const struct gemm_task *task, const struct sum_block *block, const struct pixel *pixel,
                        size_t first, size_t end, const float **rows, const enum row_source source) {
    const struct slide *axes = task->p->axes;
    const bool transposed = source == ROWS_TRANSPOSED_WINDOW, is_merged = source == ROWS_MERGED_WINDOW;
    ptrdiff_t line_size = axes[WIDTH].input * (ptrdiff_t)task->p->x_row_stride,
              across = is_merged ? 1 : axes[WIDTH].size;
    ptrdiff_t kx = 0, ky = 0, kz = 0;
    if (block->first_tap) {
        kx = (ptrdiff_t)block->first_tap % across;
        ky = (ptrdiff_t)block->first_tap / across % axes[HEIGHT].size;
        kz = (ptrdiff_t)block->first_tap / across / axes[HEIGHT].size;
    }
    for (size_t tap = 0; tap < block->taps; tap++) {
        ptrdiff_t z = tap_position(&axes[DEPTH], pixel->at[DEPTH], kz, transposed);
        ptrdiff_t y = tap_position(&axes[HEIGHT], pixel->at[HEIGHT], ky, transposed);
        ptrdiff_t x = tap_position(&axes[WIDTH], pixel->at[WIDTH], kx, transposed);
        const float *line = NULL;
        if (is_inside(&axes[DEPTH], z) && is_inside(&axes[HEIGHT], y) && x != NO_POSITION)
            line = task->x + ((pixel->image * axes[DEPTH].input + z) * axes[HEIGHT].input + y) * line_size +
                   block->first_k;
        size_t row = tap * TILE_ROWS + first;
        gather_tap(task, line, x, transposed ? 1 : axes[WIDTH].stride, end - first, rows + row,
                   is_merged ? task->edges + row * block->depth : NULL, is_merged);
        if (++kx == across) {
            kx = 0;
            kz += ++ky == axes[HEIGHT].size;
            ky = ky == axes[HEIGHT].size ? 0 : ky;
        }
    }
}

static void gather_window(const struct gemm_task *task, const struct sum_block *block, struct row_span span,
                          const float **rows) {
    const struct gemm_params *p = task->p;
    for (size_t first = 0, end; first < span.count; first = end) {
        struct pixel pixel = pixel_of_row(p->axes, span.first + first);
        end = min_size(span.count, first + (size_t)(p->axes[WIDTH].output - pixel.at[WIDTH]));
        if (IS_USED(USED_ROW_SOURCES, ROWS_WINDOW) && p->source == ROWS_WINDOW)
            gather_line(task, block, &pixel, first, end, rows, ROWS_WINDOW);
        else if (IS_USED(USED_ROW_SOURCES, ROWS_MERGED_WINDOW) && p->source == ROWS_MERGED_WINDOW)
            gather_line(task, block, &pixel, first, end, rows, ROWS_MERGED_WINDOW);
        else if (IS_USED(USED_ROW_SOURCES, ROWS_TRANSPOSED_WINDOW))
            gather_line(task, block, &pixel, first, end, rows, ROWS_TRANSPOSED_WINDOW);
    }
    for (size_t tap = 0; tap < block->taps; tap++, rows += TILE_ROWS) {
        size_t padded = 0;
        while (padded < span.count && rows[padded] == task->zeros)
            padded++;
        if (padded == span.count)
            rows[0] = NULL;
    }
}

static struct sum_block block_at(const struct gemm_params *p, size_t first_tap, size_t first_k) {
    return (struct sum_block){first_tap, min_size(p->block_taps, p->taps - first_tap), first_k,
                              min_size(p->block_depth, p->depth - first_k)};
}

/* After the last block comes one that has no taps. */
static struct sum_block next_block(const struct gemm_params *p, const struct sum_block *block) {
    size_t next_k = block->first_k + block->depth;
    return next_k < p->depth ? block_at(p, block->first_tap, next_k) : block_at(p, block->first_tap + block->taps, 0);
}

static const float *block_weights(const struct gemm_task *task, const struct sum_block *block) {
    const struct gemm_params *p = task->p;
    return task->weights + ((task->first_panel * p->taps + block->first_tap) * p->depth + block->first_k) * PANEL_WIDTH;
}

static void multiply_block(const struct gemm_task *task, const struct sum_block *block, const struct sum_block *next) {
    const struct gemm_params *p = task->p;
    const float *rows[MAX_BLOCK_TAPS * TILE_ROWS];
    bool is_last = next->taps == 0;
    size_t panel_size = p->taps * p->depth * PANEL_WIDTH;
    struct tile tile = {
        .rows = rows,
        .segments = block->taps,
        .depth = block->depth,
        .accumulates = block->first_tap > 0 || block->first_k > 0,
        .advance = {.weights = panel_size, .y = PANEL_WIDTH, .bias = PANEL_WIDTH, .ahead = panel_size * sizeof(float)},
    };
    if (is_last)
        tile.clamp = activation_clamp(&p->activation);
    const float *weights = block_weights(task, block),
                *ahead = is_last ? task->next_weights : block_weights(task, next);
    size_t step = fetch_step(task->end_tile - task->first_tile);
    size_t first_column = task->first_panel * PANEL_WIDTH;
    size_t end_column = min_size(task->end_panel * PANEL_WIDTH, p->columns);

    for (size_t t = task->first_tile; t < task->end_tile; t++) {
        struct row_span span = span_of_tile(p, t);
        if (span.count == 0)
            continue;
        if (p->source != ROWS_DENSE)
            gather_window(task, block, span, rows);
        for (size_t i = 0; p->source == ROWS_DENSE && i < span.count; i++)
            rows[i] = task->x + (span.first + i) * p->x_row_stride + block->first_k;
        tile.height = span.count;
        tile.y_stride = span.step * p->y_row_stride;
        size_t row_offset = span.first * p->y_row_stride;
        tile_fetch_ahead(&tile, ahead, block->taps * block->depth, step, t - task->first_tile);
        /* The whole panels, then the narrow one. */
        for (size_t column = first_column; column < end_column; column += (tile.repeats + 1) * PANEL_WIDTH) {
            tile.weights = weights + (column - first_column) / PANEL_WIDTH * panel_size;
            tile.width = min_size(PANEL_WIDTH, end_column - column);
            tile.repeats = max_size((end_column - column) / PANEL_WIDTH, 1) - 1;
            tile.y = task->y + row_offset + column;
            tile.bias = is_last ? optional_at(task->bias, column) : NULL;
            tile.residual = is_last ? optional_at(task->residual, row_offset + column) : NULL;
            multiply_tile(&tile);
            tile.ahead += (tile.repeats + 1) * tile.advance.ahead;
        }
        for (size_t i = 0; is_last && p->activation.kind > FUNCTION_CLIP && i < span.count; i++)
            finish_activation(&p->activation, task->y + row_offset + i * tile.y_stride + first_column,
                              end_column - first_column);
    }
}

static struct gemm_task find_gemm_task(const struct gemm_params *p, void *const *operands, size_t index) {
    size_t panels = divide_up(p->columns, PANEL_WIDTH);
    size_t down = divide_up(p->tiles, p->task_tiles), across = divide_up(panels, p->task_panels);
    size_t group = index / (down * across) % p->groups;
    size_t first_tile = (p->tiles_vary_fastest ? index % down : index / across % down) * p->task_tiles;
    size_t first_panel = (p->tiles_vary_fastest ? index / down % across : index % across) * p->task_panels;
    const int64_t *offsets = operands[GEMM_OFFSETS];
    return (struct gemm_task){
        .p = p,
        .x = (const float *)operands[GEMM_X] + (offsets ? (size_t)offsets[2 * group] : group) * p->x_group_stride,
        .weights = (const float *)operands[GEMM_WEIGHTS] +
                   (offsets ? (size_t)offsets[2 * group + 1] : group) * p->weight_group_stride,
        .bias = optional_at(operands[GEMM_BIAS], group * p->bias_group_stride),
        .residual = optional_at(operands[GEMM_RESIDUAL], group * p->y_group_stride),
        .y = (float *)operands[GEMM_Y] + group * p->y_group_stride,
        .first_tile = first_tile,
        .end_tile = min_size(first_tile + p->task_tiles, p->tiles),
        .first_panel = first_panel,
        .end_panel = min_size(first_panel + p->task_panels, panels),
    };
}

static void gemm_kernel(const void *params, void *const *operands, size_t index, void *scratch) {
    const struct gemm_params *p = params;
    struct gemm_task task = find_gemm_task(p, operands, index), following = find_gemm_task(p, operands, index + 1);
    struct sum_block block = block_at(p, 0, 0);
    task.next_weights = block_weights(&following, &block);
    if (p->source != ROWS_DENSE) {
        task.zeros = __builtin_memset(scratch, 0, p->block_depth * sizeof(float));
        task.edges = (float *)scratch + p->block_depth;
    }
    while (block.taps > 0) {
        struct sum_block next = next_block(p, &block);
        multiply_block(&task, &block, &next);
        block = next;
    }
}
