/* `assay convert` */
#include "job.h"

#include <string.h>

/* The library settles an open batch where it must, which the file itself then shows. */
static void warn_of_settled_inputs(const struct job *job) {
    assay_model *written;
    assay_model_options options = {.size = sizeof options, .keep_unsupported = true};
    if (assay_model_open(job->settings->destination, &options, &written, NULL) != ASSAY_OK)
        return;
    const assay_model_info *info = assay_model_describe(written);
    for (size_t i = 0; i < job->info->input_count && i < info->input_count; i++) {
        const struct input *input = &job->inputs[i];
        if (input_shape_is_assumed(input) && strcmp(input->info->name, info->inputs[i]->name) == 0 &&
            !has_open_dimension(&info->inputs[i]->shape))
            warn("input \"%s\" was settled as %s; --shape gives it another shape", input->info->name,
                 shape_string(&info->inputs[i]->shape));
    }
    assay_model_close(written);
}

static enum exit_code execute(const struct settings *settings, struct json *json) {
    struct job job;
    job_open(&job, settings, true);
    job_read_inputs(&job);
    job_spread_shapes(&job);
    assay_write_options options = job_write_options(&job);
    assay_status status = assay_model_write(job.model, settings->destination, &options, &job.error);
    if (job_suspect_guess(&job, status))
        quit(EXIT_BAD_INPUT, "%s\nSettle the open dimensions of the inputs with --shape.", job.error.message);
    check(status, &job.error);
    if (job_suspect_guess(&job, ASSAY_BAD_INPUT))
        warn_of_settled_inputs(&job);
    say_line("Wrote %s from %s (%s).", settings->destination, job.path, job.info->format);
    add_string(json, "model", job.path);
    add_string(json, "written", settings->destination);
    job_close(&job);
    return EXIT_DONE;
}

const struct command convert_command = {
    .name = "convert",
    .bit = CONVERT,
    .summary = "write a model as ONNX, TFLite or Circle",
    .description =
        "Writes the model in the format that OUT's extension names: .onnx, .tflite or .circle. Within a\n"
        "family (ONNX; TFLite and Circle) the same operators, names and metadata come back. Across families\n"
        "float models convert. What cannot be expressed is refused by name, and OUT is then left as it was.\n",
    .examples = "  assay convert model.tflite model.circle\n"
                "  assay convert model.tflite model.onnx\n"
                "  assay convert resnet50.onnx resnet50.tflite --shape 1x3x224x224\n",
    .execute = execute,
};
