#include "formats/inflate.h"

#include "formats/foreign.h"

bool is_gzip(struct bytes file) {
    return bytes_start_with(file, "\x1f\x8b\x08", 3);
}

#ifdef ASSAY_HAVE_ZLIB

#include <limits.h>
#include <zlib.h>

enum { GZIP_WRAPPER_BITS = 16 };

static uInt take_chunk(size_t *left) {
    size_t chunk = *left < UINT_MAX ? *left : UINT_MAX;
    *left -= chunk;
    return (uInt)chunk;
}

assay_status inflate_bytes(struct bytes packed, enum packing packing, uint8_t *contents, size_t capacity,
                           struct inflated *inflated, assay_error *error) {
    z_stream stream = {.next_in = (Bytef *)packed.data};
    stream.next_out = contents;
    if (inflateInit2(&stream, packing == GZIP ? MAX_WBITS + GZIP_WRAPPER_BITS : -MAX_WBITS) != Z_OK)
        return fail_no_memory(error);
    int result = Z_OK;
    while (result == Z_OK) {
        if (stream.avail_in == 0)
            stream.avail_in = take_chunk(&packed.length);
        if (stream.avail_out == 0)
            stream.avail_out = take_chunk(&capacity);
        result = inflate(&stream, Z_NO_FLUSH);
        /* Gzip files may be joined end to end. */
        struct bytes rest = {stream.next_in, stream.avail_in + packed.length};
        if (result == Z_STREAM_END && packing == GZIP && is_gzip(rest))
            result = inflateReset(&stream);
    }
    *inflated = (struct inflated){(size_t)(stream.next_out - contents), INFLATED_WHOLE};
    if (result == Z_BUF_ERROR)
        inflated->outcome = stream.avail_in ? INFLATED_HAS_MORE : INFLATED_TRUNCATED;
    else if (result != Z_STREAM_END)
        inflated->outcome = INFLATED_DAMAGED;
    inflateEnd(&stream);
    return result == Z_MEM_ERROR ? fail_no_memory(error) : ASSAY_OK;
}

#else

assay_status inflate_bytes(struct bytes packed, enum packing packing, uint8_t *contents, size_t capacity,
                           struct inflated *inflated, assay_error *error) {
    (void)packed, (void)packing, (void)contents, (void)capacity, (void)inflated;
    return FAIL(error, ASSAY_UNSUPPORTED, "this build cannot read compressed arrays: install zlib1g-dev and rebuild");
}

#endif
