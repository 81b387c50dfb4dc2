/* `assay quantize` */
#include "files.h"
#include "layer_ranking.h"
#include "sample_set.h"
#include "table.h"
#include "values.h"

#include <string.h>

enum { KEPT_NAMES_SHOWN = 5, OUTPUTS_SHOWN = 12, LAYERS_SHOWN = 8, LONGEST_NAME = 48 };

/* Each word may be a list with commas. */
static struct words split_lists(struct words lists) {
    size_t most = 0;
    for (size_t i = 0; i < lists.count; i++)
        most += strlen(lists.items[i]) + 1;
    struct words names = {keep(most, sizeof *names.items), 0};
    for (size_t i = 0; i < lists.count; i++)
        for (char *rest = text("%s", lists.items[i]); rest;)
            names.items[names.count++] = strsep(&rest, ",");
    return names;
}

static void check_flags(const struct settings *settings) {
    if (settings->data.count == 0 || !settings->destination)
        quit(EXIT_BAD_INPUT, "no %s given: assay quantize MODEL --data DIR -o OUT",
             settings->destination ? "samples were" : "file to write was");
    if (settings->quantize.options.percentile != 0 &&
        settings->quantize.options.calibration != ASSAY_CALIBRATION_PERCENTILE)
        quit(EXIT_BAD_INPUT, "--percentile needs --calibration percentile");
    if (!is_folder(folder_of(settings->destination)))
        quit(EXIT_BAD_INPUT, "cannot write %s: there is no folder %s", settings->destination,
             folder_of(settings->destination));
}

static const char *kept_names(const assay_quantization *result, struct json *json) {
    struct listing names = {.most = KEPT_NAMES_SHOWN};
    for (size_t i = 0; i < result->kept_count; i++) {
        add_string(json, NULL, result->kept[i]->name);
        listing_add(&names, shortened(result->kept[i]->name, LONGEST_NAME));
    }
    return listing_string(&names);
}

static void report_file(const struct job *job, const struct sample_set *set, const assay_quantization *result,
                        struct json *json) {
    const char *calibration = calibration_name(job->settings->quantize.options.calibration);
    say(BOLD, "Wrote %s", job->settings->destination);
    say_line(" (%s) from %s (%s)", result->format, job->path, job->info->format);
    add_string(json, "written", job->settings->destination);
    add_string(json, "format", result->format);
    add_string(json, "calibration", calibration);
    add_integer(json, "samples", (int64_t)set->samples.count);
    add_integer(json, "float_weight_bytes", (int64_t)job->info->weight_bytes);
    add_integer(json, "file_bytes", (int64_t)result->file_bytes);
    add_integer(json, "integer_nodes", (int64_t)result->integer_count);
    add_integer(json, "not_finite", (int64_t)result->not_finite);
    const char *kept = kept_names(result, add_array(json, "kept_in_float"));

    struct table table = {.alignment = "ll"};
    table_pair(&table, "calibration", text("%s, on %s", calibration, counted(set->samples.count, "sample")));
    table_pair(&table, "size",
               text("%s, from %s of weights", bytes_string(result->file_bytes), bytes_string(job->info->weight_bytes)));
    table_pair(&table, "on integers", counted(result->integer_count, "node"));
    if (result->kept_count > 0)
        table_pair(&table, "kept in float", kept);
    table_print(&table);
}

/* Agreement is shown where it means something: for one row of scores in each sample, or each row of a batch. */
static bool has_scores(const assay_value_info *declared, const assay_output_error *output, size_t samples) {
    return output->rows > 0 && (output->rows == samples || declared->shape.rank == 2);
}

static void report_outputs(const struct job *job, size_t samples, const assay_quantization *result, struct json *json) {
    struct table table = {.alignment = "lrrr"};
    table_titles(&table, (const char *const[]){"output", "relative error", "largest error", "same top-1"});
    for (size_t i = 0; i < result->output_count; i++) {
        const assay_output_error *output = result->outputs[i];
        bool is_scored = has_scores(job->info->outputs[i], output, samples);
        double agreement = is_scored ? (double)output->top1_agreement / (double)output->rows : 0;
        struct json *entry = add_object(json, NULL);
        add_string(entry, "name", output->name);
        add_real(entry, "relative_error", output->relative_error);
        add_real(entry, "max_error", output->max_error);
        if (is_scored)
            add_real(entry, "top1_agreement", agreement);
        if (i >= OUTPUTS_SHOWN)
            continue;
        table_cell(&table, PLAIN, shortened(output->name, LONGEST_NAME));
        table_cell(&table, PLAIN, text("%.2f%%", 100 * output->relative_error));
        table_cell(&table, PLAIN, text("%.3g", output->max_error));
        table_cell(&table, PLAIN, is_scored ? text("%.1f%%", 100 * agreement) : "");
    }
    say_heading("Against the float model, on those samples");
    table_print(&table);
    if (result->output_count > OUTPUTS_SHOWN)
        say_line("  and %zu more, which --json lists", result->output_count - OUTPUTS_SHOWN);
}

static void report_budget(const struct settings *settings, const assay_quantization *result, struct json *json) {
    double allowed = settings->quantize.options.budget;
    add_real(json, "allowed", allowed);
    add_real(json, "error", result->budget_error);
    add_bool(json, "met", !result->misses_budget);
    end_line();
    if (result->misses_budget)
        say(RED,
            "The budget of %.3g%% cannot be met with any layer on integers: the least error was %.3g%%. Nothing was "
            "written.",
            100 * allowed, 100 * result->budget_error);
    else
        say(GREEN, "The budget of %.3g%% is met: with %s in float, the error on all samples is %.3g%%.", 100 * allowed,
            counted(result->kept_count, "node"), 100 * result->budget_error);
    end_line();
}

static enum exit_code rank_only(const struct settings *settings, struct json *json) {
    const struct quantize_settings *flags = &settings->quantize;
    if (settings->data.count == 0)
        quit(EXIT_BAD_INPUT, "no samples were given: assay quantize MODEL --against QUANTISED --data DIR");
    if (settings->destination || flags->options.budget > 0 || flags->keep_float.count > 0 || flags->skips_ranking)
        quit(EXIT_BAD_INPUT, "--against only ranks, so it takes no -o, --budget, --keep-float or --no-ranking");
    struct settings other_settings = *settings;
    other_settings.model = settings->against;
    struct job job, other;
    job_open(&job, settings, false);
    job_open(&other, &other_settings, false);
    if (assay_model_is_quantized(job.model) && !assay_model_is_quantized(other.model))
        quit(EXIT_BAD_INPUT, "the float model comes first: assay quantize %s --against %s", other.path, job.path);
    job_apply_shapes(&job);
    struct sample_set *set = sample_set_open(&job, settings->data, settings->sample_limit);
    say_line("%s (%s), quantised from %s (%s)", other.path, other.info->format, job.path, job.info->format);
    add_string(json, "model", job.path);
    add_string(json, "against", other.path);
    assay_ranking *ranking;
    check(rank_quantized_model(&job, job.model, other.model, &set->samples, &ranking), &job.error);
    show_layer_ranking(ranking, 2 * (size_t)LAYERS_SHOWN, json);
    assay_ranking_free(ranking);
    sample_set_close(set);
    job_close(&other);
    job_close(&job);
    return EXIT_DONE;
}

static enum exit_code execute(const struct settings *settings, struct json *json) {
    if (settings->against)
        return rank_only(settings, json);
    check_flags(settings);
    struct job job;
    job_open(&job, settings, false);
    refuse_clash("-o", settings->destination, "the model", job.path);
    add_string(json, "model", job.path);
    job_apply_shapes(&job);
    struct sample_set *set = sample_set_open(&job, settings->data, settings->sample_limit);
    struct words kept = split_lists(settings->quantize.keep_float);
    assay_session_options session = session_options(settings, settings->backend);
    assay_quantize_options options = settings->quantize.options;
    options.size = sizeof options;
    options.keep_float = kept.items;
    options.keep_float_count = kept.count;
    options.session = &session;
    options.progress = show_task;
    options.rank = !settings->quantize.skips_ranking;

    assay_quantization *result;
    assay_status status =
        assay_quantize(job.model, &set->samples, settings->destination, &options, &result, &job.error);
    if (status == ASSAY_BAD_INPUT && strncmp(job.error.message, "sample ", strlen("sample ")) == 0)
        quit(EXIT_BAD_INPUT, "%s: %s%s", sample_name(set, set->last_read), job.error.message,
             has_open_dimension(&job.inputs[0].shape) && assay_is_image(sample_name(set, set->last_read))
                 ? "\nhint: --shape gives the size that pictures are scaled to"
                 : "");
    check(status, &job.error);
    if (result->not_finite > 0)
        warn("the ranges leave out %s that came out as NaN or infinite", counted(result->not_finite, "value"));
    enum exit_code code = result->misses_budget ? EXIT_DIFFERENT : EXIT_DONE;
    if (code == EXIT_DONE) {
        report_file(&job, set, result, json);
        report_outputs(&job, set->samples.count, result, add_array(json, "outputs"));
    }
    if (result->ranking)
        show_layer_ranking(result->ranking, LAYERS_SHOWN, json);
    if (options.budget > 0)
        report_budget(settings, result, add_object(json, "budget"));
    assay_quantization_free(result);
    sample_set_close(set);
    job_close(&job);
    return code;
}

const struct command quantize_command = {
    .name = "quantize",
    .bit = QUANTIZE,
    .summary = "turn a float model into an int8 one, calibrated on samples",
    .description =
        "Runs the model on typical inputs to learn the range of every tensor, and writes it with int8 weights\n"
        "that have a scale for each channel. TFLite and Circle models stay so; the others become ONNX in QDQ\n"
        "form, unless OUT ends in .tflite or .circle. It then reports how far the outputs have moved, and ranks\n"
        "the layers by their part in that. Exits 1 if --budget cannot be met.\n",
    .examples = "  assay quantize resnet50.onnx --data pictures/ --imagenet -o resnet50-int8.onnx\n"
                "  assay quantize lenet/ --data train-images-idx3-ubyte.gz --samples 500 -o lenet-int8.onnx\n"
                "  assay quantize bert.onnx --data tokens.npz --keep-float '*/output/dense/*' -o bert-int8.onnx\n"
                "  assay quantize keywords.tflite --data clips.npy --integer-io -o keywords-int8.tflite\n"
                "  assay quantize yolo.onnx --data pictures/ --budget 3% -o yolo-int8.onnx\n"
                "  assay quantize model.tflite --against model-int8.tflite --data samples.npy\n",
    .execute = execute,
};
