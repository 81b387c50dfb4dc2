/* A 64-bit hash, to tell runs apart. It is no defence against forgery. */
#ifndef CLI_DIGEST_H
#define CLI_DIGEST_H

#include <stdint.h>
#include <string.h>

static inline uint64_t digest_number(uint64_t digest, uint64_t number) {
    digest = (digest ^ number) * 0x9e3779b97f4a7c15U + 1;
    return digest ^ digest >> 32;
}

static inline uint64_t digest_bytes(uint64_t digest, const void *bytes, size_t length) {
    uint64_t word;
    size_t at = 0;
    for (; length - at >= sizeof word; at += sizeof word) {
        memcpy(&word, (const char *)bytes + at, sizeof word);
        digest = digest_number(digest, word);
    }
    for (; at < length; at++)
        digest = digest_number(digest, ((const uint8_t *)bytes)[at]);
    return digest_number(digest, length);
}

#endif
