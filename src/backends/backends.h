/* The back ends, by name. */
#ifndef BACKENDS_BACKENDS_H
#define BACKENDS_BACKENDS_H

#include "plan/backend.h"

extern const struct backend reference_backend;

/* The CPU back end for the best instruction set that this processor has, up to `isa_cap` unless that is NULL. */
MUST_USE assay_status cpu_backend_select(const char *isa_cap, const struct backend **backend, assay_error *error);

/* The `lower` of every CPU back end. */
bool cpu_lower(struct lowering *lowering);

/* What has no kernel on the device runs on `host`, a CPU back end. */
struct backend gpu_backend(const char *name, struct device *device, const struct backend *host);

/* `device` is a device's number or a part of its name; NULL takes the best. */
MUST_USE assay_status backend_select(const char *name, const char *isa_cap, const char *device,
                                     const struct backend **backend, assay_error *error);

#endif
