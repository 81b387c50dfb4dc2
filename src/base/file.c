#include "base/file.h"

#include "base/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

assay_status fail_system(assay_error *error, const char *action) {
    int cause = errno;
    assay_status status = is_shortage(cause) ? ASSAY_NO_RESOURCES : ASSAY_BAD_FILE;
    return FAIL(error, status, "cannot %s: %s", action, strerror(cause));
}

static assay_status map_descriptor(int descriptor, struct bytes *mapping, assay_error *error) {
    struct stat info;
    if (fstat(descriptor, &info) != 0)
        return fail_system(error, "read");
    if (S_ISDIR(info.st_mode))
        return FAIL(error, ASSAY_BAD_FILE, "this is a folder, not a file");
    if (!S_ISREG(info.st_mode))
        return FAIL(error, ASSAY_BAD_FILE, "this is a pipe or a device, not a regular file");
    if (info.st_size == 0)
        return ASSAY_OK;
    void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return fail_system(error, "map");
    *mapping = (struct bytes){data, (size_t)info.st_size};
    return ASSAY_OK;
}

assay_status file_map(const char *path, struct bytes *mapping, assay_error *error) {
    *mapping = (struct bytes){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* opening a pipe must not wait for a writer */
    if (descriptor < 0)
        return fail_system(error, "open");
    assay_status status = map_descriptor(descriptor, mapping, error);
    close(descriptor);
    return status;
}

void file_unmap(struct bytes *mapping) {
    if (mapping->data)
        munmap((void *)mapping->data, mapping->length);
    *mapping = (struct bytes){0};
}

void mappings_give_back(const struct mapping_list *mappings, struct bytes bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < mappings->count; i++) {
        const struct bytes *mapping = &mappings->items[i];
        size_t offset = (uintptr_t)bytes.data - (uintptr_t)mapping->data, first = offset / page * page;
        if (offset < mapping->length && bytes.length <= mapping->length - offset)
            (void)madvise((void *)(mapping->data + first), offset + bytes.length - first, MADV_DONTNEED);
    }
}

static bool write_pieces(int descriptor, const struct bytes *pieces, size_t piece_count) {
    for (size_t i = 0; i < piece_count; i++)
        if (!write_all(descriptor, pieces[i].data, pieces[i].length))
            return false;
    return true;
}

assay_status file_create(const char *path, const struct bytes *pieces, size_t piece_count, assay_error *error) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return fail_system(error, "write");
    assay_status status = write_pieces(descriptor, pieces, piece_count) ? ASSAY_OK : fail_system(error, "write");
    return close(descriptor) == 0 || status != ASSAY_OK ? status : fail_system(error, "write");
}

assay_status file_write(const char *path, const struct bytes *pieces, size_t piece_count, assay_error *error) {
    struct draft draft;
    bool is_written = draft_open(&draft, path, 0666) && write_pieces(draft.descriptor, pieces, piece_count) &&
                      draft_sync(&draft) && draft_publish(&draft);
    draft_close(&draft);
    return is_written ? ASSAY_OK : fail_system(error, "write");
}
