/* The stages of assay_reduce_fault, for a caller that has work to do between them. */
#ifndef DIAGNOSE_REDUCE_H
#define DIAGNOSE_REDUCE_H

#include "api/recording.h"

#include <assay/reduce.h>

/* Set the first two members and zero the rest. */
struct reducer {
    const assay_recording *recording;
    assay_reduce_options options;

    struct arena arena;
    struct LIST_OF(const assay_node_info *) nodes; /* of `best` */
    assay_case *best;                              /* the smallest case that has failed so far, or NULL */
    size_t trials;
};

/* Widens the piece until it shows the fault, or has all the nodes that hang together with it. */
MUST_USE assay_status reducer_find_piece(struct reducer *reducer, assay_error *error);
MUST_USE assay_status reducer_shrink(struct reducer *reducer, assay_error *error);
/* Gives the best case to the caller. */
assay_case *reducer_finish(struct reducer *reducer);

/* The piece, with copies of its tensors in the recording. */
MUST_USE assay_status case_create(const assay_recording *recording, const assay_cut_options *options,
                                  assay_case **created, assay_error *error);
/* Has the best case's inputs halved along an axis, all those of that rank, and runs `open` on them, which is the case's
 * model with its sizes left open. Fails if it cannot run so, or if there is nothing to halve. */
MUST_USE assay_status case_halve(const struct reducer *reducer, const assay_model *open, int rank, int axis,
                                 bool keeps_end, assay_case **half, assay_error *error);

#endif
