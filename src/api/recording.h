/* What stands behind the assay_recording handle, and the cutting of pieces by it. */
#ifndef API_RECORDING_H
#define API_RECORDING_H

#include "api/session.h"
#include "formats/cut.h"

#define NO_MAKER SIZE_MAX

struct recorded {
    struct cut_tensor edge;
    size_t maker;  /* its place in the topology; NO_MAKER for an input of the model */
    bool is_fixed; /* it follows from constants and shapes alone */
    bool is_output;
};

struct assay_recording {
    struct arena arena; /* which holds the recording itself */
    const assay_model *model;
    assay_session *session;
    struct LIST_OF(struct recorded) tensors; /* the model's inputs, then the outputs of each node */
    struct map by_name;
};

/* NULL if there is no such tensor. */
const struct recorded *recording_find(const assay_recording *recording, const char *name);

/* assay_model_cut, with the choice of a piece that takes inputs of any size. */
MUST_USE assay_status recording_cut(const assay_recording *recording, const assay_cut_options *options,
                                    bool leaves_sizes_open, assay_model **piece, assay_error *error);
/* Chooses the nodes, and finds the edges. */
MUST_USE assay_status cut_outline(const assay_recording *recording, const assay_cut_options *options,
                                  struct arena *arena, struct cut *cut, assay_error *error);

#endif
