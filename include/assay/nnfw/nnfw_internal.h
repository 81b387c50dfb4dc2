/* What ONE's own tools use beyond nnfw.h. */
#ifndef ASSAY_NNFW_INTERNAL_H
#define ASSAY_NNFW_INTERNAL_H

#include "nnfw.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Empty. The format is recognised by content. */
NNFW_API NNFW_STATUS nnfw_load_model_from_modelfile(nnfw_session *session, const char *path);
/* Empty. The session borrows the buffer until it is closed. */
NNFW_API NNFW_STATUS nnfw_load_circle_from_buffer(nnfw_session *session, uint8_t *buffer, size_t size);

/* Loaded. The keys are BACKENDS and NUM_THREADS, and some that tune ONE's runtime and are only remembered: EXECUTOR,
 * OP_BACKEND_ALLOPS, USE_SCHEDULER, FP16_ENABLE, GRAPH_DOT_DUMP, PROFILING_MODE and TRACE_FILEPATH. */
NNFW_API NNFW_STATUS nnfw_set_config(nnfw_session *session, const char *key, const char *value);
NNFW_API NNFW_STATUS nnfw_get_config(nnfw_session *session, const char *key, char *value, size_t capacity);

#ifdef __cplusplus
}
#endif

#endif
