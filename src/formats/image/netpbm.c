/* Binary PGM (P5) and PPM (P6): the width, the height and the largest sample as text, then the samples. */
#include "formats/image/picture.h"

static bool is_blank(uint8_t c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* The next character of the header, where a comment counts as the line break that ends it; 0 at the file's end. */
static uint8_t next_character(struct bytes file, size_t *at) {
    if (*at < file.length && file.data[*at] == '#')
        while (*at < file.length && file.data[*at] != '\n' && file.data[*at] != '\r')
            ++*at;
    return *at < file.length ? file.data[(*at)++] : 0;
}

/* Also takes the one blank that must follow. */
static assay_status read_number(struct bytes file, size_t *at, size_t *number, assay_error *error) {
    uint8_t c = next_character(file, at);
    while (is_blank(c))
        c = next_character(file, at);
    for (*number = 0; c >= '0' && c <= '9' && *number <= MAX_PIXELS; c = next_character(file, at))
        *number = *number * 10 + (size_t)(c - '0');
    if (is_blank(c))
        return ASSAY_OK;
    return FAIL(error, ASSAY_BAD_FILE, "the picture's header is %s", *at == file.length ? "truncated" : "damaged");
}

assay_status decode_netpbm(struct bytes file, struct arena *arena, struct picture *picture, assay_error *error) {
    (void)arena;
    size_t at = 2, channels = file.data[1] == '6' ? 3 : 1, width, height, white;
    TRY(read_number(file, &at, &width, error));
    TRY(read_number(file, &at, &height, error));
    TRY(read_number(file, &at, &white, error));
    TRY(check_picture_size(width, height, error));
    if (white == 0 || white > UINT16_MAX)
        return FAIL(error, ASSAY_BAD_FILE, "the picture's largest sample, %zu, is outside 1 to 65535", white);
    size_t needed = width * height * channels * (white > UINT8_MAX ? 2 : 1);
    if (file.length - at < needed)
        return FAIL(error, ASSAY_BAD_FILE, "the file is truncated: %zux%zu pixels take %zu bytes, but %zu are there",
                    width, height, needed, file.length - at);
    *picture = (struct picture){width, height, channels, (unsigned)white, UPRIGHT, file.data + at};
    return ASSAY_OK;
}
