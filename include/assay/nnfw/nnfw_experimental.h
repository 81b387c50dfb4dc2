/* Of ONE's experimental calls, those that find a tensor by its name. */
#ifndef ASSAY_NNFW_EXPERIMENTAL_H
#define ASSAY_NNFW_EXPERIMENTAL_H

#include "nnfw.h"

#ifdef __cplusplus
extern "C" {
#endif

/* From loaded on. */
NNFW_API NNFW_STATUS nnfw_input_tensorindex(nnfw_session *session, const char *name, uint32_t *index);
NNFW_API NNFW_STATUS nnfw_output_tensorindex(nnfw_session *session, const char *name, uint32_t *index);

#ifdef __cplusplus
}
#endif

#endif
