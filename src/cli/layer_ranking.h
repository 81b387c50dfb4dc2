/* The layers of a quantised model, by what they do to its outputs. */
#ifndef CLI_LAYER_RANKING_H
#define CLI_LAYER_RANKING_H

#include "job.h"

/* Prints the first `rows` layers and what to do about them, and records all. */
void show_layer_ranking(const assay_ranking *ranking, size_t rows, struct json *json);
/* The sentences of all its findings. */
const char *findings_text(const assay_ranked_layer *layer);
/* Whether its channels do so much harm that it counts as a fault. */
bool ruins_outputs(const assay_ranked_layer *layer);

/* assay_rank_layers, with the job's settings and error. */
assay_status rank_quantized_model(struct job *job, const assay_model *model, const assay_model *quantized,
                                  const assay_samples *samples, assay_ranking **ranking);

#endif
