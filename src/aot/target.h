/* The machines that models are compiled for. */
#ifndef AOT_TARGET_H
#define AOT_TARGET_H

#include "plan/backend.h"

struct target {
    const char *name;
    /* A CPU back end, which lowers and packs for the target. Only its packing kernels run here. */
    const struct backend *backend;
    size_t alignment;                /* of the arena and of weights */
    const char *compiler, *archiver; /* the usual ones, on this machine */
    const char *flags;               /* for every file, with spaces between them; may be empty */
    bool has_shared_libraries, has_threads;
    bool takes_any_compiler;    /* of C99, and not just GCC and Clang */
    const char *family_macro;   /* that a compiler for the target defines; NULL if any will do */
    const char *processor_test; /* a function in kernels/processor.h; NULL if the whole family has the instructions */
};

/* NULL stands for "host", which `isa_cap` may limit, and which takes the name of the target that it comes to. */
MUST_USE assay_status target_find(const char *name, const char *isa_cap, struct target *target, assay_error *error);

#endif
