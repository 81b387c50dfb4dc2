#include "formats/tflite/export/draft.h"

#include <string.h>

struct operand draft_refuse(struct draft *draft, const char *format, ...) {
    if (draft->status == ASSAY_OK) {
        draft->status = ASSAY_UNSUPPORTED;
        va_list arguments;
        va_start(arguments, format);
        error_set_v(draft->error, draft->status, format, arguments);
        va_end(arguments);
        error_prefix(draft->error, "Assay cannot write this as %s", tflite_dialect_name(draft->model.dialect));
    }
    return (struct operand){0};
}

bool draft_succeeded(struct draft *draft, bool had_memory) {
    if (!had_memory && draft->status == ASSAY_OK)
        draft->status = fail_no_memory(draft->error);
    return draft->status == ASSAY_OK;
}

void *draft_allocate(struct draft *draft, size_t count, size_t item_size) {
    void *items = draft->status == ASSAY_OK ? arena_array(draft->arena, count ? count : 1, item_size) : NULL;
    return draft_succeeded(draft, items != NULL) ? items : NULL;
}

struct operand draft_value(const struct draft *draft, const struct value *value) {
    struct operand constant = operand_of_type(&value->type);
    constant.data = value->data;
    return value->data ? constant : draft->operands[value->id];
}

struct operand draft_float(struct draft *draft, float value) {
    float *data = draft_allocate(draft, 1, sizeof *data);
    if (data)
        *data = value;
    return (struct operand){.dtype = ASSAY_FLOAT32, .data = data};
}

struct operand draft_ints(struct draft *draft, const int64_t *values, size_t count) {
    int32_t *data = draft_allocate(draft, count, sizeof *data);
    for (size_t i = 0; data && i < count; i++) {
        if (values[i] < INT32_MIN || values[i] > INT32_MAX)
            draft_refuse(draft, "a size of %lld, which takes more than 32 bits", (long long)values[i]);
        data[i] = (int32_t)values[i];
    }
    return (struct operand){.dtype = ASSAY_INT32, .shape = {1, {(int64_t)count}}, .data = data};
}

struct operand draft_tensor(struct draft *draft, struct operand like) {
    struct tflite_tensor tensor = {
        .name = draft->name,
        .type = tflite_type_code(like.dtype),
        .shape = {draft_ints(draft, like.shape.dims, (size_t)like.shape.rank).data, (size_t)like.shape.rank},
        .has_rank = true,
    };
    if (like.quantization) {
        tensor.scales = (struct float_vector){like.quantization->scales, like.quantization->count};
        tensor.zero_points = (struct int64_vector){like.quantization->zero_points, like.quantization->count};
        tensor.quantized_dimension = like.quantization->count > 1 ? like.quantization->axis : 0;
    }
    like.data = NULL;
    like.tensor = (int32_t)draft->subgraph.tensors.count;
    draft_succeeded(draft, LIST_PUSH(draft->arena, &draft->subgraph.tensors, tensor));
    return like;
}

/* A constant that several operators take is written once. */
static int32_t tensor_index(struct draft *draft, const struct operand *operand) {
    if (!operand->data || draft->status != ASSAY_OK)
        return operand->tensor;
    int64_t key[3 + ASSAY_MAX_RANK] = {(int64_t)(uintptr_t)operand->data, operand->dtype,
                                       (int64_t)(uintptr_t)operand->quantization};
    memcpy(key + 3, operand->shape.dims, (size_t)operand->shape.rank * sizeof *key);
    size_t key_length = (3 + (size_t)operand->shape.rank) * sizeof *key;
    int32_t *index = map_get(&draft->constants, key, key_length);
    if (index)
        return *index;

    index = draft_allocate(draft, 1, sizeof *index);
    struct bytes data = {operand->data, shape_count(&operand->shape) * dtype_traits(operand->dtype)->size};
    const char *name = arena_format(draft->arena, "%s/constant", draft->name);
    if (!index || !draft_succeeded(draft, name && map_put(&draft->constants, draft->arena, key, key_length, index) &&
                                              LIST_PUSH(draft->arena, &draft->model.buffers, data)))
        return 0;
    *index = draft_tensor(draft, *operand).tensor;
    if (draft->status == ASSAY_OK) {
        draft->subgraph.tensors.items[*index].name = name;
        draft->subgraph.tensors.items[*index].buffer = (uint32_t)draft->model.buffers.count - 1;
    }
    return *index;
}

struct operand draft_operator(struct draft *draft, enum tflite_code code, const double *options, struct operand result,
                              const struct operand *inputs, size_t input_count) {
    int32_t *indices = draft_allocate(draft, input_count + 1, sizeof *indices);
    if (!indices)
        return result;
    for (size_t i = 0; i < input_count; i++)
        indices[i] = tensor_index(draft, &inputs[i]);
    struct tflite_operator op = {.code = code, .inputs = {indices, input_count}, .outputs = {indices + input_count, 1}};
    result = draft_tensor(draft, draft_quantized_result(draft, &op, result, inputs));
    indices[input_count] = result.tensor;

    for (size_t slot = 0; options && slot < TFLITE_MAX_OPTIONS; slot++) {
        enum option_kind kind = tflite_option_kind(code, slot);
        if (kind == OPTION_FLOAT)
            op.options[slot] = (struct tflite_option){.present = true, .real = (float)options[slot]};
        else if (options[slot] > INT32_MAX)
            draft_refuse(draft, "a size of %g, which takes more than 32 bits", options[slot]);
        else if (tflite_option_width(kind))
            op.options[slot] = (struct tflite_option){.present = true, .integer = (int64_t)options[slot]};
    }
    if ((code == TFLITE_ADD || code == TFLITE_SUB) && result.dtype == ASSAY_INT16)
        op.options[1].present = true; /* and false, or scales that are powers of two would choose another recipe */
    /* With an empty table of options, some readers would take RESHAPE's shape to be that of a scalar. */
    op.has_options = code != TFLITE_RESHAPE;
    draft_succeeded(draft, LIST_PUSH(draft->arena, &draft->subgraph.operators, op));
    return result;
}
