/* A double as its bits, and back. */
#ifndef BASE_BITS_H
#define BASE_BITS_H

#include <stdint.h>

union double_bits {
    double real;
    uint64_t bits;
};

static inline uint64_t bits_of(double real) {
    return (union double_bits){.real = real}.bits;
}

static inline double real_of(uint64_t bits) {
    return (union double_bits){.bits = bits}.real;
}

#endif
