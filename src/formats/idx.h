/* IDX, the format of MNIST: two zero bytes, an element type, a rank, then dimensions and elements, all big-endian. */
#ifndef FORMATS_IDX_H
#define FORMATS_IDX_H

#include "base/file.h"

#include <assay/tensor.h>

/* The signature is so short that raw numbers may start with it. */
bool starts_like_idx(struct bytes file);
MUST_USE assay_status idx_read(struct bytes file, assay_tensor **tensor, assay_error *error);
MUST_USE assay_status idx_read_gzipped(struct bytes file, assay_tensor **tensor, assay_error *error);

#endif
