/* Choosing a back end and its device, and telling of the choice. */
#ifndef CLI_BACKENDS_H
#define CLI_BACKENDS_H

#include "document.h"
#include "settings.h"

/* `backend` may be NULL. */
bool takes_device(const char *backend);
/* With --threads, and with --device if that back end takes one. */
assay_session_options session_options(const struct settings *settings, const char *backend);

/* What does the work, as a session or a trainer describes it. */
struct engine {
    const char *backend, *isa, *device;
    size_t threads;
};

struct engine engine_of(const assay_session *session);
/* "avx2, 4 threads", or the device's name. */
const char *engine_string(struct engine engine);
void add_engine(struct json *json, struct engine engine);

#endif
