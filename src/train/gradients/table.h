/* Which operators have gradients. */
#ifndef TRAIN_GRADIENTS_TABLE_H
#define TRAIN_GRADIENTS_TABLE_H

#include "graph/op.h"

struct backward;

struct gradient_rule {
    const struct op *op; /* NULL ends a family */
    /* Gives each input that is wanted its share. It is called only if there is one. */
    void (*apply)(const struct backward *back);
};

extern const struct gradient_rule UNARY_GRADIENTS[], BINARY_GRADIENTS[], LINEAR_GRADIENTS[], REDUCTION_GRADIENTS[],
    NORMALIZATION_GRADIENTS[], MOVEMENT_GRADIENTS[], RESAMPLING_GRADIENTS[], INDEXING_GRADIENTS[];
/* All of those, then NULL. */
extern const struct gradient_rule *const GRADIENT_FAMILIES[];

/* NULL if the operator has none. */
const struct gradient_rule *gradient_rule_of(const struct op *op);

#endif
