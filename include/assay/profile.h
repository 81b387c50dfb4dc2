/* What a session's plan consists of, and where its time goes. */
#ifndef ASSAY_PROFILE_H
#define ASSAY_PROFILE_H

#include <assay/session.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One kernel's work, and the nodes of the model's file that it stands for. */
typedef struct assay_step_info {
    const char *kernel;
    bool on_reference;                   /* no fast kernel exists for it, so the reference implementation runs */
    bool on_host;                        /* the back end has a device, but no kernel there for this step */
    size_t node_count;                   /* none for a change of layout */
    const assay_node_info *const *nodes; /* in the file's order */
    const assay_node_info *main_node;    /* the one that the kernel is named for; NULL if none works on data */
    const char *output_name;             /* of its first result */
    assay_dtype output_dtype;
    assay_shape output_shape; /* in the file's layout */
    double flops;             /* by the operator's definition, whatever the algorithm; a multiply-add counts as two */
} assay_step_info;

typedef struct assay_step_profile {
    const assay_step_info *step;
    double median_ms; /* per run, over all iterations if it lies in a loop */
} assay_step_profile;

typedef struct assay_profile {
    size_t step_count;
    const assay_step_profile *const *steps;
    bool complete;         /* false if nothing was run and later steps depend on the data */
    uint64_t arena_bytes;  /* the activations and scratch memory of a run; inputs and outputs lie outside */
    uint64_t output_bytes; /* the outputs, and tensors handed from one plan to the next */
    uint64_t packed_bytes; /* weights packed for the back end, shared by the model's sessions */
    double flops;
    double peak_gflops; /* measured float32 multiply-add rate of the session's threads; 0 if unknown, as on a device */
} assay_profile;

/* Times each step over `runs` runs on the session's inputs. With no runs it only plans. */
ASSAY_API assay_status assay_session_profile(assay_session *session, size_t runs, assay_profile **profile,
                                             assay_error *error);
ASSAY_API void assay_profile_free(assay_profile *profile);

#ifdef __cplusplus
}
#endif

#endif
