/* Finding one's way in loop nests, tilings and windows. */
#ifndef BACKENDS_CPU_KERNELS_GEOMETRY_H
#define BACKENDS_CPU_KERNELS_GEOMETRY_H

#include "backends/cpu/kernels/common.h"

/* The offsets of the three operands at an iteration of the nest's first `depth` loops. */
static inline void nest_locate(const struct loop_nest *nest, size_t depth, size_t iteration, ptrdiff_t offsets[3]) {
    offsets[0] = offsets[1] = offsets[2] = 0;
    for (size_t loop = depth; loop-- > 0 && iteration > 0; iteration /= nest->extents[loop])
        for (int i = 0; i < 3; i++)
            offsets[i] += (ptrdiff_t)(iteration % nest->extents[loop]) * nest->strides[i][loop];
}

INLINE size_t tile_first_row(const struct tiling *tiling, size_t tile) {
    return tile * tiling->height + min_size(tile, tiling->taller_tiles);
}

INLINE size_t tile_height(const struct tiling *tiling, size_t tile) {
    return tiling->height + (tile < tiling->taller_tiles);
}

INLINE bool is_inside(const struct slide *axis, ptrdiff_t position) {
    return (size_t)position < (size_t)axis->input;
}

struct pixel {
    ptrdiff_t image, at[WINDOW_AXES];
};

static inline struct pixel pixel_of_row(const struct slide *axes, size_t row) {
    struct pixel pixel = {.image = (ptrdiff_t)row};
    for (int axis = WIDTH; axis >= 0; axis--) {
        pixel.at[axis] = pixel.image % axes[axis].output;
        pixel.image /= axes[axis].output;
    }
    return pixel;
}

/* The taps of one output position that meet the input. */
struct tap_range {
    ptrdiff_t first, end;
    ptrdiff_t origin;  /* the input position of tap 0 */
    ptrdiff_t counted; /* towards an average's divisor */
};

static inline ptrdiff_t taps_before(const struct slide *axis, ptrdiff_t origin, ptrdiff_t limit) {
    if (origin + (axis->size - 1) * axis->dilation < limit)
        return axis->size;
    return origin >= limit ? 0 : (limit - origin + axis->dilation - 1) / axis->dilation;
}

static inline struct tap_range taps_at(const struct slide *axis, ptrdiff_t position, bool counts_padding) {
    ptrdiff_t origin = position * axis->stride - axis->pad_begin;
    ptrdiff_t first = taps_before(axis, origin, 0), end = taps_before(axis, origin, axis->input);
    return (struct tap_range){first, end, origin,
                              counts_padding ? taps_before(axis, origin, axis->input + axis->pad_end) : end - first};
}

/* Of `count` positions that lie a stride apart, those from which a tap lands in [0, limit). */
static inline struct tap_range positions_of_tap(const struct slide *axis, ptrdiff_t tap, ptrdiff_t count,
                                                ptrdiff_t limit) {
    const struct slide positions = {.size = count, .dilation = axis->stride};
    ptrdiff_t origin = tap * axis->dilation - axis->pad_begin;
    return (struct tap_range){taps_before(&positions, origin, 0), taps_before(&positions, origin, limit), origin, 0};
}

/* The pixel of the image that tap 0 of a kernel row would meet. */
static inline ptrdiff_t pixel_of_taps(const struct slide *axes, const struct tap_range *taps, ptrdiff_t kz,
                                      ptrdiff_t ky) {
    ptrdiff_t plane = taps[DEPTH].origin + kz * axes[DEPTH].dilation;
    ptrdiff_t line = plane * axes[HEIGHT].input + taps[HEIGHT].origin + ky * axes[HEIGHT].dilation;
    return line * axes[WIDTH].input + taps[WIDTH].origin;
}

#endif
