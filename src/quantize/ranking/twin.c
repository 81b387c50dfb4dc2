#include "quantize/ranking/twin.h"

#include "api/session.h"
#include "diagnose/numbers.h"
#include "quantize/quantizer.h"

/* The tensor's numbers in that type, and in its shape as far as they fit it. False if memory has run out. */
static bool convert(const struct tensor *from, struct type type, struct arena *arena, struct tensor *converted) {
    struct arrangement arrangement = {from->type.shape, layout_between(&from->type.shape, &type.shape)};
    assay_shape moved = shape_permute(&arrangement.view, &arrangement.order);
    if (!shape_is_known(&type.shape) || shape_count(&type.shape) != shape_count(&moved))
        type.shape = moved;
    *converted = (struct tensor){type, from->data};
    bool is_stored_alike =
        type.dtype == from->type.dtype && quantization_equal(type.quantization, from->type.quantization);
    if (is_stored_alike && permutation_is_identity(&arrangement.order))
        return true;
    const struct wide_tensor *numbers = numbers_of(arena, from, &arrangement);
    converted->data = numbers ? arena_data(arena, type_bytes(&type)) : NULL;
    if (converted->data)
        store_numbers(numbers, converted);
    return converted->data != NULL;
}

/* Where `others` have what stands at `index` of `own`: under the same name, or else in the same place. */
static size_t counterpart_of(const assay_value_info *const *own, size_t index, const assay_value_info *const *others,
                             size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(own[index]->name, others[i]->name) == 0)
            return i;
    return index;
}

assay_status twin_inputs(const assay_model *original, const assay_model *quantized, const assay_tensor *inputs,
                         struct arena *arena, assay_tensor **converted, assay_error *error) {
    const assay_model_info *floats = &original->info, *integers = &quantized->info;
    if (floats->input_count != integers->input_count || floats->output_count != integers->output_count)
        return FAIL(error, ASSAY_BAD_ARGUMENT,
                    "the quantised model is not made of this one: their inputs and outputs number %zu and %zu, "
                    "against %zu and %zu",
                    integers->input_count, integers->output_count, floats->input_count, floats->output_count);
    if (!(*converted = ARENA_ARRAY(arena, assay_tensor, floats->input_count)))
        return fail_no_memory(error);
    for (size_t i = 0; i < integers->input_count; i++) {
        size_t own = counterpart_of(integers->inputs, i, floats->inputs, floats->input_count);
        struct tensor given = {original->imported.graph->inputs.items[own]->type, inputs[own].data}, taken;
        given.type.shape = inputs[own].shape;
        if (!convert(&given, quantized->imported.graph->inputs.items[i]->type, arena, &taken))
            return fail_no_memory(error);
        (*converted)[i] = (assay_tensor){taken.type.dtype, taken.type.shape, taken.data};
        assay_status status = input_check(integers->inputs[i], &(*converted)[i], error);
        if (status != ASSAY_OK) {
            error_prefix(error, "the quantised model cannot take this one's inputs");
            return status;
        }
    }
    return ASSAY_OK;
}

assay_status twin_start(struct twin *twin, const assay_session *original, const assay_model *quantized,
                        assay_error *error) {
    *twin = (struct twin){.original = original->model};
    return session_create_on(quantized, original->executor.program->backend, original->pool, &twin->session, error);
}

void twin_release(struct twin *twin) {
    assay_session_close(twin->session);
}

assay_status twin_run(struct twin *twin, const assay_tensor *inputs, const struct tensor *expected, struct arena *arena,
                      const struct tensor **outputs, assay_error *error) {
    const assay_model *quantized = twin->session->model;
    assay_tensor *converted;
    TRY(twin_inputs(twin->original, quantized, inputs, arena, &converted, error));
    TRY(samples_run(&(assay_samples){.count = 1, .tensors = converted}, 0, &twin->session, 1, error));
    size_t count = quantized->info.output_count;
    struct tensor *results = ARENA_ARRAY(arena, struct tensor, count);
    for (size_t i = 0; results && i < count; i++) {
        size_t own = counterpart_of(twin->original->info.outputs, i, quantized->info.outputs, count);
        const assay_tensor *output = assay_session_output(twin->session, own);
        struct tensor given = {quantized->imported.graph->outputs.items[own]->type, output->data};
        given.type.shape = output->shape;
        if (!convert(&given, expected[i].type, arena, &results[i]))
            return fail_no_memory(error);
    }
    *outputs = results;
    return results ? ASSAY_OK : fail_no_memory(error);
}
