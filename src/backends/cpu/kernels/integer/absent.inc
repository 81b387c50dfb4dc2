/* The table of another family's instruction set: no kernels, but all that compiling a model for it needs to know. */
#include "backends/cpu/kernels/integer/table.h"

const struct integer_kernels KERNEL_TABLE = {INTEGER_KERNEL_GEOMETRY};
