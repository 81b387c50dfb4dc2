#include "quantize/quantizer.h"

#include "api/convert.h"
#include "api/session.h"
#include "ops/ops.h"
#include "ops/quantized/integer_ops.h"
#include "quantize/calibrate.h"

static const double DEFAULT_PERCENTILE = 99.999;

assay_status samples_read(const assay_samples *samples, size_t sample, size_t input_count, assay_tensor *inputs,
                          assay_error *error) {
    if (samples->read)
        return samples->read(samples->user, sample, inputs, error);
    memcpy(inputs, samples->tensors + sample * input_count, input_count * sizeof *inputs);
    return ASSAY_OK;
}

static assay_status run_session(assay_session *session, const assay_tensor *inputs, assay_error *error) {
    for (size_t i = 0; i < session->model->info.input_count; i++)
        TRY(assay_session_set_input(session, i, &inputs[i], error));
    assay_session_reset(session);
    return assay_session_run(session, error);
}

assay_status samples_run(const assay_samples *samples, size_t sample, assay_session *const *sessions,
                         size_t session_count, assay_error *error) {
    const assay_model *model = sessions[0]->model;
    struct arena arena = {.allocator = &model->allocator};
    assay_tensor *inputs = ARENA_ARRAY(&arena, assay_tensor, model->info.input_count);
    assay_status status =
        inputs ? samples_read(samples, sample, model->info.input_count, inputs, error) : fail_no_memory(error);
    for (size_t i = 0; i < session_count && status == ASSAY_OK; i++)
        status = run_session(sessions[i], inputs, error);
    arena_release(&arena);
    if (status != ASSAY_OK)
        error_prefix(error, "sample %zu", sample);
    return status;
}

assay_status quantizer_session(const struct quantizer *quantizer, const assay_model *model, const char *const *outputs,
                               size_t output_count, assay_session **session, assay_error *error) {
    assay_session_options options;
    TRY(options_copy(&options, sizeof options, quantizer->options.session, error));
    options.size = sizeof options;
    options.outputs = outputs;
    options.output_count = output_count;
    return assay_session_create(model, &options, session, error);
}

void quantizer_progress(const struct quantizer *quantizer, const char *task, size_t done, size_t total) {
    if (quantizer->options.progress)
        quantizer->options.progress(quantizer->options.user, task, done, total);
}

static bool works_on_quantized_values(const struct node *node) {
    return node->rounding || node->op == &op_integer_conv || node->op == &op_integer_matmul ||
           (node->op == &op_quantize && !node->inputs[0]->data);
}

/* Caffe2 declares no shapes, so its inputs get those of the first sample, with the batch open. */
static assay_status take_shapes_from_sample(struct quantizer *quantizer, assay_write_options *options,
                                            assay_error *error) {
    const assay_model_info *info = &quantizer->model->info;
    assay_tensor *inputs = ARENA_ARRAY(&quantizer->arena, assay_tensor, info->input_count);
    const assay_shape **shapes = ARENA_ARRAY(&quantizer->arena, const assay_shape *, info->input_count);
    if (!inputs || !shapes)
        return fail_no_memory(error);
    TRY(samples_read(&quantizer->samples, 0, info->input_count, inputs, error));
    for (size_t i = 0; i < info->input_count; i++) {
        if (info->inputs[i]->shape.rank != ASSAY_OPEN)
            continue;
        TRY(input_check(info->inputs[i], &inputs[i], error));
        inputs[i].shape.dims[0] = ASSAY_OPEN;
        shapes[i] = &inputs[i].shape;
    }
    options->input_shapes = shapes;
    return ASSAY_OK;
}

static assay_status check_float(const assay_model *model, assay_error *error) {
    TRY(model_check_graph(model, "quantised", error));
    const struct node *quantized = graph_find_node(model->imported.graph, works_on_quantized_values);
    if (!quantized)
        return ASSAY_OK;
    error_set(error, ASSAY_UNSUPPORTED, "the model is quantised already: start from its float original");
    error_name_node(error, quantized);
    return ASSAY_UNSUPPORTED;
}

static assay_status prepare_for_onnx(struct quantizer *quantizer, assay_error *error) {
    const struct imported_model *imported = &quantizer->model->imported;
    assay_write_options options = {.size = sizeof options};
    if (!imported->onnx.data)
        TRY(take_shapes_from_sample(quantizer, &options, error));
    return model_graph_for_writing(quantizer->model, true, &options, &quantizer->arena, &quantizer->graph, error);
}

static assay_status check_samples(const assay_samples *samples, assay_error *error) {
    if (samples->count == 0 || (!samples->tensors && !samples->read))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "calibration needs at least one sample");
    return ASSAY_OK;
}

static assay_status check_request(const struct quantizer *quantizer, assay_error *error) {
    const assay_quantize_options *options = &quantizer->options;
    TRY(check_samples(&quantizer->samples, error));
    if ((unsigned)options->calibration > ASSAY_CALIBRATION_KL)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "there is no calibration %d", (int)options->calibration);
    if (!(options->percentile > 50 && options->percentile <= 100))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the percentile must be above 50 and at most 100, not %g",
                    options->percentile);
    if (options->integer_io && !quantizer->model->imported.tflite)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "int8 inputs and outputs need a .tflite or .circle file to write");
    return check_float(quantizer->model, error);
}

assay_status convert_for_quantizing(const assay_model *model, const assay_samples *given, const char *path,
                                    struct arena *arena, assay_model **converted, assay_error *error) {
    assay_samples samples;
    TRY(options_copy(&samples, sizeof samples, given, error));
    TRY(check_samples(&samples, error));
    TRY(check_float(model, error));
    size_t count = model->info.input_count;
    assay_tensor *inputs = ARENA_ARRAY(arena, assay_tensor, count);
    const assay_shape **shapes = ARENA_ARRAY(arena, const assay_shape *, count);
    if (!inputs || !shapes)
        return fail_no_memory(error);
    TRY(samples_read(&samples, 0, count, inputs, error));
    for (size_t i = 0; !model->imported.tflite && i < count; i++)
        shapes[i] = &inputs[i].shape;
    struct bytes file;
    TRY(model_encode(model, path, &(assay_write_options){.input_shapes = shapes}, arena, &file, error));
    return quantizer_open(&(struct quantizer){.model = model}, file, converted, error);
}

assay_status quantizer_start(struct quantizer *quantizer, const assay_model *model, const assay_samples *samples,
                             const assay_quantize_options *options, assay_error *error) {
    *quantizer =
        (struct quantizer){.model = model, .arena.allocator = &model->allocator, .graph = model->imported.graph};
    TRY(options_copy(&quantizer->samples, sizeof quantizer->samples, samples, error));
    TRY(options_copy(&quantizer->options, sizeof quantizer->options, options, error));
    if (quantizer->options.percentile == 0)
        quantizer->options.percentile = DEFAULT_PERCENTILE;
    TRY(check_request(quantizer, error));
    if (!model->imported.tflite)
        TRY(prepare_for_onnx(quantizer, error));
    return calibrate(quantizer, error);
}

void quantizer_release(struct quantizer *quantizer) {
    arena_release(&quantizer->arena);
}

assay_status quantizer_make(const struct quantizer *quantizer, const bool *keep_float, struct arena *arena,
                            struct quantized_model *made, assay_error *error) {
    *made = (struct quantized_model){.is_integer = ARENA_ARRAY(arena, bool, quantizer->model->info.node_count)};
    if (!made->is_integer)
        return fail_no_memory(error);
    if (quantizer->model->imported.tflite)
        return quantize_to_tflite(quantizer, keep_float, arena, made, error);
    return quantize_to_onnx(quantizer, keep_float, arena, made, error);
}

assay_status quantizer_open(const struct quantizer *quantizer, struct bytes file, assay_model **model,
                            assay_error *error) {
    const struct imported_model *imported = &quantizer->model->imported;
    struct arena arena = {.allocator = &quantizer->model->allocator};
    size_t count = imported->custom_operators.count;
    const assay_custom_operator **custom = ARENA_ARRAY(&arena, const assay_custom_operator *, count);
    if (!custom)
        return fail_no_memory(error);
    for (size_t i = 0; i < count; i++)
        custom[i] = &imported->custom_operators.items[i];
    assay_model_options options = {.size = sizeof options,
                                   .allocator = arena.allocator,
                                   .custom_operators = custom,
                                   .custom_operator_count = count,
                                   .rounding = imported->rounding,
                                   .signature = imported->signature};
    assay_status status = assay_model_from_memory(file.data, file.length, &options, model, error);
    arena_release(&arena);
    return status;
}
