#include "aot/toolchain/cache.h"

#include "aot/text.h"
#include "base/disk_cache.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGEST_ENTRY_BYTES = 512 << 10 };

static bool find_program(const char *name, struct arena *arena, struct stat *info) {
    if (strchr(name, '/'))
        return stat(name, info) == 0;
    for (const char *rest = getenv("PATH"); rest && *rest;) {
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
    if (*tools->user_flags || strpbrk(tools->compiler, " \t'\"") || !find_program(tools->compiler, arena, &compiler))
        return cache;
    cache.command =
        arena_format(arena, "%s %s\n%jd bytes, changed at %jd.%09ld\n", tools->compiler, tools->model_flags,
                     (intmax_t)compiler.st_size, (intmax_t)compiler.st_mtim.tv_sec, compiler.st_mtim.tv_nsec);
    cache.folder = cache.command ? disk_cache_open("objects", arena) : NULL;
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

bool cache_fetch(const struct cache *cache, struct bytes key, const char *object) {
    struct bytes content;
    return key.length > 0 && disk_cache_read(cache->folder, key, cache->arena, &content) &&
           file_create(object, &content, 1, NULL) == ASSAY_OK;
}

void cache_store(const struct cache *cache, struct bytes key, const char *object) {
    struct bytes content;
    if (key.length == 0 || file_map(object, &content, NULL) != ASSAY_OK)
        return;
    if (key.length + content.length <= LARGEST_ENTRY_BYTES)
        disk_cache_write(cache->folder, key, content);
    file_unmap(&content);
}
