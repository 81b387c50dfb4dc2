/* An .npz file is a zip archive of .npy files. zlib inflates and sums; it leaves the directory to us. */
#include "formats/numpy/numpy.h"

#include "base/memory.h"
#include "formats/byte_order.h"
#include "formats/foreign.h"
#include "formats/inflate.h"
#include "formats/limits.h"

#ifdef ASSAY_HAVE_ZLIB
#include <zlib.h>
#endif

/* The fixed part of each kind of record. */
enum { LOCAL_HEADER = 30, DIRECTORY_ENTRY = 46, END_RECORD = 22, ZIP64_LOCATOR = 20, ZIP64_END_RECORD = 56 };
enum { STORED = 0, DEFLATED = 8, ENCRYPTED_FLAG = 1, ZIP64_FIELD = 1 };
enum { LONGEST_COMMENT = 0xffff, NAMES_LISTED = 12 };

struct member {
    struct bytes name; /* without ".npy" */
    uint64_t flags, method, checksum, packed_size, size, offset;
};

struct directory {
    uint64_t next, remaining;
};

/* NULL unless a record of that length and signature lies at the offset. */
static const uint8_t *record_at(struct bytes file, uint64_t offset, size_t length, const char *signature) {
    bool fits = offset <= file.length && length <= file.length - offset;
    return fits && memcmp(file.data + offset, signature, 4) == 0 ? file.data + offset : NULL;
}

static assay_status fail_damaged(assay_error *error) {
    return FAIL(error, ASSAY_BAD_FILE, "the archive is damaged");
}

static assay_status find_directory(struct bytes file, struct directory *directory, assay_error *error) {
    for (size_t tail = END_RECORD; tail <= file.length && tail <= END_RECORD + LONGEST_COMMENT; tail++) {
        size_t offset = file.length - tail;
        const uint8_t *end = record_at(file, offset, END_RECORD, "PK\5\6");
        if (!end)
            continue;
        *directory = (struct directory){load_little_endian(end + 16, 4), load_little_endian(end + 10, 2)};
        const uint8_t *locator = record_at(file, offset - ZIP64_LOCATOR, ZIP64_LOCATOR, "PK\6\7");
        if (!locator)
            return ASSAY_OK;
        end = record_at(file, load_little_endian(locator + 8, 8), ZIP64_END_RECORD, "PK\6\6");
        if (!end)
            return fail_damaged(error);
        *directory = (struct directory){load_little_endian(end + 48, 8), load_little_endian(end + 32, 8)};
        return ASSAY_OK;
    }
    return FAIL(error, ASSAY_BAD_FILE, "the file is truncated: the directory at the end of the archive is missing");
}

/* Each 32-bit field that is all ones has its real value in the zip64 field, in this order. */
static void read_wide_sizes(struct bytes extra, struct member *member) {
    uint64_t *fields[] = {&member->size, &member->packed_size, &member->offset};
    for (size_t at = 0, end; at + 4 <= extra.length; at = end) {
        end = at + 4 + load_little_endian(extra.data + at + 2, 2);
        if (end > extra.length || load_little_endian(extra.data + at, 2) != ZIP64_FIELD)
            continue;
        for (size_t i = 0, value = at + 4; i < COUNT_OF(fields) && value + 8 <= end; i++) {
            if (*fields[i] == UINT32_MAX) {
                *fields[i] = load_little_endian(extra.data + value, 8);
                value += 8;
            }
        }
    }
}

static assay_status next_member(struct bytes file, struct directory *directory, struct member *member,
                                assay_error *error) {
    const uint8_t *entry = record_at(file, directory->next, DIRECTORY_ENTRY, "PK\1\2");
    if (!entry)
        return fail_damaged(error);
    size_t name_length = load_little_endian(entry + 28, 2), extra_length = load_little_endian(entry + 30, 2);
    directory->next += DIRECTORY_ENTRY + name_length + extra_length + load_little_endian(entry + 32, 2);
    directory->remaining--;
    if (directory->next > file.length)
        return fail_damaged(error);
    *member = (struct member){
        .name = {entry + DIRECTORY_ENTRY, name_length},
        .flags = load_little_endian(entry + 8, 2),
        .method = load_little_endian(entry + 10, 2),
        .checksum = load_little_endian(entry + 16, 4),
        .packed_size = load_little_endian(entry + 20, 4),
        .size = load_little_endian(entry + 24, 4),
        .offset = load_little_endian(entry + 42, 4),
    };
    read_wide_sizes((struct bytes){member->name.data + name_length, extra_length}, member);
    if (name_length >= 4 && memcmp(member->name.data + name_length - 4, ".npy", 4) == 0)
        member->name.length -= 4;
    return ASSAY_OK;
}

static assay_status find_member(struct bytes file, const char *name, struct member *member, assay_error *error) {
    struct directory directory;
    TRY(find_directory(file, &directory, error));
    if (directory.remaining == 0)
        return FAIL(error, ASSAY_BAD_FILE, "the archive is empty");
    for (struct directory walk = directory; walk.remaining > 0;) {
        TRY(next_member(file, &walk, member, error));
        if (name ? member->name.length == strlen(name) && bytes_start_with(member->name, name, strlen(name))
                 : directory.remaining == 1)
            return ASSAY_OK;
    }
    if (name)
        error_set(error, ASSAY_BAD_ARGUMENT, "the archive has no array \"%s\"; it holds", name);
    else
        error_set(error, ASSAY_BAD_ARGUMENT, "the archive holds several arrays:");
    for (int listed = 0; directory.remaining > 0 && listed < NAMES_LISTED; listed++) {
        TRY(next_member(file, &directory, member, error));
        error_append(error, "%s \"%.*s\"", listed ? "," : "", (int)member->name.length,
                     (const char *)member->name.data);
    }
    if (directory.remaining > 0)
        error_append(error, " and more");
    return ASSAY_BAD_ARGUMENT;
}

static assay_status unpack(const struct member *member, struct arena *arena, struct bytes *contents,
                           assay_error *error) {
    if (member->method == DEFLATED) {
        if (member->size / BEST_DEFLATE_RATIO > member->packed_size)
            return fail_damaged(error);
        TRY(check_unpacked_size(member->size, error));
        uint8_t *unpacked = arena_data(arena, member->size);
        if (!unpacked)
            return fail_no_memory(error);
        struct inflated inflated;
        TRY(inflate_bytes(*contents, BARE_DEFLATE, unpacked, member->size, &inflated, error));
        if (inflated.outcome != INFLATED_WHOLE || inflated.length != member->size)
            return fail_damaged(error);
        *contents = (struct bytes){unpacked, member->size};
    }
#ifdef ASSAY_HAVE_ZLIB
    if (crc32_z(0, contents->data, contents->length) != member->checksum)
        return FAIL(error, ASSAY_BAD_FILE, "the archive is damaged: the checksum does not match");
#endif
    return ASSAY_OK;
}

static assay_status read_member(struct bytes file, const struct member *member, assay_dtype opaque_dtype,
                                struct arena *arena, assay_tensor **tensor, assay_error *error) {
    if (member->flags & ENCRYPTED_FLAG)
        return FAIL(error, ASSAY_UNSUPPORTED, "it is encrypted");
    if (member->method != STORED && member->method != DEFLATED)
        return FAIL(error, ASSAY_UNSUPPORTED, "it is compressed by another method than deflate");
    const uint8_t *header = record_at(file, member->offset, LOCAL_HEADER, "PK\3\4");
    if (!header)
        return fail_damaged(error);
    size_t start =
        member->offset + LOCAL_HEADER + load_little_endian(header + 26, 2) + load_little_endian(header + 28, 2);
    if (start > file.length || member->packed_size > file.length - start)
        return fail_damaged(error);

    struct bytes contents = {file.data + start, member->packed_size};
    TRY(unpack(member, arena, &contents, error));
    if (!is_npy(contents))
        return FAIL(error, ASSAY_BAD_FILE, "it is not a NumPy array");
    return npy_read(contents, opaque_dtype, tensor, error);
}

bool is_npz(struct bytes file) {
    return bytes_start_with(file, "PK\3\4", 4) || bytes_start_with(file, "PK\5\6", 4);
}

assay_status npz_read(struct bytes file, const char *name, assay_dtype opaque_dtype, assay_tensor **tensor,
                      assay_error *error) {
    struct member member;
    TRY(find_member(file, name, &member, error));
    struct arena arena = {.allocator = &system_allocator};
    assay_status status = read_member(file, &member, opaque_dtype, &arena, tensor, error);
    arena_release(&arena);
    if (status != ASSAY_OK)
        error_prefix(error, "member \"%.*s\"", (int)member.name.length, (const char *)member.name.data);
    return status;
}
