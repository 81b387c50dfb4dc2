#ifndef KERNELS_MOVEMENT_PARAMS_H
#define KERNELS_MOVEMENT_PARAMS_H

#include "backends/gpu/kernels/common/axes_params.h"

/* Each row is shared among some items, its lanes, which so work out where it lies once for several elements. A lane
 * starts at its number times `lane_step`, and takes every `step`th of the next `span` elements. */
struct row_lanes {
    int32_t items, length;
    struct divisor lanes;
    int32_t lane_step, step, span;
};

/* Of the strides, here and below, the first is that along a row and the others go with `rows`. */
struct strided_copy_params {
    struct row_lanes lanes;
    struct flat_axes rows;
    int32_t to_strides[1 + MOST_AXES], from_strides[1 + MOST_AXES];
};

/* A tile has 2^TILE_BITS elements, and at least 2^SHORTEST_SIDE_BITS along each side. */
enum { TILE_BITS = 10, SHORTEST_SIDE_BITS = 2 };

/* to[row * to_stride + column] = from[column * from_stride + row], for each of a batch of matrices. */
struct tiled_transpose_params {
    int32_t rows, columns, to_stride, from_stride;
    int32_t column_bits; /* of a tile */
    struct divisor row_tiles, column_tiles;
    struct flat_axes batch;
    int32_t to_strides[MOST_AXES], from_strides[MOST_AXES];
};

struct padded_axis {
    int32_t begin, kept; /* where the cells of x start in the result, and how many there are */
    int32_t stride;
};

struct padding_params {
    struct row_lanes lanes;
    struct flat_axes rows;
    int32_t mode, origin; /* the first element of x that is not cropped */
    struct padded_axis axes[1 + MOST_AXES];
};

/* One tuple of indices serves a whole row. Each of its members moves the row along one axis of x. */
struct indexed_copy_params {
    struct row_lanes lanes;
    struct flat_axes rows;
    int32_t x_strides[1 + MOST_AXES], index_strides[1 + MOST_AXES];
    int32_t has_short_indices, tuple_length;
    int32_t indexed_extents[MOST_AXES], indexed_strides[MOST_AXES];
};

#endif
