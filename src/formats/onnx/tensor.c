#include "formats/onnx/tensor.h"

#include "formats/bools.h"
#include "formats/byte_order.h"
#include "formats/onnx/external.h"
#include "formats/onnx/fields.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensor data is used as the file stores it");

enum { SMALLEST_MISALIGNED_BYTES = 16 << 10 }; /* see value_is_misaligned */

assay_status onnx_dtype(int64_t number, assay_dtype *dtype, assay_error *error) {
    static const char *const FOREIGN[] = {[8] = "string", [14] = "complex64", [15] = "complex128"};
    *dtype = ASSAY_NO_DTYPE;
    if (number <= 0)
        return FAIL(error, ASSAY_BAD_MODEL, "the element type is missing");
    if (number < (int64_t)COUNT_OF(FOREIGN) && FOREIGN[number])
        return FAIL(error, ASSAY_UNSUPPORTED, "element type %s is not supported", FOREIGN[number]);
    if (number >= ASSAY_LIST || assay_dtype_size((assay_dtype)number) == 0)
        return FAIL(error, ASSAY_UNSUPPORTED, "element type %" PRId64 " is not supported", number);
    *dtype = (assay_dtype)number;
    return ASSAY_OK;
}

static assay_status read_shape(struct bytes message, uint32_t field, assay_shape *shape, assay_error *error) {
    struct protobuf_repeated dims = protobuf_repeated(message, field, WIRE_VARINT);
    for (uint64_t dim; protobuf_next_scalar(&dims, &dim);) {
        if (shape->rank == ASSAY_MAX_RANK)
            return FAIL(error, ASSAY_UNSUPPORTED, "a rank above %d is not supported", ASSAY_MAX_RANK);
        shape->dims[shape->rank++] = (int64_t)dim;
    }
    TRY(protobuf_check(&dims.message, "a tensor", error));
    return shape_check(shape, ASSAY_BAD_MODEL, error);
}

/* In a file, elements of fewer than eight bits follow each other without a gap. */
static size_t stored_bytes(const struct type *type) {
    return (shape_count(&type->shape) * (size_t)dtype_traits(type->dtype)->bits + 7) / 8;
}

static assay_status unpack_elements(const uint8_t *packed, struct arena *arena, struct tensor *tensor,
                                    assay_error *error) {
    size_t count = shape_count(&tensor->type.shape), bits = (size_t)dtype_traits(tensor->type.dtype)->bits;
    uint8_t *elements = tensor->data = arena_data(arena, count);
    if (!elements)
        return fail_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        size_t shift = i * bits % 8;
        uint64_t window = load_little_endian(packed + i * bits / 8, shift + bits > 8 ? 2 : 1);
        elements[i] = (uint8_t)(window >> shift & ((1U << bits) - 1));
    }
    return ASSAY_OK;
}

static assay_status adopt_bytes(struct bytes data, struct arena *arena, struct tensor *tensor, assay_error *error) {
    size_t needed = stored_bytes(&tensor->type);
    if (data.length != needed)
        return FAIL(error, ASSAY_BAD_MODEL, "it has %zu bytes of data, but %s of shape %s needs %zu", data.length,
                    assay_dtype_name(tensor->type.dtype), shape_text(&tensor->type.shape).text, needed);
    if (dtype_traits(tensor->type.dtype)->bits < 8)
        return unpack_elements(data.data, arena, tensor, error);
    bool may_be_misaligned =
        tensor->type.dtype == ASSAY_FLOAT32 && tensor->type.shape.rank >= 2 && needed >= SMALLEST_MISALIGNED_BYTES;
    if (may_be_misaligned || (needed && (uintptr_t)data.data % assay_dtype_size(tensor->type.dtype) == 0)) {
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

/* Floats of 16 bits or fewer are listed by their bits, among the small integers. */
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
    const struct dtype_traits *traits = dtype_traits(tensor->type.dtype);
    bool is_packed = traits->bits <= 4; /* then each entry is a byte of the packed form */
    size_t size = traits->size, count = 0;
    size_t needed = is_packed ? stored_bytes(&tensor->type) : shape_count(&tensor->type.shape);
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
    return is_packed ? unpack_elements(tensor->data, arena, tensor, error) : ASSAY_OK;
}

static assay_status own_bools(struct arena *arena, struct tensor *tensor, assay_error *error) {
    size_t count = shape_count(&tensor->type.shape);
    uint8_t *bools = arena_data(arena, count);
    if (!bools)
        return fail_no_memory(error);
    copy_bools(bools, tensor->data, count);
    tensor->data = bools;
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
    TRY(read_shape(message, TENSOR_DIMS, &tensor->type.shape, error));

    if (is_external && !files)
        return FAIL(error, ASSAY_UNSUPPORTED, "a tensor outside a model cannot have external data");
    if (is_external)
        TRY(external_data_find(files, message, stored_bytes(&tensor->type), &raw, error));
    TRY(raw.length ? adopt_bytes(raw, arena, tensor, error) : read_listed(message, arena, tensor, error));
    return tensor->type.dtype == ASSAY_BOOL ? own_bools(arena, tensor, error) : ASSAY_OK;
}

assay_status onnx_read_tensor(struct bytes message, struct arena *arena, struct tensor *tensor, assay_error *error) {
    return onnx_read_model_tensor(message, NULL, arena, tensor, error);
}

/* ---- Sparse tensors ---- */

/* Where value `i` goes, or -1. An index is an offset, or a row of coordinates. */
static int64_t sparse_offset(const struct tensor *indices, size_t i, const assay_shape *shape) {
    assay_shape flat = {1, {(int64_t)shape_count(shape)}};
    const assay_shape *space = indices->type.shape.rank == 1 ? &flat : shape;
    const int64_t *index = (const int64_t *)indices->data + i * (size_t)space->rank;
    int64_t offset = 0;
    for (int axis = 0; axis < space->rank; axis++) {
        if (index[axis] < 0 || index[axis] >= space->dims[axis])
            return -1;
        offset = offset * space->dims[axis] + index[axis];
    }
    return offset;
}

static assay_status scatter_values(const struct tensor *values, const struct tensor *indices, struct tensor *tensor,
                                   assay_error *error) {
    const assay_shape *shape = &tensor->type.shape, *listed = &indices->type.shape;
    size_t count = shape_count(&values->type.shape), size = assay_dtype_size(tensor->type.dtype);
    bool fits = listed->rank == 1 || (listed->rank == 2 && listed->dims[1] == shape->rank);
    if (indices->type.dtype != ASSAY_INT64 || !fits || (size_t)listed->dims[0] != count)
        return FAIL(error, ASSAY_BAD_MODEL, "a sparse tensor needs an int64 index for each of its %zu values", count);
    for (size_t i = 0; i < count; i++) {
        int64_t offset = sparse_offset(indices, i, shape);
        if (offset < 0)
            return FAIL(error, ASSAY_BAD_MODEL, "value %zu of a sparse tensor lies outside its shape, %s", i,
                        shape_text(shape).text);
        memcpy((char *)tensor->data + (size_t)offset * size, (const char *)values->data + i * size, size);
    }
    return ASSAY_OK;
}

static assay_status read_sparse_part(struct bytes message, uint32_t field, struct external_files *files,
                                     struct arena *arena, struct tensor *part, assay_error *error) {
    struct bytes contents;
    TRY(protobuf_find(message, field, &contents, "a sparse tensor", error));
    return onnx_read_model_tensor(contents, files, arena, part, error);
}

assay_status onnx_read_sparse_tensor(struct bytes message, struct external_files *files, struct arena *arena,
                                     struct tensor *tensor, assay_error *error) {
    struct tensor values, indices;
    TRY(read_sparse_part(message, SPARSE_TENSOR_VALUES, files, arena, &values, error));
    *tensor = (struct tensor){.type.dtype = values.type.dtype};
    TRY(read_shape(message, SPARSE_TENSOR_DIMS, &tensor->type.shape, error));
    tensor->data = arena_data(arena, type_bytes(&tensor->type));
    if (!tensor->data)
        return fail_no_memory(error);
    memset(tensor->data, 0, type_bytes(&tensor->type));
    if (shape_count(&values.type.shape) == 0)
        return ASSAY_OK;
    TRY(read_sparse_part(message, SPARSE_TENSOR_INDICES, files, arena, &indices, error));
    return scatter_values(&values, &indices, tensor, error);
}

/* ---- Writing ---- */

void onnx_put_raw_data(struct protobuf_message *message, const struct type *type, const void *data) {
    size_t length = stored_bytes(type), bits = (size_t)dtype_traits(type->dtype)->bits;
    if (bits < 8) {
        /* A spare byte takes the empty upper half of the last element's window. */
        uint8_t *packed = ARENA_ARRAY(message->arena, uint8_t, length + 1);
        message->out_of_memory |= !packed;
        if (!packed)
            return;
        for (size_t i = 0, count = shape_count(&type->shape); i < count; i++) {
            unsigned window = (((const uint8_t *)data)[i] & ((1U << bits) - 1)) << (i * bits % 8);
            packed[i * bits / 8] |= (uint8_t)window;
            packed[i * bits / 8 + 1] |= (uint8_t)(window >> 8);
        }
        data = packed;
    }
    protobuf_put_bytes(message, TENSOR_RAW_DATA, (struct bytes){data, length});
}

void onnx_put_tensor(struct protobuf_message *message, const struct type *type, const void *data) {
    for (int axis = 0; axis < type->shape.rank; axis++)
        protobuf_put_integer(message, TENSOR_DIMS, type->shape.dims[axis]);
    protobuf_put_integer(message, TENSOR_DATA_TYPE, type->dtype);
    onnx_put_raw_data(message, type, data);
}

void onnx_put_declaration(struct protobuf_message *graph, uint32_t field, const assay_value_info *info) {
    struct protobuf_message shape = {.arena = graph->arena}, tensor = shape, type = shape, value = shape;
    for (int axis = 0; axis < info->shape.rank; axis++) {
        struct protobuf_message dim = {.arena = graph->arena};
        if (info->shape.dims[axis] != ASSAY_OPEN)
            protobuf_put_integer(&dim, DIM_VALUE, info->shape.dims[axis]);
        else if (info->dim_names[axis])
            protobuf_put_string(&dim, DIM_NAME, info->dim_names[axis]);
        protobuf_put_message(&shape, SHAPE_DIM, &dim);
    }
    protobuf_put_integer(&tensor, TENSOR_TYPE_ELEMENT, info->dtype);
    if (info->shape.rank != ASSAY_OPEN)
        protobuf_put_message(&tensor, TENSOR_TYPE_SHAPE, &shape);
    protobuf_put_message(&type, TYPE_TENSOR, &tensor);
    protobuf_put_string(&value, VALUE_NAME, info->name);
    protobuf_put_message(&value, VALUE_TYPE, &type);
    protobuf_put_message(graph, field, &value);
}
