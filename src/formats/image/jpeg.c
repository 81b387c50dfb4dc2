/* JPEG through libjpeg-turbo. */
#include "formats/image/picture.h"

#ifdef ASSAY_HAVE_JPEG

#include "formats/foreign.h"

#include <setjmp.h>
#include <stdio.h> /* jpeglib.h needs FILE */

#include <jpeglib.h>

#include <jerror.h>

/* Encoders write a dozen scans or so. Each costs a pass over the picture, however few bytes it takes. */
enum { MAX_SCANS = 1000, EXIF_MARKER = JPEG_APP0 + 1 };

struct jpeg_reader {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr handlers;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    assay_status status;
    assay_error *error;
};

/* The library's own handlers print and exit. */
static void on_error(j_common_ptr jpeg) {
    struct jpeg_reader *reader = jpeg->client_data;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        reader->status = fail_no_memory(reader->error);
    else
        reader->status = FAIL(reader->error, ASSAY_BAD_FILE, "the JPEG picture cannot be decoded: %s",
                              jpeg->err->msg_code == JWRN_JPEG_EOF ? "the file is truncated" : message);
    longjmp(reader->escape, 1);
}

/* After a warning the library makes up the pixels that it lacks. Only quirks in the headers leave them all intact. */
static void on_message(j_common_ptr jpeg, int level) {
    const struct jpeg_reader *reader = jpeg->client_data;
    int code = jpeg->err->msg_code;
    bool harmless = code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL ||
                    (code == JWRN_EXTRANEOUS_DATA && reader->jpeg.input_scan_number == 0);
    if (level < 0 && !harmless)
        on_error(jpeg);
}

static void limit_scans(j_common_ptr jpeg) {
    struct jpeg_reader *reader = jpeg->client_data;
    if (reader->jpeg.input_scan_number > MAX_SCANS) {
        reader->status = FAIL(reader->error, ASSAY_UNSUPPORTED, "the JPEG picture has more than %d scans", MAX_SCANS);
        longjmp(reader->escape, 1);
    }
}

static unsigned jpeg_orientation(const struct jpeg_decompress_struct *jpeg) {
    static const char prefix[] = "Exif\0";
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
        if (bytes_start_with((struct bytes){marker->data, marker->data_length}, prefix, sizeof prefix))
            return exif_orientation((struct bytes){marker->data + sizeof prefix, marker->data_length - sizeof prefix});
    return UPRIGHT;
}

/* In place, with ideal inks. Adobe's files store the light that an ink lets through rather than its amount. */
static void cmyk_to_rgb(uint8_t *samples, size_t pixels, bool inverted) {
    unsigned flip = inverted ? 0 : UINT8_MAX;
    for (size_t i = 0; i < pixels; i++) {
        unsigned past_black = samples[4 * i + 3] ^ flip;
        for (size_t c = 0; c < 3; c++)
            samples[3 * i + c] = (uint8_t)(((samples[4 * i + c] ^ flip) * past_black + UINT8_MAX / 2) / UINT8_MAX);
    }
}

static assay_status read_picture(struct jpeg_reader *reader, struct bytes file, struct arena *arena,
                                 struct picture *picture) {
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &reader->progress;
    jpeg_mem_src(jpeg, file.data, file.length);
    jpeg_save_markers(jpeg, EXIF_MARKER, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    TRY(check_picture_size(jpeg->image_width, jpeg->image_height, reader->error));
    if (jpeg->out_color_space == JCS_UNKNOWN)
        return FAIL(reader->error, ASSAY_UNSUPPORTED, "the JPEG picture is not grey, colour or CMYK");
    jpeg_start_decompress(jpeg);

    size_t width = jpeg->output_width, height = jpeg->output_height, channels = (size_t)jpeg->output_components;
    uint8_t *samples = arena_data(arena, width * height * channels);
    if (!samples)
        return fail_no_memory(reader->error);
    while (jpeg->output_scanline < height) {
        JSAMPROW row = samples + jpeg->output_scanline * width * channels;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    if (jpeg->out_color_space == JCS_CMYK) {
        cmyk_to_rgb(samples, width * height, jpeg->saw_Adobe_marker);
        channels = 3;
    }
    *picture = (struct picture){width, height, channels, UINT8_MAX, jpeg_orientation(jpeg), samples};
    jpeg_finish_decompress(jpeg);
    return ASSAY_OK;
}

static assay_status read_guarded(struct jpeg_reader *reader, struct bytes file, struct arena *arena,
                                 struct picture *picture) {
    if (setjmp(reader->escape))
        return reader->status;
    return read_picture(reader, file, arena, picture);
}

assay_status decode_jpeg(struct bytes file, struct arena *arena, struct picture *picture, assay_error *error) {
    struct jpeg_reader reader = {.progress.progress_monitor = limit_scans, .error = error};
    reader.jpeg.err = jpeg_std_error(&reader.handlers);
    reader.jpeg.client_data = &reader;
    reader.handlers.error_exit = on_error;
    reader.handlers.emit_message = on_message;
    assay_status status = read_guarded(&reader, file, arena, picture);
    jpeg_destroy_decompress(&reader.jpeg);
    return status;
}

#else

assay_status decode_jpeg(struct bytes file, struct arena *arena, struct picture *picture, assay_error *error) {
    (void)file, (void)arena, (void)picture;
    return FAIL(error, ASSAY_UNSUPPORTED, "this build cannot read JPEG pictures: install libjpeg-dev and rebuild");
}

#endif
