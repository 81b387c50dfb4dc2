/* Depthwise convolution over two axes, a panel of channels at a time. The input passes through a ring of lines that
 * stays in the first-level cache, where the padding is real and each pixel lies a fixed distance from the next. A
 * pointwise convolution before it writes straight into that ring, so its result, the largest tensor of a mobile
 * network's block, never reaches memory. */

enum { RUN_VECTORS = TILE_VECTORS < 2 ? 1 : 2, RUN_WIDTH = RUN_VECTORS * LANES };

/* One line of outputs. */
struct ring_line {
    const struct depthwise_ring_params *p;
    const float *ring, *weights; /* the weights are those of the first line that is no padding */
    size_t first_slot, lines;
    const float *bias; /* a whole panel */
    size_t width;      /* the channels in use */
    struct clamp clamp;
    float *y;
    size_t y_stride;
};

INLINE void depthwise_run(const struct ring_line *line, size_t x, size_t channel, const int pixels, const int stride) {
    const struct depthwise_ring_params *p = line->p;
    vf sums[LONG_RUN * RUN_VECTORS];
    UNROLLED_FOR (int i = 0; i < pixels * RUN_VECTORS; i++)
        sums[i] = vf_load(line->bias + channel + (size_t)i % RUN_VECTORS * LANES);
    const float *weights = line->weights + channel;
    for (size_t lines = line->lines, slot = line->first_slot; lines > 0; lines--, slot += (size_t)p->down.dilation) {
        slot -= slot >= p->ring_lines ? p->ring_lines : 0;
        const float *from = line->ring + (slot * p->line_pixels + x * (size_t)stride) * PANEL_WIDTH + channel;
        for (const float *end = weights + p->across.size * PANEL_WIDTH; weights < end; weights += PANEL_WIDTH) {
            UNROLLED_FOR (ptrdiff_t j = 0; j < RUN_VECTORS; j++) {
                vf weight = vf_load(weights + j * LANES);
                UNROLLED_FOR (ptrdiff_t i = 0; i < pixels; i++)
                    sums[i * RUN_VECTORS + j] = vf_madd(vf_load(from + i * stride * PANEL_WIDTH + j * LANES), weight,
                                                        sums[i * RUN_VECTORS + j]);
            }
            from += p->across.dilation * PANEL_WIDTH;
        }
    }
    clamp_all(sums, pixels * RUN_VECTORS, &line->clamp);
    float *y = line->y + x * line->y_stride + channel;
    size_t y_stride = line->y_stride;
    UNROLLED_FOR (ptrdiff_t i = 0; i < pixels; i++, y += y_stride)
        UNROLLED_FOR (ptrdiff_t j = 0; j < RUN_VECTORS; j++)
            vf_store(y + j * LANES, sums[i * RUN_VECTORS + j]);
}

/* The last run overlaps the one before it. */
INLINE void depthwise_runs(const struct ring_line *line, const int stride) {
    size_t pixels = (size_t)line->p->across.output;
    for (size_t channel = 0; channel < line->width; channel += RUN_WIDTH) {
        size_t x = 0;
        for (; x + SHORT_RUN < pixels && pixels >= LONG_RUN; x += LONG_RUN)
            depthwise_run(line, min_size(x, pixels - LONG_RUN), channel, LONG_RUN, stride);
        for (; x < pixels; x += SHORT_RUN)
            depthwise_run(line, min_size(x, pixels - SHORT_RUN), channel, SHORT_RUN, stride);
    }
}

OUTLINE void depthwise_line(const struct ring_line *line) {
    UNROLLED_FOR (int stride = 1; stride <= MAX_RUN_STRIDE; stride++) {
        if (stride == line->p->across.stride)
            depthwise_runs(line, stride);
    }
}

/* Copies the first `width` channels of some pixels. */
OUTLINE void copy_panel(float *to, size_t to_stride, const float *from, size_t from_stride, size_t pixels,
                        size_t width) {
    for (; pixels > 0 && width == PANEL_WIDTH; pixels--, to += to_stride, from += from_stride)
        UNROLLED_FOR (ptrdiff_t j = 0; j < TILE_VECTORS; j++)
            vf_store(to + j * LANES, vf_load(from + j * LANES));
    for (; pixels > 0; pixels--, to += to_stride, from += from_stride)
        for (size_t at = 0; at < width; at += LANES)
            vf_store_some(to + at, vf_load_some(from + at, min_size(width - at, LANES)), min_size(width - at, LANES));
}

/* Some lines of an image times one panel. */
struct ring_band {
    const struct depthwise_ring_params *p;
    void *const *operands;
    size_t image, top, bottom, channel, width;
    float *outputs, *ring;
};

/* Where the ring's next line comes from, and where it goes. */
struct ring_feed {
    ptrdiff_t line;
    size_t slot;
    const float *x;
    struct tiling tiling; /* of a line's expansion */
    struct tile tile;
    const float *rows[TILE_ROWS];
};

static void start_feed(const struct ring_band *band, struct ring_feed *feed) {
    const struct depthwise_ring_params *p = band->p;
    feed->line = 0;
    feed->slot = 0;
    feed->x =
        (const float *)band->operands[GEMM_X] + band->image * (size_t)(p->down.input * p->across.input) * p->x_stride;
    if (!p->expansion_depth)
        return;
    const float *weights = (const float *)band->operands[EXPANSION_WEIGHTS] + band->channel * p->expansion_depth;
    feed->tiling = tiling_of((size_t)p->across.input);
    feed->tile = (struct tile){.rows = feed->rows,
                               .segments = 1,
                               .depth = p->expansion_depth,
                               .weights = weights,
                               .width = band->width,
                               .y_stride = PANEL_WIDTH,
                               .bias = optional_at(band->operands[EXPANSION_BIAS], band->channel),
                               .clamp = activation_clamp(&p->expansion_activation)};
    size_t tiles = (band->bottom - band->top) * (size_t)p->down.stride * feed->tiling.tiles;
    tile_fetch_ahead(&feed->tile, weights + p->expansion_depth * PANEL_WIDTH, p->expansion_depth, fetch_step(tiles), 0);
    feed->tile.advance.ahead = p->expansion_depth * feed->tile.ahead_step;
}

INLINE void expand_line(const struct depthwise_ring_params *p, struct ring_feed *feed, const float *x, float *to) {
    struct tile *tile = &feed->tile;
    size_t counts[] = {feed->tiling.tiles - feed->tiling.taller_tiles, feed->tiling.taller_tiles};
    tile->y = to;
    for (size_t taller = 0; taller < 2 && counts[taller] > 0; taller++) {
        tile->height = feed->tiling.height + taller;
        tile->repeats = counts[taller] - 1;
        tile->advance.x = tile->height * p->x_stride;
        tile->advance.y = tile->height * PANEL_WIDTH;
        for (size_t i = 0; i < tile->height; i++)
            feed->rows[i] = x + i * p->x_stride;
        multiply_tile(tile);
        x += counts[taller] * tile->advance.x;
        tile->y += counts[taller] * tile->advance.y;
        tile->ahead += counts[taller] * tile->advance.ahead;
    }
    finish_activation(&p->expansion_activation, to, (size_t)p->across.input * PANEL_WIDTH);
}

/* Sees to it that the ring holds the lines from `first` up to `end`, and returns the slot of the first. */
INLINE size_t feed_ring(const struct ring_band *band, struct ring_feed *feed, ptrdiff_t first, ptrdiff_t end) {
    const struct depthwise_ring_params *p = band->p;
    size_t pixels = (size_t)p->across.input;
    for (feed->line = max_int(feed->line, first); feed->line < end; feed->line++) {
        const float *x = feed->x + (size_t)feed->line * pixels * p->x_stride;
        float *to = band->ring + (feed->slot * p->line_pixels + (size_t)p->across.pad_begin) * PANEL_WIDTH;
        if (p->expansion_depth)
            expand_line(p, feed, x, to);
        else
            copy_panel(to, PANEL_WIDTH, x + band->channel, p->x_stride, pixels, band->width);
        feed->slot = feed->slot + 1 == p->ring_lines ? 0 : feed->slot + 1;
    }
    return feed->slot + (feed->slot < (size_t)(end - first) ? p->ring_lines : 0) - (size_t)(end - first);
}

/* The long way to y, for what cannot be done in registers. */
static void finish_outputs(const struct ring_band *band, float *y, const float *residual) {
    const struct depthwise_ring_params *p = band->p;
    size_t pixels = (size_t)p->across.output;
    for (size_t i = 0; residual && i < pixels; i++)
        for (size_t at = 0; at < band->width; at += LANES) {
            float *sum = band->outputs + i * PANEL_WIDTH + at;
            vf_store(sum,
                     vf_load(sum) + vf_load_some(residual + i * p->channels + at, min_size(band->width - at, LANES)));
        }
    if (p->activation.kind != FUNCTION_IDENTITY)
        map_function(&p->activation, band->outputs, band->outputs, pixels * PANEL_WIDTH);
    copy_panel(y, p->y_stride, band->outputs, PANEL_WIDTH, pixels, band->width);
}

static void convolve_band(const struct ring_band *band) {
    const struct depthwise_ring_params *p = band->p;
    const struct slide *down = &p->down;
    const float *residual = p->expansion_depth ? NULL : band->operands[GEMM_RESIDUAL];
    float bias[PANEL_WIDTH] = {0};
    if (band->operands[GEMM_BIAS])
        copy_panel(bias, 0, (const float *)band->operands[GEMM_BIAS] + band->channel, 0, 1, band->width);
    bool is_direct = !residual && p->activation.kind <= FUNCTION_CLIP && band->width % RUN_WIDTH == 0;
    struct ring_line line = {.p = p, .ring = band->ring, .bias = bias, .width = band->width};
    line.y_stride = is_direct ? p->y_stride : PANEL_WIDTH;
    if (is_direct)
        line.clamp = activation_clamp(&p->activation);
    const float *filter =
        (const float *)band->operands[GEMM_WEIGHTS] + band->channel * (size_t)(down->size * p->across.size);
    struct ring_feed feed;
    start_feed(band, &feed);

    for (size_t output = band->top; output < band->bottom; output++) {
        ptrdiff_t origin = (ptrdiff_t)output * down->stride - down->pad_begin, first = max_int(origin, 0);
        line.first_slot = feed_ring(band, &feed, first, min_int(origin + (ptrdiff_t)p->ring_lines, down->input));
        line.weights = filter;
        line.lines = (size_t)down->size;
        for (; origin < 0; origin += down->dilation, line.lines--)
            line.weights += p->across.size * PANEL_WIDTH;
        while (origin + (ptrdiff_t)(line.lines - 1) * down->dilation >= down->input)
            line.lines--;
        line.first_slot += (size_t)(origin - first);

        size_t at =
            (band->image * (size_t)down->output + output) * (size_t)p->across.output * p->y_stride + band->channel;
        float *y = (float *)band->operands[GEMM_Y] + at;
        line.y = is_direct ? y : band->outputs;
        depthwise_line(&line);
        if (!is_direct)
            finish_outputs(band, y, optional_at(residual, at));
    }
}

static void depthwise_ring_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct depthwise_ring_params *p = params;
    size_t height = (size_t)p->down.output, bands = divide_up(height, p->band_lines);
    size_t task_channels = p->task_panels * PANEL_WIDTH, across = divide_up(p->channels, task_channels);
    size_t first = task % across * task_channels, top = task / across % bands * p->band_lines;
    struct ring_band band = {.p = p,
                             .operands = operands,
                             .image = task / across / bands,
                             .top = top,
                             .bottom = min_size(top + p->band_lines, height),
                             .outputs = scratch,
                             .ring = (float *)scratch + p->across.output * PANEL_WIDTH};
    for (band.channel = first; band.channel < min_size(first + task_channels, p->channels);
         band.channel += PANEL_WIDTH) {
        band.width = min_size(PANEL_WIDTH, p->channels - band.channel);
        if (band.channel == first || band.width < PANEL_WIDTH) /* the padding, and channels that are not in use */
            __builtin_memset(scratch, 0, ring_scratch_pixels(p) * PANEL_WIDTH * sizeof(float));
        convolve_band(&band);
    }
}
