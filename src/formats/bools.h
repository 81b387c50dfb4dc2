/* Kernels count on a bool being 0 or 1, where a file may hold any byte. */
#ifndef FORMATS_BOOLS_H
#define FORMATS_BOOLS_H

#include <stddef.h>
#include <stdint.h>

/* `to` may be `from`. */
static inline void copy_bools(uint8_t *to, const uint8_t *from, size_t count) {
    for (size_t i = 0; i < count; i++)
        to[i] = from[i] != 0;
}

#endif
