/* Holding one tensor against what it should be. */
#ifndef VERIFY_COMPARE_H
#define VERIFY_COMPARE_H

#include "graph/op.h"

#include <assay/verify.h>

/* Floats may differ by the expected tensor's own bounds, if it has any, plus absolute + relative * |expected|. */
struct tolerance {
    double absolute, relative;
};

/* The options' fixed rule if they have one; otherwise the screen for results of which only the end values are known. */
struct tolerance end_result_tolerance(const assay_verify_options *options, const struct wide_tensor *expected);

/* An end result does not say where its channels are. They are taken to come first, unless that rules out a square. */
int guess_channel_axis(const assay_shape *shape);

/* `channel_axis` may be -1. False if memory has run out. */
MUST_USE bool compare_tensors(const struct wide_tensor *actual, const struct wide_tensor *expected,
                              struct tolerance tolerance, int channel_axis, struct arena *scratch,
                              assay_difference *difference);

/* Fills in difference->where from a mask of the elements that differ. False if memory has run out. */
MUST_USE bool describe_places(const bool *differs, int channel_axis, struct arena *scratch,
                              assay_difference *difference);
/* Likewise difference->map. */
MUST_USE bool map_places(const bool *differs, int channel_axis, struct arena *scratch, assay_difference *difference);

#endif
