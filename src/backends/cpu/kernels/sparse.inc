/* The gradients of a convolution behind which stands a max pool. Of each cell and channel only one pixel counts, so
 * there is one multiple of a window to add up, or of a filter to add in. Both are walked a few vectors at a time. */

enum { SPARSE_VECTORS = 8 };

/* The images that a task holds. */
struct held_images {
    const struct sparse_params *p;
    float *pixels;
    float *values, *places; /* [cells][cell_stride]; a place is that of the pixel's window in `pixels` */
    size_t first, count;
};

static struct held_images hold_nothing(const struct sparse_params *p, size_t task, float *scratch) {
    float *values = scratch + held_image_floats(p);
    return (struct held_images){p, scratch, values, values + held_cell_floats(p), task * p->task_images, 0};
}

struct cell {
    const float *incoming;
    size_t height, width;
    float place;
};

INLINE void search_cell(const struct sparse_params *p, const struct cell *cell, size_t channel, size_t lanes,
                        float *values, float *places) {
    vf down = vf_splat((float)((size_t)p->down.stride * p->line_stride));
    vf across = vf_splat((float)((size_t)p->across.stride * p->pixel_stride));
    vf value = vf_zero(), line = vf_splat(cell->place), place = line;
    for (size_t i = 0; i < cell->height; i++) {
        const float *incoming = cell->incoming + i * (size_t)p->across.output * p->outputs + channel;
        vf here = line;
        for (size_t j = 0; j < cell->width; j++) {
            vf v = vf_load_some(incoming + j * p->outputs, lanes);
            value += v;
            place = vf_if_less(vf_zero(), vf_if_nan(v, vf_splat(1), vf_abs(v)), here, place);
            here += across;
        }
        line += down;
    }
    vf_store(values + channel, value);
    vf_store(places + channel, place);
}

/* Moves on to the task's next images, and finds what counts in their cells. False if there are none. */
static bool hold_next(struct held_images *held, size_t task, const float *incoming) {
    const struct sparse_params *p = held->p;
    size_t height = (size_t)p->down.output, width = (size_t)p->across.output, at = 0;
    held->first += held->count;
    held->count = min_size(p->held_images, min_size((task + 1) * p->task_images, p->images) - held->first);
    for (size_t top = 0; top < p->cells_down * p->cell_height; top += p->cell_height)
        for (size_t left = 0; left < p->cells_across * p->cell_width; left += p->cell_width)
            for (size_t image = 0; image < held->count; image++, at += p->cell_stride) {
                struct cell cell = {incoming + (((held->first + image) * height + top) * width + left) * p->outputs,
                                    min_size(p->cell_height, height - top), min_size(p->cell_width, width - left),
                                    (float)(image * p->image_stride + top * (size_t)p->down.stride * p->line_stride +
                                            left * (size_t)p->across.stride * p->pixel_stride)};
                size_t c = 0;
                for (; c + LANES <= p->outputs; c += LANES)
                    search_cell(p, &cell, c, LANES, held->values + at, held->places + at);
                if (c < p->outputs)
                    search_cell(p, &cell, c, p->outputs - c, held->values + at, held->places + at);
            }
    return held->count > 0;
}

/* Copies pixels between two tensors, of which one may have gaps between them. */
static void copy_pixels(float *to, size_t to_stride, const float *from, size_t from_stride, size_t pixels,
                        size_t channels) {
    if (to_stride == from_stride) {
        channels *= pixels;
        pixels = 1;
    }
    for (size_t i = 0; i < pixels; i++) {
        size_t c = 0;
        for (; c + LANES <= channels; c += LANES)
            vf_store(to + i * to_stride + c, vf_load(from + i * from_stride + c));
        if (c < channels)
            vf_store_some(to + i * to_stride + c, vf_load_some(from + i * from_stride + c, channels - c), channels - c);
    }
}

/* Where a line of the input starts in padded images. */
static size_t padded_line(const struct sparse_params *p, size_t line) {
    return line / (size_t)p->down.input * p->image_stride +
           (line % (size_t)p->down.input + (size_t)p->down.pad_begin) * p->line_stride +
           (size_t)p->across.pad_begin * p->pixel_stride;
}

/* Some of the vectors that cover a window, and where each lies in it. */
struct window_part {
    size_t first, count, offsets[SPARSE_VECTORS];
};

static size_t window_vectors(const struct sparse_params *p) {
    return (size_t)p->down.size * p->row_vectors;
}

/* Starts from a part of zeros. False after the last. */
static bool next_part(const struct sparse_params *p, struct window_part *part) {
    part->first += part->count;
    size_t left = window_vectors(p) - part->first;
    part->count = left ? divide_up(left, divide_up(left, SPARSE_VECTORS)) : 0;
    for (size_t j = 0, vector = part->first; j < SPARSE_VECTORS; j++, vector++)
        part->offsets[j] = vector / p->row_vectors * p->line_stride + vector % p->row_vectors * LANES;
    return left > 0;
}

/* `sums` is [outputs][the vectors of a window]. */
INLINE void gather_windows_of(const struct held_images *held, const struct window_part *part, const int vectors,
                              float *sums) {
    const struct sparse_params *p = held->p;
    const size_t stride = p->cell_stride, end = held->count * p->cells_down * p->cells_across * stride;
    const float *values = held->values, *places = held->places, *pixels[SPARSE_VECTORS];
    UNROLLED_FOR (int j = 0; j < vectors; j++)
        pixels[j] = held->pixels + part->offsets[j];
    const size_t outputs = p->outputs, window_size = window_vectors(p) * LANES, first = part->first * LANES;
    for (size_t output = 0; output < outputs; output++) {
        float *own = sums + output * window_size + first;
        vf added[SPARSE_VECTORS];
        UNROLLED_FOR (int j = 0; j < vectors; j++)
            added[j] = vf_load(own + (ptrdiff_t)j * LANES);
        for (size_t at = output; at < end; at += stride) {
            vf value = vf_splat(values[at]);
            ptrdiff_t place = (ptrdiff_t)places[at];
            UNROLLED_FOR (int j = 0; j < vectors; j++)
                added[j] = vf_madd(value, vf_load(pixels[j] + place), added[j]);
        }
        UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
            vf_store(own + j * LANES, added[j]);
    }
}

OUTLINE void gather_windows(const struct held_images *held, const struct window_part *part, float *sums) {
    UNROLLED_FOR (int vectors = 1; vectors <= SPARSE_VECTORS; vectors++) {
        if ((size_t)vectors == part->count)
            gather_windows_of(held, part, vectors, sums);
    }
}

static void sparse_filter_gradient_kernel(const void *params, void *const *operands, size_t block, void *scratch) {
    const struct sparse_params *p = params;
    struct held_images held = hold_nothing(p, block, scratch);
    size_t height = (size_t)p->down.input, width = (size_t)p->across.input;
    size_t rows = p->outputs * (size_t)p->down.size, row_stride = p->row_vectors * LANES;
    float *sums = __builtin_memset(held.places + held_cell_floats(p), 0, rows * row_stride * sizeof(float));
    __builtin_memset(held.pixels, 0, held_image_floats(p) * sizeof(float));
    while (hold_next(&held, block, operands[2])) {
        const float *x = (const float *)operands[1] + held.first * height * width * p->inputs;
        for (size_t line = 0; line < held.count * height; line++)
            copy_pixels(held.pixels + padded_line(p, line), p->pixel_stride, x + line * width * p->inputs, p->inputs,
                        width, p->inputs);
        for (struct window_part part = {0}; next_part(p, &part);)
            gather_windows(&held, &part, sums);
    }
    size_t taps = (size_t)p->across.size;
    for (size_t row = 0; row < rows; row++)
        copy_pixels((float *)operands[0] + (block * rows + row) * taps * p->inputs, p->inputs, sums + row * row_stride,
                    p->pixel_stride, taps, p->inputs);
}

/* Returns the end of the list. */
static struct sparse_entry *list_entries(const struct sparse_params *p, const float *incoming,
                                         struct sparse_entry *heading) {
    const size_t outputs = p->outputs, filter_size = window_vectors(p) * LANES;
    for (size_t i = 0; i < (size_t)p->down.output; i++)
        for (size_t j = 0; j < (size_t)p->across.output; j++, incoming += outputs) {
            struct sparse_entry *entry = heading + 1;
            for (size_t output = 0; output < outputs; output++) {
                float value = incoming[output];
                *entry = (struct sparse_entry){(uint32_t)(output * filter_size), {.value = value}};
                entry += value != 0;
            }
            size_t place = i * (size_t)p->down.stride * p->line_stride + j * (size_t)p->across.stride * p->pixel_stride;
            *heading = (struct sparse_entry){(uint32_t)place, {.count = (uint32_t)(entry - heading - 1)}};
            heading = heading->count ? entry : heading;
        }
    return heading;
}

INLINE void scatter_filters_of(const struct sparse_entry *entry, const struct sparse_entry *end,
                               const struct window_part *part, const int vectors, const float *filter, float *image) {
    const struct window_part own = *part; /* which no store can change, so that no load waits for one */
    filter += own.first * LANES;
    while (entry < end) {
        float *window = image + entry->place;
        const struct sparse_entry *last = entry + entry->count;
        vf added[SPARSE_VECTORS];
        UNROLLED_FOR (int j = 0; j < SPARSE_VECTORS; j++)
            added[j] = vf_zero();
        for (entry++; entry <= last; entry++)
            UNROLLED_FOR (ptrdiff_t j = 0; j < vectors; j++)
                added[j] = vf_madd(vf_splat(entry->value), vf_load(filter + entry->place + j * LANES), added[j]);
        UNROLLED_FOR (int j = 0; j < vectors; j++)
            added[j] += vf_load(window + own.offsets[j]);
        UNROLLED_FOR (int j = 0; j < vectors; j++)
            vf_store(window + own.offsets[j], added[j]);
    }
}

OUTLINE void scatter_filters(const struct sparse_entry *entries, const struct sparse_entry *end,
                             const struct window_part *part, const float *filter, float *image) {
    UNROLLED_FOR (int vectors = 1; vectors <= SPARSE_VECTORS; vectors++) {
        if ((size_t)vectors == part->count)
            scatter_filters_of(entries, end, part, vectors, filter, image);
    }
}

static void sparse_input_gradient_kernel(const void *params, void *const *operands, size_t image, void *scratch) {
    const struct sparse_params *p = params;
    size_t height = (size_t)p->down.input, width = (size_t)p->across.input;
    size_t elements = (size_t)(p->down.output * p->across.output) * p->outputs;
    float *padded = __builtin_memset(scratch, 0, p->image_stride * sizeof(float));
    struct sparse_entry *entries = (struct sparse_entry *)(padded + p->image_stride);
    const struct sparse_entry *end = list_entries(p, (const float *)operands[2] + image * elements, entries);
    for (struct window_part part = {0}; next_part(p, &part);)
        scatter_filters(entries, end, &part, operands[1], padded);
    for (size_t line = 0; line < height; line++)
        copy_pixels((float *)operands[0] + (image * height + line) * width * p->inputs, p->inputs,
                    padded + padded_line(p, line), p->pixel_stride, width, p->inputs);
}
