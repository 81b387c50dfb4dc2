/* Which rounding each builtin follows in each runtime. docs/quantization.md has the measurements. */
#ifndef FORMATS_TFLITE_ROUNDING_H
#define FORMATS_TFLITE_ROUNDING_H

#include "graph/graph.h"

/* Never ROUNDING_NONE. */
enum rounding tflite_rounding(assay_rounding choice, int32_t code);

#endif
