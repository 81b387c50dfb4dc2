#include "aot/target.h"

#include "backends/backends.h"

#include <string.h>

assay_status target_find(const char *name, const char *isa_cap, struct target *target, assay_error *error) {
    if (name && strcmp(name, "host") != 0)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "there is no target \"%s\"", name);
    *target = (struct target){.name = "host", .alignment = CACHE_LINE};
    return cpu_backend_select(isa_cap, &target->backend, error);
}
