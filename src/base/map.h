/* A hash map from byte strings to pointers, in an arena. All zeros is an empty map. */
#ifndef BASE_MAP_H
#define BASE_MAP_H

#include "base/memory.h"

struct map {
    struct map_entry *entries;
    size_t count, capacity;
};

uint64_t hash_bytes(const void *bytes, size_t length);

/* NULL if the key is absent. */
void *map_get(const struct map *map, const void *key, size_t key_length);
/* Copies the key, and replaces any earlier value. False if memory has run out. */
MUST_USE bool map_put(struct map *map, struct arena *arena, const void *key, size_t key_length, void *value);

#endif
