#include "backends.h"

#include "text.h"

#include <string.h>

bool takes_device(const char *backend) {
    return backend && strcmp(backend, "opencl") == 0;
}

assay_session_options session_options(const struct settings *settings, const char *backend) {
    return (assay_session_options){.size = sizeof(assay_session_options),
                                   .backend = backend,
                                   .threads = settings->threads,
                                   .timeout = settings->timeout,
                                   .device = takes_device(backend) ? settings->device : NULL};
}

struct engine engine_of(const assay_session *session) {
    const assay_session_info *info = assay_session_describe(session);
    return (struct engine){info->backend, info->isa, info->device, info->threads};
}

const char *engine_string(struct engine engine) {
    return engine.device ? engine.device : text("%s, %s", engine.isa, counted(engine.threads, "thread"));
}

void add_engine(struct json *json, struct engine engine) {
    add_string(json, "backend", engine.backend);
    add_string(json, "isa", engine.isa);
    add_string(json, "device", engine.device);
    add_integer(json, "threads", (int64_t)engine.threads);
}
