/* The back end of fast kernels for the processor. */
#ifndef BACKENDS_CPU_BACKEND_H
#define BACKENDS_CPU_BACKEND_H

#include "plan/backend.h"

/* The CPU back end for the best instruction set that this processor has, up to `isa_cap` unless that is NULL. */
MUST_USE assay_status cpu_backend_select(const char *isa_cap, const struct backend **backend, assay_error *error);

/* The `lower` of every CPU back end. */
bool cpu_lower(struct lowering *lowering);

#endif
