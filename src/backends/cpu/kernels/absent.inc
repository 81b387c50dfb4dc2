/* The table of another family's instruction set: no kernels, but all that compiling a model for it needs to know. */
const struct cpu_kernels KERNEL_TABLE = {KERNEL_GEOMETRY};
