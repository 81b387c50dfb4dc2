/* The importer of a node whose operator the user supplies. */
#ifndef FORMATS_ONNX_CUSTOM_H
#define FORMATS_ONNX_CUSTOM_H

#include "formats/onnx/node.h"

extern const struct onnx_operator ONNX_CUSTOM;

#endif
