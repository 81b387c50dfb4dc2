/* Making a fault small enough for a bug report, and finding the part of Assay that is to blame for one of its own. */
#ifndef ASSAY_REDUCE_H
#define ASSAY_REDUCE_H

#include <assay/cut.h>
#include <assay/verify.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A piece of a model with all that it takes to test it. It may outlive the model. */
typedef struct assay_case {
    const assay_model *model;
    const assay_tensor *const *inputs;
    /* Its outputs: from the recording, or from the reference if it has been made smaller. */
    const assay_tensor *const *expected;
} assay_case;

typedef struct assay_reduce_options {
    size_t size;
    const assay_node_info *const *nodes; /* where the fault lies */
    size_t node_count;
    /* Whether the case shows the fault. Without this function, the case is the piece of those nodes as it is. */
    bool (*fails)(void *user, const assay_case *candidate);
    void *user;
    size_t max_trials; /* calls of it to make a failing piece smaller with; default 64 */
} assay_reduce_options;

/* Cuts the nodes out, with as much around them as the fault needs, and then drops the nodes and halves the tensors
 * that it does not need. Gives NULL, which is no error, if not even the whole model shows it. */
ASSAY_API assay_status assay_reduce_fault(const assay_recording *recording, const assay_reduce_options *options,
                                          assay_case **smallest, assay_error *error);
/* Closes its model too, so close that model's sessions first. */
ASSAY_API void assay_case_free(assay_case *reduced);

typedef struct assay_blame_options {
    size_t size;
    const assay_verify_options *rule; /* those that the fault was found with; may be NULL */
    const assay_recording *recording; /* of the session's model and inputs; without one, the whole model is run */
    bool reduce;                      /* also find the smallest case */
} assay_blame_options;

typedef struct assay_culprit {
    /* "pass", "kernel", "absorbed_step", "embedding", "in_place", "threads", "isa", "rounding" if only a fixed rule
     * is broken, or "unknown". */
    const char *cause;
    const char *pass;   /* the first after which the result is wrong with no fast kernel at work; or NULL */
    const char *kernel; /* that makes the fault go away when the reference takes its place; or NULL */
    const char *explanation;
    const assay_case *smallest; /* NULL unless one was asked for and shows the fault */
} assay_culprit;

/* For a step that assay_verify has found wrong in this session: switches kernels, passes, absorbed steps, embeddings,
 * work in place, threads and vector instructions off one by one, on a piece that shows the fault if there is one. */
ASSAY_API assay_status assay_blame_fault(const assay_session *session, const assay_step_verdict *fault,
                                         const assay_blame_options *options, assay_culprit **culprit,
                                         assay_error *error);
/* Before the session's model closes. */
ASSAY_API void assay_culprit_free(assay_culprit *culprit);

#ifdef __cplusplus
}
#endif

#endif
