#include "backends/cpu/kernels/common.h"

#ifdef __aarch64__
#define KERNEL_TABLE neon_integer_kernels
#define KERNEL_SOURCE "backends/cpu/kernels/integer/isa_neon.c"
#include "backends/cpu/kernels/integer/neon.inc"
#endif
