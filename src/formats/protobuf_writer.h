/* Writes the Protocol Buffers wire format. A message is a chain of pieces that borrow their bytes, so that weights are
 * copied once, however deeply they are nested. */
#ifndef FORMATS_PROTOBUF_WRITER_H
#define FORMATS_PROTOBUF_WRITER_H

#include "base/memory.h"
#include "formats/protobuf.h"

/* Initialise with {.arena = ...}. Running out of memory is remembered, and reported by protobuf_finish. */
struct protobuf_message {
    struct arena *arena;
    struct protobuf_piece *first, *last;
    uint64_t length;
    bool out_of_memory;
};

void protobuf_put_integer(struct protobuf_message *message, uint32_t number, int64_t value);
void protobuf_put_float(struct protobuf_message *message, uint32_t number, float value);
void protobuf_put_bytes(struct protobuf_message *message, uint32_t number, struct bytes contents);
void protobuf_put_string(struct protobuf_message *message, uint32_t number, const char *text);
/* Uses `inner` up. */
void protobuf_put_message(struct protobuf_message *message, uint32_t number, const struct protobuf_message *inner);
/* A field as a reader gave it. */
void protobuf_put_field(struct protobuf_message *message, const struct protobuf_field *field);

/* Joins the pieces. Refuses a message that is too long for other readers. */
MUST_USE assay_status protobuf_finish(const struct protobuf_message *message, struct bytes *bytes, assay_error *error);

#endif
