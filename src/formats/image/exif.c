#include "formats/byte_order.h"
#include "formats/foreign.h"
#include "formats/image/picture.h"

enum { TIFF_HEADER = 8, ENTRY = 12, ORIENTATION_TAG = 0x112, SHORT_TYPE = 3, LAST_ORIENTATION = 8 };

unsigned exif_orientation(struct bytes exif) {
    bool big_endian = bytes_start_with(exif, "MM\0*", 4);
    if (exif.length < TIFF_HEADER || !(big_endian || bytes_start_with(exif, "II*\0", 4)))
        return UPRIGHT;
    uint64_t (*load)(const uint8_t *, size_t) = big_endian ? load_big_endian : load_little_endian;
    uint64_t directory = load(exif.data + 4, 4);
    if (directory + 2 > exif.length)
        return UPRIGHT;
    uint64_t remaining = load(exif.data + directory, 2);
    for (uint64_t at = directory + 2; remaining > 0 && at + ENTRY <= exif.length; remaining--, at += ENTRY) {
        const uint8_t *entry = exif.data + at;
        uint64_t value = load(entry + 8, 2);
        if (load(entry, 2) == ORIENTATION_TAG && load(entry + 2, 2) == SHORT_TYPE)
            return value >= UPRIGHT && value <= LAST_ORIENTATION ? (unsigned)value : UPRIGHT;
    }
    return UPRIGHT;
}
