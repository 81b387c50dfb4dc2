#include "backends/gpu/lower.h"

const struct gpu_lowering GPU_MOVEMENT[] = {{NULL, NULL}};
