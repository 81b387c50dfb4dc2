/* Compiling a model to code that needs no runtime and allocates nothing. docs/compiling.md describes what comes out. */
#ifndef ASSAY_COMPILE_H
#define ASSAY_COMPILE_H

#include <assay/model.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct assay_compile_options {
    size_t size;
    const char *name;   /* a C identifier, which starts every symbol; "model" */
    const char *target; /* "host" */
    size_t threads;     /* 1 */
    /* Shapes for the model's inputs; the array and each entry may be NULL. An open first dimension then becomes 1, and
     * any other is refused. */
    const assay_shape *const *input_shapes;
    /* For a library. NULL stands for the environment's CC, CFLAGS and AR, and without those for the target's usual
     * tools. Blanks part the words, except within quotes; no shell sees them. */
    const char *cc, *cflags, *ar;
} assay_compile_options;

typedef struct assay_compile_summary {
    size_t size;
    uint64_t arena_bytes, weight_bytes;
    size_t reference_steps; /* that have no fast kernel, and take their operator's reference along */
} assay_compile_summary;

/* Writes a shared library if `path` ends in .so, a static one if it ends in .a, and otherwise a folder of C with a
 * Makefile. NAME.h comes beside a library, and in a folder. A failure leaves nothing behind; if it is a tool's, the
 * error quotes it. `summary` may be NULL. */
ASSAY_API assay_status assay_model_compile(const assay_model *model, const char *path,
                                           const assay_compile_options *options, assay_compile_summary *summary,
                                           assay_error *error);

#ifdef __cplusplus
}
#endif

#endif
