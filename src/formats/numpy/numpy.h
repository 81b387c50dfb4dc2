/* NumPy's files: one array (.npy), or a zip archive of them (.npz). */
#ifndef FORMATS_NUMPY_NUMPY_H
#define FORMATS_NUMPY_NUMPY_H

#include "base/file.h"

#include <assay/tensor.h>

bool is_npy(struct bytes file);
/* NumPy saves every narrow type as opaque bytes. They are read as `opaque_dtype`, if that is one. */
MUST_USE assay_status npy_read(struct bytes file, assay_dtype opaque_dtype, assay_tensor **tensor, assay_error *error);
MUST_USE assay_status npy_write(const char *path, const assay_tensor *tensor, assay_error *error);

bool is_npz(struct bytes file);
/* `name` may be NULL if there is a single array. If it picks none, the status is ASSAY_BAD_ARGUMENT. */
MUST_USE assay_status npz_read(struct bytes file, const char *name, assay_dtype opaque_dtype, assay_tensor **tensor,
                               assay_error *error);

#endif
