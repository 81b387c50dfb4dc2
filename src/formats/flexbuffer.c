#include "formats/flexbuffer.h"

#include "base/arithmetic.h"
#include "formats/byte_order.h"

#include <string.h>

enum {
    FLEX_INT = 1,
    FLEX_UINT,
    FLEX_FLOAT,
    FLEX_STRING = 5,
    FLEX_INDIRECT_INT,
    FLEX_INDIRECT_FLOAT = 8,
    FLEX_MAP,
    FLEX_VECTOR,
    FLEX_VECTOR_INT,
    FLEX_VECTOR_FLOAT = 13,
    FLEX_VECTOR_INT_2 = 16, /* then unsigned and float, and likewise for 3 and 4 elements */
    FLEX_VECTOR_FLOAT_4 = 24,
    FLEX_BLOB,
    FLEX_BOOL,
    FLEX_VECTOR_BOOL = 36
};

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

struct slot {
    uint64_t at, width, packed_type;
};

/* Gives int64 or float64, or ASSAY_NO_DTYPE for what is no number. */
static assay_dtype read_number(struct reader *reader, struct slot slot, union cell *number) {
    uint64_t type = slot.packed_type >> 2;
    if (type >= FLEX_INDIRECT_INT && type <= FLEX_INDIRECT_FLOAT) {
        slot.at = follow_offset(reader, slot.at, slot.width);
        slot.width = pointed_width(slot.packed_type);
        type -= FLEX_INDIRECT_INT - FLEX_INT;
    }
    uint64_t bits = read_unsigned(reader, slot.at, slot.width), sign = (uint64_t)1 << ((8 * slot.width - 1) % 64);
    union {
        uint32_t bits;
        float real;
    } narrow = {(uint32_t)bits};
    number->integer = (int64_t)(type == FLEX_INT ? (bits ^ sign) - sign : bits);
    if (type == FLEX_FLOAT && slot.width == sizeof(float))
        number->real = narrow.real;
    if (reader->failed)
        return ASSAY_NO_DTYPE;
    if (type == FLEX_FLOAT && slot.width >= sizeof(float))
        return ASSAY_FLOAT64;
    return type == FLEX_INT || type == FLEX_UINT || type == FLEX_BOOL ? ASSAY_INT64 : ASSAY_NO_DTYPE;
}

/* The elements of a map or a vector. Unless they share a type, their types follow them. */
struct elements {
    uint64_t first, width, count, shared_type;
};

static struct slot element(struct reader *reader, const struct elements *elements, uint64_t index) {
    uint64_t types = elements->first + elements->count * elements->width;
    return (struct slot){elements->first + index * elements->width, elements->width,
                         elements->shared_type ? elements->shared_type << 2 : read_unsigned(reader, types + index, 1)};
}

/* Their count comes before them, unless the slot's type tells it. */
static struct elements follow_elements(struct reader *reader, struct slot slot) {
    struct elements elements = {follow_offset(reader, slot.at, slot.width), pointed_width(slot.packed_type), 0, 0};
    uint64_t type = slot.packed_type >> 2;
    if (type >= FLEX_VECTOR_INT_2 && type <= FLEX_VECTOR_FLOAT_4) {
        elements.count = 2 + (type - FLEX_VECTOR_INT_2) / 3;
        elements.shared_type = FLEX_INT + (type - FLEX_VECTOR_INT_2) % 3;
        return elements;
    }
    if ((type >= FLEX_VECTOR_INT && type <= FLEX_VECTOR_FLOAT) || type == FLEX_VECTOR_BOOL)
        elements.shared_type = type - (FLEX_VECTOR_INT - FLEX_INT);
    elements.count = read_unsigned(reader, elements.first - elements.width, elements.width);
    reader->failed |= elements.first > reader->buffer.length || elements.count > reader->buffer.length - elements.first;
    elements.count = reader->failed ? 0 : elements.count;
    return elements;
}

struct root_map {
    struct elements values;
    uint64_t keys, key_width;
};

/* The buffer ends with the root, its type and its width. A map's values follow the offset of its keys, their width and
 * their count. What is no map has no values. */
static struct root_map open_root(struct reader *reader) {
    uint64_t end = reader->buffer.length, width = read_unsigned(reader, end - 1, 1);
    struct slot root = {end - 2 - width, width, read_unsigned(reader, end - 2, 1)};
    if (root.packed_type >> 2 != FLEX_MAP)
        return (struct root_map){0};
    struct root_map map = {.values = follow_elements(reader, root)};
    map.key_width = read_unsigned(reader, map.values.first - 2 * map.values.width, map.values.width);
    map.keys = follow_offset(reader, map.values.first - 3 * map.values.width, map.values.width);
    return map;
}

enum { MAX_KEY_BYTES = 1024 };

/* NULL if it is malformed. */
static const char *key_at(struct reader *reader, const struct root_map *map, uint64_t index) {
    uint64_t at = follow_offset(reader, map->keys + index * map->key_width, map->key_width);
    if (reader->failed || at >= reader->buffer.length)
        return NULL;
    const char *key = (const char *)reader->buffer.data + at;
    return memchr(key, 0, min_size(reader->buffer.length - (size_t)at, MAX_KEY_BYTES)) ? key : NULL;
}

bool flexbuffer_find_number(struct bytes buffer, const char *key, double *number) {
    struct reader reader = {buffer, false};
    struct root_map map = open_root(&reader);
    for (uint64_t i = 0; i < map.values.count; i++) {
        const char *found = key_at(&reader, &map, i);
        if (!found || strcmp(found, key) != 0)
            continue;
        union cell cell;
        assay_dtype dtype = read_number(&reader, element(&reader, &map.values, i), &cell);
        *number = cell_to_real(dtype, cell);
        return dtype != ASSAY_NO_DTYPE;
    }
    return false;
}

/* Mixed numbers become floats. */
static assay_dtype read_numbers(struct reader *reader, const struct elements *vector, union cell *cells) {
    assay_dtype common = vector->shared_type == FLEX_FLOAT ? ASSAY_FLOAT64 : ASSAY_INT64;
    for (uint64_t i = 0; i < vector->count; i++)
        if (read_number(reader, element(reader, vector, i), &cells[i]) == ASSAY_FLOAT64)
            common = ASSAY_FLOAT64;
    for (uint64_t i = 0; i < vector->count; i++) {
        assay_dtype dtype = read_number(reader, element(reader, vector, i), &cells[i]);
        if (dtype == ASSAY_NO_DTYPE)
            return dtype;
        if (dtype != common)
            cells[i].real = cell_to_real(dtype, cells[i]);
    }
    return common;
}

/* Entries may share their elements, so that reading them all could take without end: `budget` limits that. */
static bool read_value(struct reader *reader, struct slot slot, struct arena *arena, uint64_t *budget,
                       assay_tensor *value) {
    uint64_t type = slot.packed_type >> 2;
    bool is_text = type == FLEX_STRING || type == FLEX_BLOB;
    bool is_vector = is_text || (type >= FLEX_VECTOR && type <= FLEX_VECTOR_FLOAT_4) || type == FLEX_VECTOR_BOOL;
    struct elements vector = is_vector ? follow_elements(reader, slot) : (struct elements){.count = 1};
    if (reader->failed || vector.count > *budget)
        return true;
    *budget -= vector.count;
    value->shape = (assay_shape){is_vector, {(int64_t)vector.count}};
    value->data = arena_array(arena, (size_t)vector.count + 1, is_text ? 1 : sizeof(union cell));
    if (!value->data)
        return false;
    if (is_text) {
        memcpy(value->data, reader->buffer.data + vector.first, (size_t)vector.count);
        value->dtype = ASSAY_UINT8;
    } else {
        value->dtype = is_vector ? read_numbers(reader, &vector, value->data) : read_number(reader, slot, value->data);
    }
    return true;
}

enum { MAX_SHARING = 16 };

bool flexbuffer_read_map(struct bytes buffer, struct arena *arena, struct custom_attributes *entries) {
    struct reader reader = {buffer, false};
    struct root_map map = open_root(&reader);
    uint64_t budget = MAX_SHARING * (uint64_t)buffer.length;
    for (uint64_t i = 0; i < map.values.count; i++) {
        assay_attribute entry = {.name = key_at(&reader, &map, i)};
        if (entry.name && !read_value(&reader, element(&reader, &map.values, i), arena, &budget, &entry.value))
            return false;
        if (entry.value.dtype != ASSAY_NO_DTYPE && !LIST_PUSH(arena, entries, entry))
            return false;
    }
    return true;
}
