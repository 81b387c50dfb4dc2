/* A net lists its inputs and its weights alike, if at all, and declares no types. Both follow from how they are used.
 */
#ifndef FORMATS_CAFFE2_INPUTS_H
#define FORMATS_CAFFE2_INPUTS_H

#include "formats/caffe2/blobs.h"

/* Fills in workspace->inputs, in the order of external_input and then of first use. Fails if weights are missing. */
MUST_USE assay_status caffe2_find_inputs(struct workspace *workspace);

/* Once the weights are imported: what the input must be, and the shape that it probably has, which says no less. */
void caffe2_guess_input(const struct blob *input, struct type *type, assay_shape *likely);

#endif
