/* Running the samples, to learn which values each tensor takes. */
#ifndef QUANTIZE_CALIBRATE_H
#define QUANTIZE_CALIBRATE_H

#include "quantize/quantizer.h"

/* Fills in the quantizer's calibrations. Memory does not grow with the number of samples, and no range depends on their
 * order: a method that needs histograms goes over them a second time, once the extremes are known. */
MUST_USE assay_status calibrate(struct quantizer *quantizer, assay_error *error);

#endif
