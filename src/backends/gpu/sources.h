/* The text of the kernels, which the library carries. */
#ifndef BACKENDS_GPU_SOURCES_H
#define BACKENDS_GPU_SOURCES_H

#include "base/memory.h"

/* `prelude` and then the file, with what either includes spelt out. `prelude` may be NULL. */
MUST_USE assay_status gpu_text(struct arena *arena, const char *prelude, const char *file, const char **text,
                               assay_error *error);

#endif
