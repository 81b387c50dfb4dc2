/* Holding two models against each other: before and after a conversion, an optimiser or a quantiser. */
#ifndef ASSAY_PAIR_H
#define ASSAY_PAIR_H

#include <assay/verify.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Nodes of the first model and nodes of the second that should make the same tensor out of the same inputs. */
typedef struct assay_pair_step {
    /* The first model's nodes. Its tensor is the actual one, and the second model's is expected. */
    const assay_step_verdict *verdict;
    /* Where one model lacks the nodes that the other has, its part of a fault is the two nodes around that place. */
    const assay_step_info *counterpart;
    const char *cause;       /* of a fault, where it is known: a short fixed word; otherwise NULL */
    const char *explanation; /* likewise, in sentences */
} assay_pair_step;

typedef struct assay_pair_report {
    size_t fault_count;
    size_t step_count;
    const assay_pair_step *const *steps;           /* in the first model's order */
    const assay_tensor *const *counterpart_inputs; /* what the session's inputs became, in the second model's order */
    size_t unpaired_outputs; /* of the second model, which are not judged; one that it lacks is a fault */
    /* With each model run on its own: the largest RMS of an output's difference, over the RMS of that output. Infinite
     * if their sizes differ, or if one cannot run; NaN if an output holds one. */
    double output_error;
} assay_pair_report;

/* Finds the tensors of the session's model in `counterpart`, by their values on the session's inputs, whatever their
 * names, layouts and quantisation. The nodes between two such tensors are judged on equal inputs, so a fault is where a
 * difference arises and not where it is inherited. By default they may differ by what the rounding of their constants
 * and results can do. Of the options, `cumulative` is refused. Free the report before either model closes. */
ASSAY_API assay_status assay_verify_pair(assay_session *session, const assay_model *counterpart,
                                         const assay_verify_options *options, assay_pair_report **report,
                                         assay_error *error);
ASSAY_API void assay_pair_report_free(assay_pair_report *report);

#ifdef __cplusplus
}
#endif

#endif
