#include "formats/onnx/tensor.h"

#include "formats/onnx/external.h"
#include "formats/onnx/fields.h"
#include "formats/protobuf.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensor data is used as the file stores it");

assay_status onnx_dtype(int64_t number, assay_dtype *dtype, assay_error *error) {
    static const char *const FOREIGN[] = {
        [8] = "string",          [14] = "complex64",  [15] = "complex128",     [17] = "float8e4m3fn",
        [18] = "float8e4m3fnuz", [19] = "float8e5m2", [20] = "float8e5m2fnuz", [21] = "uint4",
        [22] = "int4",           [23] = "float4e2m1", [24] = "float8e8m0",     [25] = "uint2",
        [26] = "int2",           [27] = "float6e2m3", [28] = "float6e3m2",
    };
    *dtype = ASSAY_NO_DTYPE;
    if (number <= 0)
        return FAIL(error, ASSAY_BAD_MODEL, "the element type is missing");
    if (number >= (int64_t)COUNT_OF(FOREIGN))
        return FAIL(error, ASSAY_UNSUPPORTED, "element type %" PRId64 " is not supported", number);
    if (FOREIGN[number])
        return FAIL(error, ASSAY_UNSUPPORTED, "element type %s is not supported", FOREIGN[number]);
    *dtype = (assay_dtype)number;
    return ASSAY_OK;
}

static assay_status read_shape(struct bytes message, assay_shape *shape, assay_error *error) {
    struct protobuf_repeated dims = protobuf_repeated(message, TENSOR_DIMS, WIRE_VARINT);
    for (uint64_t dim; protobuf_next_scalar(&dims, &dim);) {
        if (shape->rank == ASSAY_MAX_RANK)
            return FAIL(error, ASSAY_UNSUPPORTED, "a rank above %d is not supported", ASSAY_MAX_RANK);
        shape->dims[shape->rank++] = (int64_t)dim;
    }
    TRY(protobuf_check(&dims.message, "a tensor", error));
    return shape_check(shape, ASSAY_BAD_MODEL, error);
}

static assay_status adopt_bytes(struct bytes data, struct arena *arena, struct tensor *tensor, assay_error *error) {
    size_t needed = type_bytes(&tensor->type);
    if (data.length != needed)
        return FAIL(error, ASSAY_BAD_MODEL, "it has %zu bytes of data, but %s of shape %s needs %zu", data.length,
                    assay_dtype_name(tensor->type.dtype), shape_text(&tensor->type.shape).text, needed);
    if (needed && (uintptr_t)data.data % assay_dtype_size(tensor->type.dtype) == 0) {
        tensor->data = (void *)data.data;
        return ASSAY_OK;
    }
    tensor->data = arena_data(arena, needed);
    if (!tensor->data)
        return fail_no_memory(error);
    if (needed)
        memcpy(tensor->data, data.data, needed);
    return ASSAY_OK;
}

/* The 16-bit floats are listed by their bits, among the small integers. */
static struct protobuf_repeated listed_elements(struct bytes message, assay_dtype dtype) {
    if (dtype == ASSAY_FLOAT32)
        return protobuf_repeated(message, TENSOR_FLOAT_DATA, WIRE_FIXED32);
    if (dtype == ASSAY_FLOAT64)
        return protobuf_repeated(message, TENSOR_DOUBLE_DATA, WIRE_FIXED64);
    if (dtype == ASSAY_UINT32 || dtype == ASSAY_UINT64)
        return protobuf_repeated(message, TENSOR_UINT64_DATA, WIRE_VARINT);
    return protobuf_repeated(message, dtype == ASSAY_INT64 ? TENSOR_INT64_DATA : TENSOR_INT32_DATA, WIRE_VARINT);
}

static assay_status read_listed(struct bytes message, struct arena *arena, struct tensor *tensor, assay_error *error) {
    size_t size = assay_dtype_size(tensor->type.dtype), needed = shape_count(&tensor->type.shape), count = 0;
    /* An element takes at least a byte, so a shape that the message cannot fill allocates nothing. */
    size_t capacity = needed <= message.length ? needed : 0;
    tensor->data = arena_data(arena, capacity * size);
    if (!tensor->data)
        return fail_no_memory(error);
    struct protobuf_repeated elements = listed_elements(message, tensor->type.dtype);
    for (uint64_t element; protobuf_next_scalar(&elements, &element); count++)
        if (count < capacity)
            memcpy((char *)tensor->data + count * size, &element, size);
    TRY(protobuf_check(&elements.message, "a tensor", error));
    if (count != needed)
        return FAIL(error, ASSAY_BAD_MODEL, "it has %zu elements, but shape %s needs %zu", count,
                    shape_text(&tensor->type.shape).text, needed);
    return ASSAY_OK;
}

assay_status onnx_read_model_tensor(struct bytes message, struct external_files *files, struct arena *arena,
                                    struct tensor *tensor, assay_error *error) {
    *tensor = (struct tensor){0};
    int64_t data_type = 0;
    bool is_external = false;
    struct bytes raw = {0};
    struct protobuf_reader reader = protobuf_open(message);
    for (struct protobuf_field field; protobuf_next(&reader, &field);) {
        if (protobuf_is(&reader, &field, TENSOR_DATA_TYPE, WIRE_VARINT))
            data_type = (int64_t)field.scalar;
        else if (protobuf_is(&reader, &field, TENSOR_RAW_DATA, WIRE_BYTES))
            raw = field.bytes;
        else if (protobuf_is(&reader, &field, TENSOR_DATA_LOCATION, WIRE_VARINT))
            is_external = field.scalar != 0;
        else if (protobuf_is(&reader, &field, TENSOR_SEGMENT, WIRE_BYTES))
            return FAIL(error, ASSAY_UNSUPPORTED, "a tensor in segments is not supported");
    }
    TRY(protobuf_check(&reader, "a tensor", error));
    TRY(onnx_dtype(data_type, &tensor->type.dtype, error));
    TRY(read_shape(message, &tensor->type.shape, error));

    if (is_external && !files)
        return FAIL(error, ASSAY_UNSUPPORTED, "a tensor outside a model cannot have external data");
    if (is_external)
        TRY(external_data_find(files, message, type_bytes(&tensor->type), &raw, error));
    return raw.length ? adopt_bytes(raw, arena, tensor, error) : read_listed(message, arena, tensor, error);
}

assay_status onnx_read_tensor(struct bytes message, struct arena *arena, struct tensor *tensor, assay_error *error) {
    return onnx_read_model_tensor(message, NULL, arena, tensor, error);
}
