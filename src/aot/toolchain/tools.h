/* The user's C compiler and archiver, and how they are called. */
#ifndef AOT_TOOLCHAIN_TOOLS_H
#define AOT_TOOLCHAIN_TOOLS_H

#include "aot/generate.h"

#include <assay/compile.h>

/* Lies in a folder of C while its files are being replaced. */
#define UNFINISHED_MARK ".assay-unfinished"

enum output_kind { OUTPUT_FOLDER, OUTPUT_STATIC_LIBRARY, OUTPUT_SHARED_LIBRARY };

/* As the runtime's kernels are built, or which of two NaNs an element gets could depend on the number of threads. */
#define CLANG_FLAGS "-fno-vectorize -fno-unroll-loops"

/* In each string, blanks part the words. */
struct tools {
    const char *compiler, *archiver;
    const char *model_flags, *user_flags; /* in that order, so that the user has the last word */
    const char *shared_flags, *libraries; /* for linking, before and after the objects */
};

/* From the options, or else the environment, or else the target. */
MUST_USE assay_status tools_choose(const struct generation_request *request, const assay_compile_options *options,
                                   struct arena *arena, struct tools *tools, assay_error *error);

/* Compiles the code, which has been written to `folder`, into the library at `path`. */
MUST_USE assay_status tools_build(const struct tools *tools, const struct generated_code *code, const char *folder,
                                  enum output_kind kind, const char *path, struct arena *arena, assay_error *error);

/* Adds the file that has make do what tools_build does. */
MUST_USE assay_status add_makefile(const struct generation_request *request, const struct tools *tools,
                                   struct arena *arena, struct generated_code *code, assay_error *error);

#endif
