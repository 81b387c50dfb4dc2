/* The interface of a library that onnx-mlir has compiled, which Assay's shared libraries offer too. Put this folder on
 * the include path, and link with the model's library alone. As with onnx-mlir, a program declares or looks up
 *
 *     OMTensorList *run_main_graph(OMTensorList *inputs);
 *
 * which returns a new list of tensors that own their data, or NULL with errno set. docs/compiling.md has the rest. */
#ifndef ASSAY_ONNX_MLIR_RUNTIME_H
#define ASSAY_ONNX_MLIR_RUNTIME_H

/* Programs rely on getting all of these from here. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
#include <algorithm>
#include <cstdint>
#include <iostream>
#include <map>
#include <numeric>
#include <string>
#include <vector>

extern "C" {
#endif

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/* ONNX's numbers up to 19, but not beyond. An element of four bits takes a byte. */
typedef enum OM_DATA_TYPE {
    ONNX_TYPE_UNDEFINED = 0,
    ONNX_TYPE_FLOAT = 1,
    ONNX_TYPE_UINT8 = 2,
    ONNX_TYPE_INT8 = 3,
    ONNX_TYPE_UINT16 = 4,
    ONNX_TYPE_INT16 = 5,
    ONNX_TYPE_INT32 = 6,
    ONNX_TYPE_INT64 = 7,
    ONNX_TYPE_STRING = 8,
    ONNX_TYPE_BOOL = 9,
    ONNX_TYPE_FLOAT16 = 10,
    ONNX_TYPE_DOUBLE = 11,
    ONNX_TYPE_UINT32 = 12,
    ONNX_TYPE_UINT64 = 13,
    ONNX_TYPE_COMPLEX64 = 14,
    ONNX_TYPE_COMPLEX128 = 15,
    ONNX_TYPE_BFLOAT16 = 16,
    ONNX_TYPE_FLOAT8E4M3FN = 17,
    ONNX_TYPE_FLOAT8E4M3FNUZ = 18,
    ONNX_TYPE_FLOAT8E5M2 = 19,
    ONNX_TYPE_UINT4 = 20,
    ONNX_TYPE_INT4 = 21,
    ONNX_TYPE_LAST = 21
} OM_DATA_TYPE;

extern const int OM_DATA_TYPE_SIZE[];
extern const char *OM_DATA_TYPE_NAME[];

static inline int64_t getDataTypeSize(OM_DATA_TYPE type) {
    return OM_DATA_TYPE_SIZE[type];
}

/* ---- The model. The library owns all that these return. ---- */

/* The names end with NULL. `count` may be NULL. */
const char *const *omQueryEntryPoints(int64_t *count);
/* A JSON array of objects with "type", "dims" and "name"; NULL if there is no such entry point. */
const char *omInputSignature(const char *entry_point);
const char *omOutputSignature(const char *entry_point);
/* A JSON object. */
const char *omCompilationInfo(void);
/* Prints nothing, as for any model that was compiled without instruments. */
void omInstrumentPrint(void);

/* ---- Tensors. Arrays of dimensions and strides are copied; strides count elements, and start as C order's. ---- */

typedef struct OMTensor OMTensor;

/* Each returns NULL on failure. A tensor that owns its data passes it to free() when it is destroyed. */
OMTensor *omTensorCreate(void *data, const int64_t *shape, int64_t rank, OM_DATA_TYPE type);
OMTensor *omTensorCreateWithOwnership(void *data, const int64_t *shape, int64_t rank, OM_DATA_TYPE type,
                                      int64_t owning);
/* It owns its data, which is not initialised. */
OMTensor *omTensorCreateEmpty(const int64_t *shape, int64_t rank, OM_DATA_TYPE type);
void omTensorDestroy(OMTensor *tensor);

void *omTensorGetDataPtr(const OMTensor *tensor);
/* What to free() after taking the ownership away. */
void *omTensorGetAllocatedPtr(const OMTensor *tensor);
int64_t omTensorGetRank(const OMTensor *tensor);
int64_t omTensorGetNumElems(const OMTensor *tensor);
int64_t omTensorGetBufferSize(const OMTensor *tensor);
const int64_t *omTensorGetShape(const OMTensor *tensor);
const int64_t *omTensorGetStrides(const OMTensor *tensor);
OM_DATA_TYPE omTensorGetDataType(const OMTensor *tensor);
int64_t omTensorGetOwning(const OMTensor *tensor);

/* It leaves the strides as they are. */
void omTensorSetShape(OMTensor *tensor, const int64_t *shape);
void omTensorSetStrides(OMTensor *tensor, const int64_t *strides);
void omTensorSetStridesWithPyArrayStrides(OMTensor *tensor, const int64_t *strides_in_bytes);
void omTensorSetDataType(OMTensor *tensor, OM_DATA_TYPE type);
void omTensorSetOwning(OMTensor *tensor, int64_t owning);

/* Prints the message to standard output, with the tensor's type for %t, its description for %s and its elements for %d.
 * %e ends the message. One that has none of these is followed by the description and the elements. */
void omTensorPrint(const char *message, const OMTensor *tensor);

/* ---- Lists ---- */

typedef struct OMTensorList OMTensorList;

/* Copies the array, but not the tensors. NULL on failure. */
OMTensorList *omTensorListCreate(OMTensor **tensors, int64_t count);
/* With its tensors. */
void omTensorListDestroy(OMTensorList *list);
void omTensorListDestroyShallow(OMTensorList *list);
OMTensor **omTensorListGetOmtArray(const OMTensorList *list);
int64_t omTensorListGetSize(const OMTensorList *list);
/* NULL if there is none. */
OMTensor *omTensorListGetOmtByIndex(const OMTensorList *list, int64_t index);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
