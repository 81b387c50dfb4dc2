/* assay_quantize: from the user's choices to a file and its summary. */
#include "base/pattern.h"
#include "quantize/ranking/budget.h"

#include <strings.h>

struct result {
    assay_quantization public;
    struct arena arena; /* which holds the result itself */
    assay_model *converted;
};

static const char *output_format(const assay_model *model) {
    return model->imported.tflite ? model->info.format : "ONNX";
}

/* The model itself, or its conversion to the format that the extension asks for. */
static assay_status choose_model(const assay_model **model, const assay_samples *samples, const char *path,
                                 struct result *result, assay_error *error) {
    const char *dot = strrchr(path, '.'), *extension = dot ? dot + 1 : "", *format = output_format(*model);
    if (strcasecmp(extension, format) == 0)
        return ASSAY_OK;
    if (strcasecmp(extension, "onnx") == 0)
        return FAIL(error, ASSAY_BAD_ARGUMENT,
                    "%s: this model is quantised to %s\nhint: for ONNX, convert the float model first", path, format);
    if (strcasecmp(extension, "tflite") != 0 && strcasecmp(extension, "circle") != 0)
        return ASSAY_OK;
    TRY(convert_for_quantizing(*model, samples, path, &result->arena, &result->converted, error));
    *model = result->converted;
    return ASSAY_OK;
}

static assay_status mark_kept(const assay_model_info *info, const assay_quantize_options *options, bool *keep_float,
                              assay_error *error) {
    for (size_t k = 0; k < options->keep_float_count; k++) {
        const char *pattern = options->keep_float ? options->keep_float[k] : NULL;
        if (!pattern)
            return FAIL(error, ASSAY_BAD_ARGUMENT, "name %zu of those to keep in float is missing", k);
        bool is_found = false;
        for (size_t i = 0; i < info->node_count; i++)
            if (pattern_matches(pattern, info->nodes[i]->name) || strcmp(pattern, info->nodes[i]->op_type) == 0)
                keep_float[i] = is_found = true;
        if (!is_found)
            return FAIL(error, ASSAY_BAD_ARGUMENT, "the model has no node and no operator \"%s\" to keep in float",
                        pattern);
    }
    return ASSAY_OK;
}

static size_t count_marks(const bool *marks, size_t count) {
    size_t marked = 0;
    for (size_t i = 0; i < count; i++)
        marked += marks[i];
    return marked;
}

static assay_status check_gain(const struct quantized_model *made, const bool *keep_float, size_t node_count,
                               assay_error *error) {
    if (count_marks(made->is_integer, node_count) > 0 || count_marks(keep_float, node_count) > 0)
        return ASSAY_OK;
    return FAIL(error, ASSAY_UNSUPPORTED,
                "there is nothing to quantise: the main graph has no convolution or matrix product with constant "
                "float32 weights that the samples reach");
}

static assay_status summarize(const struct quantizer *quantizer, const bool *keep_float,
                              const struct quantized_model *made, struct result *result, assay_error *error) {
    const assay_model_info *info = &quantizer->model->info;
    const assay_node_info **kept = ARENA_ARRAY(&result->arena, const assay_node_info *, info->node_count);
    assay_output_error *errors = ARENA_ARRAY(&result->arena, assay_output_error, info->output_count);
    const assay_output_error **outputs = ARENA_ARRAY(&result->arena, const assay_output_error *, info->output_count);
    if (!kept || !errors || !outputs)
        return fail_no_memory(error);
    assay_quantization *summary = &result->public;
    summary->format = output_format(quantizer->model);
    summary->file_bytes = made->file.length;
    summary->integer_count = count_marks(made->is_integer, info->node_count);
    summary->kept = kept;
    summary->not_finite = quantizer->not_finite;
    summary->output_count = info->output_count;
    summary->outputs = outputs;
    for (size_t i = 0; i < info->node_count; i++)
        if (keep_float[i])
            kept[summary->kept_count++] = info->nodes[i];
    for (size_t i = 0; i < info->output_count; i++)
        outputs[i] = &errors[i];
    return quantizer_measure(quantizer, made->file, errors, error);
}

static assay_status quantize(struct quantizer *quantizer, bool *keep_float, const char *path, struct result *result,
                             assay_error *error) {
    struct quantized_model made;
    TRY(quantizer_make(quantizer, keep_float, &quantizer->arena, &made, error));
    TRY(check_gain(&made, keep_float, quantizer->model->info.node_count, error));
    if (quantizer->options.rank || quantizer->options.budget > 0)
        TRY(quantizer_rank(quantizer, &made, keep_float, &result->public, error));
    if (quantizer->options.budget > 0)
        TRY(quantizer_make(quantizer, keep_float, &quantizer->arena, &made, error));
    TRY(summarize(quantizer, keep_float, &made, result, error));
    if (quantizer->options.integer_io) {
        quantizer->shows_integer_io = true;
        TRY(quantizer_make(quantizer, keep_float, &quantizer->arena, &made, error));
        result->public.file_bytes = made.file.length;
    }
    assay_status status = result->public.misses_budget ? ASSAY_OK : file_write(path, &made.file, 1, error);
    if (status != ASSAY_OK)
        error_prefix(error, "%s", path);
    return status;
}

/* What can be refused without a sample is, before calibration takes its time. */
static assay_status fill_result(const assay_model *model, const assay_samples *samples, const char *path,
                                const assay_quantize_options *given, struct result *result, assay_error *error) {
    assay_quantize_options options;
    TRY(options_copy(&options, sizeof options, given, error));
    TRY(choose_model(&model, samples, path, result, error));
    if (!(options.budget >= 0))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the budget cannot be %g", options.budget);
    bool *keep_float = ARENA_ARRAY(&result->arena, bool, model->info.node_count);
    if (!keep_float)
        return fail_no_memory(error);
    TRY(mark_kept(&model->info, &options, keep_float, error));
    struct quantizer quantizer;
    assay_status status = quantizer_start(&quantizer, model, samples, given, error);
    if (status == ASSAY_OK)
        status = quantize(&quantizer, keep_float, path, result, error);
    quantizer_release(&quantizer);
    return status;
}

assay_status assay_quantize(const assay_model *model, const assay_samples *samples, const char *path,
                            const assay_quantize_options *options, assay_quantization **summary, assay_error *error) {
    if (summary)
        *summary = NULL;
    if (!model || !samples || !path)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_quantize needs a model, samples and a path");
    struct arena arena = {.allocator = &model->allocator};
    struct result *result = ARENA_NEW(&arena, struct result);
    if (!result)
        return fail_no_memory(error);
    result->arena = arena;
    assay_status status = fill_result(model, samples, path, options, result, error);
    if (status == ASSAY_OK && !summary && result->public.misses_budget)
        status = FAIL(error, ASSAY_BAD_ARGUMENT, "the budget cannot be met with any layer on integers");
    if (status == ASSAY_OK && summary)
        *summary = &result->public;
    else
        assay_quantization_free(&result->public);
    return model_explain(model, "quantising", status, error);
}

void assay_quantization_free(assay_quantization *summary) {
    if (!summary)
        return;
    assay_ranking_free((assay_ranking *)summary->ranking);
    assay_model_close(((struct result *)summary)->converted);
    struct arena arena = ((struct result *)summary)->arena;
    arena_release(&arena);
}
