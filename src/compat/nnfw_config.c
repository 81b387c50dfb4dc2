/* An nnfw session's settings. */
#include "compat/nnfw_session.h"

#include <stdlib.h>
#include <string.h>

enum { BACKENDS, NUM_THREADS };

static const char *const KEYS[NNFW_CONFIG_KEYS] = {
    [BACKENDS] = "BACKENDS",
    [NUM_THREADS] = "NUM_THREADS",
    "EXECUTOR",
    "OP_BACKEND_ALLOPS",
    "USE_SCHEDULER",
    "FP16_ENABLE",
    "GRAPH_DOT_DUMP",
    "PROFILING_MODE",
    "TRACE_FILEPATH",
};

static char *find_setting(nnfw_session *session, const char *key) {
    for (size_t i = 0; i < NNFW_CONFIG_KEYS; i++)
        if (strcmp(key, KEYS[i]) == 0)
            return session->config[i];
    nnfw_fail(session, NNFW_STATUS_ERROR, "there is no setting \"%s\"", key);
    return NULL;
}

static NNFW_STATUS copy_value(nnfw_session *session, char *to, size_t capacity, const char *from) {
    size_t bytes = strlen(from) + 1;
    if (bytes > capacity)
        return nnfw_fail(session, NNFW_STATUS_ERROR, "the value takes %zu bytes, and there is room for %zu", bytes,
                         capacity);
    memcpy(to, from, bytes);
    return NNFW_STATUS_NO_ERROR;
}

NNFW_STATUS nnfw_set_config(nnfw_session *session, const char *key, const char *value) {
    NNFW_STATUS refusal = nnfw_admit(session, NNFW_LOADED, key && value);
    if (refusal)
        return refusal;
    char *setting = find_setting(session, key);
    return setting ? copy_value(session, setting, NNFW_CONFIG_BYTES, value) : NNFW_STATUS_ERROR;
}

NNFW_STATUS nnfw_get_config(nnfw_session *session, const char *key, char *value, size_t capacity) {
    NNFW_STATUS refusal = nnfw_admit(session, NNFW_LOADED, key && value);
    if (refusal)
        return refusal;
    const char *setting = find_setting(session, key);
    return setting ? copy_value(session, value, capacity, setting) : NNFW_STATUS_ERROR;
}

NNFW_STATUS nnfw_set_available_backends(nnfw_session *session, const char *backends) {
    return nnfw_set_config(session, KEYS[BACKENDS], backends);
}

NNFW_STATUS nnfw_set_workspace(nnfw_session *session, const char *folder) {
    return nnfw_admit(session, NNFW_EMPTY | NNFW_LOADED, folder);
}

NNFW_STATUS nnfw_set_op_backend(nnfw_session *session, const char *operation, const char *backend) {
    (void)session, (void)operation, (void)backend;
    return NNFW_STATUS_DEPRECATED_API;
}

assay_session_options nnfw_session_options(const nnfw_session *session) {
    static const char reference[] = "reference";
    const char *backends = session->config[BACKENDS];
    size_t first_length = strcspn(backends, ";");
    bool wants_reference = first_length == strlen(reference) && strncmp(backends, reference, first_length) == 0;
    long threads = strtol(session->config[NUM_THREADS], NULL, 10);
    return (assay_session_options){.size = sizeof(assay_session_options),
                                   .backend = wants_reference ? reference : "cpu",
                                   .threads = threads > 0 ? (size_t)threads : 0};
}
