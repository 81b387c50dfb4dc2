/* Measures outputs against the float model's, part by part, so that large values cannot hide ruined small ones. */
#ifndef QUANTIZE_RANKING_GAUGE_H
#define QUANTIZE_RANKING_GAUGE_H

#include "api/model.h"

struct output_part {
    const char *name;
    bool is_of_integers;
};

/* How one output divides into parts. */
struct division {
    size_t first_part;
    int axis;
    size_t channel_count; /* 0 if it is all one part */
    uint8_t *tiers;       /* by channel: its part, counted from the first */
};

struct gauge {
    size_t output_count;
    struct division *divisions;
    struct LIST_OF(struct output_part) parts;
};

/* `expected` has the model's outputs for each sample in turn. These return false, or NULL, if memory has run out. */
MUST_USE bool gauge_start(struct gauge *gauge, const assay_model *model, const struct tensor *expected,
                          size_t sample_count, struct arena *arena);

/* Sums of squares, in an array with one for each part. For integers: the elements that differ, and all. */
struct tally {
    double error, signal;
};

struct tally *gauge_new_tallies(const struct gauge *gauge, struct arena *arena);
/* Adds the outputs of one sample. One of another shape or type counts as wholly wrong. */
void gauge_add(const struct gauge *gauge, const struct tensor *actual, const struct tensor *expected,
               struct tally *tallies);

/* Adds an independent cause of error, measured on the same samples. */
void gauge_combine(const struct gauge *gauge, struct tally *sums, const struct tally *effect);

struct reading {
    double error;
    size_t part; /* the worst */
};

struct reading gauge_read(const struct gauge *gauge, const struct tally *tallies);

#endif
