#include "formats/flatbuffer_writer.h"

#include "base/arithmetic.h"
#include "formats/byte_order.h"

#include <string.h>

enum { VTABLE_HEADER_ENTRIES = 2, VTABLE_ENTRY_BYTES = 2, WIDEST_FIELD = 8 };

static void store(struct flat_writer *writer, size_t at, uint64_t bits, size_t width) {
    if (writer->data)
        store_little_endian(writer->data + at, bits, width);
}

/* Makes room for the four bytes that start every object, so that what follows them is aligned. */
static size_t start_object(struct flat_writer *writer, struct flat_link link, size_t alignment) {
    size_t at =
        round_up(writer->length + FLAT_OFFSET_BYTES, max_size(alignment, FLAT_OFFSET_BYTES)) - FLAT_OFFSET_BYTES;
    store(writer, link.at, at - link.at, FLAT_OFFSET_BYTES);
    writer->length = at + FLAT_OFFSET_BYTES;
    return at;
}

static void append(struct flat_writer *writer, const void *bytes, size_t length) {
    if (writer->data && bytes)
        memcpy(writer->data + writer->length, bytes, length);
    writer->length += length;
}

struct flat_link flat_write_header(struct flat_writer *writer, const char *identifier) {
    writer->length = FLAT_OFFSET_BYTES;
    append(writer, identifier, FLAT_IDENTIFIER_BYTES);
    return (struct flat_link){.wanted = true};
}

void flat_write_table(struct flat_writer *writer, struct flat_link link, struct flat_field *fields, size_t count) {
    if (!link.wanted)
        return;
    while (count > 0 && fields[count - 1].width == 0)
        count--;
    size_t alignment = 1;
    for (size_t slot = 0; slot < count; slot++)
        alignment = max_size(alignment, fields[slot].width);

    size_t vtable = round_up(writer->length, VTABLE_ENTRY_BYTES);
    size_t vtable_bytes = (VTABLE_HEADER_ENTRIES + count) * VTABLE_ENTRY_BYTES;
    writer->length = vtable + vtable_bytes;
    size_t table = start_object(writer, link, alignment);
    store(writer, table, table - vtable, FLAT_OFFSET_BYTES);

    /* With the widest first, every field is aligned. */
    for (size_t width = WIDEST_FIELD; width > 0; width /= 2)
        for (size_t slot = 0; slot < count; slot++) {
            if (fields[slot].width != width)
                continue;
            size_t at = writer->length;
            store(writer, at, fields[slot].bits, width);
            store(writer, vtable + (VTABLE_HEADER_ENTRIES + slot) * VTABLE_ENTRY_BYTES, at - table, VTABLE_ENTRY_BYTES);
            fields[slot].link = (struct flat_link){true, at};
            writer->length += width;
        }
    store(writer, vtable, vtable_bytes, VTABLE_ENTRY_BYTES);
    store(writer, vtable + VTABLE_ENTRY_BYTES, writer->length - table, VTABLE_ENTRY_BYTES);
}

static void write_vector(struct flat_writer *writer, struct flat_link link, const void *items, size_t count,
                         size_t width, size_t alignment) {
    if (!link.wanted)
        return;
    store(writer, start_object(writer, link, alignment), count, FLAT_OFFSET_BYTES);
    append(writer, items, count * width);
}

void flat_write_string(struct flat_writer *writer, struct flat_link link, const char *text) {
    if (!link.wanted)
        return;
    write_vector(writer, link, text, strlen(text), 1, 1);
    append(writer, "", 1);
}

void flat_write_numbers(struct flat_writer *writer, struct flat_link link, const void *items, size_t count,
                        size_t width) {
    write_vector(writer, link, items, count, width, width);
}

void flat_write_bytes(struct flat_writer *writer, struct flat_link link, struct bytes bytes, size_t alignment) {
    write_vector(writer, link, bytes.data, bytes.length, 1, alignment);
}

struct flat_link flat_write_links(struct flat_writer *writer, struct flat_link link, size_t count) {
    flat_write_numbers(writer, link, NULL, count, FLAT_OFFSET_BYTES);
    return (struct flat_link){link.wanted, writer->length - count * FLAT_OFFSET_BYTES};
}
