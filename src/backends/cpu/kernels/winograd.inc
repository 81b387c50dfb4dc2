/* Winograd's minimal filtering for 3x3 kernels: the filter and each tile of the input are evaluated at a few points,
 * multiplied there by ordinary matrix products over the channels, and interpolated back.
 *
 * A tile of 2 uses the points 0, 1, -1 and infinity. A tile of 4 uses 0, NEAR, -NEAR, FAR, -FAR and infinity: points
 * balanced around 1 lose several times less precision than the textbook's 1 and 2, and these two keep every constant of
 * the input and output transforms exact in float32. */
#define NEAR_POINT 0.625F
#define FAR_POINT 1.5F
#define NEAR_SQUARED (NEAR_POINT * NEAR_POINT)
#define FAR_SQUARED (FAR_POINT * FAR_POINT)

enum { MAX_TILE = 4, MAX_SPAN = MAX_TILE + 2 };

INLINE vf scale_add(float factor, vf a, vf b) {
    return vf_madd(vf_splat(factor), a, b);
}

/* Each finite point's value is divided by the product of its distances to the others. Nothing is fused, so that every
 * instruction set packs the same bits. */
INLINE void transform_filter(const int tile, const vf g[3], vf u[MAX_SPAN]) {
    if (tile == 2) {
        u[0] = g[0];
        u[1] = (g[0] + g[2] + g[1]) * vf_splat(0.5F);
        u[2] = (g[0] + g[2] - g[1]) * vf_splat(0.5F);
        u[3] = g[2];
        return;
    }
    vf near_even = g[0] + g[2] * vf_splat(NEAR_SQUARED), near_odd = g[1] * vf_splat(NEAR_POINT);
    vf far_even = g[0] + g[2] * vf_splat(FAR_SQUARED), far_odd = g[1] * vf_splat(FAR_POINT);
    vf near_scale = vf_splat(1 / (2 * NEAR_SQUARED * (NEAR_SQUARED - FAR_SQUARED)));
    vf far_scale = vf_splat(1 / (2 * FAR_SQUARED * (FAR_SQUARED - NEAR_SQUARED)));
    u[0] = g[0] * vf_splat(1 / (NEAR_SQUARED * FAR_SQUARED));
    u[1] = (near_even + near_odd) * near_scale;
    u[2] = (near_even - near_odd) * near_scale;
    u[3] = (far_even + far_odd) * far_scale;
    u[4] = (far_even - far_odd) * far_scale;
    u[5] = g[2];
}

/* Row i holds the coefficients of the monic polynomial whose roots are all finite points but the i-th. */
INLINE void transform_input(const int tile, const vf d[MAX_SPAN], vf v[MAX_SPAN]) {
    if (tile == 2) {
        v[0] = d[0] - d[2];
        v[1] = d[1] + d[2];
        v[2] = d[2] - d[1];
        v[3] = d[3] - d[1];
        return;
    }
    vf near_even = scale_add(-FAR_SQUARED, d[2], d[4]), near_odd = scale_add(-FAR_SQUARED, d[1], d[3]);
    vf far_even = scale_add(-NEAR_SQUARED, d[2], d[4]), far_odd = scale_add(-NEAR_SQUARED, d[1], d[3]);
    v[0] = scale_add(NEAR_SQUARED * FAR_SQUARED, d[0], scale_add(-(NEAR_SQUARED + FAR_SQUARED), d[2], d[4]));
    v[1] = scale_add(NEAR_POINT, near_odd, near_even);
    v[2] = scale_add(-NEAR_POINT, near_odd, near_even);
    v[3] = scale_add(FAR_POINT, far_odd, far_even);
    v[4] = scale_add(-FAR_POINT, far_odd, far_even);
    v[5] = scale_add(NEAR_SQUARED * FAR_SQUARED, d[1], scale_add(-(NEAR_SQUARED + FAR_SQUARED), d[3], d[5]));
}

/* Output i weighs each point by its i-th power. */
INLINE void transform_output(const int tile, const vf m[MAX_SPAN], vf y[MAX_TILE]) {
    vf near_sum = m[1] + m[2], near_difference = m[1] - m[2];
    if (tile == 2) {
        y[0] = m[0] + near_sum;
        y[1] = near_difference + m[3];
        return;
    }
    vf far_sum = m[3] + m[4], far_difference = m[3] - m[4];
    y[0] = m[0] + near_sum + far_sum;
    y[1] = scale_add(FAR_POINT, far_difference, vf_splat(NEAR_POINT) * near_difference);
    y[2] = scale_add(FAR_SQUARED, far_sum, vf_splat(NEAR_SQUARED) * near_sum);
    y[3] =
        scale_add(FAR_SQUARED * FAR_POINT, far_difference, scale_add(NEAR_SQUARED * NEAR_POINT, near_difference, m[5]));
}

INLINE void pack_filter_vector(const int tile, const float taps[9][PANEL_WIDTH], size_t column, float *to,
                               size_t point_stride) {
    vf half[3][MAX_SPAN];
    UNROLLED_FOR (int kx = 0; kx < 3; kx++) {
        vf g[3] = {vf_load(taps[kx] + column), vf_load(taps[3 + kx] + column), vf_load(taps[6 + kx] + column)};
        transform_filter(tile, g, half[kx]);
    }
    UNROLLED_FOR (int i = 0; i < tile + 2; i++) {
        vf g[3] = {half[0][i], half[1][i], half[2][i]}, u[MAX_SPAN];
        transform_filter(tile, g, u);
        UNROLLED_FOR (int j = 0; j < tile + 2; j++)
            vf_store(to + (size_t)(i * (tile + 2) + j) * point_stride + column, u[j]);
    }
}

/* Of one input channel, for the outputs from `first` on; zeros past the last. */
INLINE void gather_filters(const struct winograd_pack_params *p, const float *from, size_t first,
                           float taps[9][PANEL_WIDTH]) {
    size_t width = first < p->outputs ? min_size(PANEL_WIDTH, p->outputs - first) : 0;
    if (width < PANEL_WIDTH)
        __builtin_memset(taps, 0, 9 * sizeof *taps);
    if (width > 0)
        pack_rows((float *)taps + (p->flips ? 8 * PANEL_WIDTH : 0), p->flips ? -PANEL_WIDTH : PANEL_WIDTH,
                  from + first * p->output_stride, p->tap_stride, p->output_stride, 9, width);
}

/* The panels' width is a multiple of this instruction set's, and a task takes one of them in slices. */
static void winograd_pack_kernel(const void *params, void *const *operands, size_t panel, void *scratch) {
    const struct winograd_pack_params *p = params;
    size_t point_stride = winograd_weight_point_stride(p->inputs, p->outputs, p->panel_width);
    size_t used = p->inputs * round_up(p->outputs, p->panel_width);
    (void)scratch;
    /* Nothing reads the gaps between points, but a compiled model's file holds them. */
    for (size_t point = 0; panel == 0 && point < (p->tile + 2) * (p->tile + 2); point++)
        __builtin_memset((float *)operands[0] + point * point_stride + used, 0, (point_stride - used) * sizeof(float));
    for (size_t k = 0; k < p->inputs; k++)
        for (size_t slice = 0; slice < p->panel_width; slice += PANEL_WIDTH) {
            float taps[9][PANEL_WIDTH];
            gather_filters(p, (const float *)operands[1] + k * p->input_stride, panel * p->panel_width + slice, taps);
            float *to = (float *)operands[0] + (panel * p->inputs + k) * p->panel_width + slice;
            for (size_t column = 0; column < PANEL_WIDTH; column += LANES) {
                if (IS_USED(USED_WINOGRAD_TILES, 2) && p->tile == 2)
                    pack_filter_vector(2, (const float(*)[PANEL_WIDTH])taps, column, to, point_stride);
                else if (IS_USED(USED_WINOGRAD_TILES, 4))
                    pack_filter_vector(4, (const float(*)[PANEL_WIDTH])taps, column, to, point_stride);
            }
        }
}

/* The first output pixel of a tile. */
struct tile_corner {
    ptrdiff_t image, top, left;
};

static inline struct tile_corner corner_of_tile(const struct winograd_params *p, size_t tile) {
    size_t line = tile / p->tiles_across;
    return (struct tile_corner){(ptrdiff_t)(line / p->tiles_down), (ptrdiff_t)(line % p->tiles_down * p->tile),
                                (ptrdiff_t)(tile % p->tiles_across * p->tile)};
}

/* Fetches the same channels of the next tile, which lie `ahead` bytes on, unless that is 0. */
INLINE void transform_input_vector(const int tile, const float *pixels[MAX_SPAN][MAX_SPAN], size_t channel,
                                   size_t lanes, float *to, size_t point_stride, size_t ahead) {
    vf half[MAX_SPAN][MAX_SPAN], d[MAX_SPAN], v[MAX_SPAN];
    for (int i = 0; i < tile + 2; i++) {
        UNROLLED_FOR (int j = 0; j < tile + 2; j++)
            d[j] = vf_load_some(pixels[i][j] + channel, lanes);
        if (ahead)
            UNROLLED_FOR (int j = 2; j < tile + 2; j++)
                fetch_line((uintptr_t)(pixels[i][j] + channel) + ahead, false);
        transform_input(tile, d, half[i]);
    }
    for (int j = 0; j < tile + 2; j++) {
        UNROLLED_FOR (int i = 0; i < tile + 2; i++)
            d[i] = half[i][j];
        transform_input(tile, d, v);
        UNROLLED_FOR (int i = 0; i < tile + 2; i++)
            vf_store(to + (size_t)(i * (tile + 2) + j) * point_stride + channel, v[i]);
    }
}

INLINE void transform_input_tile(const int tile, const struct winograd_params *p, const float *x, const float *zeros,
                                 struct tile_corner corner, float *to) {
    const struct slide *down = &p->axes[HEIGHT], *across = &p->axes[WIDTH];
    const float *pixels[MAX_SPAN][MAX_SPAN];
    for (ptrdiff_t i = 0, row = corner.top - down->pad_begin; i < tile + 2; i++, row++)
        for (ptrdiff_t j = 0, column = corner.left - across->pad_begin; j < tile + 2; j++, column++)
            pixels[i][j] =
                is_inside(down, row) && is_inside(across, column)
                    ? x + ((corner.image * down->input + row) * across->input + column) * (ptrdiff_t)p->x_stride
                    : zeros;
    size_t channel = 0, channels = p->inputs, point_stride = p->transformed_point;
    size_t ahead = p->fetches_ahead ? (size_t)tile * p->x_stride * sizeof(float) : 0;
    for (; channel + LANES <= channels; channel += LANES)
        transform_input_vector(tile, pixels, channel, LANES, to, point_stride, ahead);
    if (channel < channels)
        transform_input_vector(tile, pixels, channel, channels - channel, to, point_stride, ahead);
}

/* Writes [points][tiles][inputs]. The scratch memory starts with room for a pixel of zeros. */
OUTLINE void transform_input_tiles(const struct winograd_params *p, const float *x, size_t first, size_t end, float *to,
                                   void *scratch) {
    const float *zeros = __builtin_memset(scratch, 0, p->inputs * sizeof(float));
    for (size_t tile = first; tile < end; tile++, to += p->transformed_row) {
        if (IS_USED(USED_WINOGRAD_TILES, 2) && p->tile == 2)
            transform_input_tile(2, p, x, zeros, corner_of_tile(p, tile), to);
        else if (IS_USED(USED_WINOGRAD_TILES, 4))
            transform_input_tile(4, p, x, zeros, corner_of_tile(p, tile), to);
    }
}

/* Operands: the transformed x, x. */
static void winograd_input_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct winograd_params *p = params;
    size_t first = task * p->task_tiles;
    transform_input_tiles(p, operands[1], first, min_size(first + p->task_tiles, p->tiles),
                          (float *)operands[0] + first * p->transformed_row, scratch);
}

/* Where one tile's results go, for a block of columns. */
struct tile_target {
    float *y;
    const float *bias, *residual;
    size_t rows, columns; /* that lie inside the output */
    size_t line_stride, pixel_stride;
    size_t ahead; /* bytes to the next tile, or 0 */
    struct clamp clamp;
};

INLINE void transform_output_vector(const int tile, const float *products, size_t point_stride,
                                    const struct tile_target *target, size_t channel, size_t lanes) {
    vf half[MAX_SPAN][MAX_TILE], m[MAX_SPAN], y[MAX_TILE];
    for (int j = 0; j < tile + 2; j++) {
        UNROLLED_FOR (int i = 0; i < tile + 2; i++)
            m[i] = vf_load_some(products + (size_t)(i * (tile + 2) + j) * point_stride + channel, lanes);
        transform_output(tile, m, half[j]);
    }
    vf bias = target->bias ? vf_load_some(target->bias + channel, lanes) : vf_zero();
    vf low = vf_splat(target->clamp.low), high = vf_splat(target->clamp.high);
    for (size_t i = 0; i < target->rows; i++) {
        UNROLLED_FOR (int j = 0; j < tile + 2; j++)
            m[j] = half[j][i];
        transform_output(tile, m, y);
        UNROLLED_FOR (int j = 0; j < tile; j++) {
            size_t offset = i * target->line_stride + (size_t)j * target->pixel_stride + channel;
            if ((size_t)j >= target->columns)
                continue;
            if (target->ahead)
                fetch_line((uintptr_t)(target->y + offset) + target->ahead, false);
            vf result = y[j] + bias;
            if (target->residual)
                result += vf_load_some(target->residual + offset, lanes);
            vf_store_some(target->y + offset, vf_clamp(result, low, high), lanes);
        }
    }
}

INLINE void transform_output_tile(const int tile, const float *products, size_t point_stride, struct tile_target target,
                                  size_t channels) {
    size_t channel = 0;
    for (; channel + LANES <= channels; channel += LANES)
        transform_output_vector(tile, products, point_stride, &target, channel, LANES);
    if (channel < channels)
        transform_output_vector(tile, products, point_stride, &target, channel, channels - channel);
}

OUTLINE void write_output_tile(const struct winograd_params *p, void *const *operands, const float *products,
                               size_t tile, size_t first_column, size_t channels) {
    const struct slide *down = &p->axes[HEIGHT], *across = &p->axes[WIDTH];
    struct tile_corner corner = corner_of_tile(p, tile);
    size_t pixel = (size_t)((corner.image * down->output + corner.top) * across->output + corner.left);
    struct tile_target target = {
        .y = (float *)operands[GEMM_Y] + pixel * p->y_stride + first_column,
        .bias = optional_at(operands[GEMM_BIAS], first_column),
        .residual = optional_at(operands[GEMM_RESIDUAL], pixel * p->y_stride + first_column),
        .rows = min_size(p->tile, (size_t)(down->output - corner.top)),
        .columns = min_size(p->tile, (size_t)(across->output - corner.left)),
        .line_stride = (size_t)across->output * p->y_stride,
        .pixel_stride = p->y_stride,
        .ahead = p->fetches_ahead ? p->tile * p->y_stride * sizeof(float) : 0,
        .clamp = activation_clamp(&p->activation),
    };
    if (IS_USED(USED_WINOGRAD_TILES, 2) && p->tile == 2)
        transform_output_tile(2, products, p->product_point, target, channels);
    else if (IS_USED(USED_WINOGRAD_TILES, 4))
        transform_output_tile(4, products, p->product_point, target, channels);
    for (size_t i = 0; p->activation.kind > FUNCTION_CLIP && i < target.rows; i++)
        for (size_t j = 0; j < target.columns; j++)
            finish_activation(&p->activation, target.y + i * target.line_stride + j * p->y_stride, channels);
}

/* Writes [points][tiles][block_columns] for the columns from `first` to `end`. */
static void multiply_points(const struct winograd_params *p, const float *transformed, size_t tiles,
                            const float *weights, size_t first, size_t end, float *products) {
    size_t points = (p->tile + 2) * (p->tile + 2);
    size_t point_stride = winograd_weight_point_stride(p->inputs, p->outputs, PANEL_WIDTH);
    struct tiling tiling = tiling_of(tiles);
    size_t step = fetch_step(tiling.tiles);
    const float *rows[TILE_ROWS];
    struct tile tile = {.rows = rows, .segments = 1, .depth = p->inputs, .y_stride = p->block_columns};
    for (size_t point = 0; point < points; point++)
        for (size_t column = first; column < end; column += PANEL_WIDTH) {
            tile.weights = weights + point * point_stride + column * p->inputs;
            tile.width = min_size(PANEL_WIDTH, end - column);
            const float *ahead = tile.weights + PANEL_WIDTH * p->inputs;
            if (column + PANEL_WIDTH >= end)
                ahead = point + 1 < points ? weights + (point + 1) * point_stride + first * p->inputs
                                           : weights + (end < p->outputs ? end : 0) * p->inputs;
            for (size_t t = 0; t < tiling.tiles; t++) {
                size_t row = tile_first_row(&tiling, t);
                tile.height = tile_height(&tiling, t);
                for (size_t i = 0; i < tile.height; i++)
                    rows[i] = transformed + point * p->transformed_point + (row + i) * p->transformed_row;
                tile.y = products + point * p->product_point + row * p->block_columns + (column - first);
                tile_fetch_ahead(&tile, ahead, p->inputs, step, t);
                multiply_tile(&tile);
            }
        }
}

/* The scratch memory holds a pixel of zeros, the products, and the task's own transformed tiles if it makes them. */
static void winograd_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct winograd_params *p = params;
    size_t task_columns = p->task_blocks * p->block_columns, across = divide_up(p->outputs, task_columns);
    size_t first_tile = task / across * p->task_tiles, tiles = min_size(p->task_tiles, p->tiles - first_tile);
    size_t first_column = task % across * task_columns, end_column = min_size(first_column + task_columns, p->outputs);
    float *products = (float *)scratch + p->transformed_row;
    const float *transformed = optional_at(operands[WINOGRAD_TRANSFORMED], first_tile * p->transformed_row);
    if (!transformed) {
        float *own = products + p->transformed_offset;
        transform_input_tiles(p, operands[GEMM_X], first_tile, first_tile + tiles, own, scratch);
        transformed = own;
    }
    for (size_t first = first_column; first < end_column; first += p->block_columns) {
        size_t end = min_size(first + p->block_columns, end_column);
        multiply_points(p, transformed, tiles, operands[GEMM_WEIGHTS], first, end, products);
        for (size_t t = 0; t < tiles; t++)
            write_output_tile(p, operands, products + t * p->block_columns, first_tile + t, first, end - first);
    }
}
