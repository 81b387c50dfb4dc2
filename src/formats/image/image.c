/* From a picture's file to a tensor: decode, frame, resample, normalise. */
#include "formats/foreign.h"
#include "formats/image/framing.h"
#include "graph/type.h"

#include <math.h>

static decode_fn *find_decoder(struct bytes file) {
    if (bytes_start_with(file, "\x89PNG", 4))
        return decode_png;
    if (bytes_start_with(file, "\xff\xd8\xff", 3) && file.length > 3 && file.data[3] >= 0xc0)
        return decode_jpeg;
    /* Two letters are a weak signature, which raw numbers might have: also ask for what must follow them. */
    if ((bytes_start_with(file, "P5", 2) || bytes_start_with(file, "P6", 2)) && file.length > 3 && file.data[2] &&
        file.data[3] && strchr(" \t\r\n#", file.data[2]) &&
        (file.data[2] == '#' || strchr(" \t\r\n#0123456789", file.data[3])))
        return decode_netpbm;
    return NULL;
}

bool assay_is_image(const char *path) {
    struct bytes file;
    bool recognised = file_map(path, &file, NULL) == ASSAY_OK && find_decoder(file);
    file_unmap(&file);
    return recognised;
}

static assay_status check_values(const assay_channel_values *list, const char *name, bool is_divisor, size_t channels,
                                 assay_error *error) {
    if (list->count > 1 && list->count != channels)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the %s has %zu values, but the input has %zu channel%s", name,
                    list->count, channels, channels == 1 ? "" : "s");
    for (size_t c = 0; c < list->count; c++)
        if (!isfinite(list->values[c]) || (is_divisor && list->values[c] == 0))
            return FAIL(error, ASSAY_BAD_ARGUMENT, "the %s cannot be %g", name, list->values[c]);
    return ASSAY_OK;
}

static assay_status check_options(const assay_image_options *options, assay_error *error) {
    if ((unsigned)options->layout > ASSAY_CHANNELS_LAST || (unsigned)options->filter > ASSAY_BICUBIC)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the layout or the filter is unknown");
    if (options->shorter_side > MAX_PIXELS)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "a side of %zu pixels is too long", options->shorter_side);
    if (options->shorter_side && options->stretch)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "a picture cannot be both stretched and resized by its shorter side");
    if (!isfinite(options->high - options->low))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the range must be finite");
    if (options->dtype == ASSAY_BOOL)
        return FAIL(error, ASSAY_BAD_INPUT, "a picture does not suit an input of type bool");
    return ASSAY_OK;
}

static void fill_in_defaults(assay_image_options *options) {
    if (options->dtype == ASSAY_NO_DTYPE)
        options->dtype = ASSAY_FLOAT32;
    if (options->low != 0 || options->high != 0)
        return;
    const struct dtype_traits *traits = dtype_traits(options->dtype);
    bool whole_range = options->dtype == ASSAY_INT8 || options->dtype == ASSAY_UINT16;
    options->low = whole_range ? (float)traits->lowest : 0;
    options->high = whole_range ? (float)traits->highest : (float)(traits->kind == KIND_FLOAT ? 1 : UINT8_MAX);
}

static float channel_value(const assay_channel_values *list, size_t channel, float absent) {
    return list->count == 0 ? absent : list->values[list->count == 1 ? 0 : channel];
}

/* The precision and the order of these operations are part of the interface. */
static float normalise(float sample, size_t channel, const assay_image_options *options) {
    float value = (sample - channel_value(&options->pixel_mean, channel, 0)) /
                  channel_value(&options->pixel_deviation, channel, 1);
    value = value * ((options->high - options->low) / UINT8_MAX) + options->low;
    return (value - channel_value(&options->mean, channel, 0)) / channel_value(&options->deviation, channel, 1);
}

static void fill_tensor(const struct raster *raster, bool channels_last, const assay_image_options *options,
                        assay_tensor *tensor) {
    size_t pixels = raster->size.width * raster->size.height, channels = raster->channels;
    size_t size = assay_dtype_size(tensor->dtype), total_bytes = shape_count(&tensor->shape) * size;
    if (total_bytes == 0)
        return;
    bool is_float = dtype_is_float(tensor->dtype);
    float per_level = (float)raster->white / UINT8_MAX;
    char *data = tensor->data;
    for (size_t c = 0; c < channels; c++) {
        size_t source = options->bgr && channels >= 3 && c < 3 ? 2 - c : c;
        for (size_t p = 0; p < pixels; p++) {
            float value = normalise((float)raster->samples[p * channels + source] / per_level, c, options);
            union cell cell = cell_from_real(tensor->dtype, is_float ? value : nearbyintf(value));
            cells_store(tensor->dtype, &cell, 1, data + (channels_last ? p * channels + c : c * pixels + p) * size);
        }
    }
    size_t picture_bytes = pixels * channels * size;
    for (size_t offset = picture_bytes; offset < total_bytes; offset += picture_bytes)
        memcpy(data + offset, data, picture_bytes);
}

static assay_status read_image(struct bytes file, const assay_image_options *options, struct arena *arena,
                               assay_tensor **tensor, assay_error *error) {
    decode_fn *decode = find_decoder(file);
    if (!decode) {
        TRY(refuse_foreign(file, "a picture that Assay reads", error));
        return FAIL(error, ASSAY_BAD_FILE, "this is no PNG, JPEG, binary PPM or binary PGM picture");
    }
    struct picture picture;
    struct framing framing;
    TRY(decode(file, arena, &picture, error));
    TRY(frame_picture(&picture, options, &framing, error));
    TRY(check_values(&options->pixel_mean, "pixel mean", false, framing.channels, error));
    TRY(check_values(&options->pixel_deviation, "pixel deviation", true, framing.channels, error));
    TRY(check_values(&options->mean, "mean", false, framing.channels, error));
    TRY(check_values(&options->deviation, "deviation", true, framing.channels, error));

    struct raster raster;
    TRY(raster_from_picture(&picture, framing.channels, arena, &raster, error));
    TRY(raster_resample(&raster, framing.scaled, framing.kept, options->filter, arena, error));
    TRY(assay_tensor_create(options->dtype, &framing.shape, tensor, error));
    fill_tensor(&raster, framing.channels_last, options, *tensor);
    return ASSAY_OK;
}

assay_status assay_image_read(const char *path, const assay_image_options *options, assay_tensor **tensor,
                              assay_error *error) {
    *tensor = NULL;
    assay_image_options ours;
    TRY(options_copy(&ours, sizeof ours, options, error));
    TRY(check_options(&ours, error));
    fill_in_defaults(&ours);

    struct arena arena = {.allocator = &system_allocator};
    struct bytes file;
    assay_status status = file_map(path, &file, error);
    if (status == ASSAY_OK)
        status = read_image(file, &ours, &arena, tensor, error);
    file_unmap(&file);
    arena_release(&arena);
    if (status != ASSAY_OK)
        error_prefix(error, "%s", path);
    return status;
}
