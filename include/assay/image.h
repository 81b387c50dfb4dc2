/* Pictures as the inputs of a model: PNG, JPEG, PPM and PGM. */
#ifndef ASSAY_IMAGE_H
#define ASSAY_IMAGE_H

#include <assay/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { ASSAY_MAX_CHANNELS = 4 };

typedef enum assay_image_filter { ASSAY_BILINEAR = 0, ASSAY_BICUBIC = 1 } assay_image_filter;

/* No values, one for all channels, or one for each channel of the tensor, in the tensor's order. */
typedef struct assay_channel_values {
    size_t count;
    float values[ASSAY_MAX_CHANNELS];
} assay_channel_values;

typedef struct assay_image_options {
    size_t size;
    assay_dtype dtype; /* default: float32 */
    /* As the model declares it, with or without a batch axis; rank 2 is a batch of flattened pictures. The picture
     * settles what is open, and is repeated to fill a batch. */
    const assay_shape *shape;
    assay_layout layout; /* by default the channels lie where the shape has 1, 3 or 4 of them; first, if in doubt */
    bool bgr;

    /* By default the picture is scaled until it just covers the shape, and its centre is cut out. */
    size_t shorter_side; /* scale until the shorter side has this many pixels instead */
    bool stretch;        /* scale each side to the shape's, and cut nothing off */
    assay_image_filter filter;

    /* A sample p between 0 and 255 becomes, in float32 and in this order,
     *     v = (p - pixel_mean) / pixel_deviation * ((high - low) / 255) + low
     * and then (v - mean) / deviation. An integer type gets the nearest value that it can hold. */
    assay_channel_values pixel_mean, pixel_deviation;
    float low, high; /* both zero: 0 to 1 for floats, the whole range of int8 and uint16, otherwise 0 to 255 */
    assay_channel_values mean, deviation;
} assay_image_options;

/* Whether the file starts like a picture that assay_image_read knows, rather than like a tensor file. */
ASSAY_API bool assay_is_image(const char *path);

/* Release the tensor with assay_tensor_free. */
ASSAY_API assay_status assay_image_read(const char *path, const assay_image_options *options, assay_tensor **tensor,
                                        assay_error *error);

#ifdef __cplusplus
}
#endif

#endif
