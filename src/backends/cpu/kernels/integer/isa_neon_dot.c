#include "backends/cpu/kernels/common.h"

#ifdef __aarch64__
#define KERNEL_TABLE neon_dot_integer_kernels
#include "backends/cpu/kernels/integer/neon.inc"
#endif
