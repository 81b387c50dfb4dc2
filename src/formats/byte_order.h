/* Unsigned integers of up to eight bytes, at any alignment. The caller checks the bounds. */
#ifndef FORMATS_BYTE_ORDER_H
#define FORMATS_BYTE_ORDER_H

#include <stddef.h>
#include <stdint.h>

static inline uint64_t load_little_endian(const uint8_t *bytes, size_t width) {
    uint64_t value = 0;
    for (size_t i = 0; i < width; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

static inline void store_little_endian(uint8_t *bytes, uint64_t value, size_t width) {
    for (size_t i = 0; i < width; i++)
        bytes[i] = (uint8_t)(value >> (8 * i));
}

static inline uint64_t load_big_endian(const uint8_t *bytes, size_t width) {
    uint64_t value = 0;
    for (size_t i = 0; i < width; i++)
        value = value << 8 | bytes[i];
    return value;
}

#endif
