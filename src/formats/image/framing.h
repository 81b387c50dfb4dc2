/* How a picture is fitted to the shape that a model declares. */
#ifndef FORMATS_IMAGE_FRAMING_H
#define FORMATS_IMAGE_FRAMING_H

#include "formats/image/raster.h"

struct framing {
    assay_shape shape; /* settled */
    size_t channels;
    bool channels_last;
    struct extent scaled, kept;
};

MUST_USE assay_status frame_picture(const struct picture *picture, const assay_image_options *options,
                                    struct framing *framing, assay_error *error);

#endif
