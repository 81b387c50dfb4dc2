#include "aot/toolchain/cache.h"

#include "aot/text.h"
#include "base/map.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A key's hash picks one of so many files, and displaces what is there: so the cache is bounded without any upkeep. A
 * file holds the object's hash, the whole key and the object. */
enum { SLOTS = 512, LARGEST_ENTRY_BYTES = 512 << 10 };

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Its objects end up in the user's programs, so no one else may write there. */
static const char *make_private_folder(struct arena *arena) {
    const char *parent = variable("XDG_CACHE_HOME"), *home = variable("HOME");
    if (!parent || *parent != '/')
        parent = home ? arena_format(arena, "%s/.cache", home) : NULL;
    const char *folder = parent ? arena_format(arena, "%s/assay", parent) : NULL;
    if (!folder)
        return NULL;
    (void)mkdir(parent, 0700);
    (void)mkdir(folder, 0700);
    struct stat info;
    return stat(folder, &info) == 0 && info.st_uid == geteuid() && !(info.st_mode & (S_IWGRP | S_IWOTH)) ? folder
                                                                                                         : NULL;
}

static bool find_program(const char *name, struct arena *arena, struct stat *info) {
    if (strchr(name, '/'))
        return stat(name, info) == 0;
    for (const char *rest = variable("PATH"); rest && *rest;) {
        size_t length = strcspn(rest, ":");
        const char *path = arena_format(arena, "%.*s%s%s", (int)length, rest, length ? "/" : "", name);
        if (!path || (access(path, X_OK) == 0 && stat(path, info) == 0 && S_ISREG(info->st_mode)))
            return path;
        rest += length + (rest[length] == ':');
    }
    return false;
}

struct cache cache_open(const struct tools *tools, struct arena *arena) {
    struct cache cache = {.arena = arena};
    struct stat compiler;
    if (variable("ASSAY_NO_CACHE") || *tools->user_flags || strpbrk(tools->compiler, " \t'\"") ||
        !find_program(tools->compiler, arena, &compiler))
        return cache;
    cache.command =
        arena_format(arena, "%s %s\n%jd bytes, changed at %jd.%09ld\n", tools->compiler, tools->model_flags,
                     (intmax_t)compiler.st_size, (intmax_t)compiler.st_mtim.tv_sec, compiler.st_mtim.tv_nsec);
    cache.folder = cache.command ? make_private_folder(arena) : NULL;
    return cache;
}

static void append_file(struct text *key, const struct generated_file *file) {
    text_append(key, file->name, strlen(file->name) + 1);
    for (size_t i = 0; i < file->pieces.count; i++)
        text_append(key, file->pieces.items[i].data, file->pieces.items[i].length);
    text_append(key, "", 1);
}

/* Adds each header that the key includes, whether from the source or from another header. */
static void append_headers(struct text *key, const struct generated_code *code) {
    bool *is_added = ARENA_ARRAY(key->arena, bool, code->files.count);
    key->out_of_memory |= !is_added;
    for (size_t length = 0; !key->out_of_memory && length < key->length;) {
        length = key->length;
        for (size_t i = 0; i < code->files.count && !key->out_of_memory; i++) {
            const char *line = arena_format(key->arena, "#include \"%s\"", code->files.items[i].name);
            key->out_of_memory |= !line;
            if (line && !is_added[i] && memmem(key->data, key->length, line, strlen(line))) {
                is_added[i] = true;
                append_file(key, &code->files.items[i]);
            }
        }
    }
}

struct bytes cache_key(const struct cache *cache, const struct generated_code *code,
                       const struct generated_file *source) {
    /* Weights may lie in another file, and are no one's to keep. */
    if (!cache->folder || strstr(source->name, "_weights.c"))
        return (struct bytes){0};
    struct text key = {.arena = cache->arena};
    text_print(&key, "%s", cache->command);
    append_file(&key, source);
    append_headers(&key, code);
    return key.out_of_memory ? (struct bytes){0} : (struct bytes){(const uint8_t *)key.data, key.length};
}

static const char *slot_path(const struct cache *cache, struct bytes key, const char *suffix) {
    if (key.length == 0)
        return NULL;
    return arena_format(cache->arena, "%s/%03u%s", cache->folder, (unsigned)(hash_bytes(key.data, key.length) % SLOTS),
                        suffix);
}

bool cache_fetch(const struct cache *cache, struct bytes key, const char *object) {
    const char *path = slot_path(cache, key, "");
    struct bytes entry;
    if (!path || file_map(path, &entry, NULL) != ASSAY_OK)
        return false;
    size_t start = sizeof(uint64_t) + key.length;
    bool is_hit = entry.length > start && memcmp(entry.data + sizeof(uint64_t), key.data, key.length) == 0;
    if (is_hit) {
        /* The hash also fails if this key is only the start of the entry's. */
        struct bytes content = {entry.data + start, entry.length - start};
        uint64_t hash = hash_bytes(content.data, content.length);
        is_hit = memcmp(entry.data, &hash, sizeof hash) == 0 && file_create(object, &content, 1, NULL) == ASSAY_OK;
    }
    file_unmap(&entry);
    return is_hit;
}

void cache_store(const struct cache *cache, struct bytes key, const char *object) {
    const char *path = slot_path(cache, key, ""), *draft = slot_path(cache, key, ".new");
    struct bytes content;
    if (!path || !draft || file_map(object, &content, NULL) != ASSAY_OK)
        return;
    uint64_t hash = hash_bytes(content.data, content.length);
    const struct bytes pieces[] = {{(const uint8_t *)&hash, sizeof hash}, key, content};
    /* A draft that is in the way was abandoned, or else its writer loses no more than an entry. */
    if (key.length + content.length <= LARGEST_ENTRY_BYTES &&
        (file_create(draft, pieces, COUNT_OF(pieces), NULL) != ASSAY_OK || rename(draft, path) != 0))
        (void)unlink(draft);
    file_unmap(&content);
}
