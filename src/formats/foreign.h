/* Naming what a file is when it is not what was asked for, such as the leftovers of a download gone wrong. */
#ifndef FORMATS_FOREIGN_H
#define FORMATS_FOREIGN_H

#include "base/file.h"

#include <string.h>

static inline bool bytes_start_with(struct bytes bytes, const void *prefix, size_t length) {
    return bytes.length >= length && memcmp(bytes.data, prefix, length) == 0;
}

/* Fails with ASSAY_BAD_FILE if the file is empty or has the signature of something else: `this is an HTML page, not
 * WANTED`, where `wanted` is like "a model". Call it once the formats that you do read have been ruled out. */
MUST_USE assay_status refuse_foreign(struct bytes file, const char *wanted, assay_error *error);

#endif
