/* Reading and writing whole files. Messages give the cause alone; the caller names the file. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include "base/memory.h"

struct bytes {
    const uint8_t *data;
    size_t length;
};

/* Maps a regular file read-only. An empty file gives no data and length 0. */
MUST_USE assay_status file_map(const char *path, struct bytes *mapping, assay_error *error);
void file_unmap(struct bytes *mapping);

struct mapping_list LIST_OF(struct bytes);

/* Gives back the memory behind `bytes`, if they lie in one of the mappings. They can still be read: the system then
 * fetches them from the file again. */
void mappings_give_back(const struct mapping_list *mappings, struct bytes bytes);

/* Writes the pieces to a temporary file and renames it, so that `path` is either whole or untouched. */
MUST_USE assay_status file_write(const char *path, const struct bytes *pieces, size_t piece_count, assay_error *error);
/* A new file in a temporary folder, which need not reach the disk. */
MUST_USE assay_status file_create(const char *path, const struct bytes *pieces, size_t piece_count, assay_error *error);

/* "cannot `action`", with the cause and the status that errno calls for. */
assay_status fail_system(assay_error *error, const char *action);

#endif
