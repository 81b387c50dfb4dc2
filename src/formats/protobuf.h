/* Reads the Protocol Buffers wire format in place. It knows no schema, copies nothing and never reads past the end. */
#ifndef FORMATS_PROTOBUF_H
#define FORMATS_PROTOBUF_H

#include "base/file.h"

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

enum protobuf_fault { PROTOBUF_SOUND, PROTOBUF_CUT_SHORT, PROTOBUF_MALFORMED };

/* After a fault a reader yields nothing more, so a loop over fields checks once, when it has ended. */
struct protobuf_reader {
    struct bytes rest;
    enum protobuf_fault fault;
};

struct protobuf_field {
    uint32_t number;
    enum wire_type wire;
    uint64_t scalar;    /* a varint, the bits of a fixed-width number, or the declared length of WIRE_BYTES */
    struct bytes bytes; /* the contents of WIRE_BYTES; otherwise the scalar's own encoding */
};

static inline struct protobuf_reader protobuf_open(struct bytes message) {
    return (struct protobuf_reader){.rest = message};
}

/* False at the end or at a fault. A field that is cut short still gives its number and wire type. */
bool protobuf_next(struct protobuf_reader *reader, struct protobuf_field *field);

/* Whether the field is number `number`. If it is, but has another wire type, that is a fault of the reader. */
bool protobuf_is(struct protobuf_reader *reader, const struct protobuf_field *field, uint32_t number,
                 enum wire_type wire);

/* Fails with ASSAY_BAD_FILE if the reader has met a fault. `what` names the message: "a tensor". */
MUST_USE assay_status protobuf_check(const struct protobuf_reader *reader, const char *what, assay_error *error);

/* The contents of the last WIRE_BYTES field of that number; no data if there is none. */
MUST_USE assay_status protobuf_find(struct bytes message, uint32_t number, struct bytes *contents, const char *what,
                                    assay_error *error);

/* The numbers of one repeated field, packed or not, however many pieces they come in. */
struct protobuf_repeated {
    struct protobuf_reader message, piece;
    uint32_t number;
    enum wire_type wire;
};

struct protobuf_repeated protobuf_repeated(struct bytes message, uint32_t number, enum wire_type wire);
/* False at the end or at a fault, which is left in `message`. */
bool protobuf_next_scalar(struct protobuf_repeated *repeated, uint64_t *scalar);

float protobuf_float(uint64_t scalar);

/* How often the field occurs before any damage. */
size_t protobuf_count(struct bytes message, uint32_t number);

#endif
