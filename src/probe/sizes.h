/* Sizes, shapes and windows of the kind at which kernels go wrong. */
#ifndef PROBE_SIZES_H
#define PROBE_SIZES_H

#include "ops/ops.h"
#include "probe/choices.h"

/* From 1 to `limit`, and mostly next to the width of a vector or a tile. */
int32_t choose_extent(struct choices *choices, int64_t limit);
/* One axis is drawn by choose_extent; together they have at most about `limit` elements. */
assay_shape choose_shape(struct choices *choices, int rank, int32_t limit);
/* A shape that broadcasts to the given one. */
assay_shape choose_narrowing(struct choices *choices, assay_shape shape);
/* May count from the end. */
int32_t choose_axis(struct choices *choices, int rank);
/* Sizes, strides, dilations and uneven padding. */
struct window choose_window(struct choices *choices, int rank);
assay_shape spatial_shape(int64_t first, int64_t channels, int rank, const int64_t *extents, enum layout layout);

#endif
