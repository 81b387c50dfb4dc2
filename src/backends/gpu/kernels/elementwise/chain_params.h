#ifndef KERNELS_CHAIN_PARAMS_H
#define KERNELS_CHAIN_PARAMS_H

#include "backends/gpu/kernels/common/axes_params.h"
#include "backends/gpu/kernels/common/elements_params.h"

/* A slot holds one element of a tensor, a scalar, or a link's result. */
enum {
    TENSOR_SLOTS = 5,
    SCALAR_SLOTS = 5,
    LINK_SLOTS = 12,
    FIRST_SCALAR_SLOT = TENSOR_SLOTS,
    FIRST_LINK_SLOT = TENSOR_SLOTS + SCALAR_SLOTS,
    SLOT_COUNT = FIRST_LINK_SLOT + LINK_SLOTS
};

struct link_params {
    int32_t form, kind;
    int32_t slots[3];
    float alpha, beta;
};

struct chain_params {
    int32_t count, tensor_count, scalar_count, link_count;
    struct flat_axes axes;
    int32_t strides[TENSOR_SLOTS][MOST_AXES];
    struct word_halves scalars[SCALAR_SLOTS];
    int32_t types[SLOT_COUNT];
    struct link_params links[LINK_SLOTS];
};

#endif
