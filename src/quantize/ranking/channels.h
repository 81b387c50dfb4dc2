/* Tensors looked at channel by channel, along any axis. */
#ifndef QUANTIZE_RANKING_CHANNELS_H
#define QUANTIZE_RANKING_CHANNELS_H

#include "quantize/ranking/scheme.h"

#include <assay/ranking.h>

/* Finite elements only. */
struct channel {
    float low, high; /* they include zero */
    double count, energy;
    double clipped_count, clipped_energy; /* of what lies beyond the limits */
};

struct channels {
    size_t count; /* 0 if the axis tells nothing: it has one channel, or too few elements in each, or changes length */
    struct channel *items;
};

/* One tensor on several samples, `stride` tensors apart. */
struct series {
    const struct tensor *tensors;
    size_t count, stride;
};

/* The tensors are float32. False if memory has run out. */
MUST_USE bool channels_survey(struct series series, int axis, float low_limit, float high_limit, struct arena *arena,
                              struct channels *channels);

/* "channel 4", "channels 4..83", "channels 1, 5, 9 and 12 more" */
const char *channels_text(const int64_t *channels, size_t count, struct arena *arena);

/* Whether a softmax or a sigmoid makes any of its elements. Small probabilities are small for good reason. */
bool holds_probabilities(const struct value *value);

struct finding_list LIST_OF(const assay_channel_finding *);

/* Adds what is wrong with the grid's scale for `series`, the values of its subject. */
MUST_USE bool channels_inspect(const struct integer_grid *grid, struct series series, struct arena *arena,
                               struct finding_list *findings);

#endif
