/* Reverse-mode differentiation, from graph to graph. */
#ifndef TRAIN_DIFFERENTIATE_H
#define TRAIN_DIFFERENTIATE_H

#include "graph/builder.h"

/* Appends to the builder's graph the nodes that give the gradient of sum(result * seed) for each of `variables`. Shapes
 * must be settled, and no node may have a fused activation or a residual. The gradient of a variable that the result
 * does not depend on is a constant of zeros. A node that lies between the two and has no gradient fails the builder
 * with ASSAY_UNSUPPORTED, under its name. */
struct differentiation {
    struct value *result, *seed; /* of one type */
    struct value *const *variables;
    struct value **gradients; /* filled in */
    size_t count;
    /* The source to give the nodes of a forward node's gradient. May be NULL, for the forward node's own. */
    const struct source_node *(*name_gradient)(void *context, const struct source_node *forward);
    void *context;
};
void differentiate(struct builder *builder, const struct differentiation *request);

#endif
