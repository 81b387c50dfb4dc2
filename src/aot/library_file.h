/* Loading a shared library that Assay has compiled. */
#ifndef AOT_LIBRARY_FILE_H
#define AOT_LIBRARY_FILE_H

#include "aot/carried/compiled_library.h"
#include "formats/import.h"

/* All zeros stands for none. */
struct loaded_library {
    void *handle;
    const struct library *description;
};

/* Runs the file's code, once its bytes have shown it to be one of ours for this machine. After a failure too, the
 * library must be unloaded. */
MUST_USE assay_status library_load(const char *path, struct bytes file, struct arena *arena,
                                   struct loaded_library *library, assay_error *error);
void library_unload(struct loaded_library *library);

/* Makes it a model of one node. The library must stay loaded as long as the model lives. */
MUST_USE assay_status library_import(const struct library *library, struct imported_model *model, assay_error *error);

#endif
