/* A picture on its way to a tensor: upright, and with the channels that the model wants. */
#ifndef FORMATS_IMAGE_RASTER_H
#define FORMATS_IMAGE_RASTER_H

#include "formats/image/picture.h"

#include <assay/image.h>

struct extent {
    size_t width, height;
};

struct raster {
    struct extent size;
    size_t channels;   /* grey, RGB or RGBA */
    unsigned white;    /* 255 or 65535 */
    uint16_t *samples; /* row by row, with the channels of a pixel together */
};

struct extent upright_size(const struct picture *picture);

MUST_USE assay_status raster_from_picture(const struct picture *picture, size_t channels, struct arena *arena,
                                          struct raster *raster, assay_error *error);

/* Scales the raster to `scaled` and keeps the centre of size `kept`, which must be no larger. */
MUST_USE assay_status raster_resample(struct raster *raster, struct extent scaled, struct extent kept,
                                      assay_image_filter filter, struct arena *arena, assay_error *error);

#endif
