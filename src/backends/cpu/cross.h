/* Lowering for an instruction set that this processor need not have. */
#ifndef BACKENDS_CPU_CROSS_H
#define BACKENDS_CPU_CROSS_H

#include "backends/cpu/lower.h"

/* Its tables hold the scalar kernels, with the other set's source and geometry. Its plans can be printed but not run.
 * This works because each kernel that is given to lowering_derive learns the geometry from its parameters alone, and
 * writes the same bytes on every instruction set. */
struct cross_backend {
    struct backend backend;
    struct kernel_set kernels;
    struct cpu_kernels floats;
    struct integer_kernels integers;
};

/* It points into itself, and must outlive the programs that are made for it. */
void cross_backend_init(struct cross_backend *cross, const char *isa, struct kernel_set kernels);

#endif
