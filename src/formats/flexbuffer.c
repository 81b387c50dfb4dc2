#include "formats/flexbuffer.h"

#include "formats/byte_order.h"

#include <string.h>

enum { FLEX_INT = 1, FLEX_UINT, FLEX_FLOAT, FLEX_INDIRECT_INT = 6, FLEX_INDIRECT_FLOAT = 8, FLEX_MAP, FLEX_BOOL = 26 };

/* A read outside the buffer gives 0 and leaves the reader failed. A position that has wrapped round is outside too. */
struct reader {
    struct bytes buffer;
    bool failed;
};

static uint64_t read_unsigned(struct reader *reader, uint64_t at, uint64_t width) {
    reader->failed |= width < 1 || width > 8 || at > reader->buffer.length || width > reader->buffer.length - at;
    return reader->failed ? 0 : load_little_endian(reader->buffer.data + at, width);
}

/* Offsets point backwards. */
static uint64_t follow_offset(struct reader *reader, uint64_t at, uint64_t width) {
    return at - read_unsigned(reader, at, width);
}

/* A type byte holds the type, and the width of what the value points at. */
static uint64_t pointed_width(uint64_t packed_type) {
    return (uint64_t)1 << (packed_type & 3);
}

static bool read_number(struct reader *reader, uint64_t at, uint64_t width, uint64_t packed_type, double *number) {
    uint64_t type = packed_type >> 2;
    if (type >= FLEX_INDIRECT_INT && type <= FLEX_INDIRECT_FLOAT) {
        at = follow_offset(reader, at, width);
        width = pointed_width(packed_type);
        type -= FLEX_INDIRECT_INT - FLEX_INT;
    }
    uint64_t bits = read_unsigned(reader, at, width), sign = (uint64_t)1 << ((8 * width - 1) % 64);
    union {
        uint32_t bits;
        float real;
    } narrow = {(uint32_t)bits};
    if (type == FLEX_INT)
        *number = (double)(int64_t)((bits ^ sign) - sign);
    else if (type == FLEX_UINT || type == FLEX_BOOL)
        *number = (double)bits;
    else if (type == FLEX_FLOAT && width == sizeof(float))
        *number = narrow.real;
    else if (type == FLEX_FLOAT && width == sizeof(double))
        memcpy(number, &bits, sizeof *number);
    else
        return false;
    return !reader->failed;
}

static bool holds_key(struct bytes buffer, uint64_t at, const char *key) {
    size_t size = strlen(key) + 1;
    return at <= buffer.length && size <= buffer.length - at && memcmp(buffer.data + at, key, size) == 0;
}

/* The buffer ends with the root, its type and its width. A map's values follow the offset of its keys, their width and
 * their count, and are followed by their types. */
bool flexbuffer_find_number(struct bytes buffer, const char *key, double *number) {
    struct reader reader = {buffer, false};
    uint64_t end = buffer.length, root_width = read_unsigned(&reader, end - 1, 1);
    uint64_t root_type = read_unsigned(&reader, end - 2, 1), width = pointed_width(root_type);
    uint64_t values = follow_offset(&reader, end - 2 - root_width, root_width);
    uint64_t count = read_unsigned(&reader, values - width, width);
    uint64_t key_width = read_unsigned(&reader, values - 2 * width, width);
    uint64_t keys = follow_offset(&reader, values - 3 * width, width);
    if (root_type >> 2 != FLEX_MAP || count > end)
        return false;
    for (uint64_t i = 0; i < count && !reader.failed; i++)
        if (holds_key(buffer, follow_offset(&reader, keys + i * key_width, key_width), key))
            return read_number(&reader, values + i * width, width,
                               read_unsigned(&reader, values + count * width + i, 1), number);
    return false;
}
