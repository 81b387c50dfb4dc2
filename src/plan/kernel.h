/* The calling convention of kernels. Free of libc: a kernel uses no heap, globals or operating system. */
#ifndef PLAN_KERNEL_H
#define PLAN_KERNEL_H

#include <stddef.h>

enum { MAX_OPERANDS = 6 };

/* Does one of a launch's independent tasks. `params` holds no pointers, operand 0 is the result, an absent operand is
 * NULL, and `scratch` is the running thread's own. No result may depend on how the work was divided into tasks. */
typedef void kernel_fn(const void *params, void *const *operands, size_t task, void *scratch);

#endif
