/* The back ends, by name. */
#ifndef BACKENDS_BACKENDS_H
#define BACKENDS_BACKENDS_H

#include "backends/cpu/backend.h"
#include "backends/gpu/backend.h"
#include "backends/reference/backend.h"

/* `device` is a device's number or a part of its name; NULL takes the best. */
MUST_USE assay_status backend_select(const char *name, const char *isa_cap, const char *device,
                                     const struct backend **backend, assay_error *error);

#endif
