/* The back end for a device, whatever its driver. */
#ifndef BACKENDS_GPU_BACKEND_H
#define BACKENDS_GPU_BACKEND_H

#include "plan/backend.h"

/* What has no kernel on the device runs on `host`, a CPU back end. */
struct backend gpu_backend(const char *name, struct device *device, const struct backend *host);

#endif
