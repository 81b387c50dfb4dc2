/* Nodes on 16-bit floats, as casts around their float32 kernels. */
#ifndef BACKENDS_COMMON_WIDENED_H
#define BACKENDS_COMMON_WIDENED_H

#include "plan/backend.h"

/* A back end's casts between float32 and `type`, which is of 16-bit floats. */
struct widening {
    /* A constant is widened once, while planning. */
    struct place (*widen)(struct lowering *lowering, const struct type *type, struct place from);
    void (*narrow)(struct lowering *lowering, const struct type *type, struct place to, struct place from);
};

static inline bool is_short_float(assay_dtype dtype) {
    return dtype == ASSAY_FLOAT16 || dtype == ASSAY_BFLOAT16;
}

/* Shape operands keep their type. Any other constant has `data` afterwards only if it was widened on the host. */
bool lower_widened(struct lowering *lowering, const struct widening *casts,
                   bool (*lower_float32)(struct lowering *lowering));

#endif
