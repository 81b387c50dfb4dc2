/* Recognises the usual causes of a difference from the two tensors alone. */
#ifndef DIAGNOSE_CAUSES_H
#define DIAGNOSE_CAUSES_H

#include "verify/compare.h"

struct cause {
    /* "channel_order", "transposed", "shifted", "padding", "factor", "offset", "saturation", "rounding" or "size";
     * NULL if nothing was recognised. */
    const char *word;
    char sentence[200]; /* "The actual values are 2 times the expected ones." */
};

/* For tensors that differ by more than `tolerance` and the bounds of `expected`. They may be of any types: quantised
 * ones are taken for the numbers that they stand for. `channel_axis` may be -1. False if memory has run out. */
MUST_USE bool recognize_cause(const struct wide_tensor *actual, const struct wide_tensor *expected,
                              struct tolerance tolerance, int channel_axis, struct arena *scratch, struct cause *cause);

#endif
