#include "backends/cpu/kernels/integer/general.inc"

const struct integer_kernels KERNEL_TABLE = {INTEGER_KERNEL_GEOMETRY, GENERAL_KERNELS};
