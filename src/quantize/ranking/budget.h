/* Chooses the layers that stay in float. */
#ifndef QUANTIZE_RANKING_BUDGET_H
#define QUANTIZE_RANKING_BUDGET_H

#include "quantize/quantizer.h"

/* Ranks the layers of the model that was `made` with `keep_float` and, if the options have a budget, marks as few more
 * nodes as meet it. Fills in the members of `result` that tell of either. */
MUST_USE assay_status quantizer_rank(const struct quantizer *quantizer, const struct quantized_model *made,
                                     bool *keep_float, assay_quantization *result, assay_error *error);

#endif
