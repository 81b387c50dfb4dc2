/* What a choice of kernels asks about a node whose shapes are settled. */
#ifndef BACKENDS_COMMON_NODE_SHAPES_H
#define BACKENDS_COMMON_NODE_SHAPES_H

#include "ops/window.h"

bool is_depthwise(const struct window_geometry *geometry);
/* Whether each output pixel takes the input pixel in its own place, and no other. */
bool is_pointwise(const struct window_geometry *geometry);
/* Whether there is one window, which is the whole input. */
bool is_global(const struct window_geometry *geometry);
struct spatial_strides filter_strides(const struct node *node);

/* The last run of adjacent axes that are reduced or of size 1, as `first` to `end` - 1. */
void find_last_run(const assay_shape *shape, uint32_t reduced, int *first, int *end);
/* False unless the reduced axes are adjacent, leaving aside those of size 1. */
bool find_reduced_run(const struct node *node, int *first, int *end);

#endif
