/* Test cases: a piece of a model that owns its inputs and expected outputs. */
#include "api/session.h"
#include "diagnose/reduce.h"

#include <string.h>

struct owned_case {
    assay_case shown;
    struct arena arena; /* on the allocator of the case's model */
};

static size_t tensor_bytes(const assay_tensor *tensor) {
    return shape_count(&tensor->shape) * assay_dtype_size(tensor->dtype);
}

/* Like `tensor`, with room for its data. NULL if memory has run out. */
static assay_tensor *new_tensor(struct arena *arena, assay_tensor tensor) {
    tensor.data = arena_data(arena, tensor_bytes(&tensor));
    return tensor.data ? arena_copy(arena, &tensor, sizeof tensor) : NULL;
}

static const assay_tensor *const *copy_tensors(struct arena *arena, const assay_recording *recording,
                                               const assay_value_info *const *values, size_t count) {
    const assay_tensor **copies = ARENA_ARRAY(arena, const assay_tensor *, count);
    for (size_t i = 0; copies && i < count; i++) {
        const assay_tensor *recorded = assay_recording_find(recording, values[i]->name);
        copies[i] = new_tensor(arena, *recorded);
        if (!copies[i])
            return NULL;
        if (tensor_bytes(recorded) > 0)
            memcpy(copies[i]->data, recorded->data, tensor_bytes(recorded));
    }
    return copies;
}

assay_status case_create(const assay_recording *recording, const assay_cut_options *options, assay_case **created,
                         assay_error *error) {
    assay_model *piece;
    TRY(recording_cut(recording, options, false, &piece, error));
    struct arena arena = {.allocator = &piece->allocator};
    struct owned_case *owned = ARENA_NEW(&arena, struct owned_case);
    const assay_case shown = {piece, copy_tensors(&arena, recording, piece->info.inputs, piece->info.input_count),
                              copy_tensors(&arena, recording, piece->info.outputs, piece->info.output_count)};
    if (!owned || !shown.inputs || !shown.expected) {
        arena_release(&arena);
        assay_model_close(piece);
        return fail_no_memory(error);
    }
    *owned = (struct owned_case){shown, arena};
    *created = &owned->shown;
    return ASSAY_OK;
}

void assay_case_free(assay_case *reduced) {
    if (!reduced)
        return;
    assay_model *piece = (assay_model *)reduced->model;
    arena_release(&((struct owned_case *)reduced)->arena);
    assay_model_close(piece);
}

static const assay_tensor *halve(struct arena *arena, const assay_tensor *whole, int axis, bool keeps_end) {
    assay_tensor shrunk = *whole;
    shrunk.shape.dims[axis] = (whole->shape.dims[axis] + 1) / 2;
    const assay_tensor *half = new_tensor(arena, shrunk);
    size_t slice = shape_span(&whole->shape, axis + 1, whole->shape.rank) * assay_dtype_size(whole->dtype);
    size_t from = (size_t)whole->shape.dims[axis] * slice, to = (size_t)shrunk.shape.dims[axis] * slice;
    for (size_t i = 0; half && to > 0 && i < shape_span(&whole->shape, 0, axis); i++)
        memcpy((char *)half->data + i * to, (const char *)whole->data + i * from + (keeps_end ? from - to : 0), to);
    return half;
}

static assay_status record_half(const struct reducer *reducer, const assay_model *open, int rank, int axis,
                                bool keeps_end, struct arena *arena, assay_recording **recording, assay_error *error) {
    const assay_case *whole = reducer->best;
    const assay_tensor **inputs = ARENA_ARRAY(arena, const assay_tensor *, open->info.input_count);
    bool is_smaller = false;
    for (size_t i = 0; inputs && i < open->info.input_count; i++) {
        const assay_tensor *input = whole->inputs[i];
        bool shrinks = input->dtype != ASSAY_LIST && input->shape.rank == rank && input->shape.dims[axis] > 1;
        is_smaller |= shrinks;
        inputs[i] = shrinks ? halve(arena, input, axis, keeps_end) : input;
        if (!inputs[i])
            return fail_no_memory(error);
    }
    if (!inputs)
        return fail_no_memory(error);
    if (!is_smaller)
        return FAIL(error, ASSAY_BAD_INPUT, "there is nothing to halve");
    const assay_session_options options = {
        .size = sizeof options, .backend = "reference", .timeout = session_timeout(reducer->recording->session)};
    return assay_model_record(open, inputs, &options, recording, error);
}

/* On an empty tensor runtimes have other faults than the one in hand. */
static assay_status cut_whole(const assay_recording *recording, struct arena *arena, assay_case **created,
                              assay_error *error) {
    const assay_model_info *info = &recording->model->info;
    for (size_t i = 0; i < recording->tensors.count; i++) {
        const struct recorded *tensor = &recording->tensors.items[i];
        if (!tensor->is_fixed && shape_count(&tensor->edge.tensor->shape) == 0)
            return FAIL(error, ASSAY_BAD_INPUT, "\"%s\" has become empty", tensor->edge.name);
    }
    const char **outputs = ARENA_ARRAY(arena, const char *, info->output_count);
    if (!outputs)
        return fail_no_memory(error);
    for (size_t i = 0; i < info->output_count; i++)
        outputs[i] = info->outputs[i]->name;
    return case_create(recording, &(assay_cut_options){.outputs = outputs, .output_count = info->output_count}, created,
                       error);
}

assay_status case_halve(const struct reducer *reducer, const assay_model *open, int rank, int axis, bool keeps_end,
                        assay_case **half, assay_error *error) {
    struct arena arena = {.allocator = &open->allocator};
    assay_recording *recording = NULL;
    assay_status status = record_half(reducer, open, rank, axis, keeps_end, &arena, &recording, error);
    if (status == ASSAY_OK)
        status = cut_whole(recording, &arena, half, error);
    assay_recording_free(recording);
    arena_release(&arena);
    return status;
}
