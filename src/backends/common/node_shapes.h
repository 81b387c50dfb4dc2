/* What a choice of kernels asks about a node whose shapes are settled. */
#ifndef BACKENDS_COMMON_NODE_SHAPES_H
#define BACKENDS_COMMON_NODE_SHAPES_H

#include "ops/window.h"

bool is_depthwise(const struct window_geometry *geometry);
struct spatial_strides filter_strides(const struct node *node);

/* False unless the reduced axes are adjacent, leaving aside those of size 1. */
bool find_reduced_run(const struct node *node, int *first, int *end);

#endif
