#include "backends/cpu/kernels/common.h"

#define HAS_DOT_PRODUCT 0
#define KERNEL_TABLE neon_integer_kernels
#define KERNEL_SOURCE "backends/cpu/kernels/integer/isa_neon.c"
#include "backends/cpu/kernels/integer/neon.inc"
