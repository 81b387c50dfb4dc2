/* Running an nnfw session, on the caller's thread or on one of its own. */
#include "compat/nnfw_session.h"

#include <string.h>

static size_t bytes_of(const assay_tensor *tensor) {
    return assay_tensor_count(tensor) * assay_dtype_size(tensor->dtype);
}

static bool holds_nchw(const struct nnfw_port *port) {
    return port->channels_first && port->shape.rank == 4;
}

/* Copies between a tensor, which is NHWC, and a buffer that is NCHW. */
static void transpose(const assay_tensor *tensor, char *buffer, enum nnfw_side side) {
    const int64_t *dims = tensor->shape.dims;
    size_t size = assay_dtype_size(tensor->dtype), pixels = (size_t)(dims[1] * dims[2]), channels = (size_t)dims[3];
    char *element = tensor->data;
    for (size_t image = 0; image < (size_t)dims[0]; image++) {
        for (size_t pixel = 0; pixel < pixels; pixel++) {
            for (size_t channel = 0; channel < channels; channel++, element += size) {
                char *planar = buffer + ((image * channels + channel) * pixels + pixel) * size;
                memcpy(side == NNFW_INPUTS ? element : planar, side == NNFW_INPUTS ? planar : element, size);
            }
        }
    }
}

static NNFW_STATUS feed_input(nnfw_session *session, size_t index) {
    const struct nnfw_port *port = &session->ports[NNFW_INPUTS].items[index];
    if (!port->staging)
        return nnfw_fail(session, NNFW_STATUS_OUT_OF_MEMORY, "there was no room for input %zu", index);
    assay_tensor tensor = *port->staging;
    if (port->length < bytes_of(&tensor))
        return nnfw_fail(session, NNFW_STATUS_ERROR, "input %zu takes %zu bytes, but has been given %zu", index,
                         bytes_of(&tensor), port->length);
    if (holds_nchw(port))
        transpose(&tensor, port->buffer, NNFW_INPUTS);
    else
        tensor.data = port->buffer;
    return nnfw_status_of(assay_session_set_input(session->assay, index, &tensor, &session->error));
}

static NNFW_STATUS begin_run(nnfw_session *session) {
    NNFW_STATUS status = nnfw_admit(session, NNFW_PREPARED, true);
    for (size_t i = 0; status == NNFW_STATUS_NO_ERROR && i < session->ports[NNFW_INPUTS].count; i++)
        status = feed_input(session, i);
    return status;
}

static void *compute(void *argument) {
    nnfw_session *session = argument;
    session->run_status = assay_session_run(session->assay, &session->run_error);
    return NULL;
}

/* Outputs are copied, so that their shapes are known even where a buffer proves too short. */
static NNFW_STATUS end_run(nnfw_session *session) {
    if (session->run_status != ASSAY_OK) {
        session->error = session->run_error;
        return nnfw_status_of(session->run_status);
    }
    NNFW_STATUS status = NNFW_STATUS_NO_ERROR;
    for (size_t i = 0; i < session->ports[NNFW_OUTPUTS].count; i++) {
        struct nnfw_port *port = &session->ports[NNFW_OUTPUTS].items[i];
        const assay_tensor *result = assay_session_output(session->assay, i);
        size_t bytes = bytes_of(result);
        port->shape = result->shape;
        if (port->length < bytes)
            status = nnfw_fail(session, NNFW_STATUS_INSUFFICIENT_OUTPUT_SIZE,
                               "output %zu takes %zu bytes, but has been given %zu", i, bytes, port->length);
        else if (holds_nchw(port))
            transpose(result, port->buffer, NNFW_OUTPUTS);
        else if (bytes > 0)
            memmove(port->buffer, result->data, bytes);
    }
    return status;
}

NNFW_STATUS nnfw_run(nnfw_session *session) {
    NNFW_STATUS refusal = begin_run(session);
    if (refusal)
        return refusal;
    compute(session);
    return end_run(session);
}

NNFW_STATUS nnfw_run_async(nnfw_session *session) {
    NNFW_STATUS refusal = begin_run(session);
    if (refusal)
        return refusal;
    if (pthread_create(&session->thread, NULL, compute, session) != 0)
        return nnfw_fail(session, NNFW_STATUS_OUT_OF_MEMORY, "cannot start a thread");
    session->state = NNFW_RUNNING;
    return NNFW_STATUS_NO_ERROR;
}

NNFW_STATUS nnfw_await(nnfw_session *session) {
    if (!session)
        return NNFW_STATUS_UNEXPECTED_NULL;
    if (session->state != NNFW_RUNNING)
        return nnfw_fail(session, NNFW_STATUS_ERROR, "no run is under way");
    pthread_join(session->thread, NULL);
    session->state = NNFW_PREPARED;
    return end_run(session);
}
