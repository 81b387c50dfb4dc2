/* Another runtime gives other outputs: is it rounding or a fault, and where? */
#ifndef ASSAY_NARROW_H
#define ASSAY_NARROW_H

#include <assay/verify.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Runs a model in the other runtime. On success Assay frees the outputs, with assay_tensor_free. ASSAY_UNSUPPORTED
 * means that the runtime refuses this model, and others are tried; any other failure ends the search. */
typedef assay_status assay_runner_fn(void *user, const assay_model *model, const assay_tensor *const *inputs,
                                     assay_tensor **outputs, assay_error *error);

typedef struct assay_narrow_options {
    size_t size;
    const assay_tensor *const *inputs;  /* one for each of the model's */
    const assay_tensor *const *outputs; /* what the other runtime made of them, with the whole model */
    assay_runner_fn *run;
    void *user;
    size_t max_runs; /* default 200 */
} assay_narrow_options;

typedef enum assay_side { ASSAY_NEITHER_SIDE = 0, ASSAY_OUR_SIDE = 1, ASSAY_THEIR_SIDE = 2 } assay_side;

/* A group of nodes that differs on its own, and does not with any of them left out. */
typedef struct assay_runtime_fault {
    size_t step;             /* which has the nodes, and a wrong side's result against the reference's */
    assay_side right_side;   /* the one that agrees with the double-precision reference */
    const char *cause;       /* a short fixed word, or NULL */
    const char *explanation; /* of that cause */
} assay_runtime_fault;

typedef struct assay_narrowing {
    size_t fault_count;
    const assay_runtime_fault *const *faults; /* in the graph's order */
    size_t step_count;
    const assay_step_verdict *const *steps; /* the faults, among the nodes whose results were seen to agree */
    bool is_rounding;                       /* there is no fault, and honest rounding accounts for the difference */
    const assay_node_info *amplifier;       /* the node at which that rounding grows too large, or NULL */
    size_t runs, refusals;
    const char *gap; /* why faults may have been missed, or NULL */
} assay_narrowing;

/* Cuts pieces out of the session's model, feeds them the tensors of a run in Assay, and has both sides run them: whole,
 * so that their fusions stay alive. The session has just run on the inputs, and lends our side its back end. Free
 * the result before the model closes. */
ASSAY_API assay_status assay_narrow(assay_session *session, const assay_narrow_options *options,
                                    assay_narrowing **narrowing, assay_error *error);
ASSAY_API void assay_narrowing_free(assay_narrowing *narrowing);

#ifdef __cplusplus
}
#endif

#endif
