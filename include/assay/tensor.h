/* Tensors, and the files that hold them. */
#ifndef ASSAY_TENSOR_H
#define ASSAY_TENSOR_H

#include <assay/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The numbers are ONNX's. An element of fewer than eight bits takes a byte in memory, and lies in its low bits. */
typedef enum assay_dtype {
    ASSAY_NO_DTYPE = 0,
    ASSAY_FLOAT32 = 1,
    ASSAY_UINT8 = 2,
    ASSAY_INT8 = 3,
    ASSAY_UINT16 = 4,
    ASSAY_INT16 = 5,
    ASSAY_INT32 = 6,
    ASSAY_INT64 = 7,
    ASSAY_BOOL = 9,
    ASSAY_FLOAT16 = 10,
    ASSAY_FLOAT64 = 11,
    ASSAY_UINT32 = 12,
    ASSAY_UINT64 = 13,
    ASSAY_BFLOAT16 = 16,
    ASSAY_FLOAT8_E4M3FN = 17,
    ASSAY_FLOAT8_E4M3FNUZ = 18,
    ASSAY_FLOAT8_E5M2 = 19,
    ASSAY_FLOAT8_E5M2FNUZ = 20,
    ASSAY_UINT4 = 21,
    ASSAY_INT4 = 22,
    ASSAY_FLOAT4_E2M1 = 23,
    ASSAY_FLOAT8_E8M0 = 24,
    ASSAY_UINT2 = 25,
    ASSAY_INT2 = 26,
    ASSAY_FLOAT6_E2M3 = 27,
    ASSAY_FLOAT6_E3M2 = 28,
    ASSAY_LIST = 256 /* not ONNX's: a vector of 8-byte words in which other tensors are packed (list.h) */
} assay_dtype;

enum {
    ASSAY_MAX_RANK = 12,
    ASSAY_OPEN = -1 /* a rank or a dimension that the model leaves to its inputs */
};

typedef struct assay_shape {
    int32_t rank;
    int64_t dims[ASSAY_MAX_RANK];
} assay_shape;

/* Dense elements in C order and native byte order. Fill one in to lend Assay your own memory. */
typedef struct assay_tensor {
    assay_dtype dtype;
    assay_shape shape;
    void *data;
} assay_tensor;

/* Where the channels lie among the axes that follow the batch: first in NCHW, and last in NHWC. */
typedef enum assay_layout { ASSAY_DEFAULT_LAYOUT = 0, ASSAY_CHANNELS_FIRST = 1, ASSAY_CHANNELS_LAST = 2 } assay_layout;

/* NumPy's or ml_dtypes' name for the type ("float32"), or "unknown". */
ASSAY_API const char *assay_dtype_name(assay_dtype dtype);
/* Bytes per element, or 0 for an unknown type. */
ASSAY_API size_t assay_dtype_size(assay_dtype dtype);

/* Writes "1x3x224x224" ("scalar" for rank 0, "?" for what is open) as snprintf would, and returns `text`. */
ASSAY_API const char *assay_shape_format(const assay_shape *shape, char *text, size_t capacity);

ASSAY_API size_t assay_tensor_count(const assay_tensor *tensor);
/* Element `index`, counted in C order, of a tensor of any type. */
ASSAY_API double assay_tensor_get(const assay_tensor *tensor, size_t index);

/* A tensor of zeros that owns its data. Release it, and any tensor read from a file, with assay_tensor_free. */
ASSAY_API assay_status assay_tensor_create(assay_dtype dtype, const assay_shape *shape, assay_tensor **tensor,
                                           assay_error *error);
ASSAY_API void assay_tensor_free(assay_tensor *tensor);

typedef struct assay_read_options {
    size_t size;
    const char *name;         /* the member of an .npz archive; an archive with a single member needs none */
    assay_dtype dtype;        /* for raw bytes and opaque .npy elements, which do not describe themselves */
    const assay_shape *shape; /* for raw bytes; one dimension may be open, and follows from the file's length */
} assay_read_options;

/* Reads .npy, .npz, IDX (gzipped or not), an ONNX TensorProto (.pb) or raw bytes. Pictures are read by
 * assay_image_read. A `name` that is no member of the file gives ASSAY_BAD_ARGUMENT. */
ASSAY_API assay_status assay_tensor_read(const char *path, const assay_read_options *options, assay_tensor **tensor,
                                         assay_error *error);
/* Writes a TensorProto if the path ends in .pb and an .npy file otherwise, whole or not at all. Only the first can hold
 * floats of 8 bits or fewer, and integers of fewer. */
ASSAY_API assay_status assay_tensor_write(const char *path, const assay_tensor *tensor, assay_error *error);

#ifdef __cplusplus
}
#endif

#endif
