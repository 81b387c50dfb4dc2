/* A session runs a model. It belongs to one thread at a time; the sessions of a model share its packed weights. */
#ifndef ASSAY_SESSION_H
#define ASSAY_SESSION_H

#include <assay/model.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct assay_session assay_session;

typedef struct assay_session_options {
    size_t size;
    const char *backend; /* "cpu" (the default), "reference" or "opencl" */
    const char *isa;     /* caps the instruction set: "scalar", "avx2", "avx512", "neon"; default: $ASSAY_ISA */
    size_t threads;      /* default: the processors that this process may use */
    /* The tensors to compute, by name; any inner tensor will do. Default: the model's outputs. */
    const char *const *outputs;
    size_t output_count;
    size_t cached_plans; /* how many input shapes keep their plans; default 16 */
    /* For "opencl": a device's number, its kind, or a part of its name or its platform's. Default: $ASSAY_DEVICE, or
     * else the best one. */
    const char *device;
    double timeout; /* in seconds, for creating the session and for each run, planning or verifying; default: none */
} assay_session_options;

ASSAY_API assay_status assay_session_create(const assay_model *model, const assay_session_options *options,
                                            assay_session **session, assay_error *error);
ASSAY_API void assay_session_close(assay_session *session);

typedef struct assay_session_info {
    const char *backend;
    const char *isa;
    size_t threads;
    size_t output_count;
    const char *const *output_names;
    const char *device; /* its name, or NULL; `isa` and `threads` then concern the steps on the host */
} assay_session_info;

/* Valid until the session is closed. */
ASSAY_API const assay_session_info *assay_session_describe(const assay_session *session);

/* Checks the tensor against the model's input `index`, and borrows its data until that input is set again.
 * To feed an output of this session back, take it first. */
ASSAY_API assay_status assay_session_set_input(assay_session *session, size_t index, const assay_tensor *tensor,
                                               assay_error *error);
/* Has output `index` written to your memory, which must not overlap an input. NULL goes back to the session's own. */
ASSAY_API assay_status assay_session_set_output_buffer(assay_session *session, size_t index, void *buffer,
                                                       size_t capacity, assay_error *error);

/* Optional: does ahead of time the planning and packing that the first run on these input shapes would do. */
ASSAY_API assay_status assay_session_prepare(assay_session *session, assay_error *error);
/* A run on shapes that already have a plan allocates nothing. */
ASSAY_API assay_status assay_session_run(assay_session *session, assay_error *error);
/* Ends the run in progress, or else the next one, with ASSAY_CANCELLED. As after a timeout, the model's state is that
 * from before the run, and the session can run again. Any thread may call this, and so may a signal handler. */
ASSAY_API void assay_session_cancel(assay_session *session);

/* Valid until the next run. NULL unless the last run succeeded and `index` exists. */
ASSAY_API const assay_tensor *assay_session_output(const assay_session *session, size_t index);
/* Makes an output yours without copying it, so that the next run must allocate another. The tensor may outlive the
 * session and the model: release it with assay_tensor_free. */
ASSAY_API assay_status assay_session_take_output(assay_session *session, size_t index, assay_tensor **tensor,
                                                 assay_error *error);

/* Returns the state that a model carries from run to run to its initial value. */
ASSAY_API void assay_session_reset(assay_session *session);

#ifdef __cplusplus
}
#endif

#endif
