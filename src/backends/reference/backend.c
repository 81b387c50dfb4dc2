/* The reference back end rewrites nothing and has no kernels: each node runs as its operator's formula. */
#include "backends/reference/backend.h"

static const struct pass *const NO_PASSES[] = {NULL};

const struct backend reference_backend = {
    .name = "reference",
    .isa = "scalar",
    .model_passes = NO_PASSES,
    .plan_passes = NO_PASSES,
};
