/* Which rounding each builtin follows in each runtime. docs/quantization.md has the measurements. */
#ifndef FORMATS_TFLITE_ROUNDING_H
#define FORMATS_TFLITE_ROUNDING_H

#include "graph/builder.h"

/* Never ROUNDING_NONE. */
enum rounding tflite_rounding(assay_rounding choice, int32_t code);

/* For an ADD or SUB with the option pot_scale_int16. If all three tensors are int16 with scales that are powers of two,
 * each addend is rounded to the result's scale before the sum; this replaces them with the rounded ones. */
void tflite_round_addends(struct builder *builder, struct value *addends[2], const struct type *result);

#endif
