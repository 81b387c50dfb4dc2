/* A back end with some of its parts switched off. It wraps the real one, which so needs no switches of its own. */
#ifndef DIAGNOSE_SWITCHES_H
#define DIAGNOSE_SWITCHES_H

#include "plan/backend.h"

/* All zeros leaves everything on. */
struct switches {
    bool no_kernels;
    const char *no_kernel;
    size_t passes_dropped; /* from the end of the model passes and plan passes, taken as one list */
    const struct pass *no_pass;
    bool no_absorbing, no_embedding, no_overwriting, no_threads, no_vectors;
};

struct kernel_names LIST_OF(const char *);

struct switched_backend {
    struct backend backend;
    const struct backend *inner;
    struct switches switches;
    struct arena *arena;
    struct kernel_names kernels; /* that its plans have used */
};

size_t backend_pass_count(const struct backend *backend);
/* In the order in which they run. */
const struct pass *backend_pass(const struct backend *backend, size_t index);
/* The same back end without vector instructions; NULL if it uses none. */
const struct backend *backend_without_vectors(const struct backend *backend);

/* NULL if memory has run out. */
struct switched_backend *switched_backend_create(struct arena *arena, const struct backend *inner,
                                                 struct switches switches);

#endif
