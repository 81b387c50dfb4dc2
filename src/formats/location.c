#include "formats/location.h"

#include "base/file.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

assay_status check_location(const char *location, assay_error *error) {
    if (*location == '/')
        return FAIL(error, ASSAY_BAD_MODEL, "the location is an absolute path, but must lie in the model's folder");
    for (const char *part = location; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && memcmp(part, "..", 2) == 0)
            return FAIL(error, ASSAY_BAD_MODEL, "the location may not climb out of the model's folder with \"..\"");
        part += length;
    }
    return ASSAY_OK;
}

/* Of the first `length` bytes of a path: how many come before the last slash. */
static size_t parent_length(const char *path, size_t length) {
    const char *slash = memrchr(path, '/', length);
    return slash ? (size_t)(slash - path) : 0;
}

/* Whether `target` starts with the first `length` bytes of `folder`, and then with `rest`. */
static bool lies_in(const char *target, const char *folder, size_t length, const char *rest) {
    return strncmp(target, folder, length) == 0 && strncmp(target + length, rest, strlen(rest)) == 0;
}

/* The files under CACHE/REPOSITORY/snapshots are links to REPOSITORY/blobs, and from there perhaps to CACHE/blobs. */
static bool is_cached_blob(const char *target, const char *folder) {
    for (const char *part = folder; (part = strstr(part, "/snapshots/")); part++) {
        size_t repository = (size_t)(part - folder);
        if (lies_in(target, folder, repository, "/blobs/") ||
            lies_in(target, folder, parent_length(folder, repository), "/blobs/"))
            return true;
    }
    return false;
}

assay_status check_links(const char *path, const char *folder, const char *owner, assay_error *error) {
    char target[PATH_MAX], real_folder[PATH_MAX], real_owner[PATH_MAX];
    if (!folder) {
        const char *slash = strrchr(owner, '/');
        (void)snprintf(target, sizeof target, "%.*s.", slash ? (int)(slash + 1 - owner) : 0, owner);
    }
    if (!realpath(folder ? folder : target, real_folder) || !realpath(owner, real_owner) || !realpath(path, target))
        return fail_system(error, "open");
    size_t length = strcmp(real_folder, "/") == 0 ? 0 : strlen(real_folder);
    if (lies_in(target, real_folder, length, "/") || strcmp(target, real_folder) == 0 ||
        lies_in(target, real_owner, parent_length(real_owner, strlen(real_owner)), "/") ||
        is_cached_blob(target, real_folder))
        return ASSAY_OK;
    return FAIL(error, ASSAY_BAD_FILE,
                "a symbolic link leads out of the model's folder, to %s\n"
                "hint: if you trust it, put the file itself, or a hard link, in its place",
                target);
}
