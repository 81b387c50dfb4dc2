/* Element-wise nodes made into one expression. Only pass_fuse_chains makes it, for settled shapes, so no writer or
 * gradient meets it. */
#ifndef OPS_CHAIN_H
#define OPS_CHAIN_H

#include "ops/ops.h"

/* A scalar is a constant of one element, and any other input a tensor. */
enum { CHAIN_TENSORS = 5, CHAIN_SCALARS = 5, CHAIN_INPUTS = CHAIN_TENSORS + CHAIN_SCALARS, CHAIN_LINKS = 12 };

struct link {
    enum link_form form;
    int32_t kind; /* a unary_kind or a binary_kind */
    float alpha, beta;
    assay_dtype dtype; /* of the result */
    /* An input's number, or CHAIN_INPUTS plus that of an earlier link. Those that the form lacks repeat the first. */
    int32_t operands[3];
};

struct chain_attrs {
    int32_t count;
    struct link links[CHAIN_LINKS]; /* the last gives the result */
};
extern const struct op op_chain; /* inputs..., which broadcast */

static inline bool is_chain_scalar(const struct value *value) {
    return value->data && shape_count(&value->type.shape) == 1;
}

/* A chain computes in float32 and in integers. */
bool fits_chain(assay_dtype dtype);
/* Whether the node raises to the constant power of 2, which a chain does by multiplying. */
bool is_square(const struct node *node);
/* How many links the node makes; 0 if it cannot be part of a chain. */
size_t chain_links_of(const struct node *node);
/* Appends them, given the operand that stands for each of the node's inputs. Returns that of its result. */
int32_t chain_append(struct chain_attrs *chain, const struct node *node, const int32_t *operands);

#endif
