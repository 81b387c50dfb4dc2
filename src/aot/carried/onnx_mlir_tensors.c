/* onnx-mlir's tensors and lists. Some of its hosts bring their own copy of these functions and pass tensors across, so
 * the two structs, and the blocks that are allocated for them, are as onnx-mlir has them. */
#include "OnnxMlirRuntime.h"

#include <string.h>

/* Nothing here takes time to run, but optimising it would take longer than compiling a small model. */
#if defined(__clang__)
#pragma clang optimize off
#elif defined(__GNUC__)
#pragma GCC optimize("O0")
#endif

struct OMTensor {
    void *allocated, *data;
    int64_t offset; /* always 0 */
    int64_t *shape, *strides;
    int64_t rank;
    OM_DATA_TYPE type;
    int64_t owning;
};

struct OMTensorList {
    OMTensor **tensors;
    int64_t count;
    bool is_shallow; /* read by onnx-mlir's C++ destructor alone */
};

const int OM_DATA_TYPE_SIZE[] = {0, 4, 1, 1, 2, 2, 4, 8, sizeof(char *), 1, 2, 8, 4, 8, 8, 16, 2, 1, 1, 1, 1, 1};

const char *OM_DATA_TYPE_NAME[] = {"undefined",       "float",    "uint8_t",      "int8_t",         "uint16_t",
                                   "int16_t",         "int32_t",  "int64_t",      "const char *",   "_Bool",
                                   "_Float16",        "double",   "uint32_t",     "uint64_t",       "_Complex float",
                                   "_Complex double", "bfloat16", "FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2",
                                   "UINT4",           "INT4"};

static int64_t element_bytes(OM_DATA_TYPE type) {
    return (unsigned)type <= ONNX_TYPE_LAST ? OM_DATA_TYPE_SIZE[type] : 0;
}

/* NULL only on failure, also for no items. */
static void *allocate(int64_t count, size_t item_bytes) {
    if (count < 0 || (item_bytes && (uint64_t)count > PTRDIFF_MAX / item_bytes))
        return NULL;
    return malloc(count && item_bytes ? (size_t)count * item_bytes : 1);
}

/* -1 for a dimension that is negative, or a product that overflows. */
static int64_t count_elements(const int64_t *shape, int64_t rank) {
    int64_t count = 1;
    for (int64_t axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0 || (shape[axis] && count > INT64_MAX / shape[axis]))
            return -1;
        count *= shape[axis];
    }
    return count;
}

OMTensor *omTensorCreateWithOwnership(void *data, const int64_t *shape, int64_t rank, OM_DATA_TYPE type,
                                      int64_t owning) {
    OMTensor *tensor = shape || rank == 0 ? malloc(sizeof *tensor) : NULL;
    if (!tensor)
        return NULL;
    *tensor = (OMTensor){data, data, 0, allocate(rank, sizeof *shape), allocate(rank, sizeof *shape), rank, type, 0};
    if (!tensor->shape || !tensor->strides) {
        omTensorDestroy(tensor);
        return NULL;
    }
    uint64_t stride = 1;
    for (int64_t axis = rank; axis-- > 0; stride *= (uint64_t)shape[axis]) {
        tensor->shape[axis] = shape[axis];
        tensor->strides[axis] = (int64_t)stride;
    }
    tensor->owning = owning;
    return tensor;
}

OMTensor *omTensorCreate(void *data, const int64_t *shape, int64_t rank, OM_DATA_TYPE type) {
    return omTensorCreateWithOwnership(data, shape, rank, type, false);
}

OMTensor *omTensorCreateEmpty(const int64_t *shape, int64_t rank, OM_DATA_TYPE type) {
    void *data = shape || rank == 0 ? allocate(count_elements(shape, rank), (size_t)element_bytes(type)) : NULL;
    OMTensor *tensor = data ? omTensorCreateWithOwnership(data, shape, rank, type, true) : NULL;
    if (!tensor)
        free(data);
    return tensor;
}

void omTensorDestroy(OMTensor *tensor) {
    if (!tensor)
        return;
    if (tensor->owning)
        free(tensor->allocated);
    free(tensor->shape);
    free(tensor->strides);
    free(tensor);
}

void *omTensorGetDataPtr(const OMTensor *tensor) {
    return tensor ? tensor->data : NULL;
}

void *omTensorGetAllocatedPtr(const OMTensor *tensor) {
    return tensor ? tensor->allocated : NULL;
}

int64_t omTensorGetRank(const OMTensor *tensor) {
    return tensor ? tensor->rank : 0;
}

int64_t omTensorGetNumElems(const OMTensor *tensor) {
    return tensor ? count_elements(tensor->shape, tensor->rank) : 0;
}

int64_t omTensorGetBufferSize(const OMTensor *tensor) {
    return omTensorGetNumElems(tensor) * element_bytes(omTensorGetDataType(tensor));
}

const int64_t *omTensorGetShape(const OMTensor *tensor) {
    return tensor ? tensor->shape : NULL;
}

const int64_t *omTensorGetStrides(const OMTensor *tensor) {
    return tensor ? tensor->strides : NULL;
}

OM_DATA_TYPE omTensorGetDataType(const OMTensor *tensor) {
    return tensor ? tensor->type : ONNX_TYPE_UNDEFINED;
}

int64_t omTensorGetOwning(const OMTensor *tensor) {
    return tensor ? tensor->owning : 0;
}

void omTensorSetShape(OMTensor *tensor, const int64_t *shape) {
    if (tensor && shape)
        memmove(tensor->shape, shape, (size_t)tensor->rank * sizeof *shape);
}

void omTensorSetStrides(OMTensor *tensor, const int64_t *strides) {
    if (tensor && strides)
        memmove(tensor->strides, strides, (size_t)tensor->rank * sizeof *strides);
}

void omTensorSetStridesWithPyArrayStrides(OMTensor *tensor, const int64_t *strides_in_bytes) {
    int64_t bytes = element_bytes(omTensorGetDataType(tensor));
    for (int64_t axis = 0; bytes && strides_in_bytes && axis < tensor->rank; axis++)
        tensor->strides[axis] = strides_in_bytes[axis] / bytes;
}

void omTensorSetDataType(OMTensor *tensor, OM_DATA_TYPE type) {
    if (tensor)
        tensor->type = type;
}

void omTensorSetOwning(OMTensor *tensor, int64_t owning) {
    if (tensor)
        tensor->owning = owning;
}

/* ---- Printing ---- */

static float half_to_float(uint16_t bits) {
    uint32_t magnitude = (uint32_t)(bits & 0x7fff) << 13, wide = (uint32_t)(bits & 0x8000) << 16 | magnitude;
    wide |= magnitude >= 0x0f800000 ? 0x7f800000 : 0; /* infinity or NaN */
    float value;
    memcpy(&value, &wide, sizeof value);
    return value * 0x1p112F;
}

/* A type that C cannot compute with is shown as its bytes. */
static void print_element(const unsigned char *bytes, OM_DATA_TYPE type) {
    union {
        unsigned char bytes[16];
        float single;
        double real;
        uint64_t bits; /* every target is little-endian */
        const char *string;
    } element = {{0}};
    int size = (int)element_bytes(type), spare_bits = 64 - 8 * size;
    memcpy(element.bytes + (type == ONNX_TYPE_BFLOAT16 ? 2 : 0), bytes, (size_t)size);
    if (type == ONNX_TYPE_FLOAT || type == ONNX_TYPE_BFLOAT16 || type == ONNX_TYPE_DOUBLE)
        printf("%g", type == ONNX_TYPE_DOUBLE ? element.real : element.single);
    else if (type == ONNX_TYPE_FLOAT16)
        printf("%g", half_to_float((uint16_t)element.bits));
    else if (type == ONNX_TYPE_STRING)
        printf("%s", element.string);
    else if (type == ONNX_TYPE_INT8 || (type >= ONNX_TYPE_INT16 && type <= ONNX_TYPE_INT64))
        printf("%lld", (long long)(element.bits << spare_bits) >> spare_bits);
    else if (type <= ONNX_TYPE_UINT64)
        printf("%llu", (unsigned long long)element.bits);
    else
        for (int i = size; i-- > 0;)
            printf("%s%02x", i == size - 1 ? "0x" : "", bytes[i]);
}

static void print_elements(const OMTensor *tensor, const unsigned char *first, int64_t axis) {
    if (axis == tensor->rank) {
        print_element(first, tensor->type);
        return;
    }
    printf("[");
    for (int64_t i = 0; i < tensor->shape[axis]; i++) {
        printf("%s", i ? ", " : "");
        print_elements(tensor, first + i * tensor->strides[axis] * element_bytes(tensor->type), axis + 1);
    }
    printf("]");
}

static void print_axes(const char *format, const int64_t *values, int64_t rank) {
    for (int64_t axis = 0; axis < rank; axis++)
        printf(format, (long long)values[axis]);
}

static void print_part(const OMTensor *tensor, char letter) {
    const char *type = OM_DATA_TYPE_NAME[element_bytes(tensor->type) ? tensor->type : ONNX_TYPE_UNDEFINED];
    if (letter == 't') {
        print_axes("%lldx", tensor->shape, tensor->rank);
        printf("%s", type);
    } else if (letter == 's') {
        printf("\trank = %lld\n\tdataType = %s\n\tnumElems = %lld\n\tshape: ", (long long)tensor->rank, type,
               (long long)omTensorGetNumElems(tensor));
        print_axes("[%lld]", tensor->shape, tensor->rank);
        printf("\n\tstrides: ");
        print_axes("[%lld]", tensor->strides, tensor->rank);
        omTensorPrint("\n\ttype: %t\n", tensor);
    } else if (letter == 'd' && tensor->data) {
        print_elements(tensor, tensor->data, 0);
    }
}

void omTensorPrint(const char *message, const OMTensor *tensor) {
    bool has_parts = false;
    for (; message && *message; message++) {
        if (*message != '%') {
            putchar(*message);
            continue;
        }
        if (*++message == '\0' || *message == 'e')
            return;
        has_parts |= strchr("tsd", *message) != NULL;
        if (tensor)
            print_part(tensor, *message);
    }
    if (!has_parts)
        omTensorPrint("\n%s%d\n", tensor);
}

/* ---- Lists ---- */

OMTensorList *omTensorListCreate(OMTensor **tensors, int64_t count) {
    OMTensorList *list = malloc(sizeof *list);
    OMTensor **copy = allocate(count, sizeof(OMTensor *));
    if (!list || !copy) {
        free(list);
        free(copy);
        return NULL;
    }
    for (int64_t i = 0; i < count; i++)
        copy[i] = tensors ? tensors[i] : NULL;
    *list = (OMTensorList){copy, count, false};
    return list;
}

void omTensorListDestroyShallow(OMTensorList *list) {
    free(omTensorListGetOmtArray(list));
    free(list);
}

void omTensorListDestroy(OMTensorList *list) {
    for (int64_t i = 0; i < omTensorListGetSize(list); i++)
        omTensorDestroy(list->tensors[i]);
    omTensorListDestroyShallow(list);
}

OMTensor **omTensorListGetOmtArray(const OMTensorList *list) {
    return list ? list->tensors : NULL;
}

int64_t omTensorListGetSize(const OMTensorList *list) {
    return list ? list->count : 0;
}

OMTensor *omTensorListGetOmtByIndex(const OMTensorList *list, int64_t index) {
    return index >= 0 && index < omTensorListGetSize(list) ? list->tensors[index] : NULL;
}
