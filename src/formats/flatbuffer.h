/* Reading FlatBuffers from bytes that nobody has checked. After a failure every function returns what it would for an
 * absent field, so a caller tests the reader's status once, at the end. */
#ifndef FORMATS_FLATBUFFER_H
#define FORMATS_FLATBUFFER_H

#include "base/file.h"
#include "base/memory.h"

enum { FLAT_OFFSET_BYTES = 4, FLAT_IDENTIFIER_BYTES = 4 };

struct flat_reader {
    struct bytes file;
    struct arena *arena;
    assay_error *error;
    assay_status status;
    /* Many offsets may lead to one object, so a small file could describe a vast one. What is read is paid for here. */
    uint64_t allowance;
};

/* An absent table has no slots, and `at` is 0. */
struct flat_table {
    struct flat_reader *reader;
    size_t at, vtable, slot_count;
};

struct flat_tables {
    struct flat_reader *reader;
    size_t at, count;
};

bool flat_has_identifier(struct bytes file, const char *identifier);
struct flat_reader flat_reader_start(struct bytes file, struct arena *arena, assay_error *error);
/* Marks the file as invalid, unless an earlier failure stands. */
PRINTF_LIKE(2) void flat_fail(struct flat_reader *reader, const char *format, ...);
/* Zeroed items, within the allowance; NULL after a failure. */
void *flat_allocate(struct flat_reader *reader, size_t count, size_t item_size);
/* A range of the file, counted from its start. */
struct bytes flat_range(struct flat_reader *reader, uint64_t offset, uint64_t length);

struct flat_table flat_root(struct flat_reader *reader);
bool flat_has(const struct flat_table *table, size_t slot);
/* Extends the sign of a field of `width` bytes. */
int64_t flat_signed(const struct flat_table *table, size_t slot, size_t width, int64_t fallback);
/* The next two give 0 for an absent field. */
uint64_t flat_unsigned(const struct flat_table *table, size_t slot, size_t width);
float flat_float(const struct flat_table *table, size_t slot);

struct flat_table flat_child(const struct flat_table *table, size_t slot);
struct flat_tables flat_children(const struct flat_table *table, size_t slot);
struct flat_table flat_item(const struct flat_tables *tables, size_t index);

/* The next two borrow from the file. */
const char *flat_string(const struct flat_table *table, size_t slot, const char *fallback);
struct bytes flat_bytes(const struct flat_table *table, size_t slot);
/* An aligned copy of a vector of numbers; NULL if it is absent. */
const void *flat_numbers(const struct flat_table *table, size_t slot, size_t width, size_t *count);

#endif
