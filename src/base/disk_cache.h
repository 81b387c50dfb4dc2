/* What compilers have made, kept from one process to the next under a key that says all that went into it. Nothing here
 * can fail: whatever is amiss, the entry is missing. */
#ifndef BASE_DISK_CACHE_H
#define BASE_DISK_CACHE_H

#include "base/file.h"

/* Makes the folder of the cache `name`. NULL if caching is switched off, or others could write there. */
const char *disk_cache_open(const char *name, struct arena *arena);

/* False unless a whole entry has this very key. The content lies in `arena`. */
bool disk_cache_read(const char *folder, struct bytes key, struct arena *arena, struct bytes *content);
/* Makes room by removing what has gone unused for longest. */
void disk_cache_write(const char *folder, struct bytes key, struct bytes content);

#endif
