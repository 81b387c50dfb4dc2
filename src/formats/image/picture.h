/* A decoded picture, as its file stores it, and the decoders. */
#ifndef FORMATS_IMAGE_PICTURE_H
#define FORMATS_IMAGE_PICTURE_H

#include "base/file.h"
#include "base/memory.h"

enum { MAX_PIXELS = 1 << 28, UPRIGHT = 1 };

struct picture {
    size_t width, height;
    size_t channels;        /* grey, grey and alpha, RGB or RGBA */
    unsigned white;         /* the largest sample; past 255, a sample takes two bytes, the high one first */
    unsigned orientation;   /* as in Exif, from 1 to 8 */
    const uint8_t *samples; /* row by row, with the channels of a pixel together */
};

/* The samples lie in the arena or in the file. */
typedef assay_status decode_fn(struct bytes file, struct arena *arena, struct picture *picture, assay_error *error);

MUST_USE decode_fn decode_png, decode_jpeg, decode_netpbm;

/* A few bytes of header can claim any size, so decoders ask before they allocate. */
static inline assay_status check_picture_size(size_t width, size_t height, assay_error *error) {
    if (width == 0 || height == 0)
        return FAIL(error, ASSAY_BAD_INPUT, "a picture of %zux%zu has no pixels", width, height);
    if (width > MAX_PIXELS / height)
        return FAIL(error, ASSAY_UNSUPPORTED, "a picture of %zux%zu has more than 2^28 pixels", width, height);
    return ASSAY_OK;
}

/* From Exif data that starts at its TIFF header. UPRIGHT if it is absent or makes no sense, as viewers have it. */
unsigned exif_orientation(struct bytes exif);

#endif
