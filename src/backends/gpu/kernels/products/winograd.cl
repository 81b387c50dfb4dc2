/* The transforms of Winograd's F(4x4, 3x3), between which lies a product for each of the 36 points. The points along an
 * axis are the CPU's, for which the verifier's bound was made: 0, NEAR_POINT, -NEAR_POINT, FAR_POINT, -FAR_POINT and
 * infinity. */
#include "backends/gpu/kernels/products/epilogue.cl"

#define NEAR_POINT 0.625f
#define FAR_POINT 1.5f
#define NEAR_SQUARED (NEAR_POINT * NEAR_POINT)
#define FAR_SQUARED (FAR_POINT * FAR_POINT)

INLINED floats scale_add(float factor, floats a, floats b) {
    return fma(splat(factor), a, b);
}

/* Each of these three reads a line of values and writes another, `step` apart. */

INLINED void transform_filter(const floats *g, floats *u, int step) {
    const float near_scale = 1.0f / (2.0f * NEAR_SQUARED * (NEAR_SQUARED - FAR_SQUARED));
    const float far_scale = 1.0f / (2.0f * FAR_SQUARED * (FAR_SQUARED - NEAR_SQUARED));
    floats near_even = scale_add(NEAR_SQUARED, g[2], g[0]), far_even = scale_add(FAR_SQUARED, g[2], g[0]);
    u[0] = g[0] * (1.0f / (NEAR_SQUARED * FAR_SQUARED));
    u[step] = scale_add(NEAR_POINT, g[1], near_even) * near_scale;
    u[2 * step] = scale_add(-NEAR_POINT, g[1], near_even) * near_scale;
    u[3 * step] = scale_add(FAR_POINT, g[1], far_even) * far_scale;
    u[4 * step] = scale_add(-FAR_POINT, g[1], far_even) * far_scale;
    u[5 * step] = g[2];
}

INLINED void transform_input(const floats *d, floats *v, int step) {
    floats near_even = scale_add(-FAR_SQUARED, d[2], d[4]), near_odd = scale_add(-FAR_SQUARED, d[1], d[3]);
    floats far_even = scale_add(-NEAR_SQUARED, d[2], d[4]), far_odd = scale_add(-NEAR_SQUARED, d[1], d[3]);
    v[0] = scale_add(NEAR_SQUARED * FAR_SQUARED, d[0], scale_add(-(NEAR_SQUARED + FAR_SQUARED), d[2], d[4]));
    v[step] = scale_add(NEAR_POINT, near_odd, near_even);
    v[2 * step] = scale_add(-NEAR_POINT, near_odd, near_even);
    v[3 * step] = scale_add(FAR_POINT, far_odd, far_even);
    v[4 * step] = scale_add(-FAR_POINT, far_odd, far_even);
    v[5 * step] = scale_add(NEAR_SQUARED * FAR_SQUARED, d[1], scale_add(-(NEAR_SQUARED + FAR_SQUARED), d[3], d[5]));
}

INLINED void transform_output(const floats *m, floats *y, int step) {
    floats near_sum = m[1] + m[2], near_gap = m[1] - m[2], far_sum = m[3] + m[4], far_gap = m[3] - m[4];
    y[0] = m[0] + near_sum + far_sum;
    y[step] = scale_add(FAR_POINT, far_gap, NEAR_POINT * near_gap);
    y[2 * step] = scale_add(FAR_SQUARED, far_sum, NEAR_SQUARED * near_sum);
    y[3 * step] = scale_add(FAR_SQUARED * FAR_POINT, far_gap, scale_add(NEAR_SQUARED * NEAR_POINT, near_gap, m[5]));
}

/* Into packed weights, a matrix for each point. An item takes one input channel and a vector of output channels. */
KERNEL(winograd_filter, struct winograd_params) {
    int vectors = p.panels * p.panel_width / LANES, input = ITEM(0) / vectors;
    if (input >= p.inputs)
        return;
    int first = (ITEM(0) - input * vectors) * LANES, panel = first / p.panel_width;
    floats across[WINOGRAD_SPAN][3];
    for (int ky = 0; ky < 3; ky++) {
        float taps[3][LANES];
        floats line[3];
        for (int kx = 0; kx < 3; kx++) {
            const GLOBAL float *from = OPERAND(const float, 1) + input * p.input_stride + (ky * 3 + kx) * p.tap_stride;
            for (int i = 0; i < LANES; i++)
                taps[kx][i] = first + i < p.outputs ? from[(first + i) * p.output_stride] : 0.0f;
            line[kx] = LOAD_VECTOR(LANES, taps[kx]);
        }
        transform_filter(line, &across[0][ky], 3);
    }
    GLOBAL float *to = OPERAND(float, 0) + (panel * p.inputs + input) * p.panel_width + first % p.panel_width;
    size_t matrix = (size_t)p.panels * p.inputs * p.panel_width;
    for (int j = 0; j < WINOGRAD_SPAN; j++) {
        floats down[WINOGRAD_SPAN];
        transform_filter(across[j], down, 1);
        for (int i = 0; i < WINOGRAD_SPAN; i++)
            STORE_VECTOR(LANES, to + (j * WINOGRAD_SPAN + i) * matrix, down[i]);
    }
}

/* An item's tile, and the first of its vector of channels. */
struct tile {
    int index, image, top, left, channel;
};

INLINED struct tile tile_of_item(const struct winograd_params *p, int channels) {
    int vectors = channels / LANES, index = ITEM(0) / vectors, line = index / p->tiles_across;
    struct tile tile = {index, line / p->tiles_down, line % p->tiles_down * WINOGRAD_TILE,
                        index % p->tiles_across * WINOGRAD_TILE, ITEM(0) % vectors * LANES};
    return tile;
}

/* Into [tiles][points][inputs]. */
KERNEL(winograd_input, struct winograd_params) {
    struct tile tile = tile_of_item(&p, p.inputs);
    if (tile.index >= p.tiles)
        return;
    floats across[WINOGRAD_SPAN][WINOGRAD_SPAN];
    UNROLLED
    for (int i = 0; i < WINOGRAD_SPAN; i++) {
        floats line[WINOGRAD_SPAN];
        UNROLLED
        for (int j = 0; j < WINOGRAD_SPAN; j++) {
            int y = tile.top + p.down.origin + i, x = tile.left + p.across.origin + j;
            line[j] = splat(0.0f);
            if ((uint32_t)y < (uint32_t)p.down.input && (uint32_t)x < (uint32_t)p.across.input)
                line[j] = LOAD_VECTOR(LANES, OPERAND(const float, 1) + tile.channel +
                                                 ((tile.image * p.down.input + y) * p.across.input + x) * p.inputs);
        }
        transform_input(line, &across[0][i], WINOGRAD_SPAN);
    }
    GLOBAL float *to = OPERAND(float, 0) + tile.index * p.input_tile_stride + tile.channel;
    UNROLLED
    for (int j = 0; j < WINOGRAD_SPAN; j++) {
        floats down[WINOGRAD_SPAN];
        transform_input(across[j], down, 1);
        UNROLLED
        for (int i = 0; i < WINOGRAD_SPAN; i++)
            STORE_VECTOR(LANES, to + (j * WINOGRAD_SPAN + i) * p.inputs, down[i]);
    }
}

/* From [tiles][points][outputs]. */
KERNEL(winograd_output, struct winograd_params) {
    struct tile tile = tile_of_item(&p, p.outputs);
    if (tile.index >= p.tiles)
        return;
    const GLOBAL float *from = OPERAND(const float, 1) + tile.index * p.output_tile_stride + tile.channel;
    floats down[WINOGRAD_TILE][WINOGRAD_SPAN];
    UNROLLED
    for (int j = 0; j < WINOGRAD_SPAN; j++) {
        floats line[WINOGRAD_SPAN];
        UNROLLED
        for (int i = 0; i < WINOGRAD_SPAN; i++)
            line[i] = LOAD_VECTOR(LANES, from + (j * WINOGRAD_SPAN + i) * p.outputs);
        transform_output(line, &down[0][j], WINOGRAD_SPAN);
    }
    struct destination to = {OPERAND(float, 0), OPERAND(const float, 3), OPERAND(const float, 4)};
    UNROLLED
    for (int i = 0; i < WINOGRAD_TILE; i++) {
        floats results[WINOGRAD_TILE];
        transform_output(down[i], results, 1);
        UNROLLED
        for (int j = 0; j < WINOGRAD_TILE; j++) {
            int y = tile.top + i, x = tile.left + j;
            if (y < p.down.output && x < p.across.output)
                finish_lanes(p.epilogue, to, results[j], tile.channel,
                             ((tile.image * p.down.output + y) * p.across.output + x) * p.outputs + tile.channel,
                             LANES);
        }
    }
}
