/* The names of files. This stands on the C library alone, so that the program can share it. */
#ifndef BASE_PATH_H
#define BASE_PATH_H

#include <stdbool.h>
#include <string.h>
#include <strings.h>

/* With its dot, in either case. */
static inline bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

#endif
