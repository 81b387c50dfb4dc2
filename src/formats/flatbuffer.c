#include "formats/flatbuffer.h"

#include "formats/byte_order.h"
#include "formats/limits.h"

#include <string.h>

enum { VTABLE_HEADER_BYTES = 4, VTABLE_ENTRY_BYTES = 2, ALLOWANCE_PER_BYTE = 64, BASE_ALLOWANCE = 1 << 16 };

bool flat_has_identifier(struct bytes file, const char *identifier) {
    return file.length >= FLAT_OFFSET_BYTES + FLAT_IDENTIFIER_BYTES &&
           memcmp(file.data + FLAT_OFFSET_BYTES, identifier, FLAT_IDENTIFIER_BYTES) == 0;
}

struct flat_reader flat_reader_start(struct bytes file, struct arena *arena, assay_error *error) {
    return (struct flat_reader){.file = file,
                                .arena = arena,
                                .error = error,
                                .allowance = BASE_ALLOWANCE + (uint64_t)file.length * ALLOWANCE_PER_BYTE};
}

void flat_fail(struct flat_reader *reader, const char *format, ...) {
    if (reader->status != ASSAY_OK)
        return;
    reader->status = ASSAY_BAD_FILE;
    va_list arguments;
    va_start(arguments, format);
    error_set_v(reader->error, reader->status, format, arguments);
    va_end(arguments);
}

static bool holds(struct flat_reader *reader, uint64_t offset, uint64_t length) {
    if (offset > reader->file.length || length > reader->file.length - offset)
        flat_fail(reader, "the file is truncated or damaged: it refers to data beyond its %zu bytes",
                  reader->file.length);
    return reader->status == ASSAY_OK;
}

static bool pay(struct flat_reader *reader, uint64_t bytes) {
    if (bytes > reader->allowance)
        flat_fail(reader, "the file is damaged: it describes far more than its %zu bytes can hold",
                  reader->file.length);
    else
        reader->allowance -= bytes;
    return reader->status == ASSAY_OK;
}

void *flat_allocate(struct flat_reader *reader, size_t count, size_t item_size) {
    if (!pay(reader, (uint64_t)count * item_size))
        return NULL;
    void *items = arena_array(reader->arena, count ? count : 1, item_size);
    if (!items)
        reader->status = fail_no_memory(reader->error);
    return items;
}

struct bytes flat_range(struct flat_reader *reader, uint64_t offset, uint64_t length) {
    if (!holds(reader, offset, length))
        return (struct bytes){0};
    return (struct bytes){reader->file.data + offset, (size_t)length};
}

static uint64_t load(struct flat_reader *reader, uint64_t at, size_t width) {
    return holds(reader, at, width) ? load_little_endian(reader->file.data + at, width) : 0;
}

/* Where the offset at `at` leads. Every object starts with four bytes, and none starts at 0, which marks a failure. */
static size_t follow(struct flat_reader *reader, size_t at) {
    uint64_t offset = load(reader, at, FLAT_OFFSET_BYTES);
    if (offset == 0)
        flat_fail(reader, "the file is damaged: the offset at byte %zu leads nowhere", at);
    return holds(reader, at + offset, FLAT_OFFSET_BYTES) ? at + (size_t)offset : 0;
}

static struct flat_table table_at(struct flat_reader *reader, size_t at) {
    struct flat_table absent = {.reader = reader};
    if (at == 0)
        return absent;
    uint64_t vtable = (uint64_t)((int64_t)at - (int32_t)load(reader, at, FLAT_OFFSET_BYTES));
    size_t vtable_bytes = (size_t)load(reader, vtable, VTABLE_ENTRY_BYTES);
    if (vtable_bytes < VTABLE_HEADER_BYTES)
        flat_fail(reader, "the file is damaged: the table at byte %zu has no list of fields", at);
    if (!holds(reader, vtable, vtable_bytes) || !pay(reader, vtable_bytes))
        return absent;
    return (struct flat_table){reader, at, (size_t)vtable, (vtable_bytes - VTABLE_HEADER_BYTES) / VTABLE_ENTRY_BYTES};
}

struct flat_table flat_root(struct flat_reader *reader) {
    return table_at(reader, follow(reader, 0));
}

/* 0 if the field is absent. */
static size_t field_at(const struct flat_table *table, size_t slot) {
    if (slot >= table->slot_count)
        return 0;
    size_t entry = table->vtable + VTABLE_HEADER_BYTES + slot * VTABLE_ENTRY_BYTES;
    size_t offset = (size_t)load(table->reader, entry, VTABLE_ENTRY_BYTES);
    return offset ? table->at + offset : 0;
}

bool flat_has(const struct flat_table *table, size_t slot) {
    return field_at(table, slot) != 0;
}

uint64_t flat_unsigned(const struct flat_table *table, size_t slot, size_t width) {
    size_t at = field_at(table, slot);
    return at ? load(table->reader, at, width) : 0;
}

int64_t flat_signed(const struct flat_table *table, size_t slot, size_t width, int64_t fallback) {
    if (!flat_has(table, slot))
        return fallback;
    uint64_t sign = (uint64_t)1 << (8 * width - 1);
    return (int64_t)((flat_unsigned(table, slot, width) ^ sign) - sign);
}

float flat_float(const struct flat_table *table, size_t slot) {
    uint32_t bits = (uint32_t)flat_unsigned(table, slot, sizeof bits);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static size_t object_at(const struct flat_table *table, size_t slot) {
    size_t at = field_at(table, slot);
    return at ? follow(table->reader, at) : 0;
}

struct flat_table flat_child(const struct flat_table *table, size_t slot) {
    return table_at(table->reader, object_at(table, slot));
}

/* The items of a vector; no data if it is absent. */
static struct bytes vector_items(const struct flat_table *table, size_t slot, size_t width) {
    size_t at = object_at(table, slot);
    if (at == 0)
        return (struct bytes){0};
    return flat_range(table->reader, at + FLAT_OFFSET_BYTES, load(table->reader, at, FLAT_OFFSET_BYTES) * width);
}

struct flat_tables flat_children(const struct flat_table *table, size_t slot) {
    struct bytes items = vector_items(table, slot, FLAT_OFFSET_BYTES);
    size_t at = items.data ? (size_t)(items.data - table->reader->file.data) : 0;
    return (struct flat_tables){table->reader, at, items.length / FLAT_OFFSET_BYTES};
}

struct flat_table flat_item(const struct flat_tables *tables, size_t index) {
    return table_at(tables->reader, follow(tables->reader, tables->at + index * FLAT_OFFSET_BYTES));
}

struct bytes flat_bytes(const struct flat_table *table, size_t slot) {
    struct bytes bytes = vector_items(table, slot, 1);
    return pay(table->reader, bytes.length) ? bytes : (struct bytes){0};
}

const char *flat_string(const struct flat_table *table, size_t slot, const char *fallback) {
    struct flat_reader *reader = table->reader;
    struct bytes text = flat_bytes(table, slot);
    if (!text.data)
        return fallback;
    if (reader->status == ASSAY_OK)
        reader->status = check_name_length(text.length, reader->error);
    size_t end = (size_t)(text.data - reader->file.data) + text.length;
    if (load(reader, end, 1) != 0)
        flat_fail(reader, "the file is damaged: a string does not end at byte %zu, as it should", end);
    return reader->status == ASSAY_OK ? (const char *)text.data : fallback;
}

const void *flat_numbers(const struct flat_table *table, size_t slot, size_t width, size_t *count) {
    struct bytes items = vector_items(table, slot, width);
    void *copy = items.data ? flat_allocate(table->reader, items.length / width, width) : NULL;
    *count = copy ? items.length / width : 0;
    return copy ? memcpy(copy, items.data, items.length) : NULL;
}
