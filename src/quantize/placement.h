/* Which nodes of a graph work on integers in its QDQ form, and with which range each value is stored. */
#ifndef QUANTIZE_PLACEMENT_H
#define QUANTIZE_PLACEMENT_H

#include "quantize/quantizer.h"

enum role {
    ROLE_FLOAT,
    ROLE_PRODUCT,    /* a convolution or a matmul with constant weights */
    ROLE_ARITHMETIC, /* stays on integers if it lies between products, with a scale of its own for the result */
    ROLE_MOVEMENT,   /* likewise, but keeps its input's scale */
    ROLE_CLIP        /* a ReLU or the like, which the node before it applies before it rounds */
};

struct storage {
    bool is_stored;       /* it gets a quantiser and a dequantiser */
    bool is_only_integer; /* an integer node made it, so that floats are to be had from the dequantiser alone */
    struct range range;
};

struct placement {
    enum role *roles;         /* by node id */
    struct storage *storages; /* by value id */
};

/* False if memory has run out. */
MUST_USE bool place_quantizers(const struct quantizer *quantizer, const bool *keep_float, struct arena *arena,
                               struct placement *placement);

/* The inputs that a node of this role takes as stored activations. */
input_set stored_inputs(const struct node *node, enum role role);

#endif
