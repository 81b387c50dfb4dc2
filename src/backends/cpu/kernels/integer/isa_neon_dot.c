#include "backends/cpu/kernels/common.h"

#define HAS_DOT_PRODUCT 1
#define KERNEL_TABLE neon_dot_integer_kernels
#define KERNEL_SOURCE "backends/cpu/kernels/integer/isa_neon_dot.c"
#include "backends/cpu/kernels/integer/neon.inc"
