#include "formats/protobuf_writer.h"

#include <inttypes.h>
#include <string.h>

enum { LONGEST_VARINT = 10 };

/* One field: its tag and its scalar or length, then any contents. */
struct protobuf_piece {
    struct protobuf_piece *next;
    struct bytes contents;
    uint8_t head[2 * LONGEST_VARINT];
    uint8_t head_length;
};

static void append_varint(struct protobuf_piece *piece, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        piece->head[piece->head_length++] = (uint8_t)(value | 0x80);
    piece->head[piece->head_length++] = (uint8_t)value;
}

static void put(struct protobuf_message *message, uint32_t number, enum wire_type wire, uint64_t scalar,
                struct bytes contents) {
    struct protobuf_piece *piece = ARENA_NEW(message->arena, struct protobuf_piece);
    if (!piece) {
        message->out_of_memory = true;
        return;
    }
    append_varint(piece, (uint64_t)number << 3 | wire);
    if (wire == WIRE_VARINT || wire == WIRE_BYTES)
        append_varint(piece, scalar);
    else
        for (int shift = 0; shift < (wire == WIRE_FIXED32 ? 32 : 64); shift += 8)
            piece->head[piece->head_length++] = (uint8_t)(scalar >> shift);
    piece->contents = contents;
    *(message->last ? &message->last->next : &message->first) = piece;
    message->last = piece;
    message->length += piece->head_length + contents.length;
}

void protobuf_put_integer(struct protobuf_message *message, uint32_t number, int64_t value) {
    put(message, number, WIRE_VARINT, (uint64_t)value, (struct bytes){0});
}

void protobuf_put_float(struct protobuf_message *message, uint32_t number, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    put(message, number, WIRE_FIXED32, bits, (struct bytes){0});
}

void protobuf_put_bytes(struct protobuf_message *message, uint32_t number, struct bytes contents) {
    put(message, number, WIRE_BYTES, contents.length, contents);
}

void protobuf_put_string(struct protobuf_message *message, uint32_t number, const char *text) {
    protobuf_put_bytes(message, number, (struct bytes){(const uint8_t *)text, strlen(text)});
}

void protobuf_put_message(struct protobuf_message *message, uint32_t number, const struct protobuf_message *inner) {
    put(message, number, WIRE_BYTES, inner->length, (struct bytes){0});
    message->out_of_memory |= inner->out_of_memory;
    if (message->out_of_memory || !inner->first)
        return;
    message->last->next = inner->first;
    message->last = inner->last;
    message->length += inner->length;
}

void protobuf_put_field(struct protobuf_message *message, const struct protobuf_field *field) {
    put(message, field->number, field->wire, field->scalar,
        field->wire == WIRE_BYTES ? field->bytes : (struct bytes){0});
}

assay_status protobuf_finish(const struct protobuf_message *message, struct bytes *bytes, assay_error *error) {
    if (message->length > INT32_MAX)
        return FAIL(error, ASSAY_UNSUPPORTED, "the file would have %" PRIu64 " bytes, but its format ends at 2 GiB",
                    message->length);
    uint8_t *end = message->out_of_memory ? NULL : arena_data(message->arena, (size_t)message->length);
    if (!end)
        return fail_no_memory(error);
    *bytes = (struct bytes){end, (size_t)message->length};
    for (const struct protobuf_piece *piece = message->first; piece; piece = piece->next) {
        memcpy(end, piece->head, piece->head_length);
        end += piece->head_length;
        if (piece->contents.length)
            memcpy(end, piece->contents.data, piece->contents.length);
        end += piece->contents.length;
    }
    return ASSAY_OK;
}
