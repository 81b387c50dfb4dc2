#include "backends/backends.h"

#include <string.h>

assay_status backend_select(const char *name, const char *isa_cap, const struct backend **backend, assay_error *error) {
    if (!name || strcmp(name, "cpu") == 0)
        return cpu_backend_select(isa_cap, backend, error);
    if (strcmp(name, "reference") != 0)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "this build has no back end \"%s\"; it has cpu and reference", name);
    *backend = &reference_backend;
    return ASSAY_OK;
}
