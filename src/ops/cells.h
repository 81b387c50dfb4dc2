/* Arithmetic on single cells and their bounds, for the references. */
#ifndef OPS_CELLS_H
#define OPS_CELLS_H

#include "graph/type.h"

#include <math.h>

/* A value, and how far an honest computation of it may stray. */
struct estimate {
    double value, bound;
};

/* Widens `bound` to reach `neighbour`, the result for an input at the edge of its own bound. If only one of the two is
 * NaN, the edge of the function's domain lies within reach, and any result is honest. */
static inline double widen_bound(double bound, double value, double neighbour) {
    double distance = fabs(neighbour - value);
    if (isnan(distance))
        return !isnan(value) == !isnan(neighbour) ? bound : INFINITY;
    return distance > bound ? distance : bound;
}

/* |factor| * bound, where an exact value stays exact under any factor and an unbounded one stays unbounded. */
static inline double scale_bound(double bound, double factor) {
    return bound == 0 || isinf(bound) ? bound : bound * fabs(factor);
}

/* Without the product's own rounding. */
static inline struct estimate estimate_product(struct estimate a, struct estimate b) {
    return (struct estimate){a.value * b.value,
                             scale_bound(a.bound, fabs(b.value) + b.bound) + scale_bound(b.bound, a.value)};
}

static inline bool integer_less(int64_t a, int64_t b, bool is_signed) {
    return is_signed ? a < b : (uint64_t)a < (uint64_t)b;
}

/* Room for one element of any type. */
union any_element {
    double as_double;
    float as_float;
    uint32_t as_word;
    uint16_t as_short;
};

/* The nearest value of a float type. */
static inline double round_to_dtype(assay_dtype dtype, double real) {
    union cell cell = {.real = real};
    union any_element element;
    cells_store(dtype, &cell, 1, &element);
    cells_load(dtype, &element, 1, &cell);
    return cell.real;
}

#endif
