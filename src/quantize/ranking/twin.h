/* A quantised model as a stand-in for its float original, whose types, layout and order of outputs it need not have. */
#ifndef QUANTIZE_RANKING_TWIN_H
#define QUANTIZE_RANKING_TWIN_H

#include "quantize/ranking/scheme.h"

#include <assay/session.h>

struct twin {
    const assay_model *original;
    assay_session *session;
};

/* On the back end and the threads of `original`. After a failure too, the twin must be released. */
MUST_USE assay_status twin_start(struct twin *twin, const assay_session *original, const assay_model *quantized,
                                 assay_error *error);
void twin_release(struct twin *twin);

/* Takes the original's inputs, and gives outputs that can be held against its `expected` ones. */
MUST_USE assay_status twin_run(struct twin *twin, const assay_tensor *inputs, const struct tensor *expected,
                               struct arena *arena, const struct tensor **outputs, assay_error *error);

/* The original's inputs as the quantised model takes them. */
MUST_USE assay_status twin_inputs(const assay_model *original, const assay_model *quantized, const assay_tensor *inputs,
                                  struct arena *arena, assay_tensor **converted, assay_error *error);

/* Finds the float tensor behind each quantised result, on the inputs that `original` was last given. Counts those that
 * have none. */
MUST_USE assay_status twin_find_results(const assay_session *original, const assay_model *quantized,
                                        struct arena *arena, struct stored_values *results, size_t *unmatched,
                                        assay_error *error);

#endif
