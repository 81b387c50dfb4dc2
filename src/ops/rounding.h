/* Bounds on honest rounding that several operators share. docs/verification.md derives them. */
#ifndef OPS_ROUNDING_H
#define OPS_ROUNDING_H

#include "graph/type.h"

/* The error of `roundings` operations on values of this magnitude, or that underflow. It is infinite, which excuses any
 * result, if the magnitude is beyond the type's range. */
double rounding_error(assay_dtype dtype, double roundings, double magnitude);

struct sum_profile {
    double total;
    double magnitude; /* the sum of the terms' absolute values */
    size_t count;
    double repetition; /* term_repetition of the terms; 0 is allowed where repetition_matters is false */
};

/* The error of adding up the terms in any order. */
double summation_error(assay_dtype dtype, const struct sum_profile *sum);

/* Terms that are equal, or nearly, round the same way, so their errors add up rather than cancel. This is sqrt(sum of
 * n^2) over the multiplicities n of the terms' distinct non-zero magnitudes: `count` if all are equal, sqrt(count) if
 * none are. */
double term_repetition(const union cell *terms, size_t count, void *scratch);
size_t term_repetition_scratch_bytes(size_t count);
/* Whether a repetition this large widens the bound at all. */
bool repetition_matters(double repetition);

#endif
