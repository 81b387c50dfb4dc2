/* Unpacking deflated bytes, where the build has zlib. */
#ifndef FORMATS_INFLATE_H
#define FORMATS_INFLATE_H

#include "base/file.h"

/* A header that promises more than this many bytes for each packed one lies. */
enum { BEST_DEFLATE_RATIO = 1032 };

enum packing { BARE_DEFLATE, GZIP };

struct inflated {
    size_t length;
    enum { INFLATED_WHOLE, INFLATED_HAS_MORE, INFLATED_TRUNCATED, INFLATED_DAMAGED } outcome;
};

bool is_gzip(struct bytes file);
/* Unpacks as much as `capacity` allows. It fails only for want of memory or of zlib. */
MUST_USE assay_status inflate_bytes(struct bytes packed, enum packing packing, uint8_t *contents, size_t capacity,
                                    struct inflated *inflated, assay_error *error);

#endif
