/* Which layers of a quantised model are to blame for the error at its outputs. */
#ifndef ASSAY_RANKING_H
#define ASSAY_RANKING_H

#include <assay/samples.h>
#include <assay/session.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Every error here is the RMS of the difference from the float model over the RMS of that model's values, in the part
 * of the outputs where this is largest. Each output is a part, and so are those of its channels that are far smaller
 * than the rest. For an output of integers it is the share of the elements that differ. */

/* Channels that the scale which they share does not suit. */
typedef struct assay_channel_finding {
    const char *tensor; /* NULL for the layer's weights */
    bool saturates;     /* they overflow its range; otherwise they get too few of its steps */
    int32_t axis;
    size_t channel_count;
    const int64_t *channels;
    const char *explanation; /* for people */
} assay_channel_finding;

typedef struct assay_ranked_layer {
    const assay_node_info *node; /* of the float model; an input of the model stands as a node of type "input" */
    /* With this layer alone quantised: all of it, only its weights, only its result together with any input that it
     * takes from a float layer. */
    double error, weights_error, result_error;
    const char *part;     /* of the outputs, where `error` arises */
    double error_without; /* with every layer quantised but this one; NaN for all but the first few */
    /* The nodes to keep in float for most of that gain. A result stays rounded until all its readers are in float. */
    size_t repair_count;
    const assay_node_info *const *repair;
    size_t finding_count;
    const assay_channel_finding *const *findings;
} assay_ranked_layer;

typedef struct assay_ranking {
    size_t sample_count; /* that the errors were measured on */
    double error;        /* of the quantised model itself */
    const char *part;
    /* Of the float model with all the layers below quantised. Far less than `error` means that the models differ in
     * more than their rounding. */
    double explained_error;
    size_t unmatched_count; /* quantised tensors and weights for which the float model has no counterpart */
    size_t layer_count;
    const assay_ranked_layer *const *layers; /* the most harmful first */
} assay_ranking;

typedef struct assay_ranking_options {
    size_t size;
    size_t samples; /* how many to use, spread evenly; by default 4 to 64, the fewer the larger the model */
    const assay_session_options *session; /* its back end, instruction set and threads run the samples */
    assay_progress_fn *progress;
    void *user;
} assay_ranking_options;

/* Whether it holds any tensor that it computes in integers with a fixed scale. */
ASSAY_API bool assay_model_is_quantized(const assay_model *model);

/* Reads the scales and weights off `quantized`, whichever tool made it of `model`, and measures what each does to the
 * outputs of `model`, whose inputs the samples are. Free the ranking before closing `model`. */
ASSAY_API assay_status assay_rank_layers(const assay_model *model, const assay_model *quantized,
                                         const assay_samples *samples, const assay_ranking_options *options,
                                         assay_ranking **ranking, assay_error *error);
ASSAY_API void assay_ranking_free(assay_ranking *ranking);

#ifdef __cplusplus
}
#endif

#endif
