/* Inputs for a user who has none. */
#include "api/model.h"
#include "base/budget.h"

#include <assay/list.h>
#include <math.h>

static assay_status settle_shape(const assay_model *model, size_t index, assay_shape *shape, assay_error *error) {
    if (shape->rank < 0)
        return FAIL(error, ASSAY_BAD_INPUT, "the model does not declare its rank, so its shape must be given");
    input_hints_settle(&model->hints, model->info.inputs[index], index, shape);
    return ASSAY_OK;
}

static assay_status check_call(const assay_model *model, size_t index, const void *place, assay_error *error) {
    if (!model || !place)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "it needs a model and a place for the result");
    if (index >= model->info.input_count)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the model has no input %zu", index);
    return ASSAY_OK;
}

assay_status assay_model_guess_shape(const assay_model *model, size_t index, assay_shape *shape, assay_error *error) {
    TRY(check_call(model, index, shape, error));
    *shape = model_default_shape(model, index);
    assay_status status = settle_shape(model, index, shape, error);
    if (status == ASSAY_OK)
        status = shape_check(shape, ASSAY_BAD_INPUT, error);
    if (status != ASSAY_OK)
        error_prefix(error, "input \"%s\"", model->info.inputs[index]->name);
    return status;
}

/* SplitMix64. */
static uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static void fill_randomly(assay_tensor *tensor, struct value_range range, uint64_t state) {
    size_t size = assay_dtype_size(tensor->dtype), count = shape_count(&tensor->shape);
    bool is_float = dtype_is_float(tensor->dtype);
    for (size_t i = 0; i < count; i++) {
        double value = range.low + range.width * ((double)(next_random(&state) >> 40) * 0x1p-24);
        union cell cell = cell_from_real(tensor->dtype, is_float ? value : floor(value));
        cells_store(tensor->dtype, &cell, 1, (char *)tensor->data + i * size);
    }
}

static assay_status wrap_in_list(assay_tensor **tensor, assay_error *error) {
    assay_tensor *item = *tensor;
    assay_status status = assay_list_create(item, 1, tensor, error);
    assay_tensor_free(item);
    return status;
}

/* The tensor is the caller's and is not counted, but its size is the file's choice. */
static assay_status check_memory_limit(const assay_model *model, assay_dtype dtype, const assay_shape *shape,
                                       assay_error *error) {
    size_t limit = budget_limit(&model->allocator);
    if (!limit)
        return ASSAY_OK;
    double bytes = (double)assay_dtype_size(dtype);
    for (int32_t i = 0; i < shape->rank && i < ASSAY_MAX_RANK; i++)
        bytes *= (double)shape->dims[i];
    if (bytes > (double)limit)
        return FAIL(error, ASSAY_NO_RESOURCES, "its %.0f bytes exceed the memory limit of %zu", bytes, limit);
    return ASSAY_OK;
}

assay_status assay_model_random_input(const assay_model *model, size_t index, const assay_shape *shape, uint64_t seed,
                                      assay_tensor **tensor, assay_error *error) {
    if (tensor)
        *tensor = NULL;
    TRY(check_call(model, index, tensor, error));
    const assay_value_info *input = model->info.inputs[index];
    assay_shape settled = shape ? *shape : model_default_shape(model, index);
    assay_status status = settle_shape(model, index, &settled, error);
    if (status == ASSAY_OK)
        status = check_memory_limit(model, input->dtype, &settled, error);
    if (status == ASSAY_OK)
        status = assay_tensor_create(input->dtype, &settled, tensor, error);
    if (status != ASSAY_OK) {
        error_prefix(error, "input \"%s\"", input->name);
        return status;
    }
    /* Each input has a stream of its own. */
    fill_randomly(*tensor, model->hints.ranges[index], next_random(&seed) + index);
    if (input->container == ASSAY_OPTIONAL_SEQUENCE)
        TRY(wrap_in_list(tensor, error));
    return input->container == ASSAY_PLAIN_TENSOR ? ASSAY_OK : wrap_in_list(tensor, error);
}
