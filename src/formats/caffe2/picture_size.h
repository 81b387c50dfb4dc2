/* A classifier's last layers take pictures of few sizes, which its net does not state. */
#ifndef FORMATS_CAFFE2_PICTURE_SIZE_H
#define FORMATS_CAFFE2_PICTURE_SIZE_H

#include "graph/graph.h"

/* For a graph with one input, whose likely shape has the batch and two sides open. Unless any size suits the graph,
 * settles the sides to the first customary one that does. */
MUST_USE assay_status caffe2_guess_picture_size(const struct graph *graph, const assay_allocator *allocator,
                                                assay_shape *likely, assay_error *error);

#endif
