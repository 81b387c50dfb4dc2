/* The limits of docs/limits.md that several formats share. */
#ifndef FORMATS_LIMITS_H
#define FORMATS_LIMITS_H

#include "base/error.h"

enum { MAX_FILE_NODES = 1000000, MAX_NAME_MEBIBYTES = 1, MAX_UNPACKED_GIBIBYTES = 16 };

static inline assay_status check_node_count(size_t count, assay_error *error) {
    if (count > MAX_FILE_NODES)
        return FAIL(error, ASSAY_UNSUPPORTED, "the model has more than the limit of %d nodes", MAX_FILE_NODES);
    return ASSAY_OK;
}

static inline assay_status check_name_length(size_t bytes, assay_error *error) {
    if (bytes > (size_t)MAX_NAME_MEBIBYTES << 20)
        return FAIL(error, ASSAY_UNSUPPORTED, "a name of %zu bytes is longer than the limit of %d MiB", bytes,
                    MAX_NAME_MEBIBYTES);
    return ASSAY_OK;
}

static inline assay_status check_unpacked_size(size_t bytes, assay_error *error) {
    if (bytes > (uint64_t)MAX_UNPACKED_GIBIBYTES << 30)
        return FAIL(error, ASSAY_UNSUPPORTED,
                    "it would unpack to %zu bytes, more than the limit of %d GiB: store it uncompressed", bytes,
                    MAX_UNPACKED_GIBIBYTES);
    return ASSAY_OK;
}

#endif
