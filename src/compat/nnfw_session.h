/* What stands behind the nnfw_session handle. The layer reaches Assay through its public API alone. */
#ifndef COMPAT_NNFW_SESSION_H
#define COMPAT_NNFW_SESSION_H

#include <assay/assay.h>
#include <assay/nnfw/nnfw_experimental.h>
#include <assay/nnfw/nnfw_internal.h>

#include <pthread.h>

/* Bits, so that a call can name the states that it is allowed in. */
enum nnfw_state {
    NNFW_EMPTY = 1,
    NNFW_LOADED = 2,
    NNFW_PREPARED = 4,
    NNFW_RUNNING = 8,
    NNFW_WITH_MODEL = NNFW_LOADED | NNFW_PREPARED | NNFW_RUNNING
};

enum nnfw_side { NNFW_INPUTS, NNFW_OUTPUTS, NNFW_SIDES };

enum { NNFW_CONFIG_KEYS = 9, NNFW_CONFIG_BYTES = 256 };

/* An input or an output. */
struct nnfw_port {
    const assay_value_info *declared;
    assay_shape shape; /* with nothing open */
    void *buffer;
    size_t length;
    bool channels_first;
    assay_tensor *staging; /* of an input: what is planned with, and where NCHW becomes NHWC */
};

struct nnfw_ports {
    struct nnfw_port *items;
    size_t count;
};

struct nnfw_session {
    enum nnfw_state state;
    char config[NNFW_CONFIG_KEYS][NNFW_CONFIG_BYTES];
    assay_model *model;
    assay_session *assay;
    struct nnfw_ports ports[NNFW_SIDES];
    assay_error error;

    /* Until it is joined, the thread owns the Assay session and these two. */
    pthread_t thread;
    assay_status run_status;
    assay_error run_error;
};

/* Whether a call may go ahead: there is a session, it is in one of `states`, and the call has the pointers it needs. */
static inline NNFW_STATUS nnfw_admit(const nnfw_session *session, unsigned states, bool has_pointers) {
    if (session && !(session->state & states))
        return NNFW_STATUS_INVALID_STATE;
    return session && has_pointers ? NNFW_STATUS_NO_ERROR : NNFW_STATUS_UNEXPECTED_NULL;
}

/* Records the message, and returns `status`. */
__attribute__((format(printf, 3, 4))) NNFW_STATUS nnfw_fail(nnfw_session *session, NNFW_STATUS status,
                                                            const char *format, ...);
NNFW_STATUS nnfw_status_of(assay_status status);

assay_session_options nnfw_session_options(const nnfw_session *session);

/* False if memory ran out. */
bool nnfw_create_ports(nnfw_session *session);
void nnfw_release_ports(nnfw_session *session);
/* Plans for the inputs' shapes, and learns from the plan those of the outputs. */
assay_status nnfw_plan(nnfw_session *session);

#endif
