#include "formats/tflite/archive.h"

#include "base/arithmetic.h"
#include "formats/byte_order.h"

#include <string.h>

/* Places in the record that ends a zip, and in an entry of its directory. */
enum { END_DIRECTORY_BYTES = 12, END_DIRECTORY_OFFSET = 16, END_COMMENT_BYTES = 20, END_BYTES = 22 };
enum { ENTRY_TEXT_LENGTHS = 28, ENTRY_FILE_OFFSET = 42, ENTRY_BYTES = 46 };

struct directory {
    size_t start, end;
    /* The archive's start as its own offsets count, which may be from there or from the start of the model. */
    size_t first_offset;
    size_t archive_start;
};

static size_t load(struct bytes file, size_t at, size_t width) {
    return (size_t)load_little_endian(file.data + at, width);
}

/* After the fixed part come a name, extra fields and a comment. */
static size_t next_entry(struct bytes file, size_t entry) {
    size_t lengths = entry + ENTRY_TEXT_LENGTHS;
    return entry + ENTRY_BYTES + load(file, lengths, 2) + load(file, lengths + 2, 2) + load(file, lengths + 4, 2);
}

/* The record is followed by a comment, of the length that it names. */
static bool find_end(struct bytes file, size_t *end) {
    if (file.length < END_BYTES)
        return false;
    size_t last = file.length - END_BYTES;
    bool found = false;
    for (const uint8_t *at = file.data + last - min_size(last, UINT16_MAX);
         (at = memmem(at, (size_t)(file.data + last + 4 - at), "PK\5\6", 4)) != NULL; at++) {
        size_t place = (size_t)(at - file.data);
        if (load(file, place + END_COMMENT_BYTES, 2) == last - place) {
            *end = place;
            found = true;
        }
    }
    return found;
}

static bool find_directory(struct bytes file, struct directory *directory) {
    size_t end = 0;
    if (!find_end(file, &end) || load(file, end + END_DIRECTORY_BYTES, 4) > end)
        return false;
    size_t start = end - load(file, end + END_DIRECTORY_BYTES, 4);
    size_t directory_offset = load(file, end + END_DIRECTORY_OFFSET, 4), first_offset = directory_offset;
    for (size_t entry = start; entry != end; entry = next_entry(file, entry)) {
        if (entry + ENTRY_BYTES > end || memcmp(file.data + entry, "PK\1\2", 4) != 0)
            return false;
        first_offset = min_size(first_offset, load(file, entry + ENTRY_FILE_OFFSET, 4));
    }
    *directory = (struct directory){start, end, first_offset, start - (directory_offset - first_offset)};
    return directory_offset - first_offset <= start;
}

struct bytes archive_find(struct bytes file) {
    struct directory directory;
    if (!find_directory(file, &directory))
        return (struct bytes){0};
    return (struct bytes){file.data + directory.archive_start, file.length - directory.archive_start};
}

void archive_append(struct bytes archive, uint8_t *file, size_t position) {
    struct directory directory;
    if (!find_directory(archive, &directory))
        return;
    uint8_t *copy = memcpy(file + position, archive.data, archive.length);
    for (size_t entry = directory.start; entry != directory.end; entry = next_entry(archive, entry)) {
        size_t at = entry + ENTRY_FILE_OFFSET;
        store_little_endian(copy + at, position + load(archive, at, 4) - directory.first_offset, 4);
    }
    store_little_endian(copy + directory.end + END_DIRECTORY_OFFSET, position + directory.start, 4);
}
