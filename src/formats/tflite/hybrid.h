/* With float activations and 8-bit weights, TFLite rounds the activations to 8 bits at each run. That moves a network's
 * results by several percent, so Assay rounds them to the same steps, and then goes on in float. */
#ifndef FORMATS_TFLITE_HYBRID_H
#define FORMATS_TFLITE_HYBRID_H

#include "graph/builder.h"

/* The steps span the values along the last `axis_count` axes: evenly about zero, or else from least to greatest. */
struct value *tflite_round_to_8_bits(struct builder *builder, struct value *x, size_t axis_count, bool is_asymmetric);

#endif
