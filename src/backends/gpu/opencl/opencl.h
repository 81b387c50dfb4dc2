/* The OpenCL 1.2 driver. The library is opened at run time. */
#ifndef BACKENDS_GPU_OPENCL_OPENCL_H
#define BACKENDS_GPU_OPENCL_OPENCL_H

#include "plan/device.h"

/* `choice` is a device's number or a part of its name; NULL takes the best. One device always gives one pointer. */
MUST_USE assay_status opencl_open(const char *choice, struct device **device, assay_error *error);

#endif
