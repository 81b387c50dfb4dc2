/* What pooling shares with the gradients of windows. */
#ifndef BACKENDS_GPU_LOWER_POOLING_H
#define BACKENDS_GPU_LOWER_POOLING_H

#include "ops/window.h"

#include "backends/gpu/kernels/windows/pool_params.h"

/* False if a coordinate would not fit. */
bool narrow_axes(const struct window_geometry *geometry, struct pool_axis axes[POOL_AXES]);

#endif
