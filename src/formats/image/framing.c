#include "formats/image/framing.h"

#include "base/arithmetic.h"
#include "graph/type.h"

static bool is_channel_count(int64_t dim) {
    return dim == 1 || dim == 3 || dim == 4;
}

static size_t own_channels(const struct picture *picture) {
    return picture->channels >= 3 ? 3 : 1;
}

/* `dims` are the shape's last three. */
static bool has_channels_last(const int64_t dims[3], assay_layout layout) {
    if (layout != ASSAY_DEFAULT_LAYOUT)
        return layout == ASSAY_CHANNELS_LAST;
    if (is_channel_count(dims[0]))
        return false;
    return is_channel_count(dims[2]) || dims[0] != ASSAY_OPEN;
}

/* Both keep the proportions, rounding down as torchvision does. */
static struct extent with_width(struct extent size, size_t width) {
    return (struct extent){width, max_size(size.height * width / size.width, 1)};
}

static struct extent with_height(struct extent size, size_t height) {
    return (struct extent){max_size(size.width * height / size.height, 1), height};
}

/* A side of `wanted` is zero where the model leaves it open. */
static struct extent scaled_size(struct extent size, struct extent wanted, const assay_image_options *options) {
    if (options->shorter_side)
        return (size.width <= size.height ? with_width : with_height)(size, options->shorter_side);
    if (options->stretch || (!wanted.width && !wanted.height))
        return (struct extent){wanted.width ? wanted.width : size.width, wanted.height ? wanted.height : size.height};
    return size.width * wanted.height > size.height * wanted.width ? with_height(size, wanted.height)
                                                                   : with_width(size, wanted.width);
}

static assay_status frame_spatial(const struct picture *picture, const assay_image_options *options,
                                  struct framing *framing, assay_error *error) {
    int64_t *dims = framing->shape.dims + framing->shape.rank - 3;
    framing->channels_last = has_channels_last(dims, options->layout);
    int64_t *channels = framing->channels_last ? &dims[2] : &dims[0];
    int64_t *height = framing->channels_last ? &dims[0] : &dims[1], *width = height + 1;
    if (*channels == ASSAY_OPEN)
        *channels = (int64_t)own_channels(picture);
    if (!is_channel_count(*channels))
        return FAIL(error, ASSAY_BAD_INPUT, "a picture has 1, 3 or 4 channels, which does not suit shape %s%s",
                    shape_text(options->shape).text, options->layout ? " in that layout" : "");
    if (*width == 0 || *height == 0 || *width > MAX_PIXELS || *height > MAX_PIXELS)
        return FAIL(error, ASSAY_BAD_INPUT, "no picture can have shape %s", shape_text(options->shape).text);

    struct extent wanted = {(size_t)max_int(*width, 0), (size_t)max_int(*height, 0)};
    struct extent scaled = scaled_size(upright_size(picture), wanted, options);
    struct extent kept = {wanted.width ? wanted.width : scaled.width, wanted.height ? wanted.height : scaled.height};
    if (kept.width > scaled.width || kept.height > scaled.height)
        return FAIL(error, ASSAY_BAD_INPUT, "resized, the picture is %zu wide and %zu high: too small for shape %s",
                    scaled.width, scaled.height, shape_text(options->shape).text);
    TRY(check_picture_size(kept.width, kept.height, error));
    *width = (int64_t)kept.width;
    *height = (int64_t)kept.height;
    framing->channels = (size_t)*channels;
    framing->scaled = scaled;
    framing->kept = kept;
    return ASSAY_OK;
}

/* A row says nothing of height and width, so the picture must bring the right number of pixels. */
static assay_status frame_flat(const struct picture *picture, const assay_image_options *options,
                               struct framing *framing, assay_error *error) {
    struct extent size = scaled_size(upright_size(picture), (struct extent){0}, options);
    TRY(check_picture_size(size.width, size.height, error));
    int64_t *length = &framing->shape.dims[1], pixels = (int64_t)(size.width * size.height);
    if (*length == ASSAY_OPEN)
        *length = pixels * (int64_t)own_channels(picture);
    if (*length % pixels != 0 || !is_channel_count(*length / pixels))
        return FAIL(error, ASSAY_BAD_INPUT, "a picture of %zux%zu pixels does not flatten to a row of shape %s",
                    size.width, size.height, shape_text(options->shape).text);
    framing->channels = (size_t)(*length / pixels);
    framing->channels_last = options->layout == ASSAY_CHANNELS_LAST;
    framing->scaled = framing->kept = size;
    return ASSAY_OK;
}

assay_status frame_picture(const struct picture *picture, const assay_image_options *options, struct framing *framing,
                           assay_error *error) {
    static const assay_shape any_batch = {4, {ASSAY_OPEN, ASSAY_OPEN, ASSAY_OPEN, ASSAY_OPEN}};
    assay_image_options settled = *options;
    if (!options->shape || options->shape->rank == ASSAY_OPEN)
        settled.shape = &any_batch;
    *framing = (struct framing){.shape = *settled.shape};
    int rank = framing->shape.rank;
    if (rank < 2 || rank > 4)
        return FAIL(error, ASSAY_BAD_INPUT, "a picture does not suit an input of shape %s",
                    shape_text(settled.shape).text);
    if (rank != 3 && framing->shape.dims[0] == ASSAY_OPEN)
        framing->shape.dims[0] = 1;
    return (rank == 2 ? frame_flat : frame_spatial)(picture, &settled, framing, error);
}
