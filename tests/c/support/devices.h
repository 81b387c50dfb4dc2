/* The OpenCL device, seen through a wrapper that counts, poisons fresh memory and can pose as another. */
#ifndef SUPPORT_DEVICES_H
#define SUPPORT_DEVICES_H

#include "backends/backends.h"
#include "plan/device.h"
#include "support/check.h"

struct watched_device {
    struct device device;
    struct device *inner;
    struct backend backend;   /* on `device` */
    size_t kernel_group_size; /* unless 0, the most items that any kernel's registers allow */
    size_t live_buffers, allocations, launches, bytes_sent, bytes_fetched;
};

/* Skips the test where there is no device, except in CI. A launch that exceeds `device.limits` fails. */
void watched_device_start(struct watched_device *watched);

/* The device as it is, then posing as a small GPU and as a large one, then NULL. Skips likewise. */
const struct backend *const *device_backends(void);
/* Whether ASSAY_TEST_BACKEND=opencl asks that the tests of the CPU back end run on the device instead. */
bool tests_are_on_device(void);
/* That the guises have not released. */
size_t live_device_buffers(void);

#endif
