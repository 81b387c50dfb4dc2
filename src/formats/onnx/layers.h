/* What the quantised layers share with the float ones. */
#ifndef FORMATS_ONNX_LAYERS_H
#define FORMATS_ONNX_LAYERS_H

#include "formats/onnx/node.h"

/* Reads the attributes of a convolution's or a pool's window. */
struct window onnx_window(struct node_import *node, bool has_dilations, bool has_ceil_mode);

#endif
