/* PNG through libpng. Samples are taken as stored: gamma and colour profiles are ignored, as they are in training. */
#include "formats/image/picture.h"

#ifdef ASSAY_HAVE_PNG

#include <png.h>
#include <string.h>

struct png_reader {
    struct bytes unread;
    struct arena *arena;
    assay_error *error;
    bool out_of_memory; /* libpng calls that damage, or goes on without a chunk such as the orientation's */
};

static png_voidp allocate(png_structp png, png_alloc_size_t bytes) {
    struct png_reader *reader = png_get_mem_ptr(png);
    void *memory = memory_allocate(reader->arena->allocator, bytes);
    reader->out_of_memory |= !memory;
    return memory;
}

static void release(png_structp png, png_voidp memory) {
    const struct png_reader *reader = png_get_mem_ptr(png);
    memory_release(reader->arena->allocator, memory);
}

/* libpng's own handlers print, and abort if they find nowhere to jump. */
static void on_error(png_structp png, png_const_charp message) {
    struct png_reader *reader = png_get_error_ptr(png);
    error_set(reader->error, ASSAY_BAD_FILE, "the PNG picture is damaged: %s", message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp message) {
    (void)png, (void)message;
}

static void read_bytes(png_structp png, png_bytep destination, size_t length) {
    struct png_reader *reader = png_get_io_ptr(png);
    if (length > reader->unread.length)
        png_error(png, "the file is truncated");
    memcpy(destination, reader->unread.data, length);
    reader->unread.data += length;
    reader->unread.length -= length;
}

static unsigned png_orientation(png_structp png, png_infop info) {
#ifdef PNG_eXIf_SUPPORTED
    png_bytep exif;
    png_uint_32 length;
    if (png_get_eXIf_1(png, info, &length, &exif))
        return exif_orientation((struct bytes){exif, length});
#endif
    (void)png, (void)info;
    return UPRIGHT;
}

static assay_status read_picture(png_structp png, png_infop info, struct png_reader *reader, struct picture *picture) {
    png_set_read_fn(png, reader, read_bytes);
    png_read_info(png, info);
    size_t width = png_get_image_width(png, info), height = png_get_image_height(png, info);
    TRY(check_picture_size(width, height, reader->error));
    png_set_expand(png); /* palettes to RGB, low depths to 8 bits, a transparent colour to alpha */
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);

    size_t row_bytes = png_get_rowbytes(png, info);
    uint8_t *samples = arena_data(reader->arena, row_bytes * height);
    if (!samples)
        return fail_no_memory(reader->error);
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < height; y++)
            png_read_row(png, samples + y * row_bytes, NULL);
    png_read_end(png, info);
    *picture = (struct picture){
        .width = width,
        .height = height,
        .channels = png_get_channels(png, info),
        .white = png_get_bit_depth(png, info) == 16 ? UINT16_MAX : UINT8_MAX,
        .orientation = png_orientation(png, info),
        .samples = samples,
    };
    return ASSAY_OK;
}

static assay_status read_guarded(png_structp png, png_infop info, struct png_reader *reader, struct picture *picture) {
    if (setjmp(png_jmpbuf(png)))
        return ASSAY_BAD_FILE;
    return read_picture(png, info, reader, picture);
}

assay_status decode_png(struct bytes file, struct arena *arena, struct picture *picture, assay_error *error) {
    struct png_reader reader = {.unread = file, .arena = arena, .error = error};
    png_structp png =
        png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &reader, on_error, ignore_warning, &reader, allocate, release);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    assay_status status = info ? read_guarded(png, info, &reader, picture) : fail_no_memory(error);
    png_destroy_read_struct(&png, &info, NULL);
    return reader.out_of_memory ? fail_no_memory(error) : status;
}

#else

assay_status decode_png(struct bytes file, struct arena *arena, struct picture *picture, assay_error *error) {
    (void)file, (void)arena, (void)picture;
    return FAIL(error, ASSAY_UNSUPPORTED, "this build cannot read PNG pictures: install libpng-dev and rebuild");
}

#endif
