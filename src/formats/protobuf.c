#include "formats/protobuf.h"

#include <string.h>

enum { MAX_FIELD_NUMBER = (1 << 29) - 1 };

static bool fail(struct protobuf_reader *reader, enum protobuf_fault fault) {
    reader->fault = fault;
    return false;
}

static bool take(struct protobuf_reader *reader, uint64_t length, struct bytes *taken) {
    if (length > reader->rest.length)
        return fail(reader, PROTOBUF_CUT_SHORT);
    *taken = (struct bytes){reader->rest.data, (size_t)length};
    reader->rest.data += length;
    reader->rest.length -= (size_t)length;
    return true;
}

static bool read_varint(struct protobuf_reader *reader, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        struct bytes byte;
        if (!take(reader, 1, &byte))
            return false;
        *value |= (uint64_t)(*byte.data & 0x7f) << shift;
        if (*byte.data < 0x80)
            return true;
    }
    return fail(reader, PROTOBUF_MALFORMED);
}

static bool read_scalar(struct protobuf_reader *reader, enum wire_type wire, uint64_t *value) {
    if (wire == WIRE_VARINT)
        return read_varint(reader, value);
    struct bytes bytes;
    if (!take(reader, wire == WIRE_FIXED32 ? 4 : 8, &bytes))
        return false;
    *value = 0;
    for (size_t i = 0; i < bytes.length; i++)
        *value |= (uint64_t)bytes.data[i] << 8 * i;
    return true;
}

bool protobuf_next(struct protobuf_reader *reader, struct protobuf_field *field) {
    *field = (struct protobuf_field){0};
    uint64_t tag;
    if (reader->fault || reader->rest.length == 0 || !read_varint(reader, &tag))
        return false;
    uint64_t number = tag >> 3, wire = tag & 7;
    if (number == 0 || number > MAX_FIELD_NUMBER || (wire > WIRE_BYTES && wire != WIRE_FIXED32))
        return fail(reader, PROTOBUF_MALFORMED);
    field->number = (uint32_t)number;
    field->wire = (enum wire_type)wire;
    if (wire == WIRE_BYTES)
        return read_varint(reader, &field->scalar) && take(reader, field->scalar, &field->bytes);

    struct bytes before = reader->rest;
    if (!read_scalar(reader, field->wire, &field->scalar))
        return false;
    field->bytes = (struct bytes){before.data, before.length - reader->rest.length};
    return true;
}

bool protobuf_is(struct protobuf_reader *reader, const struct protobuf_field *field, uint32_t number,
                 enum wire_type wire) {
    return field->number == number && (field->wire == wire || fail(reader, PROTOBUF_MALFORMED));
}

assay_status protobuf_check(const struct protobuf_reader *reader, const char *what, assay_error *error) {
    if (reader->fault == PROTOBUF_CUT_SHORT)
        return FAIL(error, ASSAY_BAD_FILE, "the file is truncated or damaged: %s ends in the middle of a field", what);
    if (reader->fault)
        return FAIL(error, ASSAY_BAD_FILE, "the file is damaged: %s has a malformed field", what);
    return ASSAY_OK;
}

assay_status protobuf_find(struct bytes message, uint32_t number, struct bytes *contents, const char *what,
                           assay_error *error) {
    *contents = (struct bytes){0};
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);)
        if (protobuf_is(&reader, &field, number, WIRE_BYTES))
            *contents = field.bytes;
    return protobuf_check(&reader, what, error);
}

struct protobuf_repeated protobuf_repeated(struct bytes message, uint32_t number, enum wire_type wire) {
    return (struct protobuf_repeated){.message = protobuf_open(message), .number = number, .wire = wire};
}

bool protobuf_next_scalar(struct protobuf_repeated *repeated, uint64_t *scalar) {
    /* A lone scalar's encoding is also that of a packed run of one, so both read alike. */
    while (repeated->piece.rest.length == 0) {
        struct protobuf_field field;
        if (!protobuf_next(&repeated->message, &field))
            return false;
        enum wire_type expected = field.wire == WIRE_BYTES ? WIRE_BYTES : repeated->wire;
        if (protobuf_is(&repeated->message, &field, repeated->number, expected))
            repeated->piece = protobuf_open(field.bytes);
    }
    return read_scalar(&repeated->piece, repeated->wire, scalar) || fail(&repeated->message, repeated->piece.fault);
}

float protobuf_float(uint64_t scalar) {
    uint32_t bits = (uint32_t)scalar;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

size_t protobuf_count(struct bytes message, uint32_t number) {
    struct protobuf_reader reader = protobuf_open(message);
    size_t count = 0;
    for (struct protobuf_field field; protobuf_next(&reader, &field);)
        count += field.number == number;
    return count;
}
