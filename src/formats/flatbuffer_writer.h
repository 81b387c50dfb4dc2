/* Writing FlatBuffers from front to back: a parent first, with room for its links, and then each child, which fills its
 * link in. A writer without `data` only measures, so the same calls run twice and nothing ever grows or fails. */
#ifndef FORMATS_FLATBUFFER_WRITER_H
#define FORMATS_FLATBUFFER_WRITER_H

#include "formats/flatbuffer.h"

struct flat_writer {
    uint8_t *data; /* zeroed */
    size_t length;
};

/* The place of an offset that awaits its object. Writing to the link of an absent field does nothing. */
struct flat_link {
    bool wanted;
    size_t at;
};

/* All zeros is an absent field. */
struct flat_field {
    size_t width;
    uint64_t bits;
    struct flat_link link; /* set when the table is written */
};

static inline struct flat_field flat_scalar(size_t width, int64_t value, int64_t fallback) {
    return (struct flat_field){.width = value == fallback ? 0 : width, .bits = (uint64_t)value};
}

static inline struct flat_field flat_offset(bool present) {
    return (struct flat_field){.width = present ? FLAT_OFFSET_BYTES : 0};
}

/* Returns the root table's link. */
struct flat_link flat_write_header(struct flat_writer *writer, const char *identifier);
void flat_write_table(struct flat_writer *writer, struct flat_link link, struct flat_field *fields, size_t count);
void flat_write_string(struct flat_writer *writer, struct flat_link link, const char *text);
void flat_write_numbers(struct flat_writer *writer, struct flat_link link, const void *items, size_t count,
                        size_t width);
void flat_write_bytes(struct flat_writer *writer, struct flat_link link, struct bytes bytes, size_t alignment);
/* A vector of tables. Returns the link of the first. */
struct flat_link flat_write_links(struct flat_writer *writer, struct flat_link link, size_t count);

static inline struct flat_link flat_nth_link(struct flat_link first, size_t index) {
    return (struct flat_link){first.wanted, first.at + index * FLAT_OFFSET_BYTES};
}

#endif
