#include "train/gradients/table.h"

const struct gradient_rule *const GRADIENT_FAMILIES[] = {
    UNARY_GRADIENTS,      BINARY_GRADIENTS,        LINEAR_GRADIENTS,
    REDUCTION_GRADIENTS,  NORMALIZATION_GRADIENTS, MOVEMENT_GRADIENTS,
    RESAMPLING_GRADIENTS, INDEXING_GRADIENTS,      NULL,
};

const struct gradient_rule *gradient_rule_of(const struct op *op) {
    for (size_t i = 0; GRADIENT_FAMILIES[i]; i++)
        for (const struct gradient_rule *rule = GRADIENT_FAMILIES[i]; rule->op; rule++)
            if (rule->op == op)
                return rule;
    return NULL;
}
