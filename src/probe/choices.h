/* Every decision of a generator is a number that is recorded, and for which lower means simpler. So a case can be made
 * again from its record, and be shrunk by lowering the numbers, whatever they stand for. */
#ifndef PROBE_CHOICES_H
#define PROBE_CHOICES_H

#include "probe/random.h"

enum { MAX_CHOICES = 256 };

struct record {
    size_t count;
    int32_t values[MAX_CHOICES];
};

struct choices {
    struct random *random;
    const struct record *given; /* if not NULL, it decides instead, and gives the simplest once it has run out */
    struct record *made;        /* may be NULL only if `given` is */
};

/* A number from `low` to `high`: `drawn`, unless a record decides. */
int32_t choose(struct choices *choices, int64_t low, int64_t high, int64_t drawn);

static inline int32_t choose_int(struct choices *choices, int64_t low, int64_t high) {
    return choose(choices, low, high, random_int(choices->random, low, high));
}

/* False is the simpler. */
static inline bool choose_one_in(struct choices *choices, int chances) {
    return choose(choices, 0, 1, random_one_in(choices->random, chances));
}

static inline bool choose_usually(struct choices *choices, int exception_one_in) {
    return choose(choices, 0, 1, !random_one_in(choices->random, exception_one_in));
}

static inline double choose_item(struct choices *choices, const double *items, size_t count) {
    return items[choose_int(choices, 0, (int64_t)count - 1)];
}

/* One of the listed numbers, of which the first is the simplest. */
#define CHOOSE_REAL(choices, ...)                                                                                      \
    choose_item(choices, (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double))
#define CHOOSE(choices, ...) ((int32_t)CHOOSE_REAL(choices, __VA_ARGS__))

#endif
