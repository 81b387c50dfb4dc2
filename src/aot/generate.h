/* A schedule as a folder of C. */
#ifndef AOT_GENERATE_H
#define AOT_GENERATE_H

#include "aot/schedule.h"
#include "aot/target.h"
#include "base/file.h"

struct generation_request {
    const char *name; /* a C identifier */
    const assay_model_info *model;
    const struct type *inputs;
    const struct schedule *schedule;
    const struct target *target;
    size_t threads;
    bool is_shared; /* the code becomes a shared library, and nothing else */
};

/* Its pieces may lie in the schedule's plans and program. */
struct generated_file {
    const char *name;
    struct LIST_OF(struct bytes) pieces;
};

struct generated_code {
    struct LIST_OF(struct generated_file) files; /* the header comes first; each .c file is to be compiled */
    size_t arena_bytes, weight_bytes, reference_steps;
};

MUST_USE assay_status generate_code(const struct generation_request *request, struct arena *arena,
                                    struct generated_code *code, assay_error *error);

#endif
