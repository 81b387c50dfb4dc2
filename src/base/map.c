#include "base/map.h"

#include <string.h>

struct map_entry {
    const void *key; /* NULL in a free entry */
    size_t key_length;
    uint64_t hash;
    void *value;
};

static uint64_t mix(uint64_t hash, const char *bytes, size_t length) {
    uint64_t word = 0;
    memcpy(&word, bytes, length);
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 32;
}

static uint64_t hash_with(uint64_t odd_factor, const void *bytes, size_t length) {
    uint64_t hash = length * odd_factor;
    size_t i = 0;
    for (; i + sizeof hash <= length; i += sizeof hash)
        hash = mix(hash, (const char *)bytes + i, sizeof hash) * odd_factor;
    if (i < length)
        hash = mix(hash, (const char *)bytes + i, length - i) * odd_factor;
    return (hash * 0x9e3779b97f4a7c15U) >> 16;
}

uint64_t hash_bytes(const void *bytes, size_t length) {
    return hash_with(1, bytes, length);
}

/* A file could choose names that collide under any fixed hash, but it cannot know where the library has been loaded. */
static uint64_t hash_key(const void *key, size_t length) {
    static const void *const OWN_ADDRESS = (const void *)&OWN_ADDRESS;
    return hash_with(hash_bytes((const void *)&OWN_ADDRESS, sizeof OWN_ADDRESS) | 1, key, length);
}

static struct map_entry *probe(const struct map *map, const void *key, size_t key_length, uint64_t hash) {
    for (size_t i = hash;; i++) {
        struct map_entry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && entry->key_length == key_length &&
                            (key_length == 0 || memcmp(entry->key, key, key_length) == 0)))
            return entry;
    }
}

void *map_get(const struct map *map, const void *key, size_t key_length) {
    return map->count ? probe(map, key, key_length, hash_key(key, key_length))->value : NULL;
}

static bool grow(struct map *map, struct arena *arena) {
    struct map larger = {.count = map->count, .capacity = map->capacity ? 4 * map->capacity : 16};
    larger.entries = ARENA_ARRAY(arena, struct map_entry, larger.capacity);
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const struct map_entry *entry = &map->entries[i];
        if (entry->key)
            *probe(&larger, entry->key, entry->key_length, entry->hash) = *entry;
    }
    *map = larger;
    return true;
}

bool map_put(struct map *map, struct arena *arena, const void *key, size_t key_length, void *value) {
    if (2 * map->count >= map->capacity && !grow(map, arena))
        return false;
    uint64_t hash = hash_key(key, key_length);
    struct map_entry *entry = probe(map, key, key_length, hash);
    if (!entry->key) {
        *entry = (struct map_entry){.key = arena_copy(arena, key, key_length), .key_length = key_length, .hash = hash};
        if (!entry->key)
            return false;
        map->count++;
    }
    entry->value = value;
    return true;
}
