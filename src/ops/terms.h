/* The elements that one result of a reduction, a pool or a normalisation is made from, gathered in scratch memory. */
#ifndef OPS_TERMS_H
#define OPS_TERMS_H

#include "graph/op.h"
#include "ops/cells.h"

struct terms {
    assay_dtype dtype;
    bool bounded; /* whether anyone asked for bounds; if not, those of the results mean nothing */
    size_t count;
    union cell *cells;
    double *bounds;
    void *scratch;
};

size_t terms_scratch_bytes(size_t capacity);
/* An empty list for elements of input 0, in the evaluation's scratch memory. */
struct terms terms_start(const struct evaluation *evaluation, size_t capacity);
void terms_append(struct terms *terms, const struct wide_tensor *tensor, size_t first, size_t count, size_t stride);

/* Of any type: the place of the largest or the smallest term, where NaN wins. There must be a term. */
size_t terms_find_extreme(const struct terms *terms, bool smallest, bool last_of_ties);
/* That term, or the type's opposite limit if there are none. */
union cell terms_extreme(const struct terms *terms, bool smallest, double *bound);

/* The rest is for floats. Where it says so, the terms are overwritten. */
struct estimate terms_sum(const struct terms *terms);
struct estimate terms_mean(const struct terms *terms, double divisor);
/* Each term becomes |term|^power. */
void terms_raise(struct terms *terms, int32_t power);
/* (the sum of |term|^power)^(1 / power); overwrites. */
struct estimate terms_norm(struct terms *terms, int32_t power);
/* Each term becomes exp(term - shift). Returns the shift: the largest term, if that is finite. */
double terms_exponentiate(struct terms *terms);
/* The logarithm of their sum, precise also where that is close to 1. */
struct estimate terms_log_sum(const struct terms *terms);

static inline struct estimate estimate_at(const struct wide_tensor *tensor, size_t index) {
    return (struct estimate){tensor->cells[index].real, bound_at(tensor, index)};
}

static inline void store_estimate(struct wide_tensor *tensor, size_t index, struct estimate estimate) {
    tensor->cells[index].real = estimate.value;
    if (tensor->bounds)
        tensor->bounds[index] = estimate.bound;
}

/* base^exponent for a base that cannot be negative, with the rounding of a power worked out as exp(exponent * log). */
struct estimate estimate_power(assay_dtype dtype, struct estimate base, double exponent);

#endif
