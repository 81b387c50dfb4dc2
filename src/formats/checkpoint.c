#include "formats/checkpoint.h"

#include "base/arithmetic.h"
#include "base/bits.h"
#include "formats/byte_order.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "floats are used as the file stores them");

static const char MAGIC[] = "ASSAYCKP";
enum { VERSION = 1, WORD = 8, CHECKSUM_BYTES = 4 };
enum { VERSION_AT = WORD, LENGTH_AT = 2 * WORD, CONTENTS_AT = 3 * WORD };

/* CRC-32. zlib has it too, but is optional. */
static uint32_t checksum(const struct bytes *pieces, size_t count) {
    uint32_t table[256], sum = UINT32_MAX;
    for (uint32_t i = 0; i < COUNT_OF(table); i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320U : 0);
    }
    for (const struct bytes *piece = pieces; piece < pieces + count; piece++)
        for (size_t i = 0; i < piece->length; i++)
            sum = sum >> 8 ^ table[(sum ^ piece->data[i]) & 0xff];
    return ~sum;
}

static size_t row_bytes(const struct saved_weight *weight) {
    return shape_count(&weight->shape) * sizeof(float);
}

/* ---- Writing ---- */

/* The pieces borrow the weights, which are so never copied. */
struct writer {
    struct arena *arena;
    struct LIST_OF(struct bytes) pieces;
    uint64_t length;
    bool out_of_memory;
};

static void put_bytes(struct writer *writer, const void *data, size_t length) {
    writer->out_of_memory |= !data || !LIST_PUSH(writer->arena, &writer->pieces, ((struct bytes){data, length}));
    writer->length += length;
}

static void put_words(struct writer *writer, const uint64_t *words, size_t count) {
    uint8_t *bytes = ARENA_ARRAY(writer->arena, uint8_t, (count * WORD));
    for (size_t i = 0; bytes && i < count; i++)
        store_little_endian(bytes + i * WORD, words[i], WORD);
    put_bytes(writer, bytes, count * WORD);
}

static void put_weight(struct writer *writer, const struct saved_weight *weight) {
    uint64_t words[ASSAY_MAX_RANK + 3] = {weight->kind, (uint64_t)weight->shape.rank};
    size_t count = 2;
    for (int axis = 0; axis < weight->shape.rank; axis++)
        words[count++] = (uint64_t)weight->shape.dims[axis];
    words[count++] = strlen(weight->name);
    put_words(writer, words, count);
    put_bytes(writer, weight->name, strlen(weight->name));
    for (size_t row = 0; row < MAX_SAVED_ROWS && weight->rows[row]; row++)
        put_bytes(writer, weight->rows[row], row_bytes(weight));
}

assay_status checkpoint_write(const struct checkpoint *checkpoint, const char *path, struct arena *arena,
                              assay_error *error) {
    struct writer writer = {.arena = arena};
    uint8_t envelope[CONTENTS_AT] = {0}, sum[CHECKSUM_BYTES] = {0}; /* filled in last */
    const uint64_t words[] = {checkpoint->optimizer,
                              checkpoint->batch,
                              checkpoint->seed,
                              checkpoint->shuffles,
                              checkpoint->steps,
                              checkpoint->position,
                              bits_of(checkpoint->first_rate),
                              bits_of(checkpoint->rate),
                              checkpoint->weights.count};
    put_bytes(&writer, envelope, sizeof envelope);
    put_words(&writer, words, COUNT_OF(words));
    for (size_t i = 0; i < checkpoint->weights.count; i++)
        put_weight(&writer, &checkpoint->weights.items[i]);
    put_bytes(&writer, sum, sizeof sum);
    if (writer.out_of_memory)
        return fail_no_memory(error);
    memcpy(envelope, MAGIC, WORD);
    store_little_endian(envelope + VERSION_AT, VERSION, WORD);
    store_little_endian(envelope + LENGTH_AT, writer.length, WORD);
    store_little_endian(sum, checksum(writer.pieces.items, writer.pieces.count - 1), sizeof sum);
    return file_write(path, writer.pieces.items, writer.pieces.count, error);
}

/* ---- Reading ---- */

/* What all versions have in common. */
static assay_status check_envelope(struct bytes file, assay_error *error) {
    if (file.length == 0 || memcmp(file.data, MAGIC, min_size(file.length, WORD)) != 0)
        return FAIL(error, ASSAY_BAD_FILE, "this is not a checkpoint%s", file.length ? "" : ": the file is empty");
    if (file.length < CONTENTS_AT + CHECKSUM_BYTES)
        return FAIL(error, ASSAY_BAD_FILE, "the checkpoint is truncated: it has only %zu bytes", file.length);
    uint64_t length = load_little_endian(file.data + LENGTH_AT, WORD);
    if (length != file.length)
        return FAIL(error, ASSAY_BAD_FILE, "the checkpoint is %s: it has %zu bytes, but should have %" PRIu64,
                    length > file.length ? "truncated" : "damaged", file.length, length);
    struct bytes summed = {file.data, file.length - CHECKSUM_BYTES};
    if (checksum(&summed, 1) != load_little_endian(file.data + summed.length, CHECKSUM_BYTES))
        return FAIL(error, ASSAY_BAD_FILE, "the checkpoint is damaged: the checksum does not match");
    uint64_t version = load_little_endian(file.data + VERSION_AT, WORD);
    if (version != VERSION)
        return FAIL(error, ASSAY_UNSUPPORTED,
                    "the checkpoint has version %" PRIu64 ", but this release reads version %d: use a newer Assay",
                    version, VERSION);
    return ASSAY_OK;
}

/* After a fault it yields nothing but zeros. */
struct reader {
    struct bytes rest;
    bool is_faulty;
};

static const uint8_t *take_bytes(struct reader *reader, uint64_t length) {
    reader->is_faulty |= length > reader->rest.length;
    if (reader->is_faulty)
        return NULL;
    const uint8_t *taken = reader->rest.data;
    reader->rest = (struct bytes){taken + length, reader->rest.length - length};
    return taken;
}

static uint64_t take_word(struct reader *reader, uint64_t largest) {
    const uint8_t *bytes = take_bytes(reader, WORD);
    uint64_t word = bytes ? load_little_endian(bytes, WORD) : 0;
    reader->is_faulty |= word > largest;
    return reader->is_faulty ? 0 : word;
}

/* Doubles that are finite and not negative have the lowest bit patterns. */
static double take_rate(struct reader *reader) {
    return real_of(take_word(reader, bits_of(DBL_MAX)));
}

/* False if memory has run out. */
static bool take_weight(struct reader *reader, struct arena *arena, struct checkpoint *checkpoint) {
    struct saved_weight weight = {.kind = (enum saved_kind)take_word(reader, SAVED_KIND_COUNT - 1)};
    weight.shape.rank = (int32_t)take_word(reader, ASSAY_MAX_RANK);
    for (int axis = 0; axis < weight.shape.rank; axis++)
        weight.shape.dims[axis] = (int64_t)take_word(reader, MAX_ELEMENTS);
    reader->is_faulty |= shape_check(&weight.shape, ASSAY_BAD_FILE, NULL) != ASSAY_OK;
    uint64_t name_length = take_word(reader, UINT64_MAX);
    const uint8_t *name = take_bytes(reader, name_length);
    if (!name)
        return true;
    size_t rows = weight.kind != SAVED_TRAINED ? 1 : checkpoint->optimizer == ASSAY_SGD ? 2 : 3;
    for (size_t row = 0; row < rows; row++)
        weight.rows[row] = take_bytes(reader, row_bytes(&weight));
    weight.name = arena_string(arena, (const char *)name, name_length);
    return weight.name && LIST_PUSH(arena, &checkpoint->weights, weight);
}

assay_status checkpoint_parse(struct bytes file, struct arena *arena, struct checkpoint *checkpoint,
                              assay_error *error) {
    TRY(check_envelope(file, error));
    struct reader reader = {.rest = {file.data + CONTENTS_AT, file.length - CONTENTS_AT - CHECKSUM_BYTES}};
    *checkpoint = (struct checkpoint){.optimizer = (assay_optimizer)take_word(&reader, ASSAY_ADAMW)};
    checkpoint->batch = take_word(&reader, UINT64_MAX);
    checkpoint->seed = take_word(&reader, UINT64_MAX);
    checkpoint->shuffles = take_word(&reader, 1) != 0;
    checkpoint->steps = take_word(&reader, INT64_MAX);
    checkpoint->position = take_word(&reader, INT64_MAX);
    checkpoint->first_rate = take_rate(&reader);
    checkpoint->rate = take_rate(&reader);
    for (uint64_t left = take_word(&reader, UINT64_MAX); left > 0 && !reader.is_faulty; left--)
        if (!take_weight(&reader, arena, checkpoint))
            return fail_no_memory(error);
    if (reader.is_faulty || reader.rest.length > 0)
        return FAIL(error, ASSAY_BAD_FILE, "the checkpoint is malformed near byte %zu",
                    (size_t)(reader.rest.data - file.data));
    return ASSAY_OK;
}
