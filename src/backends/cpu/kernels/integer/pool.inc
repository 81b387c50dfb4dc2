/* Of the `count` values as they are stored: the flip is also what those exceed the signed ones by. */
INLINE vi pool_vector(const struct slide *axes, size_t channels, int32_t flip, const struct tap_range taps[WINDOW_AXES],
                      int32_t count, const uint8_t *image, const uint8_t *end, const bool takes_max) {
    vi result = vi_splat(takes_max ? INT8_MIN : 0);
    uint8_t spare[LANES];
    for (ptrdiff_t kz = taps[DEPTH].first; kz < taps[DEPTH].end; kz++)
        for (ptrdiff_t ky = taps[HEIGHT].first; ky < taps[HEIGHT].end; ky++) {
            ptrdiff_t pixel = pixel_of_taps(axes, taps, kz, ky);
            for (ptrdiff_t kx = taps[WIDTH].first; kx < taps[WIDTH].end; kx++) {
                const uint8_t *from = image + (size_t)(pixel + kx * axes[WIDTH].dilation) * channels;
                vi v = vi_load_bytes(readable(from, end, spare), flip);
                result = takes_max ? vi_max(result, v) : result + v;
            }
        }
    return takes_max ? result + flip : result + flip * count;
}

/* A maximum needs no wider lanes, so this takes four times the channels. */
INLINE vi pool_largest_bytes(const struct slide *axes, size_t channels, vi flip,
                             const struct tap_range taps[WINDOW_AXES], const uint8_t *image) {
    vi largest = vi_splat_byte(INT8_MIN);
    for (ptrdiff_t kz = taps[DEPTH].first; kz < taps[DEPTH].end; kz++)
        for (ptrdiff_t ky = taps[HEIGHT].first; ky < taps[HEIGHT].end; ky++) {
            ptrdiff_t pixel = pixel_of_taps(axes, taps, kz, ky);
            for (ptrdiff_t kx = taps[WIDTH].first; kx < taps[WIDTH].end; kx++)
                largest = vi_max_bytes(largest,
                                       vi_load(image + (size_t)(pixel + kx * axes[WIDTH].dilation) * channels) ^ flip);
        }
    return largest ^ flip;
}

static void pool_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_pool_params *p = params;
    const uint8_t *x = operands[1], *end = x + p->x_bytes;
    size_t image_bytes = (size_t)(p->axes[DEPTH].input * p->axes[HEIGHT].input * p->axes[WIDTH].input) * p->channels;
    struct result_range range = range_of(&p->result);
    struct scalers scalers;
    spread_scaler(&scalers, &p->scaler);
    (void)scratch;
    for (size_t row = task * p->task_pixels; row < min_size((task + 1) * p->task_pixels, p->pixels); row++) {
        struct pixel pixel = pixel_of_row(p->axes, row);
        struct tap_range taps[WINDOW_AXES];
        for (int axis = 0; axis < WINDOW_AXES; axis++)
            taps[axis] = taps_at(&p->axes[axis], pixel.at[axis], p->counts_padding);
        float divisor = (float)(taps[DEPTH].counted * taps[HEIGHT].counted * taps[WIDTH].counted);
        int32_t count = 1;
        for (int axis = 0; axis < WINDOW_AXES; axis++)
            count *= (int32_t)(taps[axis].end - taps[axis].first);
        size_t c = 0;
        for (; p->pooling == BYTES_MAX && c + VECTOR_BYTES <= p->channels; c += VECTOR_BYTES)
            vi_store((uint8_t *)operands[0] + row * p->channels + c,
                     pool_largest_bytes(p->axes, p->channels, vi_splat_byte(p->x_flip), taps,
                                        x + (size_t)pixel.image * image_bytes + c));
        for (; c < p->channels; c += LANES) {
            const uint8_t *image = x + (size_t)pixel.image * image_bytes + c;
            vi y = p->pooling == BYTES_MAX
                       ? pool_vector(p->axes, p->channels, p->x_flip, taps, count, image, end, true)
                       : pool_vector(p->axes, p->channels, p->x_flip, taps, count, image, end, false);
            if (p->pooling == BYTES_AVERAGE)
                y = round_small(vi_to_float(y) / divisor, true);
            else if (p->pooling == BYTES_SCALED_AVERAGE)
                y = round_small(vi_to_float(y - p->x_zero_point * count) / divisor * (float)p->scaler.real, false);
            else if (p->pooling == BYTES_SCALED_SUM)
                y = scale(p->result.scaling, y, &scalers);
            store_result((uint8_t *)operands[0] + row * p->channels + c, y, range, min_size(LANES, p->channels - c));
        }
    }
}
