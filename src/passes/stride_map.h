/* Where a tensor's elements lie in another, from which reshapes, transposes, slices and broadcasts have taken them. */
#ifndef PASSES_STRIDE_MAP_H
#define PASSES_STRIDE_MAP_H

#include "graph/graph.h"

enum { MAX_STRIDED_LOOPS = ASSAY_MAX_RANK };

/* Nested loops, outermost first, that visit the elements in order. They know no shape, so a reshape leaves them as they
 * are. None has an extent of 1, and no two could be merged. */
struct stride_map {
    int count;
    bool is_lost; /* no such loops exist */
    int64_t offset;
    struct strided_loop {
        int64_t extent, stride;
    } loops[MAX_STRIDED_LOOPS];
};

/* A value is `factor` times the elements of `base` that the map visits. */
struct strided_source {
    struct value *base;
    struct stride_map map;
    double factor;
};

/* These take shapes that are settled and not empty. */
struct strided_source source_itself(struct value *value);
/* Goes back as far as a map can follow, and if `through_factors`, past multiplications by a scalar too. */
struct strided_source source_behind(struct value *value, bool through_factors);

void stride_map_append(struct stride_map *map, int64_t extent, int64_t stride);
/* The map of one axis, of `extent` steps that each pass over `inner` elements. It keeps the offset. */
struct stride_map stride_map_axis(const struct stride_map *map, int64_t extent, int64_t inner);
/* The one stride of that axis; false if it has several. An axis of one element counts as dense. */
bool stride_map_stride(const struct stride_map *map, int64_t extent, int64_t inner, int64_t *stride);
/* `shape` is that of the map's tensor. */
struct stride_map stride_map_permute(const struct stride_map *map, const assay_shape *shape,
                                     const struct permutation *permutation);
struct stride_map stride_map_broadcast(const struct stride_map *map, const assay_shape *shape, const assay_shape *to);

/* Takes off maps of equally many elements the longest innermost loop that they share. Returns its extent, which is 1 if
 * there is none, and gives each map's stride. */
int64_t stride_maps_take_loop(struct stride_map *maps, size_t count, int64_t *strides);

#endif
