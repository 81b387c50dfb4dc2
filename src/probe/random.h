/* Seeded random numbers that are the same on every platform. */
#ifndef PROBE_RANDOM_H
#define PROBE_RANDOM_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct random {
    uint64_t state; /* starts as the seed */
};

/* SplitMix64. */
static inline uint64_t random_bits(struct random *random) {
    uint64_t bits = random->state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* Both ends are included. */
static inline int32_t random_int(struct random *random, int64_t low, int64_t high) {
    return (int32_t)(low + (int64_t)(random_bits(random) % (uint64_t)(high - low + 1)));
}

static inline bool random_one_in(struct random *random, int chances) {
    return random_int(random, 1, chances) == 1;
}

static inline double random_real(struct random *random, double low, double high) {
    return low + (high - low) * (double)(random_bits(random) >> 11) * 0x1p-53;
}

/* Of either sign, with every decade of magnitudes as likely as the next. */
static inline double random_magnitude(struct random *random, double low, double high) {
    double magnitude = exp(random_real(random, log(low), log(high)));
    return random_one_in(random, 2) ? magnitude : -magnitude;
}

static inline int32_t random_item(struct random *random, const int32_t *items, size_t count) {
    return items[random_bits(random) % count];
}

#define ONE_OF(random, ...)                                                                                            \
    random_item(random, (int32_t[]){__VA_ARGS__}, sizeof((int32_t[]){__VA_ARGS__}) / sizeof(int32_t))

#endif
