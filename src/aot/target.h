/* The machines that models are compiled for. */
#ifndef AOT_TARGET_H
#define AOT_TARGET_H

#include "plan/backend.h"

struct target {
    const char *name;
    /* A CPU back end, which lowers and packs for the target. Only its packing kernels run here. */
    const struct backend *backend;
    size_t alignment; /* of the arena and of weights */
};

/* NULL stands for "host", which `isa_cap` may limit. */
MUST_USE assay_status target_find(const char *name, const char *isa_cap, struct target *target, assay_error *error);

#endif
