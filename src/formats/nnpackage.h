/* ONE's nnpackage: a folder of models, which metadata/MANIFEST lists. */
#ifndef FORMATS_NNPACKAGE_H
#define FORMATS_NNPACKAGE_H

#include "base/memory.h"

/* Replaces the path of a package by that of its first model, in the arena. Leaves any other path as it is. */
MUST_USE assay_status nnpackage_resolve(const char **path, struct arena *arena, assay_error *error);

#endif
