/* Object files of earlier compilations, by what they were made from. Nothing here can fail: whatever goes wrong, the
 * source is compiled again. */
#ifndef AOT_TOOLCHAIN_CACHE_H
#define AOT_TOOLCHAIN_CACHE_H

#include "aot/toolchain/tools.h"

struct cache {
    struct arena *arena;
    const char *folder;  /* NULL if there is no cache */
    const char *command; /* what stands for the compiler and its flags */
};

/* There is none if the user gives flags, since those may name other files to read or to write. */
struct cache cache_open(const struct tools *tools, struct arena *arena);
/* All that decides the source's object file; empty if that is not to be kept. */
struct bytes cache_key(const struct cache *cache, const struct generated_code *code,
                       const struct generated_file *source);
/* Whether it has written the file `object`. */
bool cache_fetch(const struct cache *cache, struct bytes key, const char *object);
void cache_store(const struct cache *cache, struct bytes key, const char *object);

#endif
