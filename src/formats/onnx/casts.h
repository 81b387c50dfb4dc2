/* What QuantizeLinear shares with Cast. */
#ifndef FORMATS_ONNX_CASTS_H
#define FORMATS_ONNX_CASTS_H

#include "formats/onnx/node.h"

/* Floats, clipped to the range of `to` and then cast. */
struct value *onnx_clip_and_cast(struct builder *builder, struct value *x, assay_dtype to);
/* To a float type of 8 bits or fewer, as the node's opset and its attribute `saturate` have it. */
struct value *onnx_cast_to_narrow_float(struct node_import *node, struct value *x, assay_dtype to, bool saturate);

#endif
