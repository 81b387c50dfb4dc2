/* Which devices this machine has, and which of them is meant. */
#ifndef BACKENDS_GPU_OPENCL_SURVEY_H
#define BACKENDS_GPU_OPENCL_SURVEY_H

#include "backends/gpu/opencl/api.h"

#include <assay/device.h>

struct opencl_candidate {
    assay_device_info info;
    const char *platform_version;
    struct device_limits limits;
    const struct opencl_api *api;
    struct opencl_platform *platform;
    struct opencl_device_id *id;
    unsigned merit;        /* the default has the most */
    struct device *opened; /* for opencl_open to set */
};

struct opencl_candidates LIST_OF(struct opencl_candidate);

/* At least one, in the drivers' order. They are looked for once, and live as long as the process. */
MUST_USE assay_status opencl_survey(const struct opencl_candidates **candidates, assay_error *error);

/* One that can be used. `choice` is as for opencl_open. */
MUST_USE assay_status opencl_choose(const char *choice, struct opencl_candidate **chosen, assay_error *error);

#endif
