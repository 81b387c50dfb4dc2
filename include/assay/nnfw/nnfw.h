/* The C API of ONE's runtime, on Assay. Compile with -Iinclude/assay/nnfw and link with -lassay.
 *
 * A session is empty, then loaded, then prepared, and running between nnfw_run_async and nnfw_await. A call in the
 * wrong state gives NNFW_STATUS_INVALID_STATE, and a NULL where a pointer is needed NNFW_STATUS_UNEXPECTED_NULL. */
#ifndef ASSAY_NNFW_H
#define ASSAY_NNFW_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define NNFW_API __attribute__((visibility("default")))
#else
#define NNFW_API
#endif

#define NNFW_MAX_RANK (6)

typedef struct nnfw_session nnfw_session;

typedef enum {
    NNFW_STATUS_NO_ERROR = 0,
    NNFW_STATUS_ERROR = 1,
    NNFW_STATUS_UNEXPECTED_NULL = 2,
    NNFW_STATUS_INVALID_STATE = 3,
    NNFW_STATUS_OUT_OF_MEMORY = 4,
    NNFW_STATUS_INSUFFICIENT_OUTPUT_SIZE = 5,
    NNFW_STATUS_DEPRECATED_API = 6,
    NNFW_STATUS_UNSUPPORTED_DATA_TYPE = 7
} NNFW_STATUS;

typedef enum {
    NNFW_TYPE_TENSOR_FLOAT32 = 0,
    NNFW_TYPE_TENSOR_INT32 = 1,
    NNFW_TYPE_TENSOR_QUANT8_ASYMM = 2, /* what every uint8 tensor is reported as */
    NNFW_TYPE_TENSOR_BOOL = 3,
    NNFW_TYPE_TENSOR_UINT8 = 4,
    NNFW_TYPE_TENSOR_INT64 = 5,
    NNFW_TYPE_TENSOR_QUANT8_ASYMM_SIGNED = 6,
    NNFW_TYPE_TENSOR_QUANT16_SYMM_SIGNED = 7
} NNFW_TYPE;

typedef enum { NNFW_LAYOUT_NONE = 0, NNFW_LAYOUT_CHANNELS_LAST = 1, NNFW_LAYOUT_CHANNELS_FIRST = 2 } NNFW_LAYOUT;

typedef enum { NNFW_INFO_ID_VERSION = 0 } NNFW_INFO_ID;

typedef struct nnfw_tensorinfo {
    NNFW_TYPE dtype;
    int32_t rank;
    int32_t dims[NNFW_MAX_RANK];
} nnfw_tensorinfo;

NNFW_API NNFW_STATUS nnfw_create_session(nnfw_session **session);
/* In any state; it waits for a run that is under way. */
NNFW_API NNFW_STATUS nnfw_close_session(nnfw_session *session);
/* The library prints nothing. This gives the cause of the last failure that its status does not explain. */
NNFW_API NNFW_STATUS nnfw_get_last_error_message(nnfw_session *session, char *buffer, size_t length);
/* Assay's version: 8 bits of major, 16 of minor and 8 of patch. The session may be NULL. */
NNFW_API NNFW_STATUS nnfw_query_info_u32(nnfw_session *session, NNFW_INFO_ID id, uint32_t *value);

/* Empty. The path is that of a model or an nnpackage folder, and takes at most 1024 bytes. */
NNFW_API NNFW_STATUS nnfw_load_model_from_file(nnfw_session *session, const char *path);
/* Empty or loaded. Assay writes no files, so the folder is not used. */
NNFW_API NNFW_STATUS nnfw_set_workspace(nnfw_session *session, const char *folder);
/* Loaded. Names joined by `;`. If the first is "reference" that back end runs the model, and otherwise "cpu". */
NNFW_API NNFW_STATUS nnfw_set_available_backends(nnfw_session *session, const char *backends);
/* Loaded. */
NNFW_API NNFW_STATUS nnfw_prepare(nnfw_session *session);

/* From loaded on. A dimension that the model leaves open is 1 until it is set or, of an output, known. */
NNFW_API NNFW_STATUS nnfw_input_size(nnfw_session *session, uint32_t *count);
NNFW_API NNFW_STATUS nnfw_output_size(nnfw_session *session, uint32_t *count);
NNFW_API NNFW_STATUS nnfw_input_tensorinfo(nnfw_session *session, uint32_t index, nnfw_tensorinfo *info);
NNFW_API NNFW_STATUS nnfw_output_tensorinfo(nnfw_session *session, uint32_t index, nnfw_tensorinfo *info);
/* Loaded or prepared. Only dimensions that the model leaves open can change; the type is ignored. */
NNFW_API NNFW_STATUS nnfw_set_input_tensorinfo(nnfw_session *session, uint32_t index, const nnfw_tensorinfo *info);

/* Prepared. The buffer serves every later run, and may be longer than the tensor. Its `length` is in bytes, and is
 * checked by the run. It holds the model's own type: nothing is quantised or dequantised on the way. */
NNFW_API NNFW_STATUS nnfw_set_input(nnfw_session *session, uint32_t index, NNFW_TYPE type, const void *buffer,
                                    size_t length);
NNFW_API NNFW_STATUS nnfw_set_output(nnfw_session *session, uint32_t index, NNFW_TYPE type, void *buffer,
                                     size_t length);
/* Prepared. With CHANNELS_FIRST, the buffer of an NHWC tensor of rank 4 holds NCHW; its tensorinfo stays NHWC. */
NNFW_API NNFW_STATUS nnfw_set_input_layout(nnfw_session *session, uint32_t index, NNFW_LAYOUT layout);
NNFW_API NNFW_STATUS nnfw_set_output_layout(nnfw_session *session, uint32_t index, NNFW_LAYOUT layout);

/* Prepared. After NNFW_STATUS_INSUFFICIENT_OUTPUT_SIZE, nnfw_output_tensorinfo gives the shapes to make room for. */
NNFW_API NNFW_STATUS nnfw_run(nnfw_session *session);
NNFW_API NNFW_STATUS nnfw_run_async(nnfw_session *session);
/* Gives the run's status, or NNFW_STATUS_ERROR if none is under way. */
NNFW_API NNFW_STATUS nnfw_await(nnfw_session *session);

/* Both give NNFW_STATUS_DEPRECATED_API. */
NNFW_API NNFW_STATUS nnfw_apply_tensorinfo(nnfw_session *session, uint32_t index, nnfw_tensorinfo info);
NNFW_API NNFW_STATUS nnfw_set_op_backend(nnfw_session *session, const char *operation, const char *backend);

#ifdef __cplusplus
}
#endif

#endif
