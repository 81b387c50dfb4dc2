#include "base/disk_cache.h"

#include "base/map.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_BYTES = 256 << 20, MOST_FILES = 2048, NAME_DIGITS = 12 };

static const char MAGIC[8] = "AssayC1", EXTENSION[] = ".entry";

/* The key and the content follow it. */
struct header {
    char magic[sizeof MAGIC];
    uint64_t key_bytes, content_bytes, content_hash;
};

static char *folder_path(const char *name, struct arena *arena) {
    const char *veto = getenv("ASSAY_NO_CACHE");
    if (veto && *veto)
        return NULL;
    const char *chosen = getenv("ASSAY_CACHE_DIR"), *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (chosen)
        return *chosen ? arena_format(arena, "%s/%s", chosen, name) : NULL;
    if (caches && *caches == '/')
        return arena_format(arena, "%s/assay/%s", caches, name);
    return home && *home == '/' ? arena_format(arena, "%s/.cache/assay/%s", home, name) : NULL;
}

const char *disk_cache_open(const char *name, struct arena *arena) {
    char *path = folder_path(name, arena);
    if (!path)
        return NULL;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
    (void)mkdir(path, S_IRWXU);
    /* Entries are code that will be run, and a checksum does not tell who wrote it. */
    struct stat info;
    bool is_private = stat(path, &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
                      !(info.st_mode & (S_IWGRP | S_IWOTH));
    return is_private ? path : NULL;
}

static const char *file_path(const char *folder, struct bytes key, struct arena *arena) {
    return arena_format(arena, "%s/%0*" PRIx64 "%s", folder, NAME_DIGITS, hash_bytes(key.data, key.length), EXTENSION);
}

static struct header header_of(struct bytes key, struct bytes content) {
    struct header header = {.key_bytes = key.length,
                            .content_bytes = content.length,
                            .content_hash = hash_bytes(content.data, content.length)};
    memcpy(header.magic, MAGIC, sizeof MAGIC);
    return header;
}

static bool holds(struct bytes file, struct bytes key, struct bytes *content) {
    size_t start = sizeof(struct header) + key.length;
    if (file.length < start || memcmp(file.data + sizeof(struct header), key.data, key.length) != 0)
        return false;
    *content = (struct bytes){file.data + start, file.length - start};
    struct header expected = header_of(key, *content);
    return memcmp(file.data, &expected, sizeof expected) == 0;
}

bool disk_cache_read(const char *folder, struct bytes key, struct arena *arena, struct bytes *content) {
    const char *path = file_path(folder, key, arena);
    struct bytes file, inside;
    if (!path || file_map(path, &file, NULL) != ASSAY_OK)
        return false;
    uint8_t *copy = holds(file, key, &inside) ? arena_data(arena, inside.length) : NULL;
    if (copy) {
        *content = (struct bytes){memcpy(copy, inside.data, inside.length), inside.length};
        (void)utimensat(AT_FDCWD, path, NULL, 0);
    }
    file_unmap(&file);
    return copy != NULL;
}

struct resident {
    const char *name;
    time_t last_use;
    uint64_t bytes;
};

static int latest_first(const void *left, const void *right) {
    time_t a = ((const struct resident *)left)->last_use, b = ((const struct resident *)right)->last_use;
    return (a < b) - (a > b);
}

/* What a writer that was killed has left behind starts in the same way. */
static bool is_ours(const char *name) {
    return strspn(name, "0123456789abcdef") == NAME_DIGITS &&
           strncmp(name + NAME_DIGITS, EXTENSION, strlen(EXTENSION)) == 0;
}

static void make_room(const char *folder, uint64_t bytes, struct arena *arena) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    struct LIST_OF(struct resident) residents = {0};
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat info;
        if (!is_ours(entry->d_name) || fstatat(dirfd(listing), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        struct resident resident = {arena_format(arena, "%s", entry->d_name), info.st_mtime, (uint64_t)info.st_size};
        if (!resident.name || !LIST_PUSH(arena, &residents, resident))
            break;
    }
    if (residents.count > 1)
        qsort(residents.items, residents.count, sizeof *residents.items, latest_first);
    uint64_t total = bytes;
    for (size_t i = 0; i < residents.count; i++) {
        total += residents.items[i].bytes;
        if (total > MOST_BYTES || i + 1 >= MOST_FILES)
            (void)unlinkat(dirfd(listing), residents.items[i].name, 0);
    }
    closedir(listing);
}

void disk_cache_write(const char *folder, struct bytes key, struct bytes content) {
    struct arena arena = {.allocator = &system_allocator};
    const struct header header = header_of(key, content);
    const struct bytes pieces[] = {{(const uint8_t *)&header, sizeof header}, key, content};
    const char *path = file_path(folder, key, &arena);
    uint64_t bytes = sizeof header + header.key_bytes + header.content_bytes;
    if (path && bytes <= MOST_BYTES) {
        make_room(folder, bytes, &arena);
        assay_status status = file_write(path, pieces, COUNT_OF(pieces), NULL);
        (void)status; /* the next reader will do without */
    }
    arena_release(&arena);
}
