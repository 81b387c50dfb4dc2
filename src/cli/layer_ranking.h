/* The layers of a quantised model, by what they do to its outputs. */
#ifndef CLI_LAYER_RANKING_H
#define CLI_LAYER_RANKING_H

#include "job.h"

/* Prints the first `rows` layers and what to do about them, and records all. */
void show_layer_ranking(const assay_ranking *ranking, size_t rows, struct json *json);
/* The same for a model that was quantised elsewhere. The samples are the inputs of `model`. The job gives its
 * settings, and takes the error. */
assay_status rank_quantized_model(struct job *job, const assay_model *model, const assay_model *quantized,
                                  const assay_samples *samples, size_t rows, struct json *json);

#endif
