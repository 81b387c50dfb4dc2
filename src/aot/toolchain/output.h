/* Generated code becomes the user's files. They are made in a private folder on the same file system, and then moved.
 */
#ifndef AOT_TOOLCHAIN_OUTPUT_H
#define AOT_TOOLCHAIN_OUTPUT_H

#include "aot/toolchain/tools.h"

/* By the extension: .so, .a, or else a folder. */
enum output_kind output_kind_of(const char *path);

MUST_USE assay_status output_write(const struct generation_request *request, const struct tools *tools,
                                   struct generated_code *code, const char *path, struct arena *arena,
                                   assay_error *error);

#endif
