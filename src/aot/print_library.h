/* What only a shared library has: the description of its model, and onnx-mlir's entry points. */
#ifndef AOT_PRINT_LIBRARY_H
#define AOT_PRINT_LIBRARY_H

#include "aot/generate.h"
#include "formats/import.h"

/* Adds them to code that has been generated. `path` is the library's, and ends in .so; `ranges` has one for each input.
 */
MUST_USE assay_status add_library_files(const struct generation_request *request, const char *path,
                                        const struct value_range *ranges, struct arena *arena,
                                        struct generated_code *code, assay_error *error);

#endif
