/* Tensors that the user owns. */
#ifndef GRAPH_TENSOR_H
#define GRAPH_TENSOR_H

#include <assay/tensor.h>

/* A tensor for assay_tensor_free, which will give `view->data` back to the allocator. NULL if memory has run out. */
assay_tensor *tensor_adopt(const assay_tensor *view, const assay_allocator *allocator);

#endif
