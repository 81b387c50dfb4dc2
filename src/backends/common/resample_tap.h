/* Free of libc, so that kernels can use it. */
#ifndef BACKENDS_COMMON_RESAMPLE_TAP_H
#define BACKENDS_COMMON_RESAMPLE_TAP_H

#include <stdint.h>

struct resample_tap {
    uint32_t index;
    float weight;
};

#endif
