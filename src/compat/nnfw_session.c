/* An nnfw session's life: creating, loading, preparing and closing it. */
#include "compat/nnfw_session.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATH_BYTES = 1024 };

NNFW_STATUS nnfw_fail(nnfw_session *session, NNFW_STATUS status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(session->error.message, sizeof session->error.message, format, arguments);
    va_end(arguments);
    return status;
}

NNFW_STATUS nnfw_status_of(assay_status status) {
    if (status == ASSAY_OK)
        return NNFW_STATUS_NO_ERROR;
    return status == ASSAY_NO_RESOURCES ? NNFW_STATUS_OUT_OF_MEMORY : NNFW_STATUS_ERROR;
}

NNFW_STATUS nnfw_create_session(nnfw_session **session) {
    if (!session)
        return NNFW_STATUS_UNEXPECTED_NULL;
    *session = calloc(1, sizeof **session);
    if (!*session)
        return NNFW_STATUS_OUT_OF_MEMORY;
    (*session)->state = NNFW_EMPTY;
    return NNFW_STATUS_NO_ERROR;
}

static void unload(nnfw_session *session) {
    assay_session_close(session->assay);
    nnfw_release_ports(session);
    assay_model_close(session->model);
    session->assay = NULL;
    session->model = NULL;
}

NNFW_STATUS nnfw_close_session(nnfw_session *session) {
    if (!session)
        return NNFW_STATUS_NO_ERROR;
    if (session->state == NNFW_RUNNING)
        pthread_join(session->thread, NULL);
    unload(session);
    free(session);
    return NNFW_STATUS_NO_ERROR;
}

NNFW_STATUS nnfw_get_last_error_message(nnfw_session *session, char *buffer, size_t length) {
    if (!session || !buffer)
        return NNFW_STATUS_UNEXPECTED_NULL;
    bool fits = (size_t)snprintf(buffer, length, "%s", session->error.message) < length;
    return fits ? NNFW_STATUS_NO_ERROR : NNFW_STATUS_INSUFFICIENT_OUTPUT_SIZE;
}

NNFW_STATUS nnfw_query_info_u32(nnfw_session *session, NNFW_INFO_ID id, uint32_t *value) {
    (void)session;
    if (id != NNFW_INFO_ID_VERSION || !value)
        return NNFW_STATUS_ERROR;
    char *rest;
    unsigned long major = strtoul(assay_version(), &rest, 10), minor = strtoul(rest + 1, &rest, 10);
    *value = (uint32_t)(major << 24 | minor << 8 | strtoul(rest + 1, NULL, 10));
    return NNFW_STATUS_NO_ERROR;
}

static NNFW_STATUS finish_loading(nnfw_session *session, assay_status opened) {
    if (opened != ASSAY_OK)
        return nnfw_status_of(opened);
    if (!nnfw_create_ports(session)) {
        unload(session);
        return NNFW_STATUS_OUT_OF_MEMORY;
    }
    session->state = NNFW_LOADED;
    return NNFW_STATUS_NO_ERROR;
}

NNFW_STATUS nnfw_load_model_from_file(nnfw_session *session, const char *path) {
    NNFW_STATUS refusal = nnfw_admit(session, NNFW_EMPTY, path);
    if (refusal)
        return refusal;
    if (strnlen(path, PATH_BYTES) == PATH_BYTES)
        return nnfw_fail(session, NNFW_STATUS_ERROR, "the path takes more than %d bytes", PATH_BYTES);
    return finish_loading(session, assay_model_open(path, NULL, &session->model, &session->error));
}

NNFW_STATUS nnfw_load_model_from_modelfile(nnfw_session *session, const char *path) {
    return nnfw_load_model_from_file(session, path);
}

NNFW_STATUS nnfw_load_circle_from_buffer(nnfw_session *session, uint8_t *buffer, size_t size) {
    NNFW_STATUS refusal = nnfw_admit(session, NNFW_EMPTY, buffer);
    if (refusal)
        return refusal;
    return finish_loading(session, assay_model_from_memory(buffer, size, NULL, &session->model, &session->error));
}

NNFW_STATUS nnfw_prepare(nnfw_session *session) {
    NNFW_STATUS refusal = nnfw_admit(session, NNFW_LOADED, true);
    if (refusal)
        return refusal;
    const assay_session_options options = nnfw_session_options(session);
    assay_status status = assay_session_create(session->model, &options, &session->assay, &session->error);
    if (status == ASSAY_OK)
        status = nnfw_plan(session);
    /* Open dimensions that do not suit the model may yet be set. */
    if (status == ASSAY_OK || status == ASSAY_BAD_INPUT) {
        session->state = NNFW_PREPARED;
        return NNFW_STATUS_NO_ERROR;
    }
    assay_session_close(session->assay);
    session->assay = NULL;
    return nnfw_status_of(status);
}
