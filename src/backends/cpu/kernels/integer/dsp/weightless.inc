/* Pooling and arithmetic, without the floating point that their general kernels bring along. */

static void dsp_pool_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct dsp_pool_params *p = params;
    const struct slide *axes = p->axes;
    size_t image_bytes = (size_t)(axes[DEPTH].input * axes[HEIGHT].input * axes[WIDTH].input) * p->channels;
    uint8_t *y = operands[0];
    (void)task, (void)scratch;
    for (size_t row = 0; row < p->pixels; row++) {
        struct pixel pixel = pixel_of_row(axes, row);
        struct tap_range taps[WINDOW_AXES];
        int32_t count = 1;
        for (int axis = 0; axis < WINDOW_AXES; axis++) {
            taps[axis] = taps_at(&axes[axis], pixel.at[axis], false);
            count *= (int32_t)taps[axis].counted;
        }
        const uint8_t *image = (const uint8_t *)operands[1] + (size_t)pixel.image * image_bytes;
        for (size_t c = 0; c < p->channels; c++) {
            int32_t result =
                p->pooling == BYTES_MAX
                    ? pool_vector(axes, p->channels, p->x_flip, taps, count, image + c, image + image_bytes, true)
                    : pool_vector(axes, p->channels, p->x_flip, taps, count, image + c, image + image_bytes, false);
            if (p->pooling == BYTES_AVERAGE)
                result = (result + (result < 0 ? -count : count) / 2) / count;
            else if (p->pooling == BYTES_SCALED_SUM)
                result = dsp_scale(result, &p->scaler, p->result.scaling == SCALE_FIXED_AWAY);
            *y++ = clamp_result(result, &p->result);
        }
    }
}

static void dsp_binary_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct dsp_binary_params *p = params;
    const struct loop_nest *nest = &p->nest;
    size_t last = nest->depth - 1;
    (void)task, (void)scratch;
    for (size_t row = 0; row < p->rows; row++) {
        ptrdiff_t offsets[3];
        nest_locate(nest, last, row, offsets);
        uint8_t *y = (uint8_t *)operands[0] + offsets[0];
        const uint8_t *a_row = (const uint8_t *)operands[1] + offsets[1],
                      *b_row = (const uint8_t *)operands[2] + offsets[2];
        for (ptrdiff_t i = 0; i < (ptrdiff_t)nest->extents[last]; i++) {
            int32_t a = signed_byte(a_row[i * nest->strides[1][last]], p->flip) - p->zero_points[0];
            int32_t b = signed_byte(b_row[i * nest->strides[2][last]], p->flip) - p->zero_points[1];
            if (!p->multiplies) {
                a = dsp_scale(a, &p->inputs[0], p->addends_tie_away);
                b = dsp_scale(b, &p->inputs[1], p->addends_tie_away);
            }
            y[i] = dsp_result(p->multiplies ? a * b : p->subtracts ? a - b : a + b, &p->scaler, &p->result, DSP_FIXED);
        }
    }
}
