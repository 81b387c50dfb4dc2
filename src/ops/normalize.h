/* The statistics by which a row is normalised. */
#ifndef OPS_NORMALIZE_H
#define OPS_NORMALIZE_H

#include "ops/terms.h"

struct statistics {
    struct estimate mean, inverse_deviation;
};

/* In two passes, and overwrites the terms. The one-pass formula cancels without limit, so it is not honest. */
struct statistics measure_terms(struct terms *terms, float epsilon, bool uncentred);

#endif
