/* The files that a model brings along must lie in its folder. Messages give the cause alone. */
#ifndef FORMATS_LOCATION_H
#define FORMATS_LOCATION_H

#include "base/error.h"

/* Judges the text of a path that a model names. */
MUST_USE assay_status check_location(const char *location, assay_error *error);

/* Judges where the symbolic links of an existing `path` lead. They may stay within `folder`, or within the folder in
 * which `owner`, the file that calls for `path`, really lies, or lead to the blobs of the Hugging Face cache that
 * `folder` is part of. A NULL `folder` is that of `owner`. */
MUST_USE assay_status check_links(const char *path, const char *folder, const char *owner, assay_error *error);

#endif
