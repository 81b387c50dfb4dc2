/* Measures what each grid of a quantised model does, on its own, to the outputs of the float model. */
#ifndef QUANTIZE_RANKING_RANKER_H
#define QUANTIZE_RANKING_RANKER_H

#include "quantize/ranking/channels.h"
#include "quantize/ranking/gauge.h"
#include "quantize/ranking/simulation.h"

struct ranker {
    /* The caller sets these and the arena's allocator, and zeroes the rest. */
    const assay_model *model;
    assay_samples samples;
    assay_ranking_options options;

    struct arena arena;
    assay_session *session; /* of the float model */
    size_t chosen_count;    /* of the samples */
    struct tensor *inputs;  /* of those in turn, with the model's variables as they start */
    struct tensor *expected;
    const struct tensor **remembered; /* by sample: the float model's outputs, or NULL */
    size_t remembered_bytes;
    struct gauge gauge;
    struct scheme scheme;
    struct simulation simulation;
    struct tally **effects; /* by grid */
    struct tally *real;     /* of the quantised model itself */
};

/* After a failure too, the ranker must be released. */
MUST_USE assay_status ranker_measure(struct ranker *ranker, const assay_model *quantized, assay_error *error);
void ranker_release(struct ranker *ranker);

/* Simulates these grids together, from the present position. The tallies lie in the ranker's arena. */
MUST_USE assay_status ranker_try(struct ranker *ranker, struct integer_grid *const *grids, size_t count,
                                 struct tally **tallies, assay_error *error);
/* Runs a quantised model on the chosen samples, or on all. */
MUST_USE assay_status ranker_run(struct ranker *ranker, const assay_model *quantized, bool on_all_samples,
                                 struct tally **tallies, assay_error *error);

/* Gathers the grids into layers. Free the result with assay_ranking_free. */
MUST_USE assay_status ranker_report(struct ranker *ranker, assay_ranking **ranking, assay_error *error);

#endif
