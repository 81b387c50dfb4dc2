#include "formats/image/raster.h"

#include "base/arithmetic.h"
#include "formats/byte_order.h"

/* Where the file stores an upright pixel: its coordinates are first swapped, then mirrored. */
static const struct orientation {
    bool swapped, mirrored_x, mirrored_y;
} ORIENTATIONS[] = {
    [1] = {false, false, false}, [2] = {false, true, false}, [3] = {false, true, true}, [4] = {false, false, true},
    [5] = {true, false, false},  [6] = {true, false, true},  [7] = {true, true, true},  [8] = {true, true, false},
};

struct extent upright_size(const struct picture *picture) {
    return ORIENTATIONS[picture->orientation].swapped ? (struct extent){picture->height, picture->width}
                                                      : (struct extent){picture->width, picture->height};
}

static size_t stored_pixel(const struct picture *picture, size_t upright_x, size_t upright_y) {
    const struct orientation *turn = &ORIENTATIONS[picture->orientation];
    size_t x = turn->swapped ? upright_y : upright_x, y = turn->swapped ? upright_x : upright_y;
    return (turn->mirrored_y ? picture->height - 1 - y : y) * picture->width +
           (turn->mirrored_x ? picture->width - 1 - x : x);
}

/* On a scale of 255 if the picture's is, and of 65535 otherwise. */
static uint16_t load_sample(const struct picture *picture, size_t index) {
    size_t white = picture->white, width = white > UINT8_MAX ? 2 : 1;
    if (white == UINT8_MAX)
        return picture->samples[index];
    size_t sample = min_size(load_big_endian(picture->samples + index * width, width), white);
    return (uint16_t)((sample * UINT16_MAX + white / 2) / white);
}

/* The luma of ITU-R BT.601, with weights in 16 bits that add up to one, so that grey stays as it is. */
static uint16_t luma(const uint16_t rgb[3]) {
    return (uint16_t)((19595U * rgb[0] + 38470U * rgb[1] + 7471U * rgb[2] + (1U << 15)) >> 16);
}

static void convert_pixel(const struct picture *picture, size_t pixel, const struct raster *raster, uint16_t *result) {
    size_t first = pixel * picture->channels;
    bool has_colour = picture->channels >= 3, has_alpha = picture->channels % 2 == 0;
    uint16_t rgb[3];
    for (size_t c = 0; c < 3; c++)
        rgb[c] = load_sample(picture, first + (has_colour ? c : 0));
    if (raster->channels == 1) {
        result[0] = luma(rgb);
        return;
    }
    for (size_t c = 0; c < 3; c++)
        result[c] = rgb[c];
    if (raster->channels == 4)
        result[3] = has_alpha ? load_sample(picture, first + picture->channels - 1) : (uint16_t)raster->white;
}

assay_status raster_from_picture(const struct picture *picture, size_t channels, struct arena *arena,
                                 struct raster *raster, assay_error *error) {
    struct extent size = upright_size(picture);
    *raster = (struct raster){
        .size = size,
        .channels = channels,
        .white = picture->white == UINT8_MAX ? UINT8_MAX : UINT16_MAX,
        .samples = arena_data(arena, size.width * size.height * channels * sizeof *raster->samples),
    };
    if (!raster->samples)
        return fail_no_memory(error);
    for (size_t y = 0; y < size.height; y++)
        for (size_t x = 0; x < size.width; x++)
            convert_pixel(picture, stored_pixel(picture, x, y), raster,
                          raster->samples + (y * size.width + x) * channels);
    return ASSAY_OK;
}
