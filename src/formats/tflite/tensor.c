/* The types and the data of a file's tensors. */
#include "formats/bools.h"
#include "formats/tflite/scope.h"

#include <inttypes.h>
#include <string.h>

static const char *allocated(struct tflite_scope *scope, const char *text) {
    if (!text)
        builder_fail(&scope->builder, ASSAY_NO_RESOURCES, "out of memory");
    return text ? text : "";
}

const char *tflite_tensor_name(struct tflite_scope *scope, int32_t tensor) {
    const char *name = scope->subgraph->tensors.items[tensor].name;
    if (*name)
        return name;
    return allocated(scope, arena_format(scope->builder.arena, "tensor_%zu_%" PRId32, scope->index, tensor));
}

/* Converters leave scales on floats, and a scale of zero on plain integers. */
static bool is_quantized(const struct tflite_tensor *tensor, assay_dtype dtype) {
    enum dtype_kind kind = dtype_traits(dtype)->kind;
    return (kind == KIND_SIGNED || kind == KIND_UNSIGNED) && tensor->scales.count &&
           (tensor->scales.count > 1 || tensor->scales.items[0] != 0);
}

static const struct quantization *read_quantization(struct builder *builder, const struct tflite_tensor *tensor) {
    size_t count = tensor->scales.count, given = tensor->zero_points.count;
    if (given > 1 && given != count)
        builder_fail(builder, ASSAY_BAD_MODEL, "tensor \"%s\" has %zu scales, but %zu zero points", tensor->name, count,
                     given);
    struct quantization *quantization = builder_allocate(builder, 1, sizeof *quantization);
    int64_t *repeated = builder_allocate(builder, given == count ? 0 : count, sizeof *repeated);
    if (!quantization || !repeated)
        return NULL;
    for (size_t i = 0; given == 1 && given != count && i < count; i++)
        repeated[i] = tensor->zero_points.items[0];
    *quantization = (struct quantization){
        .count = count,
        /* Some converters gave a bias the axis of its filter. */
        .axis = count > 1 && tensor->shape.count > 1 ? tensor->quantized_dimension : 0,
        .scales = tensor->scales.items,
        .zero_points = given == count ? tensor->zero_points.items : repeated,
    };
    return quantization;
}

static const char *describe_unsupported(struct tflite_scope *scope, const char *what, const char *which) {
    return allocated(scope, arena_format(scope->builder.arena, "%s%s is not supported", what, which));
}

void tflite_declare_tensor(struct tflite_scope *scope, int32_t tensor) {
    const struct tflite_tensor *parsed = &scope->subgraph->tensors.items[tensor];
    struct tflite_binding *binding = &scope->bindings[tensor];
    struct type *type = &binding->type;
    *type = (struct type){.dtype = tflite_dtype(parsed->type), .shape = OPEN_SHAPE};
    if (parsed->unsupported)
        binding->unsupported = describe_unsupported(scope, "a tensor with ", parsed->unsupported);
    else if (type->dtype == ASSAY_NO_DTYPE)
        binding->unsupported = describe_unsupported(scope, "element type ", tflite_type_name(parsed->type));
    else if (parsed->shape.count > ASSAY_MAX_RANK)
        binding->unsupported = "a tensor has too many axes";
    else if (parsed->is_variable && scope->caller)
        binding->unsupported = "a variable in a branch or a loop is not supported";
    if (parsed->shape.count <= ASSAY_MAX_RANK) {
        type->shape.rank = (int32_t)parsed->shape.count;
        for (size_t i = 0; i < parsed->shape.count; i++)
            type->shape.dims[i] = parsed->shape.items[i] < 0 ? ASSAY_OPEN : parsed->shape.items[i];
    }
    if (is_quantized(parsed, type->dtype))
        type->quantization = read_quantization(&scope->builder, parsed);
}

/* Borrows from the file where it can. Tensors of different types may share a buffer, so a copy suits them all. */
static const void *aligned_data(struct tflite_scope *scope, uint32_t index, size_t alignment) {
    struct tflite_import *import = scope->import;
    struct bytes buffer = import->model->tflite->buffers.items[index];
    const void **data = &import->aligned_data[index];
    if (!*data) {
        *data = buffer.data;
        import->model->weight_bytes += buffer.length;
    }
    if ((uintptr_t)*data % alignment != 0) {
        void *copy = builder_allocate(&scope->builder, buffer.length, 1);
        if (copy)
            *data = memcpy(copy, buffer.data, buffer.length);
    }
    return *data;
}

struct value *tflite_tensor_constant(struct tflite_scope *scope, int32_t tensor) {
    const struct tflite_tensor *parsed = &scope->subgraph->tensors.items[tensor];
    const struct type *type = &scope->bindings[tensor].type;
    struct builder *builder = &scope->builder;
    size_t length = scope->import->model->tflite->buffers.items[parsed->buffer].length;
    bool has_shape = shape_is_known(&type->shape) && shape_check(&type->shape, ASSAY_BAD_MODEL, NULL) == ASSAY_OK;
    if (has_shape && shape_count(&type->shape) == 0)
        return builder_constant(builder, type, NULL);
    if (length == 0)
        return NULL;
    if (!has_shape || length < type_bytes(type)) {
        builder_fail(builder, ASSAY_BAD_MODEL, "tensor \"%s\" is %s of shape %s, but has %zu bytes of data",
                     parsed->name, assay_dtype_name(type->dtype), shape_text(&type->shape).text, length);
        return NULL;
    }
    const void *data = aligned_data(scope, parsed->buffer, assay_dtype_size(type->dtype));
    if (type->dtype != ASSAY_BOOL)
        return builder_constant(builder, type, data);
    void *bools;
    struct value *constant = builder_new_constant(builder, type, &bools);
    if (constant)
        copy_bools(bools, data, shape_count(&type->shape));
    return constant;
}
