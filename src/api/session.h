/* What stands behind the assay_session handle. */
#ifndef API_SESSION_H
#define API_SESSION_H

#include "api/model.h"
#include "plan/executor.h"

#include <assay/session.h>

struct assay_session {
    const assay_model *model;
    struct arena arena; /* which holds the session itself */
    struct thread_pool *pool;
    bool borrows_pool;
    struct executor executor;
    assay_session_info info;
    assay_tensor *outputs;
    bool has_outputs;
};

/* assay_session_create with the back end given, in place of the options that select one. */
MUST_USE assay_status session_create(const assay_model *model, const struct backend *backend,
                                     const assay_session_options *options, assay_session **session, assay_error *error);

/* On the caller's threads, with the default options. */
MUST_USE assay_status session_create_on(const assay_model *model, const struct backend *backend,
                                        struct thread_pool *pool, assay_session **session, assay_error *error);
/* The options of these names, with their defaults. A pool is the caller's to destroy after a failure too. */
MUST_USE assay_status session_select_backend(const char *name, const char *isa, const char *device,
                                             const struct backend **backend, assay_error *error);
MUST_USE assay_status session_create_pool(const assay_model *model, size_t threads, double timeout,
                                          struct thread_pool **pool, assay_error *error);

/* For the sessions that are made on its behalf. */
double session_timeout(const assay_session *session);

/* Fails unless every input has been set. */
MUST_USE assay_status session_check_inputs(const assay_session *session, assay_error *error);
/* assay_session_run and assay_session_prepare, under the eyes of an observer that may be NULL. */
MUST_USE assay_status session_run(assay_session *session, struct observer *observer, assay_error *error);
MUST_USE assay_status session_plan(assay_session *session, struct observer *observer, assay_error *error);

/* Checks a tensor against an input's declaration; the message says what would fit. */
MUST_USE assay_status input_check(const assay_value_info *declared, const assay_tensor *given, assay_error *error);

#endif
